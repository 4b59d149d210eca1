"""What must be shown for a check to say "protected". This is the only place where a status is decided."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from aegis.verification.check import Check, OtherAvatar
from aegis.verification.verdict import Status


@dataclass(frozen=True)
class Criterion:
    name: str  # in the verdict's JSON
    otherwise: Status
    holds: Callable[[Check], bool]


CRITERIA: list[Criterion] = []


def _criterion(otherwise: Status) -> Callable[[Callable[[Check], bool]], Criterion]:
    """Adds the decorated function to CRITERIA. `otherwise` is the status if it is the first that does not hold."""

    def add(holds: Callable[[Check], bool]) -> Criterion:
        criterion = Criterion(holds.__name__, otherwise, holds)
        CRITERIA.append(criterion)
        return criterion

    return add


# Those that show a leak come first, so that a doubt never hides one.


@_criterion("not_protected")
def no_match(check: Check) -> bool:
    return not any(tally.leaks for tally in check.tallies)


@_criterion("not_protected")
def no_match_when_degraded(check: Check) -> bool:
    return not check.degraded_matches


@_criterion("not_protected")
def no_match_of_the_mean(check: Check) -> bool:
    return not check.matching_the_mean


@_criterion("not_protected")
def no_face_lost(check: Check) -> bool:
    return not check.faces_lost


@_criterion("not_protected")
def nothing_unmasked_delivered(check: Check) -> bool:
    return not any(extra.kind == "unmasked" for extra in check.extras)


@_criterion("not_protected")
def other_avatars_hidden(check: Check) -> bool:
    return not any(map(shows_its_owner, check.others))


@_criterion("not_protected")
def not_least_alike(check: Check) -> bool:
    return check.origin.allows_least_alike or not check.least_alike_for


@_criterion("no_verdict")
def original_is_unmasked(check: Check) -> bool:
    return check.reference != "masked_render"


@_criterion("no_verdict")
def has_a_threshold(check: Check) -> bool:
    return bool(check.judges)


@_criterion("no_verdict")
def thresholds_not_loosened(check: Check) -> bool:
    return not any(recognizer.is_far_looser and not recognizer.allow_higher for recognizer in check.recognizers)


@_criterion("no_verdict")
def earlier_judges_took_part(check: Check) -> bool:
    return not check.missing_judges


@_criterion("no_verdict")
def has_unmasked_pictures(check: Check) -> bool:
    return check.is_edit or any(view.has_unmasked for view in check.views)


@_criterion("no_verdict")
def strangers_can_be_told(check: Check) -> bool:
    return len(check.judges) > 1 or not check.with_possible_strangers


@_criterion("no_verdict")
def far_from_owner_without_threshold(check: Check) -> bool:
    return not check.staying_close


@_criterion("no_verdict")
def everything_delivered_was_read(check: Check) -> bool:
    return not any(extra.kind == "unchecked" for extra in check.extras)


@_criterion("no_verdict")
def other_avatars_checked(check: Check) -> bool:
    return not any(map(is_in_doubt, check.others))


@_criterion("no_verdict")
def avatar_was_found(check: Check) -> bool:
    return check.avatar_was_found or not check.is_edit


@_criterion("no_verdict")
def enough_views_judged(check: Check) -> bool:
    return all(judge.judged >= check.scope.min_judged for judge in check.judges)


@_criterion("no_verdict")
def a_view_judged(check: Check) -> bool:
    return any(judge.judged for judge in check.judges)


@_criterion("no_verdict")
def owner_is_shown(check: Check) -> bool:
    return check.shows_owner


def shows_its_owner(other: OtherAvatar) -> bool:
    """Whether another avatar in the shot fails its own check, is seen unmasked, or shows a protected owner."""
    if other.check is None:
        return other.shows_protected_owner or (bool(other.seen_in) and other.needs_mask)
    return status(other.check) == "not_protected"


def is_in_doubt(other: OtherAvatar) -> bool:
    """Whether another avatar lacks a pass. One that is never recognisable, as when seen from behind, needs none."""
    if other.check is None:
        return bool(other.problem) if other.is_consenting else other.is_masked and bool(other.seen_in)
    return first_unmet(other.check) not in (None, avatar_was_found, a_view_judged, owner_is_shown)


def fails_sooner(further: Check, check: Check) -> bool:
    """Whether a further check of the same avatar gives a graver reason. Too few recognisable views are none."""
    unmet = first_unmet(further)
    if unmet is None or unmet in (enough_views_judged, a_view_judged, owner_is_shown):
        return False
    return all(criterion.holds(check) for criterion in CRITERIA[: CRITERIA.index(unmet) + 1])


def is_about_a_match(criterion: Criterion | None) -> bool:
    return criterion in (no_match, no_match_when_degraded, no_match_of_the_mean)


def search_finds_an_owner(check: Check) -> bool:
    """Whether this avatar's owner, or that of another in the shot, is the least alike. It may be allowed."""
    return bool(check.least_alike_for) or any(other.check.least_alike_for for other in check.others if other.check)


def hangs_on_the_waiver(check: Check) -> bool:
    """Whether allowing the least alike, or no longer allowing it, changes the status."""
    return status(_with_waiver(check, True)) != status(_with_waiver(check, False))


def _with_waiver(check: Check, is_allowed: bool) -> Check:
    others = [replace(other, check=other.check and _with_waiver(other.check, is_allowed)) for other in check.others]
    return replace(check, origin=replace(check.origin, allows_least_alike=is_allowed), others=others)


def first_unmet(check: Check) -> Criterion | None:
    return next((criterion for criterion in CRITERIA if not criterion.holds(check)), None)


def status(check: Check) -> Status:
    unmet = first_unmet(check)
    return unmet.otherwise if unmet else "protected"
