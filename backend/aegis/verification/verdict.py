"""What a set of judged views allows us to say."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import Any, Literal, get_args

from aegis.common import Array
from aegis.verification.scoring import ViewScores
from aegis.verification.view_sets import STANDARD, PicturePair, Scope, ViewLabel

JSON_VERSION = 1

Outcome = Literal["matched", "not_matched", "no_face", "not_recognisable", "not_judged"]


def outcome(sighting: ViewScores, name: str, threshold: float | None) -> Outcome:
    """What one recognizer makes of one view. Only "not_matched" is a win."""
    if name not in sighting.after:
        return "no_face"
    if threshold is not None and sighting.after[name] >= threshold:
        return "matched"
    if threshold is None or not sighting.has_original:
        return "not_judged"
    return "not_matched" if sighting.before.get(name, -1) >= threshold else "not_recognisable"


def danger(sighting: ViewScores, thresholds: Mapping[str, float | None]) -> float:
    """How near a view is to a match, on one scale for all recognizers: from 0 up it spoils the verdict."""
    margins = [
        (similarity - threshold) / (1 - threshold)
        for name, similarity in sighting.after.items()
        if (threshold := thresholds[name]) is not None
    ]
    return max([*margins, 0 if sighting.face_lost else -math.inf])


@dataclass(frozen=True)
class Tally:
    """One recognizer's result. It judges the views in which it recognises the unmasked avatar."""

    name: str
    held_out: bool
    threshold: float | None
    judged: int
    matched: int  # of the judged views
    matched_unjudged: int  # views that match only when masked, which are leaks all the same
    similarity_before: float | None  # means over the judged views, or over all if there are none
    similarity_after: float | None
    highest_after: float | None


def tally(name: str, threshold: float | None, held_out: bool, sightings: Sequence[ViewScores]) -> Tally:
    def matches(similarity: float | None) -> bool:
        return similarity is not None and threshold is not None and similarity >= threshold

    judged = [each for each in sightings if matches(each.before.get(name))]
    matched = sum(matches(each.after.get(name)) for each in judged)
    return Tally(
        name=name,
        held_out=held_out,
        threshold=threshold,
        judged=len(judged),
        matched=matched,
        matched_unjudged=sum(matches(each.after.get(name)) for each in sightings) - matched,
        similarity_before=_mean(each.before[name] for each in judged or sightings if each.before),
        similarity_after=_mean(each.after[name] for each in judged or sightings if each.after),
        highest_after=max((each.after[name] for each in sightings if each.after), default=None),
    )


