"""Turns the protection benchmark's results into the tables and the pictures of the docs."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from PIL import Image

from aegis.core.types import Array
from aegis.files.images import read_image
from benchmarks.protection.close_ups import POSES
from benchmarks.protection.scores import VIEWS
from benchmarks.protection.searches import search_ranks

Run = dict[str, Any]  # as its JSON file has it
Figures = dict[str, str]

_PICTURE_WIDTH = 1500


def write_report(folder: Path, made_on: Sequence[str], unseen: str) -> str:
    runs = [json.loads(path.read_text()) | {"path": path} for path in sorted(folder.glob("*.json"))]
    heads = [run for run in runs if run["gender"]]
    avatars = [run for run in runs if not run["gender"]]

    def figures(group: list[Run]) -> Figures:
        return _protection(group) | _searches(group, made_on, unseen) | _look(group)

    tables = [_table("Heads", heads, "method", figures), _table("Avatars", avatars, "method", figures)]
    for method in sorted({run["method"] for run in runs}):
        of_heads, of_avatars = ([run for run in group if run["method"] == method] for group in (heads, avatars))
        tables += [_table(f"Heads, {method}", of_heads, key, figures) for key in ("gender", "ethnicity")]
        tables.append(_table(f"Avatars, {method}", of_avatars, "name", figures))
        tables.append(
            _table(f"Conditions, {method}", [run for run in of_avatars if "conditions" in run], "method", _conditions)
        )
        for name, group in (("heads", of_heads), ("avatars", of_avatars)):
            if group:
                _write_picture(group, folder / f"{name}_{method}.jpg")
    report = "\n\n".join(filter(None, tables))
    (folder / "tables.md").write_text(report, encoding="utf-8")
    return report


def _protection(runs: list[Run]) -> Figures:
    passes = [run["verdict"] for run in runs if run["verdict"]["status"] == "protected"]
    figures = {
        "Masks": str(len(runs)),
        "Passes": str(len(passes)),
        "Passes at the first try": str(sum(verdict.get("tries", 1) == 1 for verdict in passes)),
        "Views": str(VIEWS * len(runs)),
        "Faces lost": str(sum(run["faces_lost"] for run in runs)),
    }
    for key, label in (("matched", "Matched"), ("matched_to_render", "To the render"), ("repainted", "Repainted")):
        for name in runs[0].get(key, ()):
            figures[f"{label}: {name}"] = str(sum(run[key][name] for run in runs if key in run))
    return figures


def _searches(runs: list[Run], made_on: Sequence[str], unseen: str) -> Figures:
    names = list(runs[0]["z"])
    figures = {f"z: {name}": f"{fmean(run['z'][name][run['owner']] for run in runs):.1f}" for name in names}
    groups = {"": [name for name in names if name not in made_on], f", by {unseen}": [unseen] * (unseen in names)}
    for label, others in groups.items():
        ranks = [search_ranks(run["z"], run["owner"], made_on, others) for run in runs if others]
        for search in ranks[0] if ranks else ():
            figures[f"First in the {search} search{label}"] = str(sum(rank[search] == 1 for rank in ranks))
    return figures


def _look(runs: list[Run]) -> Figures:
    figures = {
        "PSNR": f"{fmean(run['psnr'] for run in runs):.1f} dB",
        "Foreign colours": f"{fmean(run['foreign_colours'] for run in runs):.1%}",
        "Most foreign colours": f"{max(run['foreign_colours'] for run in runs):.1%}",
    }
    for trait in runs[0]["attributes"][0]:
        changes = [run["attributes"][1][trait] - run["attributes"][0][trait] for run in runs]
        if trait == "age":
            figures["Change of age"] = f"{fmean(changes):+.1f}, {fmean(map(abs, changes)):.1f} either way"
        else:
            figures[f"Same {trait}"] = str(changes.count(0))
    if moved := [run["movement"] for run in runs if "movement" in run]:
        figures["Movement"] = (
            f"{fmean(it['mean_mm'] for it in moved):.1f} mm, {max(it['max_mm'] for it in moved):.1f} at most"
        )
    return figures


def _conditions(runs: list[Run]) -> Figures:
    """The views that each recognizer matches, of those that it matches when unmasked."""
    tallies: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        degraded = {result["change"]: result for result in run["conditions"]["0.5 rad"]["robustness"]}
        for condition, result in (run["conditions"] | degraded).items():
            for tally in result["recognizers"]:
                tallies[f"{condition}: {tally['name']}"].append(tally)
    return {
        label: f"{sum(it['matched'] for it in rows)} of {sum(it['judged'] for it in rows)}"
        for label, rows in tallies.items()
    }


def _table(heading: str, runs: list[Run], key: str, figures: Callable[[list[Run]], Figures]) -> str:
    """In Markdown, with a column for each value that the runs have under the key."""
    if not runs:
        return ""
    values = sorted({run[key] for run in runs})
    columns = [figures([run for run in runs if run[key] == value]) for value in values]
    labels = dict.fromkeys(label for column in columns for label in column)
    lines = [[label, *(column.get(label, "") for column in columns)] for label in labels]
    return "\n".join(f"| {' | '.join(line)} |" for line in [[heading, *values], ["---"] * (1 + len(values)), *lines])


def _write_picture(runs: list[Run], path: Path) -> None:
    """Each head unmasked and masked, four to a row. Each avatar has a row, and is also turned and smiling."""
    is_heads = bool(runs[0]["gender"])
    strips: list[Array] = []
    for run in runs:
        unmasked, masked = (
            np.hsplit(row, len(POSES)) for row in np.vsplit(read_image(run["path"].with_suffix(".png")), 2)
        )
        strips.append(np.hstack([unmasked[0], *masked[: 1 if is_heads else 3]]))
    in_a_row = 4 if is_heads else 1
    strips += [np.full_like(strips[0], 255)] * (-len(strips) % in_a_row)
    rows = [np.hstack(strips[start : start + in_a_row]) for start in range(0, len(strips), in_a_row)]
    picture = Image.fromarray(np.vstack(rows))
    picture.thumbnail((_PICTURE_WIDTH, picture.height), Image.Resampling.LANCZOS)
    picture.save(path, quality=85, subsampling=0)
