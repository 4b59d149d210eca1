"""Searches the angles and expressions around the views that come near a threshold. An attacker picks the best frame."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from aegis.core import parallel
from aegis.core.types import Progress
from aegis.verification.view_sets import Neighbours
from aegis.views.sampling import View

# In similarity. Strangers' scores spread by about 0.09 under every recognizer that was tried.
NEAR = 0.12
# The search goes on for longer the closer it gets.
_TRIALS_BY_GAP = ((0.015, 480), (0.03, 240), (0.06, 120), (NEAR, 48))
_STAGE = "Searching for the worst view"
_PARENTS = 4
_AT_ONCE = 4  # on any number of cores, so that a verdict does not depend on it
_STEPS = (1.0, 0.5, 0.25)  # shares of the largest step


@dataclass(frozen=True)
class Candidate:
    gap: float  # from the threshold, which it reaches at 0
    view: View


def search_views(
    starts: Mapping[str, Sequence[Candidate]],
    neighbours: Neighbours,
    measure: Callable[[View], Mapping[str, float]],
    progress: Progress,
) -> tuple[list[View], int]:
    """Varies each recognizer's closest views until one is matched. `measure` gives a view's gap for each recognizer.

    Returns the closest new view of each recognizer, and the number of views that were tried.
    """
    closest = {name: _closest(candidates) for name, candidates in starts.items()}
    found: dict[str, View] = {}
    trials = 0

    def open_recognizers() -> list[str]:
        """Those that the search goes on for. It ends for all once any has matched."""
        gaps = {name: candidates[0].gap for name, candidates in closest.items()}
        if any(gap <= 0 for gap in gaps.values()):
            return []
        return [name for name, gap in gaps.items() if trials < min(_trials_for(gap), neighbours.most_trials)]

    def vary(names: Sequence[str], trial: int) -> Callable[[], View]:
        parents = closest[names[int(neighbours.random.integers(len(names)))]]
        parent = parents[min(neighbours.random.integers(len(parents), size=2))]  # the closer of two
        return neighbours.near(parent.view, _STEPS[trial % len(_STEPS)])

    def try_view(make: Callable[[], View]) -> tuple[View, Mapping[str, float]]:
        view = make()
        return view, measure(view)

    while names := open_recognizers():
        progress(_STAGE, trials, neighbours.most_trials)
        chosen = [vary(names, trial) for trial in range(trials, trials + _AT_ONCE)]
        for view, gaps in parallel.each(try_view, chosen):
            for name, gap in gaps.items():
                if gap < closest[name][0].gap:
                    found[name] = view
                closest[name] = _closest([*closest[name], Candidate(gap, view)])
        trials += _AT_ONCE
    if trials:
        progress(_STAGE, neighbours.most_trials, neighbours.most_trials)
    distinct = {id(view): view for view in found.values()}
    return list(distinct.values()), trials


def _closest(candidates: Sequence[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda candidate: candidate.gap)[:_PARENTS]


def _trials_for(gap: float) -> int:
    return next((trials for widest_gap, trials in _TRIALS_BY_GAP if gap <= widest_gap), 0)
