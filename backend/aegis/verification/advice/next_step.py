"""Chooses the advice after a failure that another mask could mend."""

import math
from dataclasses import dataclass

from aegis.core.errors import FixPart, Option
from aegis.recognition.thresholds import is_majority
from aegis.verification import criteria
from aegis.verification.advice import ladder
from aegis.verification.advice.step import Step
from aegis.verification.check import Check

_LADDERS = {
    criteria.no_match: ladder.AFTER_A_MATCH,
    criteria.no_match_when_degraded: ladder.AFTER_A_MATCH,
    criteria.no_match_of_the_mean: ladder.AFTER_A_MATCH,
    criteria.far_from_owner_without_threshold: ladder.AFTER_A_MATCH,
    criteria.no_face_lost: ladder.AFTER_A_LOST_FACE,
    criteria.not_least_alike: ladder.AFTER_LEAST_ALIKE,
}
_SETTINGS_UNKNOWN = "The settings of this mask are not known here."


@dataclass(frozen=True)
class Advice:
    words: tuple[FixPart, ...] = ()
    step: Step | None = None


def advise(check: Check) -> Advice:
    """It is about the first criterion that is unmet, and empty if no other mask would mend that."""
    unmet = criteria.first_unmet(check)
    if unmet not in _LADDERS:
        return Advice()
    if criteria.is_about_a_match(unmet) and (other_cause := _other_cause_of_match(check)):
        return other_cause
    for remedy in _LADDERS[unmet]:
        if step := remedy(check):
            return Advice(step.words, step)
    if check.origin.tried:
        return Advice(("Everything that is known to help has been tried.",))
    if unmet is criteria.not_least_alike:
        waiver = Option("allow_least_alike")
        return Advice((f"{_SETTINGS_UNKNOWN} Mask the original again, or accept such a search with ", waiver, "."))
    return Advice((f"{_SETTINGS_UNKNOWN} Mask the original again with others.",))


def _other_cause_of_match(check: Check) -> Advice | None:
    """The advice where the match does not show that the mask is too weak."""
    number = check.worst_view or 0
    worst = check.views[number]
    if check.reference == "masked_render":
        return Advice(("Start from the unmasked avatar.",))
    is_unjudged = worst.unmasked and not worst.judged_by(check.thresholds)
    if is_unjudged and is_majority(worst.matched_by(check.thresholds), check.thresholds):
        return Advice(("Only the masked picture is matched, so the two may be swapped.",))
    is_identical = worst.fidelity is not None and worst.fidelity.psnr == math.inf and not check.movement
    if worst.is_unmasked or is_identical:
        return Advice((f"Masking has not changed a face in {check.labels[number].in_words}.",))
    if worst.is_in_avatars_place:
        place = check.labels[number].in_words
        return Advice((f"A matched face in {place} is in the avatar's place, so it is not taken for a stranger's.",))
    return None if worst.can_be_judged else Advice()
