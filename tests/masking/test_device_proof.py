"""Which device is chosen, and how a simulated card proves itself."""

import re
import threading
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch

import simulated_gpu
from aegis.core.device_policy import DEVICE_POLICIES
from aegis.core.error_codes import Code
from aegis.core.settings import MaskSettings
from aegis.masking.gpu import device_proof, gpu_watch
from aegis.masking.gpu.device_proof import choose_device
from aegis.recognition.catalogue.store import ModelStore
from aegis.recognition.networks.onnx_ops import OPERATORS
from aegis.recognition.recognizers import load_recognizer
from aegis.render import devices
from aegis.render.devices import ON_CPU, ON_CUDA_SPARSE, ON_GSPLAT, ON_MPS
from refusals import refused, refused_input

WRONG = "The GPU's results for one are not the CPU's"
TAKES_OVER = "The CPU takes over, which is slower."


def mixed_up_layout(gradient):
    return gradient.permute(0, 2, 3, 1).reshape(gradient.shape)


def crash(gradient):
    raise RuntimeError("view size is not compatible with input tensor's size and stride")


def rounding(gradient):
    return gradient * (1 + 1e-3 * torch.randn(gradient.shape, generator=torch.Generator().manual_seed(0)))


def in_recognizers(fault):
    """A fault in the gradients of convolutions, which spares the trial render's single picture."""

    def spoil(operator, result):
        is_spoilt = operator is simulated_gpu.CONVOLUTION_GRADIENT and len(result[0]) > 1
        return (fault(result[0]), *result[1:]) if is_spoilt else result

    return spoil


