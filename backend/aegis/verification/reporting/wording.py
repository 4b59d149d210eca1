"""A check's status in English, with its reason and what to do about it. remarks.py has the rest."""

from collections.abc import Callable, Iterable, Sequence
from textwrap import shorten

from aegis.avatar.extras import Extra
from aegis.core.errors import FixPart, Message, Option
from aegis.recognition.thresholds import is_majority
from aegis.verification import criteria
from aegis.verification.check import Check
from aegis.verification.criteria import Criterion

MASKED_ORIGINAL = "the avatar taken for the original is itself a mask, so it does not show who must be hidden."

_HEADINGS = {"not_protected": "Not protected", "no_verdict": "No verdict"}
_VIEW_NOUNS = {"standard": "new view", "orbit": "orbit view", "cameras": "camera view", "frames": "rendered frame"}
_REFERENCES = {"photos": "the reference photos", "render_and_photos": "its unmasked frontal render and the photos"}
_MOST_NAMED = 5


def listed(items: Iterable[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def some(items: Sequence[str]) -> str:
    """The first few of what may be very many."""
    more = [f"{len(items) - _MOST_NAMED} more"] if len(items) > _MOST_NAMED else []
    return listed([*(shorten(item, 200) if " " in item[:190] else item[:200] for item in items[:_MOST_NAMED]), *more])


def views(check: Check) -> str:
    count = len(check.views)
    return f"{count} {_VIEW_NOUNS[check.scope.name]}{'' if count == 1 else 's'}"


def reference(check: Check) -> str:
    return _REFERENCES.get(check.reference, "its unmasked frontal render")


def sentence(check: Check) -> Message:
    """The status with its reason as the cause, and what will help as the fix."""
    unmet, optimised = criteria.first_unmet(check), sum(label.optimised for label in check.labels)
    reason = _REASONS[unmet](check) if unmet else Message(_passed(check))
    heading = f"{_HEADINGS[unmet.otherwise]}: " if unmet else ""
    caveat = f" The mask was made on {optimised} of these views, so they are not new to it." if optimised else ""
    # A reason that comes later would otherwise be found only by the next mask.
    also = [_extras(check, kind) for each, kind in _EXTRAS.items() if each is not unmet and not each.holds(check)]
    fixes = [reason.fix, *(each.fix for each in also[:1] if unmet not in _EXTRAS)]
    cause = " ".join([heading + reason.cause + caveat, *(f"Also, {each.cause}" for each in also)])
    return Message(cause, *(part for fix in fixes if fix for part in (*fix, " ")))


def about_extras(extras: Sequence[Extra]) -> Message:
    """What blocks a pass, as a clause."""
    inside, beside = ([each.name for each in extras if each.in_file == in_file] for in_file in (True, False))
    clauses = [f"the file holds {some(inside)}"] if inside else []
    clauses += [f"the folder holds {some(beside)}"] if beside else []
    unchecked = ", which cannot be checked and may show the face" * all(each.kind == "unchecked" for each in extras)
    fix: list[FixPart] = ["Use ", Option("strip_extras"), " to remove that, and mask again. "] if inside else []
    return Message(f"{listed(clauses)}{unchecked}.", *fix, *["Move those files out of the folder."] * bool(beside))


def _extras(check: Check, kind: str) -> Message:
    return about_extras([each for each in check.extras if each.kind == kind])


def _passed(check: Check) -> str:
    judges = [each for each in check.judges if each.judged]
    role = " (held out)" if check.roles_known else " (held out, as you state)"
    names = listed(each.name + role * each.held_out for each in judges)
    caveat = "" if any(each.held_out for each in judges) else " only: no held-out recognizer gave a verdict"
    counts = listed(f"{each.name} judged {each.judged}" for each in judges)
    coverage = f" This covers {views(check)}, of which {counts}."
    coverage += f" {len(check.unjudged)} had no judged face." if check.unjudged else ""
    return f"Protected against {names}{caveat}.{'' if check.scope.min_judged else coverage}"


def _leak(check: Check, reason: str) -> Message:
    """A mask can be aimed only at the recognizers that it is made on, so the advice depends on which of them leak."""
    held_out = [each.name for each in check.leaking if each.held_out]
    worst = check.views[check.worst_view or 0]
    strong = Option("preset", "strong")
    if check.reference == "masked_render":
        return Message(f"{reason} But {MASKED_ORIGINAL}", "Start from the unmasked avatar.")
    if (
        worst.unmasked
        and not worst.judged_by(check.thresholds)
        and is_majority(worst.matched_by(check.thresholds), check.thresholds)
    ):
        return Message(reason, "Only the masked picture is matched, so the two may be swapped.")
    if worst.is_unmasked or (worst.fidelity and worst.fidelity.psnr == float("inf") and not check.movement):
        return Message(reason, f"Masking has not changed a face in {check.labels[check.worst_view or 0].label}.")
    if not worst.has_unmasked:
        return Message(reason)
    if len(held_out) < len(check.leaking):
        return Message(reason, "Mask with ", strong, ", or let more of the face change.")
    fix = f"The mask was not made against {listed(held_out)}, so masking for these views will not help. Use "
    return Message(reason, fix, strong, ", or also name it with ", Option("recognizers"), " and hold another out.")


def _matched(check: Check) -> Message:
    counts = listed(f"{each.name} in {each.leaks}" for each in check.tallies if each.leaks)
    pairs = zip(check.labels, check.views)
    by_search = all(label.searched for label, view in pairs if view.matched_by(check.thresholds))
    search = ", found by a search around the closest ones" if by_search else ""
    return _leak(check, f"still recognised by {counts} of {len(check.views)} views{search}.")


def _matched_degraded(check: Check) -> Message:
    found = "; ".join(f"by {listed(names)} after {change}" for change, names in check.degraded_matches.items())
    return _leak(check, f"recognised again {found}.")


def _others(check: Check) -> Message:
    other = next(filter(criteria.shows_its_owner, check.others))
    if other.check is None:
        return Message(f"{other.name} is in the shot unmasked.", "Mask it, or hide it from renders.")
    found = _REASONS[criteria.first_unmet(other.check) or criteria.no_match](other.check)
    return Message(f"for {other.name}, which is also in the shot, {found.cause}", *found.fix)


def _others_in_doubt(check: Check) -> Message:
    other = next(filter(criteria.is_in_doubt, check.others))
    if other.check is None or (unmet := criteria.first_unmet(other.check)) is None:
        return Message(f"{other.name} is also in the shot, and cannot be checked. {other.problem}")
    found = _REASONS[unmet](other.check)
    return Message(f"for {other.name}, which is also in the shot, {found.cause}", *found.fix)


def _loosened(check: Check) -> Message:
    judge = next(each for each in check.recognizers if each.is_far_looser and not each.allow_higher)
    return Message(
        f"the threshold of {judge.name}, {judge.threshold:g}, is far looser than the {judge.cited:g} that is cited "
        "for that network, so it would miss the owner.",
        "Lower it, or if you mean it, add allow_higher = true beside it in models.toml.",
    )


def _close(check: Check) -> Message:
    names = listed(
        f"{each.name}, " + ("which has no threshold" if each.threshold is None else "whose threshold is doubtful")
        for each in check.staying_close
    )
    fix = "Calibrate a threshold for it, or mask with ", Option("preset", "strong"), "."
    return Message(f"the masked face stays close to the owner for {names}.", *fix)


def _too_few_judged(check: Check) -> Message:
    needed = check.scope.min_judged
    counts = listed(f"{each.name} in only {each.judged}" for each in check.judges if each.judged < needed)
    return Message(
        f"even unmasked, the avatar is matched to {reference(check)} by {counts} of {len(check.views)} views, "
        f"and a verdict needs {needed}."
    )


def _other_person(check: Check) -> Message:
    if check.reference == "photos":
        cause = "a photo is not matched by most recognizers to any unmasked view, so it may show someone else."
        return Message(
            cause, "Name only clear photos of the owner, or the unmasked avatar with ", Option("original"), "."
        )
    return Message(
        "no unmasked face is matched to the original by most recognizers, so the frames may show someone else."
    )


_EXTRAS = {criteria.nothing_unmasked_delivered: "unmasked", criteria.everything_delivered_was_read: "unchecked"}

_REASONS: dict[Criterion, Callable[[Check], Message]] = {
    criteria.no_match: _matched,
    criteria.no_match_when_degraded: _matched_degraded,
    criteria.no_match_of_the_mean: lambda check: _leak(
        check, f"recognised by {listed(check.matching_the_mean)} in the mean of all views, as from a video."
    ),
    criteria.no_face_lost: lambda check: Message(
        f"masking hides the face from the detector in {check.faces_lost} of {len(check.views)} views, "
        "which another detector may still recognise."
    ),
    criteria.nothing_unmasked_delivered: lambda check: _extras(check, "unmasked"),
    criteria.other_avatars_hidden: _others,
    criteria.original_is_unmasked: lambda _: Message(MASKED_ORIGINAL, "Start from the unmasked avatar."),
    criteria.has_a_threshold: lambda check: Message(f"there is no threshold for {listed(check.thresholds)}."),
    criteria.thresholds_not_loosened: _loosened,
    criteria.has_unmasked_pictures: lambda check: Message(
        f"no match in {views(check)}, {sum(bool(view.masked) for view in check.views)} with a face, "
        "but only the same views unmasked can show that the mask is the reason."
    ),
    criteria.strangers_can_be_told: lambda check: Message(
        f"{check.judges[0].name} matches a face that masking did not change, in "
        f"{some([label.label for label in check.with_possible_strangers])}. One recognizer cannot tell whether that is "
        "the owner or a possible stranger.",
        "Look at it, and add a second recognizer with a threshold.",
    ),
    criteria.far_from_owner_without_threshold: _close,
    criteria.everything_delivered_was_read: lambda check: _extras(check, "unchecked"),
    criteria.other_avatars_checked: _others_in_doubt,
    criteria.enough_views_judged: _too_few_judged,
    criteria.a_view_judged: lambda check: Message(
        f"even unmasked, no face in {views(check)} is matched to {reference(check)}."
    ),
    criteria.owner_is_shown: _other_person,
}
