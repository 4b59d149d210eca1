"""Turns the protection benchmark's results into the tables, the plot and the picture of the docs."""

import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from aegis.files.images import read_image
from aegis.presets import PRESETS

Run = dict[str, Any]
STANDARD = "0.5 rad"


def write_report(folder: Path) -> str:
    runs = [json.loads(path.read_text()) | {"path": path} for path in sorted(folder.glob("*.json"))]
    usual = [run for run in runs if not run["rotated"]]
    balanced = [run for run in usual if run["method"] == "balanced"]
    by_method = _comparable(_grouped(usual, lambda run: run["method"]))
    by_held_out = _comparable(_grouped([run for run in runs if run["method"] == "balanced"], _held_out))
    conditions = balanced[0]["conditions"] if balanced else ()
    tables = [
        _table(f"Method ({_avatars(by_method)})", [(method, _results(group)) for method, group in by_method.items()]),
        _table("Avatar (balanced)", [(run["avatar"], _results([run])) for run in balanced]),
        _table("Condition (balanced)", [(name, _results(balanced, name)) for name in conditions]),
        _table(f"Held out ({_avatars(by_held_out)})", [(name, _results(group)) for name, group in by_held_out.items()]),
    ]
    if by_method:
        _plot(by_method, folder / "protection.png")
    if balanced:
        _gallery(balanced, folder / "gallery.jpg")
    report = "\n\n".join(tables)
    (folder / "tables.md").write_text(report, encoding="utf-8")
    return report


def _grouped(runs: Iterable[Run], key: Callable[[Run], str]) -> dict[str, list[Run]]:
    groups: dict[str, list[Run]] = {}
    for run in runs:
        groups.setdefault(key(run), []).append(run)
    return dict(sorted(groups.items()))


def _comparable(groups: dict[str, list[Run]]) -> dict[str, list[Run]]:
    """Only the avatars that every group has, since faces differ more than methods do."""
    names = [{run["avatar"] for run in runs} for runs in groups.values()]
    common = {key: [run for run in runs if all(run["avatar"] in n for n in names)] for key, runs in groups.items()}
    return {key: runs for key, runs in common.items() if runs}


def _avatars(groups: dict[str, list[Run]]) -> str:
    return ", ".join(sorted({run["avatar"] for runs in groups.values() for run in runs}))


def _held_out(run: Run) -> str:
    return ", ".join(each["name"] for each in run["conditions"][STANDARD]["recognizers"] if each["held_out"])


def _results(runs: Iterable[Run], condition: str = STANDARD) -> list[Run]:
    return [run["conditions"][condition] for run in runs]


def _counts(results: Sequence[Run], held_out: bool) -> tuple[int, int]:
    tallies = [each for result in results for each in result["recognizers"] if each["held_out"] == held_out]
    return sum(each["matched"] for each in tallies), sum(each["judged"] for each in tallies)


def _percent(matched: int, judged: int) -> float:
    return 100 * matched / judged if judged else float("nan")


def _mean(results: Sequence[Run], measure: str) -> float:
    return fmean(result[measure] for result in results)


def _table(heading: str, rows: Iterable[tuple[str, list[Run]]]) -> str:
    columns = [heading, "Matched, optimised on", "Matched, held out", "Faces lost", "SSIM", "PSNR", "Chroma shift"]
    lines = [columns, ["---"] * len(columns)]
    for label, results in rows:
        counts = [_counts(results, held_out) for held_out in (False, True)]
        rates = [f"{matched} of {judged} ({_percent(matched, judged):.1f}%)" for matched, judged in counts]
        ssim, psnr, chroma = (_mean(results, measure) for measure in ("ssim", "psnr", "chroma_shift"))
        lost = sum(result["faces_lost"] for result in results)
        lines.append([label, *rates, str(lost), f"{ssim:.3f}", f"{psnr:.1f}", f"{chroma:.1f}"])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _plot(by_method: dict[str, list[Run]], path: Path) -> None:
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    for axes, held_out in zip(figure.subplots(1, 2, sharey=True), (False, True)):
        for family, is_preset in (("PGD (epsilon)", False), ("Presets", True)):
            points = sorted(
                (_mean(_results(runs), "ssim"), _percent(*_counts(_results(runs), held_out)), method)
                for method, runs in by_method.items()
                if (method in PRESETS) == is_preset
            )
            (line,) = axes.plot([point[0] for point in points], [point[1] for point in points], "o-", label=family)
            for ssim, rate, method in points:
                offset = (0, -13) if is_preset else (0, 7)
                style = {"textcoords": "offset points", "ha": "center", "color": line.get_color()}
                axes.annotate(method.removeprefix("pgd:"), (ssim, rate), offset, **style)
        title = "Held-out recognizer" if held_out else "Recognizers optimised on"
        axes.set(title=title, xlabel="SSIM in the face box (higher is less visible)", ylim=(-10, 106))
        axes.margins(x=0.1)
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("Judged views still matched (%)")
    figure.axes[0].legend()
    figure.savefig(path, dpi=110)


def _gallery(runs: Sequence[Run], path: Path) -> None:
    pairs = [read_image(run["path"].with_suffix(".png"))[:, 64:-64] for run in runs]
    Image.fromarray(np.hstack(pairs)).save(path, quality=90, subsampling=0)
