"""A check's status in English, with its reason and what to do about it. remarks.py has the rest."""

import math
from collections.abc import Callable, Iterable, Sequence
from textwrap import shorten

from aegis.avatar.extras import Extra
from aegis.core.errors import FixPart, Message, Option
from aegis.recognition.thresholds import is_majority
from aegis.verification import criteria
from aegis.verification.check import Check, OtherAvatar, RecognizerInfo
from aegis.verification.criteria import Criterion
from aegis.verification.scoring.picture_scoring import ViewScores

MASKED_ORIGINAL = "the avatar taken for the original is itself a mask, so it does not show who must be hidden."

_HEADINGS = {"not_protected": "Not protected", "no_verdict": "No verdict"}
_VIEW_NOUNS = {"standard": "new view", "orbit": "orbit view", "cameras": "camera view", "frames": "rendered frame"}
_REFERENCES = {"photos": "the reference photos", "render_and_photos": "its unmasked frontal render and the photos"}
_STRONG_PRESET = Option("preset", "strong")
_EXTRAS_CRITERIA = (criteria.nothing_unmasked_delivered, criteria.everything_delivered_was_read)

_MOST_NAMED = 5
_LONGEST_ITEM = 200  # characters
_LONGEST_FIRST_WORD = 190  # `shorten` cuts between words, so it would leave nothing of a longer one


def listed(items: Iterable[str]) -> str:
    """Joins items as in "a, b and c"."""
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def first_few(items: Sequence[str]) -> str:
    """Lists the first few items, and counts the rest."""
    named = [_shortened(item) for item in items[:_MOST_NAMED]]
    if len(items) > _MOST_NAMED:
        named.append(f"{len(items) - _MOST_NAMED} more")
    return listed(named)


def _shortened(item: str) -> str:
    if " " in item[:_LONGEST_FIRST_WORD]:
        return shorten(item, _LONGEST_ITEM)
    return item[:_LONGEST_ITEM]


def describe_views(check: Check) -> str:
    """The number and kind of the views, as in "25 orbit views"."""
    count = len(check.views)
    plural = "" if count == 1 else "s"
    return f"{count} {_VIEW_NOUNS[check.scope.name]}{plural}"


def describe_reference(check: Check) -> str:
    return _REFERENCES.get(check.reference, "its unmasked frontal render")


def sentence(check: Check) -> Message:
    """The explanation, after the status."""
    explained = explanation(check)
    heading = _HEADINGS.get(criteria.status(check))
    return Message(f"{heading}: {explained.cause}", *explained.fix) if heading else explained


def explanation(check: Check) -> Message:
    """The reason for the status as the cause, and what will help as the fix."""
    unmet = criteria.first_unmet(check)
    if unmet is None:
        return Message(_passed(check) + _optimised_views_caveat(check))
    reason = _REASONS[unmet](check)
    cause = reason.cause + _optimised_views_caveat(check)
    # Extras that also block a pass would otherwise be found only by the next mask.
    further_reasons = [
        _REASONS[criterion](check)
        for criterion in _EXTRAS_CRITERIA
        if criterion is not unmet and not criterion.holds(check)
    ]
    for further in further_reasons:
        cause += f" Also, {further.cause}"
    fixes = [reason.fix]
    if further_reasons and unmet not in _EXTRAS_CRITERIA:  # advice on extras is given only once
        fixes.append(further_reasons[0].fix)
    fix_parts: list[FixPart] = []
    for fix in fixes:
        if fix:
            fix_parts += [*fix, " "]
    return Message(cause, *fix_parts)


def _optimised_views_caveat(check: Check) -> str:
    count = sum(label.optimised for label in check.labels)
    return f" The mask was made on {count} of these views, so they are not new to it." if count else ""


def about_extras(extras: Sequence[Extra]) -> Message:
    """Names the extras that block a pass in a clause, and says how to be rid of them."""
    in_file = [extra.name for extra in extras if extra.in_file]
    in_folder = [extra.name for extra in extras if not extra.in_file]
    clauses = []
    fix: list[FixPart] = []
    if in_file:
        clauses.append(f"the file holds {first_few(in_file)}")
        fix += ["Use ", Option("strip_extras"), " to remove that, and mask again. "]
    if in_folder:
        clauses.append(f"the folder holds {first_few(in_folder)}")
        fix.append("Move those files out of the folder.")
    cause = listed(clauses)
    if all(extra.kind == "unchecked" for extra in extras):
        cause += ", which cannot be checked and may show the face"
    return Message(f"{cause}.", *fix)


