"""The verdicts that an avatar keeps, and which of them a new one may replace."""

import json
from collections import Counter
from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from typing import Any

from .plan import Plan

VERSION = 4
FIRST_WITH_FINGERPRINTS = 2
FIRST_WITH_CRITERIA = 4  # an earlier pass was given on fewer

_MOST_SEARCHED = 8  # views that a search adds to an orbit
_FIGURES = ("recognizers", "ssim", "psnr", "movement")  # keys of the backend's JSON


@dataclass(frozen=True)
class Verdict:
    status: str  # "protected", "not_protected" or "no_verdict"
    sentence: str
    lines: list[str]
    colours: str  # the fingerprint of the colours that it was given on
    scope: str  # "standard", "orbit", "cameras" or "frames"
    checked: str  # the views, in words
    outcomes: dict[str, int]  # how many views had each
    worst: dict[str, Any] | None  # label, frame and camera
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
    unjudged: list[tuple[int, str]] = field(
        default_factory=list
    )  # the frame and camera of each shot without a judged face

    @classmethod
    def from_backend(
        cls, found: dict[str, Any], colours: str, plan: Plan | None, fingerprints: dict[str, str]
    ) -> "Verdict":
        leaks, worst = [view for view in found["view_results"] if view["leaks"]], found["worst_view"]
        if plan and not plan.frames:  # the footage's numbers are not the scene's
            leaks, worst = [view | {"frame": None} for view in leaks], worst and worst | {"frame": None}
        shots = [view for view in found["view_results"] if view["camera"]]
        return cls(
            status=found["status"],
            sentence=found["verdict"],
            lines=found["lines"],
            colours=colours,
            scope=found["scope"],
            checked=found["checked"],
            outcomes=dict(Counter(view["outcome"] for view in found["view_results"])),
            worst=worst and {key: worst[key] for key in ("label", "frame", "camera")},
            leaks=[view["label"] for view in leaks],
            leaking_frames=sorted({view["frame"] for view in leaks} - {None}),
            plan=plan,
            fingerprints=fingerprints,
            version=VERSION,
            figures={key: found[key] for key in _FIGURES},
            advice=found["verdict"].removeprefix(found["message"]["cause"]).strip(),
            unmet=[name for name, holds in found["criteria"].items() if not holds],
            extras=[each["name"] for each in found["extras"] if each["kind"] != "listed"],
            by_search=bool(leaks) and all(view["searched"] for view in leaks),
            warnings=found["warnings"],
            not_checked=found["not_checked"],
            unjudged=[(view["frame"], view["camera"]) for view in shots if not view["judged"]],
        )

    @property
    def found_leak(self) -> bool:
        return self.status == "not_protected"

    @property
    def reason(self) -> str:
        """The sentence without its heading and its advice."""
        reason = self.sentence.removesuffix(self.advice).removeprefix("Not protected: ").removeprefix("No verdict: ")
        return reason.strip()

    @property
    def leaks_only_to_held_out(self) -> bool:
        """Masking for the shots is no help then, since a mask is aimed only at the other recognizers."""
        leaking = [each for each in self.figures.get("recognizers", ()) if each.get("leaks")]
        return bool(leaking) and all(each["held_out"] for each in leaking)

    def replaces(self, earlier: "Verdict", views: Collection[str], outdated: bool) -> bool:
        """Whether the earlier verdict, which may be `outdated`, can go. `views` labels all that this one checked."""
        if not earlier.found_leak:
            return outdated or len(views) >= sum(earlier.outcomes.values())
        if self.scope == "standard":  # its views are drawn at random
            return outdated or self.found_leak
        # With nothing changed, a pass on the same views only means that a photo or a recognizer was left out.
        if not (outdated or self.found_leak):
            return False
        covered = set(views if outdated else self.leaks)
        # A leak that a search found has a label of its own, and one in the mean of the views has none.
        is_as_wide = len(views) >= sum(earlier.outcomes.values()) - _MOST_SEARCHED * (self.scope == "orbit")
        return set(earlier.leaks) <= covered if earlier.leaks and not earlier.by_search else is_as_wide


def leading(verdicts: list[Verdict]) -> Verdict | None:
    """The latest that found a leak, or else the latest: a pass in some views must not hide a leak in others."""
    return next(reversed([each for each in verdicts if each.found_leak] or verdicts), None)


def encode(verdicts: list[Verdict]) -> str:
    return json.dumps([asdict(each) for each in verdicts])


def decode(text: str) -> list[Verdict]:
    entries = json.loads(text)
    if any(each.get("version", 1) > VERSION for each in entries):
        return []  # all of them, since the unreadable one may be a leak
    for each in entries:
        if "circumstances" in each:  # the name in version 2
            each["fingerprints"] = each.pop("circumstances")
    return [Verdict(**each | {"plan": each.get("plan") and Plan(**each["plan"])}) for each in entries]
