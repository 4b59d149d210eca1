"""Masking on a simulated card, and each way in which `auto` gives it up."""

import gc
import json
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
import torch

import simulated_gpu
from aegis.core.error_codes import Code
from aegis.core.memory import Memory
from aegis.core.parallel import GPU_HAS_FAILED
from aegis.core.settings import MaskSettings
from aegis.core.sizes import Sizes
from aegis.jobs.protocol import Cancelled
from aegis.masking.gpu import gpu_watch
from aegis.masking.methods import find_mask
from aegis.render.devices import Device
from aegis.research.changes import ChangeFinder
from aegis.research.trials import Trial
from refusals import refused, refused_input
from simulated_gpu import CONVOLUTION_GRADIENT

pytestmark = pytest.mark.slow

TAKES_OVER = "The CPU takes over, which is slower."
FEW_VIEWS = Sizes(pool_views=2, pgd_views=2, fidelity_views=1)
NO_STAND_IN = {"preset": "subtle"}  # which saves time


def quick_settings(**settings):
    return MaskSettings(sizes=FEW_VIEWS, **settings)


def out_of_memory(result):
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 MiB.")


def error(result):
    raise RuntimeError("CUDA error: an illegal memory access was encountered\nCompile with TORCH_USE_CUDA_DSA.")


def not_numbers(result):
    return result[0] * torch.nan, *result[1:]


def warnings_of(caplog):
    return [str(record.msg) for record in caplog.records if TAKES_OVER in str(record.msg)]


@pytest.fixture
def card(monkeypatch):
    return simulated_gpu.install(monkeypatch.setattr)


@pytest.fixture
def failing(card, session):
    """The inputs of a short mask, on a card whose gradients go through `fault` once a step has been taken."""

    def inputs_with(fault, **settings):
        def progress(stage, done, total):
            if stage == "Masking":
                card.fault = lambda operator, result: fault(result) if operator is CONVOLUTION_GRADIENT else result

        return replace(session.mask_inputs(quick_settings(steps=3, **settings)), progress=progress)

    return inputs_with


def test_the_default_mask_is_made_on_the_card_and_passes(card, aegis, shared, tmp_path):
    avatar, models = shared / "heads/086.ply", shared / "recognizers"  # a head whose first stand-in passes
    aegis.sizes = Sizes(pool_views=16, visibility_views=4, fidelity_views=6, search_trials=0)
    result = aegis("mask", avatar, "-o", tmp_path / "masked.ply", "--models", models, "--json")
    assert "Gaussians on: CUDA, sparse matrices." in result.err and TAKES_OVER not in result.err
    assert (result.status, len(result.json()["recognizers"])) == (0, 6)
    assert result.json()["stand_in"] and card.gradients > 1000
    assert (card.threads, card.met_cudnn, torch.backends.cudnn.enabled) == ({"aegis-gpu"}, False, True)


@pytest.mark.parametrize(
    "settings", [{"reshape": 8}, {"method": "pgd"}, {"method": "momentum"}], ids=["reshaped", "pgd", "momentum"]
)
def test_the_card_finds_what_the_cpu_finds(card, session, settings, caplog):
    on_card, on_cpu = (
        find_mask(replace(session.mask_inputs(quick_settings(steps=5, device=name, **settings)), allow_bf16=False))
        for name in ("auto", "cpu")
    )
    assert card.gradients > 100 and card.threads == {"aegis-gpu"} and not warnings_of(caplog)
    original = session.subject.avatar.gaussians
    assert np.corrcoef((on_card.dc - original.dc).ravel(), (on_cpu.dc - original.dc).ravel())[0, 1] > 0.9
    if "reshape" in settings:
        shifts = [(mask.reshaping.after.means - original.means).ravel() for mask in (on_card, on_cpu)]
        assert np.corrcoef(*shifts)[0, 1] > 0.9


@pytest.mark.parametrize(
    ("fault", "settings", "cause"),
    [
        (out_of_memory, NO_STAND_IN, "The GPU has run out of memory."),
        (error, {}, "The GPU has failed (CUDA error: an illegal memory access was encountered)."),
        (error, {"method": "pgd"}, "The GPU has failed (CUDA error"),
        (not_numbers, NO_STAND_IN, "The GPU has failed (a step of masking gave values that are not numbers)."),
        (not_numbers, {"method": "momentum"}, "The GPU has failed (a step of masking"),
    ],
)
def test_after_a_fault_the_cpu_makes_the_mask_that_it_would_have_made(failing, masked, caplog, fault, settings, cause):
    mask = find_mask(failing(fault, **settings))
    (warning,) = warnings_of(caplog)
    assert warning.startswith(cause)
    assert GPU_HAS_FAILED.is_set()
    np.testing.assert_array_equal(mask.dc, masked(steps=3, device="cpu", sizes=FEW_VIEWS, **settings).dc)


