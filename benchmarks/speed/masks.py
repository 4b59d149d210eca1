"""Whole masks with the real recognizers."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

import aegis
from aegis.core.settings import CheckSettings, MaskSettings
from aegis.masking.methods import find_mask
from aegis.pipeline.session import AvatarSession
from aegis.recognition.differentiable import DifferentiableRecognizer
from benchmarks.protection.conditions import judge_conditions
from benchmarks.speed.clock import StepClock, forward_and_backward, now, seconds
from benchmarks.speed.workload import Workload, read

_RESHAPE = 8
_EPSILON = 0.2  # at the paper's 0.1, these recognizers still match most views, which leaves little to compare


def default_mask(workload: Workload) -> Iterator[str]:
    """Finding the default mask, against the forward and backward passes of its recognizers on a crop each."""
    avatar = read(workload.ply())
    start = now()
    session = AvatarSession(avatar, CheckSettings(models=workload.models))
    start_up = now() - start
    inputs = session.mask_inputs(MaskSettings(device=workload.device))
    device = inputs.device.recognizer_device
    passes = []
    for recognizer in inputs.recognizers:
        network = DifferentiableRecognizer(recognizer, device, allow_bf16=True)
        passes.append(forward_and_backward(network, 1, recognizer.spec.size, device))
    clock = StepClock(lambda: [run_pass() for run_pass in passes], every=10)
    mask = find_mask(replace(inputs, progress=clock))
    whole = clock.elapsed()
    step_count = len(clock.steps) + 1  # the clock leaves out the first
    recognizers = clock.seconds_for_references(step_count)
    times = f"{whole:.1f} s against {recognizers:.1f} s; its steps took {clock.seconds_for_steps(step_count):.1f} s"
    yield f"The default mask with its views, against its recognizers: {whole / recognizers:.2f}x ({times})"
    verifying = seconds(lambda: session.verifier.check(session.views_of(mask.apply(avatar))))
    yield f"Apart from that, start-up: {start_up:.1f} s; verification: {verifying:.1f} s"


def reshaping(workload: Workload) -> Iterator[str]:
    """Masking and verifying the unsplit avatar, with and without reshaping, by turns."""
    output = workload.folder / f"masked{workload.source.suffix}"
    mask = partial(aegis.mask, workload.source, output, models=workload.models, device=workload.device, tries=1)
    mask(steps=2, reshape=_RESHAPE)  # warms the caches
    times = np.reshape([seconds(partial(mask, reshape=limit)) for limit in (0, _RESHAPE, 0, _RESHAPE)], (2, 2))
    without, reshaped = times.mean(axis=0)
    yield f"--reshape {_RESHAPE}, against colours alone: {reshaped / without:.2f}x ({reshaped:.0f} s, {without:.0f} s)"


def time_to_protection(workload: Workload) -> Iterator[str]:
    """How long `pgd` and `momentum` take on the unsplit avatar, and how many new views still match afterwards."""
    session = AvatarSession(read(workload.source), CheckSettings(models=workload.models))
    whole: dict[str, float] = {}
    stepping: dict[str, float] = {}
    for method in ("pgd", "momentum"):
        inputs = session.mask_inputs(MaskSettings(method=method, epsilon=_EPSILON, device=workload.device))
        clock = StepClock()
        mask = find_mask(replace(inputs, progress=clock))
        whole[method] = clock.elapsed()
        stepping[method] = clock.seconds_for_steps(inputs.steps)
        (result,) = judge_conditions(session, mask, robustness=False).values()
        tallies = [
            f"{tally['name']} {tally['matched']} of {tally['judged']} at {tally['similarity_after']:.3f}"
            for tally in result["recognizers"]
        ]
        times = f"{inputs.steps} steps in {stepping[method]:.1f} s, {whole[method]:.1f} s with its views"
        yield f"{method}: {times}; matched by {', '.join(tallies)}; SSIM {result['ssim']:.3f}, {result['psnr']:.1f} dB"
    yield f"momentum with its views, against the steps of pgd: {stepping['pgd'] / whole['momentum']:.1f}x shorter"
