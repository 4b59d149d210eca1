"""Runs of frames, by their timecodes where they have some."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from aegis.verification.check import Check
from aegis.verification.scoring.picture_scoring import ViewScores
from aegis.verification.view_sets import CAMERAS, FRAMES, ViewLabel


@dataclass(frozen=True)
class Stretch:
    first: ViewLabel
    last: ViewLabel
    count: int

    def __str__(self) -> str:
        first = _position(self.first)
        return first if self.first == self.last else f"{first} to {_position(self.last)}"

    def to_json(self) -> dict[str, Any]:
        ends = {"first": self.first, "last": self.last}
        places = {end: {"frame": label.frame, "timecode": label.timecode} for end, label in ends.items()}
        return {"label": str(self), **places}


def stretches_where(check: Check, holds: Callable[[ViewScores], object]) -> list[Stretch]:
    """Of a check of shots or footage. The pictures that no player shows have stretches of their own."""
    if check.scope not in (CAMERAS, FRAMES):
        return []
    cameras = [label.camera for label in check.labels]
    is_cut_together = len({label.frame for label in check.labels if label.camera}) == sum(map(bool, cameras))
    views = list(zip(check.labels, check.views))
    if not is_cut_together:  # each frame was checked through several cameras
        views.sort(key=lambda entry: entry[0].camera or "")

    def run_of(entry: tuple[ViewLabel, ViewScores]) -> object:
        label, view = entry
        return bool(holds(view)) and (label.camera, label.frame is None)

    stretches = []
    for is_wanted, run in groupby(views, run_of):
        labels = [label for label, _ in run]
        if is_wanted:
            stretches.append(Stretch(labels[0], labels[-1], len(labels)))
    return stretches


def unjudged_stretches(check: Check) -> list[Stretch]:
    """Those in which nothing is proved: no face is judged, and none is matched."""
    return stretches_where(
        check, lambda view: not (view.judged_by(check.thresholds) or view.matched_by(check.thresholds))
    )


def _position(label: ViewLabel) -> str:
    is_only_video = label.label == f"frame {label.frame}"
    return label.timecode if label.timecode and is_only_video else label.in_words
