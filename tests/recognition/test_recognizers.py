import cv2
import numpy as np
import onnx
import pytest
import torch
from numpy.testing import assert_allclose

from aegis.core.error_codes import Code
from aegis.files.images import read_image
from aegis.recognition.detection.alignment import face_warp
from aegis.recognition.detection.detectors import load_detector
from aegis.recognition.differentiable import DifferentiableEnsemble, DifferentiableRecognizer
from aegis.recognition.ensemble import Ensemble, Portrait
from aegis.recognition.networks.onnx_ops import OPERATORS
from aegis.recognition.recognizers import load_recognizer
from refusals import refused_input

CPU = torch.device("cpu")
NAMES = ["sface", "mobilefacenet", "faceres"]


def as_batch(crops):
    return torch.tensor(np.stack(crops) / 255, dtype=torch.float32).permute(0, 3, 1, 2)


@pytest.fixture
def detector(store_with):
    return load_detector(store_with("yunet"), "yunet")


def test_sface_agrees_with_opencv(store_with, detector, sample_image, tmp_path):
    recognizer, (face,) = load_recognizer(store_with("sface"), "sface"), detector.detect(sample_image)
    model = onnx.load(recognizer.path)
    del model.graph.input[1:]  # it lists its weights as inputs, which OpenCV 5 refuses
    onnx.save(model, tmp_path / "sface.onnx")
    opencv = cv2.FaceRecognizerSF.create(str(tmp_path / "sface.onnx"), "")
    row = np.float32([*face.box[:2], *face.box[2:] - face.box[:2], *face.landmarks.ravel(), face.score])
    expected = opencv.feature(opencv.alignCrop(cv2.cvtColor(sample_image, cv2.COLOR_RGB2BGR), row))[0]
    expected /= np.linalg.norm(expected)

    crop = face_warp(face, *recognizer.crop).apply(sample_image)
    assert Ensemble([recognizer]).embed([Portrait(sample_image, face)])["sface"][0] @ expected > 0.9999
    assert DifferentiableRecognizer(recognizer, CPU)(as_batch([crop]))[0].numpy() @ expected > 0.9999


@pytest.mark.parametrize("name", NAMES)
def test_torch_agrees_with_onnxruntime_and_its_gradient_predicts_it(store_with, detector, sample_image, name):
    recognizer = load_recognizer(store_with(name), name)
    crop = face_warp(detector.detect(sample_image)[0], *recognizer.crop).apply(sample_image)
    crops = [crop, crop[::-1]]
    expected = np.stack([recognizer.embed([image])[0] for image in crops])
    network, batch = DifferentiableRecognizer(recognizer, CPU), as_batch(crops).requires_grad_()
    embeddings = network(batch)
    assert (embeddings.detach().numpy() * expected).sum(axis=1).min() > 0.9999

    (gradient,) = torch.autograd.grad(embeddings[0] @ torch.tensor(expected[1]), batch)
    step = 0.002 * gradient[0].permute(1, 2, 0).numpy() / float(gradient.norm())
    ahead, behind = (recognizer.embed([crop + sign * 255 * step])[0] @ expected[1] for sign in (1, -1))
    assert (ahead - behind) / 0.004 == pytest.approx(float(gradient.norm()), rel=0.05)

    with torch.autocast("cpu", torch.bfloat16):
        rough = network(batch).float()
    (rough_gradient,) = torch.autograd.grad(rough[0] @ torch.tensor(expected[1]), batch)
    assert torch.cosine_similarity(rough_gradient.flatten(), gradient.flatten(), dim=0) > 0.6


@pytest.mark.parametrize("name", NAMES)
def test_people_match_themselves_best(shared, store_with, detector, name):
    recognizer, people = load_recognizer(store_with(name), name), sorted(shared.glob("faces/*"))[::20]

    def embeddings(photo):
        images = [read_image(person / photo) for person in people]
        return Ensemble([recognizer]).embed([Portrait(image, *detector.detect(image)) for image in images])[name]

    similarities = embeddings("neutral.jpg") @ embeddings("smiling.jpg").T
    assert similarities.argmax(axis=1).tolist() == list(range(len(people)))
    assert similarities.diagonal().min() > recognizer.spec.threshold


