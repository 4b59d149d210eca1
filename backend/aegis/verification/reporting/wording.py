"""A check's status in English, with its reason and what to do about it. remarks.py has the rest."""

from collections.abc import Callable, Iterable, Sequence
from textwrap import shorten

from aegis.avatar.extras import Extra
from aegis.core.errors import FixPart, Message, Option
from aegis.verification import criteria
from aegis.verification.advice.next_step import advise
from aegis.verification.check import Check, OtherAvatar, RecognizerInfo, worst_match_score
from aegis.verification.criteria import Criterion
from aegis.verification.reporting.closeness import describe_closeness
from aegis.verification.reporting.stretches import stretches_where
from aegis.verification.scoring.picture_scoring import ViewScores
from aegis.verification.view_sets import FRAMES

MASKED_ORIGINAL = "the avatar taken for the original is itself a mask, so it does not show who must be hidden."

_HEADINGS = {"protected": "Protected", "not_protected": "Not protected", "no_verdict": "No verdict"}
_BUT_FOUND = "but a search can find the owner"
_VIEW_NOUNS = {"standard": "new view", "orbit": "orbit view", "cameras": "camera view", "frames": "rendered frame"}
_REFERENCES = {"photos": "the reference photos", "render_and_photos": "its unmasked frontal render and the photos"}
_HARMONICS = {
    "": "",
    "without": " without view-dependent colours",
    "with_and_without": " with and without view-dependent colours",
}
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
    return f"{count} {_VIEW_NOUNS[check.scope.name]}{plural}{_HARMONICS[check.harmonics]}"


def describe_reference(check: Check) -> str:
    return _REFERENCES.get(check.reference, "its unmasked frontal render")


def headline(check: Check) -> str:
    """The status in words. A pass that rests on the waiver says what it leaves open."""
    status = criteria.status(check)
    if status == "protected" and criteria.search_finds_an_owner(check):
        return f"Protected, {_BUT_FOUND}"
    return _HEADINGS[status]


def sentence(check: Check) -> Message:
    """The explanation, after the status."""
    explained = explanation(check)
    status = criteria.status(check)
    if status == "protected":
        return explained
    return Message(f"{_HEADINGS[status]}: {explained.cause}", *explained.fix)


def explanation(check: Check) -> Message:
    """The reason for the status as the cause, and what will help as the fix."""
    unmet = criteria.first_unmet(check)
    if unmet is None:
        return Message(_passed(check) + _optimised_views_caveat(check))
    reason = _REASONS[unmet](check)
    cause = reason.cause + _optimised_views_caveat(check)
    if check.harmonics == "without":
        cause += " That is without its view-dependent colours, as many viewers and .splat files show it."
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
    if any(extra.in_file and not extra.fix for extra in extras):
        fix += ["Use ", Option("strip_extras"), " to remove that, and mask again. "]
    fix += dict.fromkeys(f"{extra.fix} " for extra in extras if extra.fix)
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
    has_held_out = any(judge.held_out for judge in judges)
    text = f"Protected against {names}" + ("" if has_held_out else " only")
    if criteria.search_finds_an_owner(check):
        text += f", {_BUT_FOUND}: {_who_is_least_alike(check)}."
        text += "" if has_held_out else " No held-out recognizer gave a verdict."
    else:
        text += "." if has_held_out else ": no held-out recognizer gave a verdict."
    consenting = [other.name for other in check.others if other.is_consenting]
    if consenting:
        text += f" Shown unmasked, with consent: {listed(consenting)}."
    if check.scope.min_judged:
        return text
    counts = listed(f"{judge.name} judged {judge.judged}" for judge in judges)
    text += f" This covers {describe_views(check)}, of which {counts}."
    if check.unjudged:
        text += f" {len(check.unjudged)} had no judged face."
    return text


def _who_is_least_alike(check: Check) -> str:
    faces = {"the masked face": check} | {other.name: other.check for other in check.others if other.check}
    return "; ".join(
        f"for {listed(own.least_alike_for)}, {face} is less like its owner than any stranger"
        for face, own in faces.items()
        if own.least_alike_for
    )


def _with_advice(check: Check, reason: str) -> Message:
    """Adds how close the failure was, and the next step."""
    if check.reference == "masked_render":
        reason += f" But {MASKED_ORIGINAL}"
    else:
        reason = f"{reason} {describe_closeness(check)}".rstrip()
    return Message(reason, *advise(check).words)


def _matched(check: Check) -> Message:
    counts = listed(f"{tally.name} in {tally.leaks}" for tally in check.tallies if tally.leaks)
    matched_labels = [label for label, view in zip(check.labels, check.views) if view.matched_by(check.thresholds)]
    only_by_search = all(label.searched for label in matched_labels)
    search = ", found by a search around the closest ones" if only_by_search else ""
    where = _times_of(check, lambda view: view.matched_by(check.thresholds))
    return _with_advice(check, f"still recognised by {counts} of {len(check.views)} views{search}{where}.")