def _extras_of_kind(check: Check, kind: str) -> Message:
    return about_extras([extra for extra in check.extras if extra.kind == kind])


def _passed(check: Check) -> str:
    judges = [judge for judge in check.judges if judge.judged]
    role = "held out" if check.roles_known else "held out, as you state"
    names = listed(f"{judge.name} ({role})" if judge.held_out else judge.name for judge in judges)
    caveat = "" if any(judge.held_out for judge in judges) else " only: no held-out recognizer gave a verdict"
    text = f"Protected against {names}{caveat}."
    if check.scope.min_judged:
        return text
    counts = listed(f"{judge.name} judged {judge.judged}" for judge in judges)
    text += f" This covers {describe_views(check)}, of which {counts}."
    if check.unjudged:
        text += f" {len(check.unjudged)} had no judged face."
    return text


def _with_leak_advice(check: Check, reason: str) -> Message:
    """Adds the fix that suits a leak."""
    worst_number = check.worst_view or 0
    worst = check.views[worst_number]
    if check.reference == "masked_render":
        return Message(f"{reason} But {MASKED_ORIGINAL}", "Start from the unmasked avatar.")
    if _looks_swapped(check, worst):
        return Message(reason, "Only the masked picture is matched, so the two may be swapped.")
    is_identical = worst.fidelity is not None and worst.fidelity.psnr == math.inf and not check.movement
    if worst.is_unmasked or is_identical:
        return Message(reason, f"Masking has not changed a face in {check.labels[worst_number].label}.")
    if not worst.has_unmasked:
        return Message(reason)
    # A mask can be aimed only at the recognizers that it is made on.
    held_out = [recognizer.name for recognizer in check.leaking if recognizer.held_out]
    if len(held_out) < len(check.leaking):
        return Message(reason, "Mask with ", _STRONG_PRESET, ", or let more of the face change.")
    return Message(
        reason,
        f"The mask was not made against {listed(held_out)}, so masking for these views will not help. Use ",
        _STRONG_PRESET,
        ", or also name it with ",
        Option("recognizers"),
        " and hold another out.",
    )


def _looks_swapped(check: Check, view: ViewScores) -> bool:
    """Whether most recognizers match a view's masked face, and none its unmasked one."""
    if not view.unmasked or view.judged_by(check.thresholds):
        return False
    return is_majority(view.matched_by(check.thresholds), check.thresholds)


def _matched(check: Check) -> Message:
    counts = listed(f"{tally.name} in {tally.leaks}" for tally in check.tallies if tally.leaks)
    matched_labels = [label for label, view in zip(check.labels, check.views) if view.matched_by(check.thresholds)]
    only_by_search = all(label.searched for label in matched_labels)
    search = ", found by a search around the closest ones" if only_by_search else ""
    return _with_leak_advice(check, f"still recognised by {counts} of {len(check.views)} views{search}.")


def _matched_when_degraded(check: Check) -> Message:
    found = "; ".join(f"by {listed(names)} after {change}" for change, names in check.degraded_matches.items())
    return _with_leak_advice(check, f"recognised again {found}.")


def _mean_matched(check: Check) -> Message:
    reason = f"recognised by {listed(check.matching_the_mean)} in the mean of all views, as from a video."
    return _with_leak_advice(check, reason)


def _face_lost(check: Check) -> Message:
    return Message(
        f"masking hides the face from the detector in {check.faces_lost} of {len(check.views)} views, "
        "which another detector may still recognise."
    )


def _other_avatar_leaks(check: Check) -> Message:
    other = next(filter(criteria.shows_its_owner, check.others))
    return _reason_of_other(other) or Message(
        f"{other.name} is in the shot unmasked.", "Mask it, or hide it from renders."
    )


def _other_avatar_in_doubt(check: Check) -> Message:
    other = next(filter(criteria.is_in_doubt, check.others))
    return _reason_of_other(other) or Message(
        f"{other.name} is also in the shot, and cannot be checked. {other.problem}"
    )


