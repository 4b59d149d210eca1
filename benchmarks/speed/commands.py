"""The command as users run it, from its start to its verdict."""

import statistics
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.release import LAST_RELEASE, Cost, backend_of, run_aegis
from benchmarks.speed.workload import Workload

_OTHER_AVATARS = ("nyx.zip", "ink.zip", "statue.zip")


def against_release(workload: Workload) -> Iterator[str]:
    """On the avatar as it is, and on the benchmark's others where they lie beside it."""
    release = backend_of(LAST_RELEASE, workload.folder / "release")
    _mask(workload, workload.source, "--steps", 2, backend=release)  # these compile the kernels
    _mask(workload, workload.source, "--steps", 2)
    totals = [0.0, 0.0]
    for avatar in dict.fromkeys(
        filter(Path.exists, [workload.source, *map(workload.source.with_name, _OTHER_AVATARS)])
    ):
        now, then = _mask(workload, avatar).seconds, _mask(workload, avatar, backend=release).seconds
        totals = [totals[0] + now, totals[1] + then]
        yield f"aegis mask {avatar.name}, against 0.2.0: {_ratio(now, then)}"
    yield f"All of them: {_ratio(*totals)}"


def against_cpu(workload: Workload) -> Iterator[str]:
    """The default mask on the GPU and on the same computer's CPU, by turns."""
    _mask(workload, workload.source, "--steps", 2)  # compiles the kernels, and the card proves itself
    on_cpu = replace(workload, device="cpu")
    for avatar in (workload.source, workload.ply()):
        turns = [[_mask(side, avatar).seconds for side in (workload, on_cpu)] for _ in range(2)]
        yield f"aegis mask {avatar.name}, against the CPU: {_ratio(*map(statistics.mean, zip(*turns)))}"


def again(workload: Workload) -> Iterator[str]:
    """From `subtle` to the default preset."""
    _mask(workload, workload.source, "--preset", "subtle")
    earlier = _output(workload, workload.source).rename(workload.folder / f"earlier{workload.source.suffix}")
    first, second = (_mask(workload, workload.source, *each).seconds for each in ((), ("--start-from", earlier)))
    yield f"Masking again, against a first mask: {_ratio(second, first)}"


def scaling(workload: Workload) -> Iterator[str]:
    """The R100 takes every face for the owner, so there is no search, whose length would depend on the mask."""
    costs = [_mask(workload, workload.ply(times), "--held-out", workload.add_r100()) for times in (1, 10)]
    for times, cost in zip((1, 10), costs):
        yield f"aegis mask on {times * workload.count:,} Gaussians: {cost.seconds:.0f} s, {cost.gigabytes:.2f} GB"
    yield f"Ten times the Gaussians: {costs[1].seconds / costs[0].seconds:.1f}x the time"


def _ratio(first: float, second: float) -> str:
    return f"{first / second:.2f}x ({first:.1f} against {second:.1f} s)"


def _output(workload: Workload, avatar: Path) -> Path:
    return workload.folder / f"masked{avatar.suffix}"


def _mask(workload: Workload, avatar: Path, *options: object, **keywords: Any) -> Cost:
    common = "--models", workload.models, "--device", workload.device
    return run_aegis("mask", avatar, "-o", _output(workload, avatar), *common, *options, **keywords)