def _matched_when_degraded(check: Check) -> Message:
    found = "; ".join(f"by {listed(names)} after {change}" for change, names in check.degraded_matches.items())
    where = _times_of(check, lambda view: worst_match_score(view, check.thresholds) >= 0)
    return _with_advice(check, f"recognised again {found}{where}.")


def _times_of(check: Check, leaks: Callable[[ViewScores], object]) -> str:
    """Where a video leaks, or a file with further pictures, as the end of a sentence."""
    if check.scope != FRAMES or not any(label.timecode or label.frame is None for label in check.labels):
        return ""
    return f", at {first_few([str(stretch) for stretch in stretches_where(check, leaks)])}"


def _mean_matched(check: Check) -> Message:
    reason = f"recognised by {listed(check.matching_the_mean)} in the mean of all views, as from a video."
    return _with_advice(check, reason)


def _face_lost(check: Check) -> Message:
    return _with_advice(
        check,
        f"masking hides the face from the detector in {check.faces_lost} of {len(check.views)} views, "
        "which another detector may still recognise.",
    )


def _least_alike(check: Check) -> Message:
    return _with_advice(
        check,
        f"a search for the least alike person can find the owner. For {listed(check.least_alike_for)}, the masked face "
        "is less like the owner than any stranger.",
    )


def _other_avatar_leaks(check: Check) -> Message:
    other = next(filter(criteria.shows_its_owner, check.others))
    if other.shows_protected_owner:
        cause = f"{other.name} is marked as consenting, but it shows the owner of a protected avatar."
        return Message(cause, "Mask it, or hide it from renders.")
    reason = _reason_of_other(other) if other.is_masked else None
    fix = "Mask it, hide it from renders, or mark it as Consenting."
    return reason or Message(f"{other.name} is in the shot unmasked.", fix)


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


def _judge_missing(check: Check) -> Message:
    return Message(
        f"this avatar was judged by {listed(check.missing_judges)} before, which is not among the models here.",
        "Put that back, or press Forget Earlier Judges, under Advanced.",  # only Blender remembers judges
    )


def _no_unmasked_pictures(check: Check) -> Message:
    with_a_face = sum(bool(view.masked) for view in check.views)
    return Message(
        f"no match in {describe_views(check)}, {with_a_face} with a face, "
        "but without the unmasked avatar or unmasked views, nothing shows that the mask is the reason."
    )


def _avatar_not_found(check: Check) -> Message:
    with_a_face = sum(bool(view.masked or view.strangers) for view in check.views)
    return Message(
        f"the masked avatar was not found in {describe_views(check)}, {with_a_face} with a face, so nothing shows "
        "that the recognizers can see it.",
        "Make sure that the footage was rendered with this very mask.",
    )


def _possible_stranger(check: Check) -> Message:
    labels = [label.in_words for label in check.with_possible_strangers]
    return Message(
        f"{check.judges[0].name} matches a face that is not the masked one, in {first_few(labels)}. One recognizer "
        "cannot tell whether that is the owner or a possible stranger.",
        "Look at it, and add a second recognizer with a threshold.",
    )


def _close_to_owner(check: Check) -> Message:
    def describe(recognizer: RecognizerInfo) -> str:
        fault = "which has no threshold" if recognizer.threshold is None else "whose threshold is doubtful"
        return f"{recognizer.name}, {fault}"

    cause = f"the masked face stays close to the owner for {listed(map(describe, check.staying_close))}."
    return Message(cause, "Calibrate a threshold for it. ", *advise(check).words)


def _too_few_judged(check: Check) -> Message:
    needed = check.scope.min_judged
    counts = listed(f"{judge.name} in only {judge.judged}" for judge in check.judges if judge.judged < needed)
    return Message(
        f"even unmasked, the avatar is matched to {describe_reference(check)} by {counts} of {len(check.views)} views, "
        f"and a verdict needs {needed}."
    )


def _none_judged(check: Check) -> Message:
    return Message(f"even unmasked, no face in {describe_views(check)} is matched to {describe_reference(check)}.")


def _original_is_a_mask(check: Check) -> Message:
    return Message(MASKED_ORIGINAL, "Start from the unmasked avatar.")


def _other_person(check: Check) -> Message:
    if check.is_edit:
        return _original_is_a_mask(check)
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
    criteria.not_least_alike: _least_alike,
    criteria.original_is_unmasked: _original_is_a_mask,
    criteria.has_a_threshold: lambda check: Message(f"there is no threshold for {listed(check.thresholds)}."),
    criteria.thresholds_not_loosened: _threshold_loosened,
    criteria.earlier_judges_took_part: _judge_missing,
    criteria.has_unmasked_pictures: _no_unmasked_pictures,
    criteria.strangers_can_be_told: _possible_stranger,
    criteria.far_from_owner_without_threshold: _close_to_owner,
    criteria.everything_delivered_was_read: lambda check: _extras_of_kind(check, "unchecked"),
    criteria.other_avatars_checked: _other_avatar_in_doubt,
    criteria.avatar_was_found: _avatar_not_found,
    criteria.enough_views_judged: _too_few_judged,
    criteria.a_view_judged: _none_judged,
    criteria.owner_is_shown: _other_person,
}
