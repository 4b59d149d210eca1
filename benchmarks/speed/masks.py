"""Whole masks with the real recognizers."""

from collections.abc import Iterator
from dataclasses import replace

from aegis.jobs.settings import CheckSettings, MaskSettings
from aegis.jobs.workbench import AvatarSession
from aegis.masking.identity_loss import VIEWS_PER_STEP
from aegis.masking.methods import find_change
from benchmarks.protection import judge_conditions
from benchmarks.speed.clock import StepClock, now, seconds, there_and_back
from benchmarks.speed.workload import Workload, read

_EPSILON = 0.2  # at the paper's 0.1, these recognizers still match most views, which leaves little to compare


def default_mask(workload: Workload) -> Iterator[str]:
    settings, avatar = MaskSettings(device=workload.device), read(workload.ply())
    start = now()
    bench = AvatarSession(avatar, CheckSettings(workload.models))
    start_up, inputs = now() - start, bench.mask_inputs(settings)
    device = inputs.device.recognizer_device
    passes = [
        there_and_back(inputs.network(each), VIEWS_PER_STEP, each.spec.size, device) for each in inputs.recognizers
    ]
    clock = StepClock(lambda: [each() for each in passes], every=10)
    change = find_change(replace(inputs, progress=clock), settings.method, settings.preset)
    whole, (stepping, recognizers) = clock.elapsed(), clock.totals(inputs.steps)
    times = f"{whole:.1f} s against {recognizers:.1f} s; its steps took {stepping:.1f} s"
    yield f"The default mask with its views, against its recognizers: {whole / recognizers:.2f}x ({times})"
    masked = avatar.with_colours(avatar.coding.shift(avatar.colours, change))
    yield f"Apart from that, start-up: {start_up:.1f} s; verification: {seconds(lambda: bench.verify(masked)):.1f} s"


def time_to_protection(workload: Workload) -> Iterator[str]:
    """On the avatar as it is, and on new views through the whole pipeline."""
    bench, clocks = AvatarSession(read(workload.source), CheckSettings(workload.models)), {}
    for method in ("pgd", "momentum"):
        inputs = bench.mask_inputs(MaskSettings(method, epsilon=_EPSILON, device=workload.device))
        clock = StepClock()
        change = find_change(replace(inputs, progress=clock), method, MaskSettings.preset)
        clocks[method] = whole, stepping = clock.elapsed(), clock.totals(inputs.steps)[0]
        (result,) = judge_conditions(bench, inputs.subject.avatar.gaussians.dc + change, robustness=False).values()
        tallies = [
            f"{each['name']} {each['matched']} of {each['judged']} at {each['similarity_after']:.3f}"
            for each in result["recognizers"]
        ]
        times = f"{inputs.steps} steps in {stepping:.1f} s, {whole:.1f} s with its views"
        yield f"{method}: {times}; matched by {', '.join(tallies)}; SSIM {result['ssim']:.3f}, {result['psnr']:.1f} dB"
    yield f"momentum with its views, against the steps of pgd: {clocks['pgd'][1] / clocks['momentum'][0]:.1f}x shorter"