@pytest.fixture
def card(monkeypatch, tmp_path):
    monkeypatch.setenv("AEGIS_CACHE", str(tmp_path / "cache"))
    return simulated_gpu.install(monkeypatch.setattr)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A model folder with two small recognizers."""
    path, random = tmp_path_factory.mktemp("models"), np.random.default_rng(0)
    body = "a = Conv(x, first) b = Tanh(a) c = Conv(b, second) d = Conv(c, second) y = Flatten(d)"
    entries = []
    for recognizer in ("one", "two"):
        model = onnx.parser.parse_model(
            f'<ir_version: 8, opset_import: ["" : 17]> small (float[N,3,16,16] x) => (float[N,D] y) {{ {body} }}'
        )
        for name, inputs in {"first": 3, "second": 4}.items():
            weights = random.normal(0, 0.2, (4, inputs, 3, 3)).astype(np.float32)
            model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
        onnx.save(model, path / f"{recognizer}.onnx")
        entries.append(f"[recognizers.{recognizer}]\nfile = '{recognizer}.onnx'\nsize = 16\nchannels = 'rgb'")
    (path / "models.toml").write_text("".join(f"{entry}\nmean = 128\nstd = 128\n" for entry in entries))
    return path


@pytest.fixture(scope="module")
def recognizers(folder):
    return [load_recognizer(ModelStore(folder), name) for name in ("one", "two")]


@pytest.fixture
def compared(monkeypatch):
    """The names of the recognizers whose gradients have been computed on the card."""
    names, trial_gradient = [], device_proof.trial_gradient

    def noted(recognizer, device):
        names.extend([recognizer.name] if device.is_gpu else [])
        return trial_gradient(recognizer, device)

    monkeypatch.setattr(device_proof, "trial_gradient", noted)
    return names


@pytest.mark.parametrize("method", ["perceptual", "pgd", "momentum"])
def test_auto_takes_a_sound_card_for_every_method(card, session, method):
    card.fault = in_recognizers(rounding)
    assert session.mask_inputs(MaskSettings(method=method)).device is devices.ON_CUDA_SPARSE


def test_sface_shows_up_a_faulty_card(card, session):
    card.fault = in_recognizers(mixed_up_layout)
    assert session.mask_inputs(MaskSettings()).device is ON_CPU


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (in_recognizers(mixed_up_layout), WRONG),
        (in_recognizers(lambda gradient: 3 * gradient), WRONG),
        (in_recognizers(lambda gradient: 0 * gradient), WRONG),
        (in_recognizers(lambda gradient: torch.nan * gradient), WRONG),
        (in_recognizers(crash), "The GPU has failed (view size"),
        (lambda operator, result: result.cos() if "tanh" in str(operator) else result, "The GPU has failed (its embed"),
        (lambda operator, result: result / 2 if "mean" in str(operator) else result, "The GPU has failed (the trial"),
    ],
    ids=["layout", "tripled", "zero", "nan", "crash", "embeddings", "render"],
)
def test_a_card_that_fails_its_proof_gives_way_to_the_cpu(card, recognizers, caplog, fault, cause):
    card.fault = fault
    with refused(Code.GPU_FAILED, match=re.escape(cause) + '.*Use `device="cpu"'):
        choose_device("cuda-sparse", recognizers)
    assert choose_device("auto", recognizers) is ON_CPU
    (warning,) = (str(record.msg) for record in caplog.records if record.levelname == "WARNING")
    assert warning.startswith(cause) and warning.endswith(TAKES_OVER)


def test_a_lack_of_memory_is_not_blamed_on_the_models_file(card, recognizers, caplog):
    def no_memory(operator, result):
        if "tanh" in str(operator):
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 MiB.")
        return result

    card.fault = no_memory
    assert choose_device("auto", recognizers) is ON_CPU
    assert f"The GPU has run out of memory. {TAKES_OVER} Close other programs" in caplog.text


def test_a_card_that_stalls_in_its_proof_gives_way_to_the_cpu(card, recognizers, monkeypatch, caplog):
    woken = threading.Event()
    card.fault = lambda operator, result: woken.wait() and result
    monkeypatch.setattr(gpu_watch, "STALL_SECONDS", 0.2)
    try:
        assert choose_device("auto", recognizers) is ON_CPU
    finally:
        woken.set()
    for thread in threading.enumerate():
        if thread.name == "aegis-gpu":
            thread.join()
    assert f"no progress for 0.2 seconds. {TAKES_OVER}" in caplog.text


def test_each_recognizer_is_proved_once_for_a_driver_and_build(card, recognizers, compared, monkeypatch):
    def proved(chosen=recognizers, **keywords):
        compared.clear()
        assert choose_device("auto", chosen, **keywords).is_gpu
        return compared

    assert proved(recognizers[:1]) == ["one"]
    assert proved() == ["two"]
    assert proved() == []
    assert proved(afresh=True) == ["one", "two"]
    card.driver = "590.2"
    assert proved() == ["one", "two"]
    monkeypatch.setattr(torch, "__version__", "9.9")
    assert proved() == ["one", "two"]
    monkeypatch.setattr(device_proof, "__version__", "9.9")
    assert proved() == ["one", "two"]
    assert proved() == []


def test_a_failed_proof_is_repeated_and_withdraws_an_earlier_pass(card, recognizers):
    assert choose_device("auto", recognizers).is_gpu
    card.fault = in_recognizers(mixed_up_layout)
    assert choose_device("auto", recognizers, afresh=True) is ON_CPU
    assert choose_device("auto", recognizers) is ON_CPU
    card.fault = None
    assert choose_device("auto", recognizers).is_gpu


@pytest.mark.parametrize("lacking", ["driver", "cache"])
def test_a_proof_that_cannot_be_kept_is_repeated(card, recognizers, compared, tmp_path, lacking):
    if lacking == "driver":
        card.driver = None
    else:
        (tmp_path / "cache").write_text("not a folder")
    assert all(choose_device("auto", recognizers[:1]).is_gpu for _ in range(2))
    assert compared == ["one", "one"]


def test_a_model_that_torch_cannot_run_is_not_blamed_on_the_card(card, recognizers, monkeypatch, caplog):
    monkeypatch.delitem(OPERATORS, "Tanh")
    with refused_input(Code.UNUSABLE_MODEL, match="cannot differentiate"):
        choose_device("auto", recognizers)
    assert TAKES_OVER not in caplog.text


def test_the_cpu_leaves_the_card_alone(card, recognizers):
    assert (choose_device("cpu", recognizers), card.threads) == (ON_CPU, set())


@pytest.mark.parametrize("name", ["cuda", "cuda-sparse", "mps"])
def test_without_a_gpu_the_cpu_is_chosen_and_asking_for_one_gets_a_message(monkeypatch, name):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: name != "mps")
    assert choose_device("auto") is ON_CPU  # it never takes Apple's GPU
    with refused_input(Code.NO_DEVICE, match='Use `device="cpu"'):
        choose_device(name)


@pytest.mark.parametrize(
    ("name", "at_hand", "expected"),
    [
        ("auto", set(), [ON_CPU]),
        ("auto", {"mps", "gsplat"}, [ON_CPU]),
        ("auto", {"cuda"}, [ON_CUDA_SPARSE, ON_CPU]),
        ("auto", {"cuda", "gsplat", "mps"}, [ON_GSPLAT, ON_CUDA_SPARSE, ON_CPU]),
        ("cpu", {"cuda", "gsplat", "mps"}, [ON_CPU]),
        ("cuda", {"cuda"}, [ON_GSPLAT, ON_CUDA_SPARSE]),
        ("cuda", {"cuda", "gsplat", "mps"}, [ON_GSPLAT, ON_CUDA_SPARSE]),
        ("cuda-sparse", {"cuda", "gsplat", "mps"}, [ON_CUDA_SPARSE]),
        ("mps", {"cuda", "gsplat", "mps"}, [ON_MPS]),
    ],
)
def test_each_policy_gives_the_devices_that_it_allows_best_first(monkeypatch, name, at_hand, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: "cuda" in at_hand)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: "mps" in at_hand)
    monkeypatch.setattr(devices, "is_gsplat_built", lambda: "gsplat" in at_hand)
    assert devices.candidates(DEVICE_POLICIES[name]) == expected


def test_auto_takes_gsplat_only_if_it_is_built_and_works(card, monkeypatch, caplog):
    loads, sparse = [], devices.ON_CUDA_SPARSE
    monkeypatch.setattr(device_proof, "load_gsplat", loads.append)
    monkeypatch.setattr(devices, "ON_GSPLAT", replace(sparse, gsplat=True))
    assert (choose_device("auto").gsplat, loads) == (False, [])
    assert (choose_device("cuda").gsplat, loads) == (True, [True])
    monkeypatch.setattr(devices, "is_gsplat_built", lambda: True)
    assert (choose_device("auto").gsplat, loads) == (True, [True, False])  # it may not compile

    monkeypatch.setattr(devices, "ON_GSPLAT", replace(sparse, gsplat=True, new_renderer=lambda: crash(None)))
    assert choose_device("auto") is sparse
    assert "Trying: CUDA, sparse matrices." in caplog.text and TAKES_OVER not in caplog.text


def test_the_doctor_tries_the_card_each_time_and_says_whether_masks_use_it(card, folder, aegis, monkeypatch):
    monkeypatch.setattr("aegis.cli.setup._libraries", str)  # seconds of imports
    report = aegis("doctor", "--models", folder, "--json").json()
    assert report["checks"][1]["detail"] == "CUDA, sparse matrices, Simulated, driver 580.1"
    assert report["gpu"] == {"used": True, "fault": None}

    card.fault = in_recognizers(mixed_up_layout)
    result = aegis("doctor", "--models", folder, "--json")
    assert result.json()["checks"][1] == {"name": "Rendering", "ok": True, "detail": ON_CPU.description}
    assert result.json()["gpu"] == {"used": False, "fault": f"{WRONG}, so it cannot be trusted."}
    assert WRONG in result.err
    assert WRONG in aegis("doctor", "--models", folder, "--device", "cuda-sparse").out
