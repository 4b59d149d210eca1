"""On a real card. test_simulated_gpu.py has what needs none."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

import aegis
from aegis.core.error_codes import Code
from aegis.core.settings import MaskSettings
from aegis.masking.gpu.device_proof import choose_device
from aegis.masking.methods import find_mask
from aegis.render.devices import ON_CPU, ON_CUDA_SPARSE, ON_GSPLAT
from aegis.render.gsplat_build import is_gsplat_built
from aegis.verification import criteria
from refusals import refused

pytestmark = pytest.mark.cuda

# Runs the command, and the statement in its first argument at the third step on the card.
FAULTY_COMMAND = """
import sys, aegis, torch
from aegis.cli.main import run
from aegis.masking.gpu import gpu_watch
from aegis.masking.perceptual import colour_steps

statement, step = sys.argv.pop(1), colour_steps.ColourSteps.step

def faulty_step(steps, gradient, length):
    if gradient.is_cuda and steps._number == 2:
        exec(statement)
    step(steps, gradient, length)

colour_steps.ColourSteps.step, gpu_watch.STALL_SECONDS = faulty_step, 15
sys.exit(run())
"""


@pytest.mark.parametrize("device", ["cuda", "cuda-sparse"])
@pytest.mark.parametrize(
    "settings", [{}, {"reshape": 8}, {"method": "momentum", "epsilon": 0.3}], ids=["default", "reshaped", "momentum"]
)
def test_a_mask_made_on_the_gpu_protects(masked, checked, device, settings):
    assert criteria.status(checked(masked(device=device, **settings))) == "protected"


def test_a_sound_card_passes_its_proof_and_names_its_driver(session):
    assert choose_device("cuda-sparse", session.models.optimised, afresh=True) is ON_CUDA_SPARSE
    assert ON_CUDA_SPARSE.identify().startswith(f"{torch.cuda.get_device_name()}, driver ")


def test_auto_takes_gsplat_once_it_is_built(tmp_path):
    assert choose_device("cuda") is ON_GSPLAT
    assert is_gsplat_built()
    script = "from aegis.masking.gpu.device_proof import choose_device; print(choose_device('auto').description)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ON_GSPLAT.description


def test_the_default_mask_is_made_on_the_card_and_holds_against_six_recognizers(shared, tmp_path, caplog):
    with caplog.at_level("INFO", "aegis"):
        verdict = aegis.mask(shared / "heads/086.ply", tmp_path / "masked.ply", models=shared / "recognizers")
    assert "Gaussians on: CUDA" in caplog.text and "The CPU takes over" not in caplog.text
    assert [each["held_out"] for each in verdict.to_json()["recognizers"]] == [False] * 2 + [True] * 4
    assert verdict.protected


@pytest.mark.parametrize("method", ["perceptual", "pgd"])
def test_recognizers_may_run_apart_from_the_renderer_as_they_do_with_mps(session, method):
    inputs = session.mask_inputs(MaskSettings(method=method, steps=2, device="cpu"))
    apart = replace(inputs, device=replace(ON_CPU, recognizer_device=torch.device("cuda")))
    first, second = ((find_mask(each).dc - session.subject.avatar.gaussians.dc).ravel() for each in (inputs, apart))
    assert np.corrcoef(first, second)[0, 1] > 0.7


def test_without_memory_auto_goes_on_and_a_named_card_gives_an_error(session, caplog):
    automatic, named = (session.mask_inputs(MaskSettings(steps=4, device=name)) for name in ("auto", "cuda-sparse"))
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 2**23) / torch.cuda.mem_get_info()[1])
    try:
        with refused(Code.GPU_FAILED, match="GPU has run out of memory"):
            find_mask(named)
        mask = find_mask(automatic)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "The GPU has run out of memory. The CPU takes over" in caplog.text
    np.testing.assert_array_equal(mask.dc, find_mask(replace(automatic, device=ON_CPU)).dc)


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("gradient[torch.tensor([10**9], device='cuda')]", "The GPU has failed (CUDA error: device-side assert"),
        ("torch.cuda._sleep(150 * 10**9)", "The GPU has made no progress for 15 seconds."),  # clock cycles
    ],
    ids=["error", "stall"],
)
def test_the_command_passes_though_a_kernel_fails_or_hangs(statement, cause, sample_ply, test_models, tmp_path):
    arguments = ["mask", sample_ply, "-o", tmp_path / "masked.ply", "--models", test_models]
    done = subprocess.run([sys.executable, "-c", FAULTY_COMMAND, statement, *arguments], capture_output=True, text=True)
    assert (done.returncode, cause in done.stderr) == (0, True), done.stderr
