import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from aegis.core.error_codes import Code
from aegis.recognition.catalogue.store import ModelStore
from aegis.recognition.detection.detectors import load_detector
from aegis.recognition.differentiable import DifferentiableRecognizer
from aegis.recognition.ensemble import Ensemble, Portrait
from aegis.recognition.recognizers import load_recognizer, probe_crops
from aegis.recognition.thresholds import cited_threshold, strangers_scores
from refusals import refused_input

# What OpenVINO's runtime 2026.5.1 gives for the probes: the start of each unit embedding.
FROM_OPENVINO = [[0.04627, -0.02573, -0.10057, 0.003], [0.01565, -0.02563, 0.01058, -0.01394]]


@pytest.fixture
def intel(shared, tmp_path, monkeypatch):
    monkeypatch.setenv("AEGIS_CACHE", str(tmp_path))
    (tmp_path / "models").mkdir()
    for path in (shared / "recognizers").glob("face-reidentification-*"):
        (tmp_path / "models" / path.name).write_bytes(path.read_bytes())
    return load_recognizer(ModelStore(offline=True), "intel")


def test_intels_files_give_openvinos_embeddings_in_onnxruntime_and_in_torch(intel):
    probes = probe_crops(128)
    assert_allclose(intel.embed(list(probes))[:, :4], FROM_OPENVINO, atol=2e-5)
    crops = torch.tensor(probes / 255, dtype=torch.float32).permute(0, 3, 1, 2)
    assert_allclose(DifferentiableRecognizer(intel, torch.device("cpu"))(crops)[:, :4], FROM_OPENVINO, atol=2e-5)


def test_its_narrow_crop_agrees_with_a_conversion_that_takes_the_usual_crop(intel, shared, sample_image):
    store = ModelStore(shared / "recognizers")
    converted, (face,) = load_recognizer(store, "intel"), load_detector(store, "yunet").detect(sample_image)
    portraits = [Portrait(sample_image, face)]
    ours, theirs = (Ensemble([recognizer]).embed(portraits)["intel"][0] for recognizer in (intel, converted))
    assert ours @ theirs > 0.99
    assert cited_threshold(converted) == cited_threshold(intel)
    assert_allclose(strangers_scores(converted), (0.035, 0.099))


def own_network(folder_store, tmp_path, layer):
    (tmp_path / "own.xml").write_text(
        '<net><layers><layer id="0" type="Parameter"><data shape="1,3,112,112"/></layer>'
        f'<layer id="1" type="{layer}"><data kernel="112,112" pads_begin="0,0" pads_end="0,0"/>'
        "<input><port><dim>1</dim><dim>3</dim><dim>112</dim><dim>112</dim></port></input></layer>"
        '<layer id="2" type="Result"/></layers><edges><edge from-layer="0" to-layer="1" to-port="0"/>'
        '<edge from-layer="1" to-layer="2" to-port="0"/></edges></net>'
    )
    entry = "[recognizers.own]\nkind = 'openvino'\nfile = 'own.xml'\nchannels = 'rgb'\nmean = 0\nstd = 1"
    return load_recognizer(folder_store(entry), "own")


def test_a_users_own_network_needs_its_weights_and_only_known_layers(folder_store, tmp_path):
    with refused_input(Code.MODEL_MISSING, match=r"own\.bin does not exist"):
        own_network(folder_store, tmp_path, "AvgPool")
    (tmp_path / "own.bin").write_bytes(b"")
    with refused_input(Code.UNUSABLE_MODEL, match="does not read its SoftMax layer"):
        own_network(folder_store, tmp_path, "SoftMax")
    crop = np.broadcast_to(np.uint8([30, 0, 40]), (112, 112, 3))
    assert_allclose(own_network(folder_store, tmp_path, "AvgPool").embed([crop]), [[0.6, 0, 0.8]], atol=1e-5)
