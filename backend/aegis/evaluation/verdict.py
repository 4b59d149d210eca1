"""What a set of judged views allows us to say."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import Any, Literal

from aegis.common import Array
from aegis.evaluation.judging import Sighting

JSON_VERSION = 1
MIN_JUDGED = 20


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


def tally(name: str, threshold: float | None, held_out: bool, sightings: Sequence[Sighting]) -> Tally:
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
    sightings: Sequence[Sighting]
    tallies: Sequence[Tally]
    reference: str  # in words
    pictures: tuple[Array, ...] = field(default=(), repr=False)  # the original and the masked frontal render

    @property
    def faces_lost(self) -> int:
        return sum(each.face_lost for each in self.sightings)

    @property
    def protected(self) -> bool:
        return self.status == "protected"

    @property
    def status(self) -> Literal["protected", "not_protected", "no_verdict"]:
        return self._decide()[0]

    @property
    def verdict(self) -> str:
        return self._decide()[1]

    def _decide(self) -> tuple[Literal["protected", "not_protected", "no_verdict"], str]:
        judges = [each for each in self.tallies if each.threshold is not None]
        if leaks := [each for each in judges if each.matched or each.matched_unjudged]:
            counts = _listed(f"{each.name} in {each.matched + each.matched_unjudged}" for each in leaks)
            return "not_protected", f"Not protected: still recognised by {counts} of {len(self.sightings)} views."
        if self.faces_lost:
            return "not_protected", (
                f"Not protected: masking hides the face from the detector in {self.faces_lost} of "
                f"{len(self.sightings)} views, which another detector may still recognise."
            )
        if not judges:
            return "no_verdict", f"No verdict: there is no threshold for {_listed(t.name for t in self.tallies)}."
        if blind := [each for each in judges if each.judged < MIN_JUDGED]:
            counts = _listed(f"{each.name} in only {each.judged}" for each in blind)
            return "no_verdict", (
                f"No verdict: even unmasked, the avatar is matched to {self.reference} by {counts} of "
                f"{len(self.sightings)} views, and a verdict needs {MIN_JUDGED}."
            )
        names = _listed(each.name + (" (held out)" if each.held_out else "") for each in judges)
        if any(each.held_out for each in judges):
            return "protected", f"Protected against {names}."
        return "protected", f"Protected against {names} only: no held-out recognizer gave a verdict."

    def mean_fidelity(self, measure: str) -> float | None:
        return _mean(getattr(each.fidelity, measure) for each in self.sightings if each.fidelity)

    def lines(self) -> list[str]:
        lines = [f"{len(self.sightings)} new views, compared with {self.reference}"]
        for each in self.tallies:
            similarity = f"similarity {_shown(each.similarity_before)} before, {_shown(each.similarity_after)} after"
            if each.threshold is None:
                outcome = "no threshold, so no verdict"
            else:
                outcome = f"{each.matched} of {each.judged} judged views matched at {each.threshold:g}"
            role = "held out" if each.held_out else "optimised on"
            lines.append(f"{each.name} ({role}): {outcome}; {similarity}, at most {_shown(each.highest_after)}")
        ssim, psnr = self.mean_fidelity("ssim"), self.mean_fidelity("psnr")
        return [*lines, f"SSIM {_shown(ssim, 3)}, PSNR {_shown(psnr, 1)} dB in the face box"]

    def to_json(self) -> dict[str, Any]:
        psnr = self.mean_fidelity("psnr")
        return {
            "version": JSON_VERSION,
            "status": self.status,
            "protected": self.protected,
            "verdict": self.verdict,
            "reference": self.reference,
            "views": len(self.sightings),
            "faces_lost": self.faces_lost,
            "ssim": self.mean_fidelity("ssim"),
            "psnr": None if psnr == math.inf else psnr,  # JSON has no infinity
            "chroma_shift": self.mean_fidelity("chroma_shift"),
            "recognizers": [asdict(each) for each in self.tallies],
        }


def _mean(values: Iterable[float]) -> float | None:
    values = list(values)
    return fmean(values) if values else None


def _shown(value: float | None, digits: int = 2) -> str:
    return "unknown" if value is None else f"{value:.{digits}f}"


def _listed(items: Iterable[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last