def _reason_of_other(other: OtherAvatar) -> Message | None:
    """Why another avatar's own check gave no pass, if it has such a check."""
    if other.check is None:
        return None
    unmet = criteria.first_unmet(other.check)
    if unmet is None:
        return None
    reason = _REASONS[unmet](other.check)
    return Message(f"for {other.name}, which is also in the shot, {reason.cause}", *reason.fix)


def _threshold_loosened(check: Check) -> Message:
    loose = next(
        recognizer for recognizer in check.recognizers if recognizer.is_far_looser and not recognizer.allow_higher
    )
    return Message(
        f"the threshold of {loose.name}, {loose.threshold:g}, is far looser than the {loose.cited:g} that is cited "
        "for that network, so it would miss the owner.",
        "Lower it, or if you mean it, add allow_higher = true beside it in models.toml.",
    )


def _no_unmasked_pictures(check: Check) -> Message:
    with_a_face = sum(bool(view.masked) for view in check.views)
    return Message(
        f"no match in {describe_views(check)}, {with_a_face} with a face, "
        "but only the same views unmasked can show that the mask is the reason."
    )


def _possible_stranger(check: Check) -> Message:
    labels = [label.label for label in check.with_possible_strangers]
    return Message(
        f"{check.judges[0].name} matches a face that masking did not change, in {first_few(labels)}. One recognizer "
        "cannot tell whether that is the owner or a possible stranger.",
        "Look at it, and add a second recognizer with a threshold.",
    )


def _close_to_owner(check: Check) -> Message:
    def describe(recognizer: RecognizerInfo) -> str:
        fault = "which has no threshold" if recognizer.threshold is None else "whose threshold is doubtful"
        return f"{recognizer.name}, {fault}"

    cause = f"the masked face stays close to the owner for {listed(map(describe, check.staying_close))}."
    return Message(cause, "Calibrate a threshold for it, or mask with ", _STRONG_PRESET, ".")


def _too_few_judged(check: Check) -> Message:
    needed = check.scope.min_judged
    counts = listed(f"{judge.name} in only {judge.judged}" for judge in check.judges if judge.judged < needed)
    return Message(
        f"even unmasked, the avatar is matched to {describe_reference(check)} by {counts} of {len(check.views)} views, "
        f"and a verdict needs {needed}."
    )


def _none_judged(check: Check) -> Message:
    return Message(f"even unmasked, no face in {describe_views(check)} is matched to {describe_reference(check)}.")


def _other_person(check: Check) -> Message:
    if check.reference == "photos":
        cause = "a photo is not matched by most recognizers to any unmasked view, so it may show someone else."
        return Message(
            cause, "Name only clear photos of the owner, or the unmasked avatar with ", Option("original"), "."
        )
    return Message(
        "no unmasked face is matched to the original by most recognizers, so the frames may show someone else."
    )


_REASONS: dict[Criterion, Callable[[Check], Message]] = {
    criteria.no_match: _matched,
    criteria.no_match_when_degraded: _matched_when_degraded,
    criteria.no_match_of_the_mean: _mean_matched,
    criteria.no_face_lost: _face_lost,
    criteria.nothing_unmasked_delivered: lambda check: _extras_of_kind(check, "unmasked"),
    criteria.other_avatars_hidden: _other_avatar_leaks,
    criteria.original_is_unmasked: lambda _: Message(MASKED_ORIGINAL, "Start from the unmasked avatar."),
    criteria.has_a_threshold: lambda check: Message(f"there is no threshold for {listed(check.thresholds)}."),
    criteria.thresholds_not_loosened: _threshold_loosened,
    criteria.has_unmasked_pictures: _no_unmasked_pictures,
    criteria.strangers_can_be_told: _possible_stranger,
    criteria.far_from_owner_without_threshold: _close_to_owner,
    criteria.everything_delivered_was_read: lambda check: _extras_of_kind(check, "unchecked"),
    criteria.other_avatars_checked: _other_avatar_in_doubt,
    criteria.enough_views_judged: _too_few_judged,
    criteria.a_view_judged: _none_judged,
    criteria.owner_is_shown: _other_person,
}
