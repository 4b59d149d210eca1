"""Searches the angles and expressions around the views that come near a threshold. An attacker picks the best frame."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from aegis.core import parallel
from aegis.core.types import Progress
from aegis.verification.view_sets import Neighbours
from aegis.views.sampling import View

# In similarity. Strangers' scores spread by about 0.09 under every recognizer that was tried.
NEAR = 0.12
_TRIALS_BY_GAP = (
    (0.015, 480),
    (0.03, 240),
    (0.06, 120),
    (NEAR, 48),
)  # the search goes on for longer the closer it gets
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
    best = {name: sorted(each, key=lambda it: it.gap)[:_PARENTS] for name, each in starts.items()}
    found: dict[str, View] = {}
    trials = 0

    def allowed(name: str) -> int:
        return next((count for gap, count in _TRIALS_BY_GAP if best[name][0].gap <= gap), 0)

    def varied(names: Sequence[str], trial: int) -> View:
        parents = best[names[int(neighbours.random.integers(len(names)))]]
        parent = parents[min(neighbours.random.integers(len(parents), size=2))]
        return neighbours.near(parent.view, _STEPS[trial % len(_STEPS)])

    while (names := [name for name in best if allowed(name) > trials]) and all(it[0].gap > 0 for it in best.values()):
        progress("Searching for the worst view", trials, _TRIALS_BY_GAP[0][1])
        views = (varied(names, trial) for trial in range(trials, trials + _AT_ONCE))
        for view, gaps in parallel.each(lambda view: (view, measure(view)), views):
            for name, gap in gaps.items():
                found |= {name: view} if gap < best[name][0].gap else {}
                best[name] = sorted([*best[name], Candidate(gap, view)], key=lambda it: it.gap)[:_PARENTS]
        trials += _AT_ONCE
    if trials:
        progress("Searching for the worst view", _TRIALS_BY_GAP[0][1], _TRIALS_BY_GAP[0][1])
    return list({id(view): view for view in found.values()}.values()), trials
