"""Judges a run of views, and keeps the pictures of those that come closest to a match."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from aegis.common import Progress
from aegis.verification.scoring import ViewScorer, ViewScores
from aegis.verification.verdict import Tally, Verification, danger, tally
from aegis.verification.view_sets import PicturePair, Scope, ViewLabel

CLOSEST_KEPT = 8


def tally_all(judge: ViewScorer, held_out: Collection[str], sightings: Sequence[ViewScores]) -> list[Tally]:
    return [tally(each.name, each.spec.threshold, each.name in held_out, sightings) for each in judge.recognizers]


@dataclass(frozen=True)
class Verifier:
    judge: ViewScorer
    held_out: Collection[str]
    reference: str  # in words
    progress: Progress
    doubt: str = ""  # why the reference may not show the owner

    def check(self, scope: Scope, pairs: Iterable[PicturePair], count: int, stage: str = "Verifying") -> Verification:
        def report(sightings: Sequence[ViewScores]) -> bool:
            self.progress(stage, len(sightings), count)
            return False

        return self.check_until(scope, pairs, report)

    def check_until(
        self, scope: Scope, pairs: Iterable[PicturePair], enough: Callable[[Sequence[ViewScores]], bool]
    ) -> Verification:
        thresholds = {each.name: each.spec.threshold for each in self.judge.recognizers}
        sightings: list[ViewScores] = []
        places: list[ViewLabel] = []
        closest: list[tuple[float, PicturePair]] = []
        for pair in pairs:
            sightings.append(self.judge.compare(pair.original, pair.masked))
            places.append(pair.place)
            closest.append((danger(sightings[-1], thresholds), pair))
            closest = sorted(closest, key=lambda entry: -entry[0])[:CLOSEST_KEPT]
            if enough(sightings):
                break
        tallies = tally_all(self.judge, self.held_out, sightings)
        kept = [pair for _, pair in closest]
        return Verification(
            sightings, tallies, self.reference, scope=scope, places=places, closest=kept, doubt=self.doubt
        )
