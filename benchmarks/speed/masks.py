"""Whole masks with the real recognizers."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

import aegis
from aegis.core.settings import CheckSettings, MaskSettings
from aegis.masking.methods import find_mask
from aegis.masking.perceptual.identity_loss import VIEWS_PER_STEP
from aegis.pipeline.session import AvatarSession
from aegis.recognition.differentiable import DifferentiableRecognizer
from benchmarks.protection import judge_conditions
from benchmarks.speed.clock import StepClock, forward_and_backward, now, seconds
from benchmarks.speed.workload import Workload, read

_RESHAPE = 8
_EPSILON = 0.2  # at the paper's 0.1, these recognizers still match most views, which leaves little to compare


def default_mask(workload: Workload) -> Iterator[str]:
    settings, avatar = MaskSettings(device=workload.device), read(workload.ply())
    start = now()
    session = AvatarSession(avatar, CheckSettings(models=workload.models))
    start_up, inputs = now() - start, session.mask_inputs(settings)
    device = inputs.device.recognizer_device
    passes = [
        forward_and_backward(
            DifferentiableRecognizer(each, device, allow_bf16=True), VIEWS_PER_STEP, each.spec.size, device
        )
        for each in inputs.recognizers
    ]
    clock = StepClock(lambda: [each() for each in passes], every=10)
    mask = find_mask(replace(inputs, progress=clock))
    whole, (stepping, recognizers) = clock.elapsed(), clock.totals(len(clock.steps) + 1)
    times = f"{whole:.1f} s against {recognizers:.1f} s; its steps took {stepping:.1f} s"
    yield f"The default mask with its views, against its recognizers: {whole / recognizers:.2f}x ({times})"
    verifying = seconds(lambda: session.verifier.check(session.views_of(mask.apply(avatar))))
    yield f"Apart from that, start-up: {start_up:.1f} s; verification: {verifying:.1f} s"


def reshaping(workload: Workload) -> Iterator[str]:
    """The whole command on the avatar as it is. The masks take turns, and the first one warms the caches."""
    output = workload.folder / f"masked{workload.source.suffix}"
    mask = partial(aegis.mask, workload.source, output, models=workload.models, device=workload.device)
    mask(steps=2, reshape=_RESHAPE)
    times = np.reshape([seconds(partial(mask, reshape=limit)) for limit in (0, _RESHAPE, 0, _RESHAPE)], (2, 2))
    without, reshaped = times.mean(axis=0)
    yield f"--reshape {_RESHAPE}, against colours alone: {reshaped / without:.2f}x ({reshaped:.0f} s, {without:.0f} s)"


def time_to_protection(workload: Workload) -> Iterator[str]:
    """On the avatar as it is, and on new views through the whole pipeline."""
    session, clocks = AvatarSession(read(workload.source), CheckSettings(models=workload.models)), {}
    for method in ("pgd", "momentum"):
        inputs = session.mask_inputs(MaskSettings(method=method, epsilon=_EPSILON, device=workload.device))
        clock = StepClock()
        mask = find_mask(replace(inputs, progress=clock))
        clocks[method] = whole, stepping = clock.elapsed(), clock.totals(inputs.steps)[0]
        (result,) = judge_conditions(session, mask, robustness=False).values()
        tallies = [
            f"{each['name']} {each['matched']} of {each['judged']} at {each['similarity_after']:.3f}"
            for each in result["recognizers"]
        ]
        times = f"{inputs.steps} steps in {stepping:.1f} s, {whole:.1f} s with its views"
        yield f"{method}: {times}; matched by {', '.join(tallies)}; SSIM {result['ssim']:.3f}, {result['psnr']:.1f} dB"
    yield f"momentum with its views, against the steps of pgd: {clocks['pgd'][1] / clocks['momentum'][0]:.1f}x shorter"