@dataclass(frozen=True)
class Verification:
    sightings: Sequence[ViewScores]
    tallies: Sequence[Tally]
    reference: str  # in words
    pictures: tuple[Array, ...] = field(default=(), repr=False)  # the original and the masked frontal render
    scope: Scope = STANDARD
    places: Sequence[ViewLabel] = ()  # one for each sighting
    closest: Sequence[PicturePair] = field(default=(), repr=False)  # the views nearest to a match, the worst first
    doubt: str = ""  # why the reference may not show the owner

    @property
    def faces_lost(self) -> int:
        return sum(each.face_lost for each in self.sightings)

    @property
    def matching(self) -> list[Tally]:
        """The recognizers that match the masked face in some view."""
        return [each for each in self.tallies if each.matched or each.matched_unjudged]

    @property
    def protected(self) -> bool:
        return self.status == "protected"

    @property
    def status(self) -> Literal["protected", "not_protected", "no_verdict"]:
        return self._decide()[0]

    @property
    def verdict(self) -> str:
        optimised = sum(place.optimised for place in self.places)
        caveat = f" The mask was made on {optimised} of these views, so they are not new to it." if optimised else ""
        return self._decide()[1] + caveat

    @property
    def checked(self) -> str:
        return f"{len(self.sightings)} {self.scope.views.removesuffix('s' if len(self.sightings) == 1 else '')}"

    def _decide(self) -> tuple[Literal["protected", "not_protected", "no_verdict"], str]:
        judges = [each for each in self.tallies if each.threshold is not None]
        if self.matching:
            counts = _listed(f"{each.name} in {each.matched + each.matched_unjudged}" for each in self.matching)
            return "not_protected", f"Not protected: still recognised by {counts} of {len(self.sightings)} views."
        if self.faces_lost:
            return "not_protected", (
                f"Not protected: masking hides the face from the detector in {self.faces_lost} of "
                f"{len(self.sightings)} views, which another detector may still recognise."
            )
        if self.doubt:
            return "no_verdict", f"No verdict: {self.doubt}"
        if not judges:
            return "no_verdict", f"No verdict: there is no threshold for {_listed(t.name for t in self.tallies)}."
        if not any(each.has_original for each in self.sightings):
            return "no_verdict", (
                f"No verdict: no match in {self.checked}, {sum(bool(each.after) for each in self.sightings)} with a "
                "face, but only the same views unmasked can show that the mask is the reason."
            )
        if blind := [each for each in judges if each.judged < self.scope.min_judged]:
            counts = _listed(f"{each.name} in only {each.judged}" for each in blind)
            return "no_verdict", (
                f"No verdict: even unmasked, the avatar is matched to {self.reference} by {counts} of "
                f"{len(self.sightings)} views, and a verdict needs {self.scope.min_judged}."
            )
        judges = [each for each in judges if each.judged]
        if not judges:
            return "no_verdict", (
                f"No verdict: even unmasked, no face in {self.checked} is matched to {self.reference}."
            )
        names = _listed(each.name + (" (held out)" if each.held_out else "") for each in judges)
        caveat = "" if any(each.held_out for each in judges) else " only: no held-out recognizer gave a verdict"
        counts = _listed(f"{each.name} judged {each.judged}" for each in judges)
        coverage = "" if self.scope.min_judged else f" This covers {self.checked}, of which {counts}."
        return "protected", f"Protected against {names}{caveat}.{coverage}"

    def mean_fidelity(self, measure: str) -> float | None:
        return _mean(getattr(each.fidelity, measure) for each in self.sightings if each.fidelity)

    def lines(self) -> list[str]:
        lines = [f"{self.checked}, compared with {self.reference}"]
        for each in self.tallies:
            similarity = f"similarity {_shown(each.similarity_before)} before, {_shown(each.similarity_after)} after"
            if each.threshold is None:
                result = "no threshold, so no verdict"
            else:
                result = f"{each.matched} of {each.judged} judged views matched at {each.threshold:g}"
                result += f", and {each.matched_unjudged} of the others" if each.matched_unjudged else ""
            role = "held out" if each.held_out else "optimised on"
            lines.append(f"{each.name} ({role}): {result}; {similarity}, at most {_shown(each.highest_after)}")
        ssim, psnr = self.mean_fidelity("ssim"), self.mean_fidelity("psnr")
        if worst := self.worst_view():
            lines.append(f"Closest to a match: {worst['label']}")
        return [*lines, f"SSIM {_shown(ssim, 3)}, PSNR {_shown(psnr, 1)} dB in the face box"]

    def view_results(self) -> list[dict[str, Any]]:
        thresholds = {each.name: each.threshold for each in self.tallies}
        results = []
        for place, seen in zip(self.places, self.sightings):
            outcomes = {name: outcome(seen, name, threshold) for name, threshold in thresholds.items()}
            # The view as a whole takes the first of these that any recognizer gives.
            overall = next(each for each in get_args(Outcome) if each in outcomes.values())
            recognizers = {
                name: {"outcome": each, "before": seen.before.get(name), "after": seen.after.get(name)}
                for name, each in outcomes.items()
            }
            found = {"outcome": overall, "face_lost": seen.face_lost, "leaks": danger(seen, thresholds) >= 0}
            results.append(asdict(place) | found | {"recognizers": recognizers})
        return results

    def worst_view(self) -> dict[str, Any] | None:
        thresholds = {each.name: each.threshold for each in self.tallies}
        dangers = [danger(each, thresholds) for each in self.sightings[: len(self.places)]]
        highest = max(dangers, default=-math.inf)
        return None if highest == -math.inf else self.view_results()[dangers.index(highest)]

    def to_json(self) -> dict[str, Any]:
        psnr = self.mean_fidelity("psnr")
        return {
            "version": JSON_VERSION,
            "status": self.status,
            "protected": self.protected,
            "verdict": self.verdict,
            "reference": self.reference,
            "scope": self.scope.name,
            "checked": self.checked,
            "views": len(self.sightings),
            "faces_lost": self.faces_lost,
            "ssim": self.mean_fidelity("ssim"),
            "psnr": None if psnr == math.inf else psnr,  # JSON has no infinity
            "chroma_shift": self.mean_fidelity("chroma_shift"),
            "recognizers": [asdict(each) for each in self.tallies],
            "worst_view": self.worst_view(),
            "view_results": self.view_results(),
        }


def _mean(values: Iterable[float]) -> float | None:
    values = list(values)
    return fmean(values) if values else None


def _shown(value: float | None, digits: int = 2) -> str:
    return "unknown" if value is None else f"{value:.{digits}f}"


def _listed(items: Iterable[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last
