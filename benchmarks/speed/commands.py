"""The command as users run it, from its start to its verdict."""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from aegis.cli.console import NOT_SHOWN_PROTECTED
from aegis.masking.identity_loss import POOL_SIZE, VIEWS_PER_STEP
from benchmarks.speed.workload import IR50, Workload


def scaling(workload: Workload) -> Iterator[str]:
    durations = []
    full_pool = ("--recognizer", IR50, "--steps", str(POOL_SIZE // VIEWS_PER_STEP + 1))
    for times in (1, 10):
        duration, peak = _mask(workload, workload.ply(times))
        durations.append(duration)
        memory = (
            f"{peak:.2f} GB at the peak, and {_mask(workload, workload.ply(times), *full_pool)[1]:.2f} GB with an IR-50"
        )
        yield f"aegis mask on {times * workload.count:,} Gaussians: {duration:.0f} s; {memory}"
    yield f"Ten times the Gaussians: {durations[1] / durations[0]:.1f}x the time"


def _mask(workload: Workload, avatar: Path, *options: str) -> tuple[float, float]:
    """Seconds, and gigabytes of resident memory."""
    command: list[str | Path] = [
        sys.executable,
        "-m",
        "aegis",
        "mask",
        avatar,
        "-o",
        workload.folder / "masked.ply",
        *options,
    ]
    log, start, peak = workload.folder / "mask.log", time.perf_counter(), 0
    with log.open("wb") as output:
        process = subprocess.Popen(
            [*command, "--models", workload.models, "--device", workload.device], stdout=output, stderr=output
        )
        watched = psutil.Process(process.pid)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, watched.memory_info().rss)
            time.sleep(0.02)
    if process.returncode not in (0, NOT_SHOWN_PROTECTED):
        raise SystemExit(log.read_text(errors="replace"))
    return time.perf_counter() - start, peak / 1e9
