"""The command as users run it, from its start to its verdict."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import mean

from benchmarks.release import LAST_RELEASE, LAST_RELEASE_COMMIT, THIS_BACKEND, Cost, extract_backend, run_aegis
from benchmarks.speed.workload import Workload

_OTHER_AVATARS = ("nyx.zip", "ink.zip", "statue.zip")
_ONE_TRY = ("--tries", 1)  # or a ratio would depend on which mask happens to pass


def against_release(workload: Workload) -> Iterator[str]:
    """The default mask against the last release's, on the unsplit avatar and any of `_OTHER_AVATARS` in its folder."""
    release = extract_backend(LAST_RELEASE_COMMIT, workload.folder / "release")
    for backend in (release, THIS_BACKEND):
        _mask(workload, workload.source, "--steps", 2, backend=backend)  # compiles the kernels
    others = [workload.source.with_name(name) for name in _OTHER_AVATARS if name != workload.source.name]
    current_total = released_total = 0.0
    for avatar in filter(Path.exists, [workload.source, *others]):
        current = _mask(workload, avatar).seconds
        released = _mask(workload, avatar, backend=release).seconds
        current_total += current
        released_total += released
        yield f"aegis mask {avatar.name}, against {LAST_RELEASE}: {_ratio(current, released)}"
    yield f"All of them: {_ratio(current_total, released_total)}"


def against_cpu(workload: Workload) -> Iterator[str]:
    """The default mask on the GPU and on the same computer's CPU, by turns."""
    _mask(workload, workload.source, "--steps", 2, *_ONE_TRY)  # compiles the kernels, and the card proves itself
    on_cpu = replace(workload, device="cpu")
    for avatar in (workload.source, workload.ply()):
        gpu_seconds = []
        cpu_seconds = []
        for _ in range(2):
            gpu_seconds.append(_mask(workload, avatar, *_ONE_TRY).seconds)
            cpu_seconds.append(_mask(on_cpu, avatar, *_ONE_TRY).seconds)
        yield f"aegis mask {avatar.name}, against the CPU: {_ratio(mean(gpu_seconds), mean(cpu_seconds))}"


def warm_start(workload: Workload) -> Iterator[str]:
    """The default mask when it starts from an earlier one, against one that starts from nothing."""
    _mask(workload, workload.source, "--seed", 1, *_ONE_TRY)
    written = max(workload.folder.glob(f"masked*{workload.source.suffix}"), key=os.path.getmtime)  # passed or not
    earlier = written.rename(workload.folder / f"earlier{workload.source.suffix}")
    cold = _mask(workload, workload.source, *_ONE_TRY).seconds
    warm = _mask(workload, workload.source, "--start-from", earlier).seconds
    yield f"Masking again, against a first mask: {_ratio(warm, cold)}"


def scaling(workload: Workload) -> Iterator[str]:
    """Time and memory at ten times the Gaussians.

    The held-out R100 has random weights and matches every face. That spares the search for the worst view, whose
    length would depend on the mask.
    """
    options = "--held-out", workload.add_r100(), *_ONE_TRY
    costs = {times: _mask(workload, workload.ply(times), *options) for times in (1, 10)}
    for times, cost in costs.items():
        yield f"aegis mask on {times * workload.count:,} Gaussians: {cost.seconds:.0f} s, {cost.gigabytes:.2f} GB"
    yield f"Ten times the Gaussians: {costs[10].seconds / costs[1].seconds:.1f}x the time"


def _ratio(first: float, second: float) -> str:
    return f"{first / second:.2f}x ({first:.1f} against {second:.1f} s)"


def _output(workload: Workload, avatar: Path) -> Path:
    return workload.folder / f"masked{avatar.suffix}"


def _mask(workload: Workload, avatar: Path, *options: object, backend: Path = THIS_BACKEND) -> Cost:
    common = "--models", workload.models, "--device", workload.device
    return run_aegis("mask", avatar, "-o", _output(workload, avatar), *common, *options, backend=backend)