def test_a_stalled_card_is_left_behind_and_shows_nothing_if_it_wakes(failing, monkeypatch, caplog):
    woken, previews = threading.Event(), []

    def stall(result):
        woken.wait()
        return result

    inputs = replace(failing(stall, **NO_STAND_IN), preview=lambda mask, shifts: previews.append(mask))

    def progress(stage, done, total):
        inputs.progress(stage, done, total)
        if stage == "Masking":
            monkeypatch.setattr(gpu_watch, "STALL_SECONDS", 1)

    try:
        mask = find_mask(replace(inputs, progress=progress))
        (left_behind,) = (thread for thread in threading.enumerate() if thread.name == "aegis-gpu")
    finally:
        woken.set()
    left_behind.join()
    assert warnings_of(caplog) == [f"The GPU has made no progress for 1 seconds. {TAKES_OVER}"]
    assert len(previews) == 1 and np.abs(previews[0].dc - mask.dc).max() < 0.5


def test_the_command_ends_with_a_verdict_though_the_card_never_wakes(sample_ply, test_models, tmp_path):
    arguments = ["mask", sample_ply, "-o", tmp_path / "masked.ply", "--models", test_models, "--steps", "1", "--json"]
    command = [sys.executable, simulated_gpu.__file__, *arguments, "--tries", "1", "--epsilon", "0.01"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert f"no progress for 5 seconds. {TAKES_OVER}" in done.stderr
    assert (done.returncode, json.loads(done.stdout)["status"]) == (3, "not_protected")


def test_a_card_that_was_named_fails_with_an_error(failing):
    with refused(Code.GPU_FAILED, match=r'run out of memory. Close other programs.* Or use `device="cpu"`.'):
        find_mask(failing(out_of_memory, device="cuda-sparse", **NO_STAND_IN))


def test_callbacks_run_on_the_callers_thread_and_their_errors_cancel(card, session, caplog):
    threads = set()

    def progress(stage, done, total):
        threads.add(threading.current_thread())
        if stage == "Masking":
            raise RuntimeError("CUDA is not to blame")

    with pytest.raises(RuntimeError, match="not to blame"):
        find_mask(replace(session.mask_inputs(quick_settings(steps=3)), progress=progress))
    assert threads == {threading.current_thread()} and not warnings_of(caplog)
    assert "aegis-gpu" not in [thread.name for thread in threading.enumerate()]
    assert not GPU_HAS_FAILED.is_set()


def test_a_fault_of_the_avatar_is_not_blamed_on_the_card(card, session, monkeypatch, caplog):
    monkeypatch.setattr(session.models.detector, "detect_batch", lambda images: [None] * len(images))
    with refused_input(Code.NO_FACE):
        find_mask(session.mask_inputs(quick_settings(steps=3)))
    assert not warnings_of(caplog)


def tensors_on_the_card():
    return [tuple(value.shape) for value in gc.get_objects() if type(value) is simulated_gpu.CardTensor]


@pytest.mark.parametrize("is_cancelled", [False, True], ids=["finished", "cancelled"])
@pytest.mark.parametrize("method", ["pgd", "perceptual"])
def test_a_mask_leaves_nothing_on_the_card_even_in_a_worker(card, session, monkeypatch, method, is_cancelled):
    left_when_freed, free_memory = [], Device.free_memory

    def free_and_look(device):
        free_memory(device)
        left_when_freed.append(tensors_on_the_card())

    def progress(stage, done, total):
        if is_cancelled and stage == "Masking":
            raise Cancelled

    monkeypatch.setattr(Device, "free_memory", free_and_look)
    memory = Memory(most_bytes=1 << 30)
    with suppress(Cancelled), memory.for_job("mask"):
        find_mask(replace(session.mask_inputs(quick_settings(method=method, steps=1)), progress=progress))
    assert card.gradients and memory.size
    assert left_when_freed, "torch's reserve was not given back"
    assert left_when_freed[-1] == []


def test_a_study_records_the_device_of_each_trial_and_gives_up_a_failed_card(card, session, caplog):
    finder, trial = ChangeFinder(session, quick_settings(method="pgd", steps=1)), Trial("pgd", 0.1, "sface")
    devices = [finder.find(trial)[1]]
    card.fault = lambda operator, result: error(result)
    devices += [finder.find(trial)[1] for _ in range(2)]
    assert [device.partition(",")[0] for device in devices] == ["CUDA", "CPU", "CPU"]
    assert len(warnings_of(caplog)) == 1
