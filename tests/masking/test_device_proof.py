"""A stand-in for a GPU computes on the CPU, with a fault that shows only in a recognizer's gradients."""

import re
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch

from aegis.errors import AegisError
from aegis.masking import device_proof
from aegis.masking.device_proof import proven_device
from aegis.recognition.differentiable import DifferentiableRecognizer
from aegis.recognition.ensemble import Ensemble
from aegis.recognition.recognizers import load_recognizer
from aegis.recognition.store import ModelStore
from aegis.render import devices
from aegis.render.devices import ON_CPU
from aegis.settings import MaskSettings

GPU = replace(ON_CPU, recognizer_device=torch.device("cpu", 0), description="Stand-in")
WRONG = "The GPU's results for {} are not the CPU's"


def mixed_up_layout(gradient):
    return gradient.permute(0, 2, 3, 1).reshape(gradient.shape)


def crash(gradient):
    raise RuntimeError("view size is not compatible with input tensor's size and stride")


def rounding(gradient):
    return gradient * (1 + 1e-3 * torch.randn(gradient.shape, generator=torch.Generator().manual_seed(0)))


@pytest.fixture
def gpu_with(monkeypatch):
    """Makes GPU the only one. It passes the gradient at a recognizer's middle through `fault`."""

    def install(fault, only=None):
        def spoil(module, inputs, features):
            if features.requires_grad:
                features.register_hook(fault)

        def network(recognizer, device):
            result = DifferentiableRecognizer(recognizer, device)
            if device == GPU.recognizer_device and only in (None, recognizer.name):
                result._network.middle.register_forward_hook(spoil)
            return result

        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(devices, "ON_CUDA_SPARSE", GPU)
        monkeypatch.setattr(device_proof, "DifferentiableRecognizer", network)

    return install


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A model folder with two small recognizers."""
    body = "a = Conv(x, first) b = Tanh(a) c = Conv(b, second) d = Conv(c, second) y = Flatten(d)"
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : 17]> small (float[N,3,16,16] x) => (float[N,D] y) {{ {body} }}'
    )
    for name, inputs in {"first": 3, "second": 4}.items():
        weights = np.random.default_rng(0).normal(0, 0.2, (4, inputs, 3, 3)).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    path = tmp_path_factory.mktemp("models")
    onnx.save(model, path / "small.onnx")
    entry = "[recognizers.{}]\nfile = 'small.onnx'\nsize = 16\nchannels = 'rgb'\nmean = 128\nstd = 128\n"
    (path / "models.toml").write_text(entry.format("one") + entry.format("two"))
    return path


@pytest.fixture(scope="module")
def recognizers(folder):
    return [load_recognizer(ModelStore(folder), name) for name in ("one", "two")]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (mixed_up_layout, WRONG.format("two")),
        (lambda gradient: 3 * gradient, WRONG.format("two")),
        (lambda gradient: 0 * gradient, WRONG.format("two")),
        (lambda gradient: torch.nan * gradient, WRONG.format("two")),
        (crash, "Stand-in does not run here (view size"),
    ],
)
def test_a_gpu_that_fails_on_any_recognizer_gives_way_to_the_cpu(gpu_with, recognizers, caplog, fault, cause):
    gpu_with(fault, only="two")
    with pytest.raises(AegisError, match=re.escape(cause)):
        proven_device("cuda-sparse", recognizers, "perceptual")
    assert proven_device("auto", recognizers, "pgd") is ON_CPU
    (warning,) = (str(record.msg) for record in caplog.records if record.levelname == "WARNING")
    assert warning.startswith(cause) and warning.endswith("The CPU takes over, which is slower.")


@pytest.mark.parametrize("method", ["perceptual", "pgd"])
def test_rounding_is_no_fault_and_tf32_is_off_only_for_the_proof(gpu_with, recognizers, method):
    allowed = []
    gpu_with(lambda gradient: allowed.append(torch.backends.cudnn.allow_tf32) or rounding(gradient))
    assert proven_device("cuda-sparse", recognizers, method) is GPU
    assert set(allowed) == {False} and torch.backends.cudnn.allow_tf32


def test_auto_takes_a_gpu_only_for_the_methods_that_have_run_on_one(gpu_with, recognizers, caplog):
    gpu_with(rounding)
    with caplog.at_level("INFO", "aegis"):
        assert [proven_device("auto", recognizers, each) for each in ("perceptual", "momentum")] == [ON_CPU, GPU]
    assert caplog.text.count("The GPU is not used") == 1


def test_a_named_gpu_that_fails_is_an_error(gpu_with, recognizers):
    gpu_with(mixed_up_layout)
    with pytest.raises(AegisError, match=WRONG.format("one") + '.*Use `device="cpu"'):
        proven_device("cuda-sparse", recognizers, "pgd")


def test_the_cpu_is_not_compared_with_itself(recognizers, monkeypatch):
    monkeypatch.delattr(device_proof, "trial_gradients")
    assert proven_device("cpu", recognizers, "pgd") is ON_CPU


def test_the_doctor_names_the_device_that_a_mask_would_take(gpu_with, folder, aegis, monkeypatch):
    monkeypatch.setattr("aegis.cli.setup._libraries", str)  # seconds of imports
    gpu_with(mixed_up_layout)
    result = aegis("doctor", "--models", folder, "--json")
    assert result.json()["checks"][1] == {"name": "Rendering", "ok": True, "detail": ON_CPU.description}
    assert "The GPU is not used" in result.err
    assert WRONG.format("one") in aegis("doctor", "--models", folder, "--device", "cuda-sparse").out


def test_a_mask_is_not_made_on_a_gpu_that_fails(gpu_with, recognizers, session, monkeypatch):
    gpu_with(mixed_up_layout)
    monkeypatch.setattr(session, "models", replace(session.models, optimised=Ensemble(recognizers)))
    assert session.mask_inputs(MaskSettings(method="pgd")).device is ON_CPU


@pytest.mark.repeat
@pytest.mark.parametrize("method", ["perceptual", "pgd"])
def test_sface_tells_a_sound_gpu_from_a_faulty_one(gpu_with, session, method):
    settings = MaskSettings(method=method, device="cuda-sparse")
    gpu_with(rounding)
    assert session.mask_inputs(settings).device is GPU
    gpu_with(mixed_up_layout)
    with pytest.raises(AegisError, match=WRONG.format("sface")):
        session.mask_inputs(settings)