@pytest.fixture
def tiny(folder_store, tmp_path):
    """Loads a recognizer of 16 px whose network is given in ONNX's text form."""

    def load(body, settings="channels = 'rgb'\nmean = 0\nstd = 1", size=16):
        text = f'<ir_version: 8, opset_import: ["" : 17]> tiny (float[N,C,16,16] x) => (float[A,B] y) {{ {body} }}'
        onnx.save(onnx.parser.parse_model(text), tmp_path / "tiny.onnx")
        store = folder_store(f"[recognizers.tiny]\nfile = 'tiny.onnx'\nsize = {size}\n{settings}")
        return load_recognizer(store, "tiny")

    return load


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("channels = 'rgb'\nmean = 10\nstd = 2", [95, 45, 20]),
        ("channels = 'bgr'\nmean = [10, 20, 30]\nstd = [1, 2, 5]", [40, 40, 34]),
        ("channels = 'gray'\nmean = [124.3]\nstd = 1", [-1]),  # the luma is 124.2
        ("channels = 'gray'\nmean = [124.1]\nstd = 1", [1]),
    ],
)
def test_the_network_gets_pixels_as_models_toml_says(tiny, settings, expected):
    recognizer = tiny("m = GlobalAveragePool(x) y = Flatten(m)", settings)
    crop, expected = np.full((16, 16, 3), [200, 100, 50], np.uint8), expected / np.linalg.norm(expected)
    assert_allclose(recognizer.embed([crop])[0], expected, atol=1e-5)
    assert_allclose(DifferentiableRecognizer(recognizer, CPU)(as_batch([crop]))[0], expected, atol=1e-5)


@pytest.mark.parametrize("shape", ["1, 768", "1, -1"])
def test_a_graph_with_a_batch_of_one_built_in_still_takes_batches(tiny, shape):
    recognizer = tiny(f"s = Constant<value = int64[2] {{{shape}}}>() y = Reshape(x, s)")
    crops = np.random.default_rng(0).integers(0, 256, (3, 16, 16, 3))
    embeddings = DifferentiableRecognizer(recognizer, CPU)(as_batch(crops))
    assert_allclose(embeddings, [recognizer.embed([crop])[0] for crop in crops], atol=1e-6)
    assert_allclose(recognizer.embed(crops), embeddings, atol=1e-6)


def test_crops_stay_apart_in_a_graph_that_would_mix_a_batch(tiny):
    recognizer = tiny("m = ReduceMean(x) d = Sub(x, m) y = Flatten(d)")
    crops = np.random.default_rng(0).integers(0, 20, (11, 16, 16, 3)) + 20 * np.arange(11)[:, None, None, None]
    assert_allclose(recognizer.embed(crops), [recognizer.embed([crop])[0] for crop in crops], atol=1e-6)


def test_an_ensemble_gives_each_recognizer_its_own_crop_with_and_without_gradients(store_with, detector, sample_image):
    ensemble = Ensemble(load_recognizer(store_with(name), name) for name in NAMES)
    portraits = [Portrait(image, *detector.detect(image)) for image in (sample_image, sample_image // 2 + 60)]
    crops = {
        crop: [face_warp(portrait.face, *crop).apply(portrait.image) for portrait in portraits]
        for crop in ensemble.crops
    }
    assert list(crops) == [("arcface", 112), ("box", 224)]
    batches = {crop: as_batch(images) for crop, images in crops.items()}
    exact, in_torch = ensemble.embed(portraits), DifferentiableEnsemble(ensemble, CPU).embed(batches)
    for recognizer in ensemble:
        assert_allclose(exact[recognizer.name][1], recognizer.embed(crops[recognizer.crop][1:])[0], atol=1e-5)
        assert_allclose(in_torch[recognizer.name], exact[recognizer.name], atol=1e-4)
    assert ensemble.embed([]) == {}


def test_an_unknown_operator_is_named_and_the_model_can_still_verify(tiny):
    recognizer = tiny("s = Softsign(x) y = Flatten(s)")
    with refused_input(Code.UNUSABLE_MODEL, match=r"Softsign.*can still verify"):
        DifferentiableRecognizer(recognizer, CPU)


def test_a_mistranslated_network_is_not_optimised_on(tiny, monkeypatch):
    monkeypatch.setitem(OPERATORS, "Sqrt", torch.square)
    with refused_input(Code.UNUSABLE_MODEL, match="does not give the embeddings"):
        DifferentiableRecognizer(tiny("s = Sqrt(x) y = Flatten(s)"), CPU)


@pytest.mark.parametrize("body", ["z = Sub(x, x) y = Flatten(z)", "n = Neg(x) z = Sqrt(n) y = Flatten(z)"])
def test_a_zero_or_nan_embedding_is_an_error_not_a_mismatch(tiny, body):
    with refused_input(Code.UNUSABLE_MODEL):
        tiny(body)


def test_a_wrong_size_fails_on_loading(tiny):
    with refused_input(Code.UNUSABLE_MODEL, match="describes as tiny"):
        tiny("y = Flatten(x)", size=32)
