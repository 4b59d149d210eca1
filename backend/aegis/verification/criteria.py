"""What must hold for a check to say "protected". This is the only place where a status is decided."""

from collections.abc import Callable
from dataclasses import dataclass

from aegis.verification.check import Check
from aegis.verification.verdict import Status


@dataclass(frozen=True)
class Criterion:
    holds: Callable[[Check], bool]
    otherwise: Status


NO_MATCH = Criterion(lambda check: not any(each.leaks for each in check.tallies), "not_protected")
NO_FACE_LOST = Criterion(lambda check: not check.faces_lost, "not_protected")
REFERENCE_IS_UNMASKED = Criterion(lambda check: check.reference != "masked_render", "no_verdict")
HAS_THRESHOLD = Criterion(lambda check: bool(check.judges), "no_verdict")
HAS_UNMASKED_PICTURES = Criterion(lambda check: any(view.has_unmasked for view in check.views), "no_verdict")
ALL_JUDGED_ENOUGH = Criterion(
    lambda check: all(each.judged >= check.scope.min_judged for each in check.judges), "no_verdict"
)
ANY_VIEW_JUDGED = Criterion(lambda check: any(each.judged for each in check.judges), "no_verdict")

# Those that show a leak come first, so that a doubt never hides one.
CRITERIA = (
    NO_MATCH,
    NO_FACE_LOST,
    REFERENCE_IS_UNMASKED,
    HAS_THRESHOLD,
    HAS_UNMASKED_PICTURES,
    ALL_JUDGED_ENOUGH,
    ANY_VIEW_JUDGED,
)


def first_unmet(check: Check) -> Criterion | None:
    return next((each for each in CRITERIA if not each.holds(check)), None)


def status(check: Check) -> Status:
    unmet = first_unmet(check)
    return unmet.otherwise if unmet else "protected"
