"""Turns the protection benchmark's results into the tables and the gallery of the docs."""

import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from PIL import Image

from aegis.files.images import read_image
from benchmarks.close_ups import POSES

Result = dict[str, Any]  # a verdict's JSON
Rows = Sequence[tuple[str, list[Result]]]

STANDARD = "0.5 rad"


def write_report(folder: Path) -> str:
    runs = [json.loads(path.read_text()) | {"path": path} for path in sorted(folder.glob("*.json"))]
    balanced = [run for run in runs if run["method"] == "balanced"]
    tables = []
    if balanced:
        avatars = [(run["avatar"], _results([run])) for run in balanced]
        pooled = [*avatars, ("All", _results(balanced))]
        conditions = [(name, _results(balanced, name)) for name in balanced[0]["conditions"]]
        degraded = zip(*(result["robustness"] for result in _results(balanced)))
        conditions[1:1] = [(results[0]["change"], list(results)) for results in degraded]
        tables += [
            _by_recognizer("Matched", pooled, _matched),
            _by_recognizer("Mean similarity", avatars, _similarity),
            _by_recognizer("Views in which the owner ranks first / last", avatars, _ranks),
            _fidelity("Avatar", pooled),
            _by_recognizer("Matched, all avatars", conditions, _matched),
        ]
        if moved := [(name, result["movement"]) for name, (result,) in avatars if result.get("movement")]:
            lines = [[name, *(f"{value:.1f}" for value in each.values())] for name, each in moved]
            tables.append(_markdown(["Movement, mm", "Mean", "Most"], lines))
        _gallery([run["path"].with_suffix(".png") for run in balanced], folder / "gallery.jpg")
    # Only the avatars that every method has, since faces differ more than methods do.
    names = sorted({run["method"] for run in runs})
    common = set.intersection(*({run["avatar"] for run in runs if run["method"] == name} for name in names))
    methods = [(name, _results(r for r in runs if r["method"] == name and r["avatar"] in common)) for name in names]
    if common:
        tables += [_by_recognizer(f"Matched ({', '.join(sorted(common))})", methods, _matched)]
        tables += [_fidelity("Method", methods)]
    tables += [_markdown(["Avatar", "Method", "Verdict"], [[r["avatar"], r["method"], r["status"]] for r in runs])]
    report = "\n\n".join(tables)
    (folder / "tables.md").write_text(report, encoding="utf-8")
    return report


def _results(runs: Iterable[dict[str, Any]], condition: str = STANDARD) -> list[Result]:
    return [run["conditions"][condition] for run in runs]


def _by_recognizer(heading: str, rows: Rows, cell: Callable[[list[Result]], str]) -> str:
    """`cell` is given one recognizer's tallies from each of a row's results."""
    names = [each["name"] for each in rows[0][1][0]["recognizers"]]
    lines = []
    for label, results in rows:
        tallies = [each for result in results for each in result["recognizers"]]
        lines.append([label, *(cell([each for each in tallies if each["name"] == name]) for name in names)])
    return _markdown([heading, *names], lines)


def _matched(tallies: list[Result]) -> str:
    matched, judged = (sum(each[key] for each in tallies) for key in ("matched", "judged"))
    return f"{matched} of {judged}"


def _similarity(tallies: list[Result]) -> str:
    return f"{fmean(each['similarity_after'] for each in tallies):.3f}"


def _ranks(tallies: list[Result]) -> str:
    ranks = [each["rank"] for each in tallies if each["rank"]]
    return " / ".join(str(sum(each[key] for each in ranks)) for key in ("first", "last")) if ranks else "-"


def _fidelity(heading: str, rows: Rows) -> str:
    formats = {"psnr": ".1f", "ssim": ".3f", "chroma_shift": ".1f", "foreign_colours": ".1%"}
    lines = []
    for label, results in rows:
        means = [format(fmean(result[key] for result in results), spec) for key, spec in formats.items()]
        lines.append([label, *means, str(sum(result["faces_lost"] for result in results))])
    return _markdown([heading, "PSNR", "SSIM", "Chroma shift", "Foreign colours", "Faces lost"], lines)


def _markdown(columns: list[str], lines: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in [columns, ["---"] * len(columns), *lines])


def _gallery(sheets: Sequence[Path], path: Path) -> None:
    """A row for each avatar: unmasked from the front, then masked from the front, turned and smiling."""
    rows = []
    for sheet in sheets:
        unmasked, masked = (np.hsplit(row, len(POSES)) for row in np.vsplit(read_image(sheet), 2))
        rows.append(np.hstack([unmasked[0], *masked[:3]]))
    Image.fromarray(np.vstack(rows)).save(path, quality=85, subsampling=0)
