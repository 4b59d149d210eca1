"""A study's tables and figures, from whatever results its folder holds. It needs no avatar and no model."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from aegis.files.images import read_image
from aegis.research import figures, tables
from aegis.research.folder import Result, StudyFolder
from aegis.research.summary import Row, mean, summarise
from aegis.research.trials import STUDIES, Trial, sweep, trials_of
from aegis.verification.scoring.picture_scoring import RESEARCH_PROTOCOL


@dataclass(frozen=True)
class Publication:
    lines: list[str]
    data: dict[str, Any]
    files: dict[str, bytes]  # by name


def publication(
    name: str, lines: list[str], rows: Sequence[Row], details: Mapping[str, object], plots: Mapping[str, bytes]
) -> Publication:
    data = {"version": 1, "scoring": asdict(RESEARCH_PROTOCOL), "rows": [asdict(row) for row in rows], **details}
    files = {
        f"{name}.md": "\n".join([*lines, ""]).encode(errors="replace"),
        f"{name}.csv": tables.encode_csv(rows),
        f"{name}.json": json.dumps(data, allow_nan=False).encode(),
    }
    return Publication(lines, data, files | {f"{name}-{ending}": plot for ending, plot in plots.items()})


def measures_tables(groups: Mapping[str, Sequence[Row]]) -> list[str]:
    lines = []
    for title, rows in groups.items():
        threshold = "" if rows[0].threshold is None else f", which matches from {rows[0].threshold:g}"
        lines += [tables.escape(title) + threshold, "", *tables.measures_table(rows), ""]
    return lines


class Study:
    def __init__(self, folder: StudyFolder, name: str) -> None:
        self._folder, self._name, self._protocol = folder, name, folder.protocol()
        self._masked_on, self._thresholds = self._protocol["masked_on"], self._protocol["thresholds"]
        self._avatars, self._trials = folder.avatars(name), trials_of(name, self._masked_on)
        found = {trial: {avatar: folder.result(avatar, trial) for avatar in self._avatars} for trial in self._trials}
        self.results: dict[Trial, dict[str, Result]] = {
            trial: done
            for trial, results in found.items()
            if (done := {avatar: result for avatar, result in results.items() if result})
        }

    def publish(self) -> Publication:
        groups = self._groups()
        rows = [row for group in groups.values() for row in group]
        lines = [f"## {self._name}: the paper's {STUDIES[self._name]}", ""]
        lines += [f"Avatars: {tables.escape(', '.join(self._avatars))}.", ""]
        if self._name == "transfer":
            lines += ["Rank 1 / rank 50 / match rate in %, under each recognizer", "", *tables.transfer_table(rows), ""]
        else:
            lines += measures_tables(groups)
        missing = {
            trial: absent
            for trial in self._trials
            if (absent := [avatar for avatar in self._avatars if avatar not in self.results.get(trial, ())])
        }
        lines += tables.notes(rows) + [_absence(trial, avatars) for trial, avatars in missing.items()]
        details = {
            "study": self._name,
            "avatars": self._avatars,
            "missing": {trial.key: avatars for trial, avatars in missing.items()},
            "devices": sorted({it.device for done in self.results.values() for it in done.values() if it.device}),
            "protocol": self._protocol,
        }
        plots = self._grid_plots() if self._trials[0].grid else self._plots(groups)
        return publication(self._name, lines, rows, details, plots)

    def _groups(self) -> dict[str, list[Row]]:
        if self._name == "transfer":
            wanted = {f"Evaluated on {judge}": (judge, self._trials) for judge in self._thresholds}
        elif self._name == "sweep":
            wanted = {f"Masked and evaluated on {judge}": (judge, sweep(judge)) for judge in self._masked_on}
        else:
            wanted = {f"Masked and evaluated on {self._masked_on[0]}": (self._masked_on[0], self._trials)}
        groups = {
            title: [self._row(trial, judge) for trial in trials if trial in self.results]
            for title, (judge, trials) in wanted.items()
        }
        return {title: rows for title, rows in groups.items() if rows}

    def _row(self, trial: Trial, judge: str) -> Row:
        results, threshold = self.results[trial].values(), self._thresholds[judge]
        scores = [score for result in results for score in result.scores]
        row = summarise(trial.label, trial.recognizer, judge, threshold, scores)
        if threshold is not None and trial.method != "references":
            fronts = (result.scores[len(result.scores) // 2 if trial.grid else 0] for result in results)
            row = replace(row, frontal_matches=sum(it.similarities.get(judge, -1) >= threshold for it in fronts))
        return replace(row, norm=mean(result.norm for result in results)) if self._name == "optimisers" else row

    def _plots(self, groups: Mapping[str, Sequence[Row]]) -> dict[str, bytes]:
        plots = {"rank.png": figures.rank_curves(groups)}
        shown = [it for it in self.results if it.method != "references" and it.recognizer in ("", self._masked_on[0])]
        pictures = {
            avatar: {
                trial.label: read_image(self._folder.picture_path(avatar, trial))
                for trial in shown
                if avatar in self.results[trial]
            }
            for avatar in self._avatars
        }
        return plots | ({"faces.jpg": figures.sheet(pictures)} if shown and self._name != "transfer" else {})

    def _grid_plots(self) -> dict[str, bytes]:
        judge = self._masked_on[0]
        threshold, title = self._thresholds[judge], f"Masked and evaluated on {judge}"
        values = {
            trial: {avatar: [it.similarities.get(judge) for it in result.scores] for avatar, result in done.items()}
            for trial, done in self.results.items()
        }
        arrays = {trial.label: np.array(list(by_avatar.values()), float) for trial, by_avatar in values.items()}
        known = {label: array[~np.isnan(array)].tolist() for label, array in arrays.items()}
        plots = {
            "histogram.png": figures.histograms({title: (known, threshold)}),
            "angles.png": figures.by_angle(arrays, threshold, title),
        }
        for avatar in self._avatars:
            if panels := {
                trial.label: (read_image(self._folder.picture_path(avatar, trial)), by_avatar[avatar])
                for trial, by_avatar in values.items()
                if avatar in by_avatar
            }:
                plots[f"{avatar}.jpg"] = figures.pose_grids(panels, threshold)
        return plots


def _absence(trial: Trial, avatars: Sequence[str]) -> str:
    name = trial.label + (f" on {trial.recognizer}" if trial.recognizer else "")
    reason = " It needs an avatar of SH degree 1 or more." if trial.method == "sh" else ""
    return f"- {tables.escape(name)}: no result for {tables.escape(', '.join(avatars))}.{reason}"
