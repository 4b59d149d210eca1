"""Judges a run of views, and keeps the pictures of those that come closest to a match."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from aegis.common import Progress
from aegis.evaluation.judging import Judge, Sighting
from aegis.evaluation.places import Pair, Place, Scope
from aegis.evaluation.verdict import Tally, Verification, danger, tally

CLOSEST_KEPT = 8


def tally_all(judge: Judge, held_out: Collection[str], sightings: Sequence[Sighting]) -> list[Tally]:
    return [tally(each.name, each.spec.threshold, each.name in held_out, sightings) for each in judge.recognizers]


@dataclass(frozen=True)
class Examiner:
    judge: Judge
    held_out: Collection[str]
    reference: str  # in words
    progress: Progress
    doubt: str = ""  # why the reference may not show the owner

    def check(self, scope: Scope, pairs: Iterable[Pair], count: int, stage: str = "Verifying") -> Verification:
        def report(sightings: Sequence[Sighting]) -> bool:
            self.progress(stage, len(sightings), count)
            return False

        return self.check_until(scope, pairs, report)

    def check_until(
        self, scope: Scope, pairs: Iterable[Pair], enough: Callable[[Sequence[Sighting]], bool]
    ) -> Verification:
        thresholds = {each.name: each.spec.threshold for each in self.judge.recognizers}
        sightings: list[Sighting] = []
        places: list[Place] = []
        closest: list[tuple[float, Pair]] = []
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
