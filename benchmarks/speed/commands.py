"""The command as users run it, from its start to its verdict."""

import json
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np

from aegis.core.settings import CheckSettings
from aegis.masking.perceptual.margin import Margins
from aegis.recognition.models import load_models
from benchmarks.release import SHARED, THIS_BACKEND, Run, extract_backend, run_aegis
from benchmarks.speed.workload import Workload

_ONE_TRY = ("--tries", 1)  # or a ratio would depend on which mask happens to pass


def against_baseline(workload: Workload) -> Iterator[str]:
    """The default mask against the baseline's, by turns, on the unsplit avatar and on the shared heads.

    A face that needs a further try is left out, since its ratio would only count the tries.
    """
    baseline = extract_backend(workload.baseline, workload.folder / "baseline")
    for backend in (baseline, THIS_BACKEND):
        _mask(workload, workload.source, "--steps", 2, backend=backend)  # compiles the kernels
    current_total = baseline_total = 0.0
    for avatar in [workload.source, *sorted(SHARED.glob("heads/*.ply"))]:
        current = _mask(workload, avatar, *_ONE_TRY)
        if not _verdict(current)["protected"]:
            yield f"aegis mask {avatar.name}: no pass at the first try, in {current.seconds:.1f} s"
            continue
        earlier = _mask(workload, avatar, backend=baseline)
        current_total += current.seconds
        baseline_total += earlier.seconds
        searched = " and ".join(str(_verdict(run).get("views_searched", 0)) for run in (current, earlier))
        yield f"aegis mask {avatar.name}: {_ratio(current.seconds, earlier.seconds)}; views searched: {searched}"
    if baseline_total:
        yield f"All that pass, against {workload.baseline}: {_ratio(current_total, baseline_total)}"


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
    written = Path(_verdict(_mask(workload, workload.source, "--seed", 1, *_ONE_TRY))["output"])  # passed or not
    earlier = written.rename(workload.folder / f"earlier{workload.source.suffix}")
    cold = _mask(workload, workload.source, *_ONE_TRY).seconds
    warm = _mask(workload, workload.source, "--start-from", earlier).seconds
    yield f"Masking again, against a first mask: {_ratio(warm, cold)}"


def scaling(workload: Workload) -> Iterator[str]:
    """Time, memory and margin at ten times the Gaussians, and then with a judge of AuraFace's size as well.

    That R100 has random weights and matches every face, so with it no verdict goes on to search for the worst view.
    """
    unsplit = _mask(workload, workload.source, *_ONE_TRY)
    yield f"aegis mask {workload.source.name}: margin {_margin(workload, unsplit):.2f}"
    for label, options in (("", ()), (", with an R100", ("--held-out", workload.add_r100()))):
        runs = {times: _mask(workload, workload.ply(times), *_ONE_TRY, *options) for times in (1, 10)}
        for times, run in runs.items():
            figures = f"{run.seconds:.0f} s, {run.gigabytes:.2f} GB, margin {_margin(workload, run):.2f}"
            yield f"aegis mask on {times * workload.count:,} Gaussians{label}: {figures}"
        yield f"Ten times the Gaussians{label}: {runs[10].seconds / runs[1].seconds:.1f}x the time"


def _margin(workload: Workload, run: Run) -> float:
    """In the verdict's views."""
    optimised = load_models(CheckSettings(models=workload.models)).optimised
    similarities = {tally["name"]: tally["similarity_after"] for tally in _verdict(run)["recognizers"]}
    return Margins(optimised).joint(np.array([similarities[name] for name in optimised.names]))


def _verdict(run: Run) -> dict[str, Any]:
    return json.loads(run.output)


def _ratio(first: float, second: float) -> str:
    return f"{first / second:.2f}x ({first:.1f} against {second:.1f} s)"


def _output(workload: Workload, avatar: Path) -> Path:
    return workload.folder / "output" / f"masked{avatar.suffix}"


def _mask(workload: Workload, avatar: Path, *options: object, backend: Path = THIS_BACKEND) -> Run:
    shutil.rmtree(_output(workload, avatar).parent, ignore_errors=True)  # another avatar's mask would not be replaced
    common = "--models", workload.models, "--device", workload.device, "--json"
    return run_aegis("mask", avatar, "-o", _output(workload, avatar), *common, *options, backend=backend)
