"""A verdict as a .blend stores it, and the rules by which a new one may replace it."""

import json
from collections import Counter
from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from math import degrees
from typing import Any

from .plan import Plan

VERSION = 6
FIRST_WITH_FINGERPRINTS = 2
FIRST_WITH_LEAST_ALIKE = 6  # and with the next step

_MOST_SEARCHED = 8  # views that a search adds to an orbit
# Keys of the backend's JSON.
_FIGURES = (
    *("recognizers", "ssim", "psnr", "movement"),
    *("least_alike", "closeness", "misses", "next_step", "headline", "reference", "caveats"),  # since version 6
    *("unjudged_stretches", "other_avatars"),  # likewise
)
_HEADINGS = {"protected": "", "not_protected": "Not protected: ", "no_verdict": "No verdict: "}


def sentence(status: str, reason: str, advice: str) -> str:
    return f"{_HEADINGS[status]}{reason} {advice}".strip()


@dataclass(frozen=True)
class Verdict:
    status: str  # "protected", "not_protected" or "no_verdict"
    sentence: str
    lines: list[str]
    colours: str  # the fingerprint of the colours that it was given on
    scope: str  # "standard", "orbit", "cameras" or "frames"
    checked: str  # the views, in words
    outcomes: dict[str, int]  # how many views had each
    worst: dict[str, Any] | None  # label, frame and camera; since version 6 also yaw, pitch and timecode
    leaks: list[str]  # the labels of the views
    leaking_frames: list[int]
    # Version 1 had none of these.
    plan: Plan | None = None  # of a check of the scene's shots
    fingerprints: dict[str, str] = field(default_factory=dict)  # of the parts of the scene that it depends on
    version: int = 1
    # Since version 3.
    figures: dict[str, Any] = field(default_factory=dict)
    # Since version 4.
    advice: str = ""  # the end of the sentence, which says what will help
    unmet: list[str] = field(default_factory=list)  # the criteria
    warnings: list[str] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    extras: list[str] = field(default_factory=list)  # in the file, that block a pass
    by_search: bool = False  # only views that a search added leak
    # The frame and camera of each shot without a judged face.
    unjudged: list[tuple[int, str]] = field(default_factory=list)
    # Since version 5.
    reason: str = ""  # the sentence without its heading and its advice
    model_files: list[str] = field(default_factory=list)  # in the models folder, that it was judged with
    thresholds_folder: str = ""  # where the backend keeps calibrated thresholds

    @classmethod
    def from_backend(
        cls,
        found: dict[str, Any],
        advice: str,
        judged_with: dict[str, Any],
        colours: str,
        plan: Plan | None,
        fingerprints: dict[str, str],
    ) -> "Verdict":
        """`advice` is the explanation's fix in the panel's words."""
        reason = found["explanation"]["cause"]
        views = found["view_results"]
        leaks = [view for view in views if view["leaks"]]
        shots = [view for view in views if view["camera"]]
        worst = found["worst_view"]
        if worst:
            worst = {key: worst[key] for key in ("label", "frame", "camera", "yaw", "pitch", "timecode")}
        if plan and not plan.frames:  # the footage's frame numbers are not the scene's
            leaks = [view | {"frame": None} for view in leaks]
            if worst:
                worst["frame"] = None
        return cls(
            status=found["status"],
            sentence=sentence(found["status"], reason, advice),
            lines=found["lines"],
            colours=colours,
            scope=found["scope"],
            checked=found["checked"],
            outcomes=dict(Counter(view["outcome"] for view in views)),
            worst=worst,
            leaks=[view["label"] for view in leaks],
            leaking_frames=sorted({view["frame"] for view in leaks} - {None}),
            plan=plan,
            fingerprints=fingerprints,
            version=VERSION,
            figures={key: found[key] for key in _FIGURES},
            advice=advice,
            unmet=[name for name, holds in found["criteria"].items() if not holds],
            extras=[extra["name"] for extra in found["extras"] if extra["kind"] != "listed"],
            by_search=bool(leaks) and all(view["searched"] for view in leaks),
            warnings=found["warnings"],
            not_checked=found["not_checked"],
            unjudged=[(view["frame"], view["camera"]) for view in shots if not view["judged"]],
            reason=reason,
            model_files=judged_with["model_files"],
            thresholds_folder=judged_with["thresholds"],
        )

    @property
    def found_leak(self) -> bool:
        return self.status == "not_protected"

    @property
    def is_of_footage(self) -> bool:
        return bool(self.plan and self.plan.footage)

    @property
    def worst_in_words(self) -> str:
        """The worst view by its camera, its timecode or its angles. The backend's label has those in radians."""
        assert self.worst
        if self.worst["camera"]:
            return self.worst["label"]
        if self.worst.get("yaw") is None:
            return self.worst.get("timecode") or self.worst["label"]
        parts = [] if self.worst["frame"] is None else [f"frame {self.worst['frame']}"]
        for angle, positive, negative in (("yaw", "right", "left"), ("pitch", "above", "below")):
            if turn := round(degrees(self.worst[angle])):
                parts.append(f"{abs(turn)}° {positive if turn > 0 else negative}")
        return ", ".join(parts) or "from the front"

    @property
    def consenting(self) -> list[str]:
        """The names of the other avatars that are shown unmasked, with consent."""
        return [other["name"] for other in self.figures.get("other_avatars", ()) if other["consenting"]]

    @property
    def judges(self) -> list[str]:
        return [recognizer["name"] for recognizer in self.figures.get("recognizers", ())]

    @property
    def search_finds_owner(self) -> bool:
        """Whether the owner is the least alike, which may be allowed."""
        return self.figures.get("least_alike", {}).get("found", False)

    @property
    def hangs_on_waiver(self) -> bool:
        """Whether its status depends on the least alike being allowed."""
        return self.figures.get("least_alike", {}).get("decides", False)

    def for_certificate(self) -> dict[str, Any]:
        """What it keeps of the backend's JSON."""
        return self.figures | {"status": self.status, "checked": self.checked, "not_checked": self.not_checked}

    def replaces(self, earlier: "Verdict", views: Collection[str], outdated: bool) -> bool:
        """Whether the earlier verdict, which may be `outdated`, can go. `views` labels all that this one checked."""
        earlier_view_count = sum(earlier.outcomes.values())
        if not earlier.found_leak:
            return outdated or len(views) >= earlier_view_count
        if self.scope == "standard":  # its views are drawn at random
            return outdated or self.found_leak
        # With nothing changed, a pass on the same views only means that a photo or a recognizer was left out.
        if not (outdated or self.found_leak):
            return False
        if earlier.leaks and not earlier.by_search:
            covered = views if outdated else self.leaks
            return set(earlier.leaks) <= set(covered)
        # Labels cannot be compared: a leak that a search found has its own, and one in the mean of the views has none.
        searched = _MOST_SEARCHED if self.scope == "orbit" else 0
        return len(views) >= earlier_view_count - searched


def leading(verdicts: list[Verdict]) -> Verdict | None:
    """The latest that found a leak, or else the latest: a pass in some views must not hide a leak in others."""
    candidates = [verdict for verdict in verdicts if verdict.found_leak] or verdicts
    return candidates[-1] if candidates else None


def encode(verdicts: list[Verdict]) -> str:
    return json.dumps([asdict(verdict) for verdict in verdicts])


def decode(text: str) -> list[Verdict]:
    entries = json.loads(text)
    if any(entry.get("version", 1) > VERSION for entry in entries):
        return []  # all of them, since the unreadable one may be a leak
    for entry in entries:
        if "circumstances" in entry:  # the name in version 2
            entry["fingerprints"] = entry.pop("circumstances")
        if "reason" not in entry:  # before version 5, only the sentence held it
            reason = entry["sentence"].removesuffix(entry.get("advice", "")).removeprefix(_HEADINGS[entry["status"]])
            entry["reason"] = reason.strip()
        if entry.get("plan"):
            entry["plan"] = Plan(**entry["plan"])
    return [Verdict(**entry) for entry in entries]
