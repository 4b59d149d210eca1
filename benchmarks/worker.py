"""What Blender's worker saves by staying alive: masking again, its first preview, verifying again, and its memory."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from tests.addon.blender_helpers import addon, bpy, headless, import_avatar, worker
from tools.extension import build_extension

_JOBS = 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("avatars", nargs="+", type=Path)
    parser.add_argument("--rounds", type=int, default=3, help="of which the medians are given (default: %(default)s)")
    parser.add_argument("--no-memory", action="store_true", help=f"leave out the {_JOBS} jobs on the first avatar")
    options = parser.parse_args()
    os.environ.setdefault("AEGIS_PYTHON", sys.executable)
    lines = [f"Blender {bpy.app.version_string}, {os.cpu_count()} cores"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        headless.install(build_extension(folder))
        for path in options.avatars:
            lines += _times(path.absolute(), options.rounds, folder / "report.html")
        if not options.no_memory:
            lines.append(_memory(options.avatars[0].absolute()))
    print("", *lines, sep="\n")


def _times(path: Path, rounds: int, report: Path) -> Iterator[str]:
    seconds: dict[str, list[float]] = defaultdict(list)
    for _ in range(rounds):
        headless.empty_scene()
        avatar = import_avatar(path)
        for name, taken in _round(avatar, report).items():
            seconds[name].append(taken)
    yield f"{path.name}:"
    for name, baseline in (
        ("masking again", "the first mask"),
        ("its first preview", "the first mask"),
        ("verifying after the retouch", "that in a new worker"),
        ("verifying the new mask", "this in a new worker"),
        ("saving its report", "this in a new worker"),
    ):
        ratio = statistics.median(np.divide(seconds[name], seconds[baseline]))
        taken, against = statistics.median(seconds[name]), statistics.median(seconds[baseline])
        yield f"  {name}: {ratio:.3f}x {baseline} ({taken:.1f} against {against:.1f} s)"


def _round(avatar: Any, report: Path) -> dict[str, float]:
    """An artist's loop. Only a check that finds no leak in its first views searches for the worst one."""
    seconds = {}
    seconds["the first mask"], _ = _mask()
    _retouch(avatar)
    seconds["verifying after the retouch"] = _seconds(bpy.ops.aegis.verify)
    seconds["masking again"], seconds["its first preview"] = _mask(keep_rest=True)
    seconds["verifying the new mask"] = _seconds(bpy.ops.aegis.verify)
    seconds["saving its report"] = _seconds(lambda: bpy.ops.aegis.save_report(filepath=str(report)))
    addon().client.worker.Worker.end_current()
    seconds["this in a new worker"] = _seconds(bpy.ops.aegis.verify)
    bpy.ops.aegis.use_version(name="Previous")  # the retouched mask
    addon().client.worker.Worker.end_current()
    seconds["that in a new worker"] = _seconds(bpy.ops.aegis.verify)
    return seconds


def _memory(path: Path) -> str:
    """Masks and checks in turns. Each pair has a new seed, and so views that the worker has not seen."""
    headless.empty_scene()
    avatar = import_avatar(path)

    def mask() -> None:
        bpy.context.scene.aegis.seed += 1
        bpy.ops.aegis.mask()

    def verify() -> None:
        _retouch(avatar)
        bpy.ops.aegis.verify()

    megabytes = []
    for job in islice(cycle((mask, verify)), _JOBS):
        job()
        kilobytes = subprocess.check_output(["ps", "-o", "rss=", "-p", str(worker().process.pid)])
        megabytes.append(int(kilobytes) / 1000)
    return (
        f"Resident memory after {_JOBS} jobs: {megabytes[-1] / megabytes[1]:.2f}x that after two "
        f"({megabytes[-1]:.0f} against {megabytes[1]:.0f} MB; at most {max(megabytes):.0f})"
    )


def _retouch(avatar: Any) -> None:
    """Half erases the mask on the top third of the head."""
    heights = np.array([vertex.co.y for vertex in avatar.mesh.vertices])
    erased = np.float32(heights > np.quantile(heights, 2 / 3)) / 2
    addon().scene.retouch.retouching.set_weights(avatar, erased=erased)


def _mask(keep_rest: bool = False) -> tuple[float, float]:
    """The seconds until the mask's end, and until its first preview."""
    job, operator = addon().client.job.Job, addon().operators.masking.Mask
    run, request = job.run, operator.request
    previews = []

    def watching(self: Any) -> Any:
        steps = run(self)
        while True:
            try:
                yield next(steps)
            except StopIteration as end:
                return end.value
            if self.take_preview() is not None:
                previews.append(time.perf_counter())

    def with_previews(self: Any, context: Any) -> Any:  # which only a window would ask for
        made = request(self, context)
        return replace(made, options=made.options | {"preview": True})

    with patch.object(job, "run", watching), patch.object(operator, "request", with_previews):
        start = time.perf_counter()
        bpy.ops.aegis.mask(keep_rest=keep_rest)
        return time.perf_counter() - start, previews[0] - start


def _seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


if __name__ == "__main__":
    main()
