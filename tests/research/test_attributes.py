import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from aegis.files.images import read_image
from aegis.recognition.attributes import load_attribute_models
from aegis.recognition.catalogue.store import ModelStore
from aegis.recognition.detection.detectors import Face, load_detector

FEEDING = 'file = "heads.onnx"\ncrop = "box"\nsize = 16\nchannels = "bgr"\nmean = 0.0\nstd = 10.0\n'


@pytest.fixture
def read(tmp_path):
    """Reads a red picture with a network whose three outputs are linear in the channels' means."""
    heads = {"first": np.eye(3), "second": np.array([[0], [0], [0.03]]), "third": np.eye(3)[:, [2, 2, 0]]}
    nodes = [
        helper.make_node("GlobalAveragePool", ["input"], ["pooled"]),
        helper.make_node("Flatten", ["pooled"], ["flat"]),
    ]
    nodes += [helper.make_node("MatMul", ["flat", f"{name}_weights"], [name]) for name in heads]
    inputs, outputs = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names] for names in (["input"], heads)
    )
    weights = [numpy_helper.from_array(np.float32(value), f"{name}_weights") for name, value in heads.items()]
    graph = helper.make_graph(nodes, "heads", inputs, outputs, weights)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), tmp_path / "heads.onnx"
    )

    def run(text):
        (tmp_path / "models.toml").write_text(text)
        image, face = np.full((40, 40, 3), (250, 0, 0), np.uint8), Face(np.array([10, 10, 30, 30]), np.zeros((5, 2)), 1)
        return [model.read(image, face) for model in load_attribute_models(ModelStore(tmp_path))]

    return run


def test_one_model_tells_several_traits_as_fairface_does(read):
    options = 'traits = ["race", "gender", "age"]\nlogits = true\nages = [10, 30, 70]\nmargin = 0.25'
    assert read(f"[attributes.all]\n{FEEDING}{options}") == [{"race": 2, "gender": 1, "age": pytest.approx(20)}]


def test_a_model_tells_the_trait_that_it_is_named_after(read):
    text = f'[attributes.gender]\n{FEEDING}output = "second"\n[attributes.mood]\n{FEEDING}'
    assert read(text) == [{"gender": 1}]


def test_real_models_see_a_smile_and_keep_the_rest(shared):
    store = ModelStore(shared / "models")
    detector, models, readings = load_detector(store, "yunet"), load_attribute_models(store), []
    for name in ("neutral", "smiling"):
        image = read_image(shared / "faces" / "001" / f"{name}.jpg")
        face = detector.detect(image)[0]
        readings.append({trait: value for model in models for trait, value in model.read(image, face).items()})
    neutral, smiling = readings
    assert store.models.attributes["emotion"].labels[int(smiling["emotion"])] == "happy"
    assert neutral["emotion"] != smiling["emotion"]
    assert neutral["gender"] == smiling["gender"]
    assert abs(neutral["age"] - smiling["age"]) < 10 < neutral["age"] < 60
