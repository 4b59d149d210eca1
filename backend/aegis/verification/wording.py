"""A check's result in English."""

from collections.abc import Callable, Iterable

from aegis.verification import criteria
from aegis.verification.check import Check
from aegis.verification.criteria import Criterion

MASKED_ORIGINAL = "the avatar taken for the original is itself a mask, so it does not show who must be hidden."

_HEADINGS = {"not_protected": "Not protected", "no_verdict": "No verdict"}
_VIEW_NOUNS = {"standard": "new view", "orbit": "orbit view", "cameras": "camera view", "frames": "rendered frame"}


def views(check: Check) -> str:
    count = len(check.views)
    return f"{count} {_VIEW_NOUNS[check.scope.name]}{'' if count == 1 else 's'}"


def reference(check: Check) -> str:
    return "the reference photos" if check.reference == "photos" else "its unmasked frontal render"


def sentence(check: Check) -> str:
    unmet, optimised = criteria.first_unmet(check), sum(label.optimised for label in check.labels)
    result = f"{_HEADINGS[unmet.otherwise]}: {_REASONS[unmet](check)}" if unmet else _passed(check)
    caveat = f" The mask was made on {optimised} of these views, so they are not new to it." if optimised else ""
    return result + caveat


def figures(check: Check) -> list[str]:
    """A line for the views, for each recognizer, for the worst view and for fidelity."""
    lines = [f"{views(check)}, compared with {reference(check)}"]
    for each in check.tallies:
        similarity = f"similarity {_number(each.similarity_before)} before, {_number(each.similarity_after)} after"
        if each.threshold is None:
            result = "no threshold, so no verdict"
        else:
            result = f"{each.matched} of {each.judged} judged views matched at {each.threshold:g}"
            result += f", and {each.matched_unjudged} of the others" if each.matched_unjudged else ""
        role = "held out" if each.held_out else "optimised on"
        lines.append(f"{each.name} ({role}): {result}; {similarity}, at most {_number(each.highest_after)}")
    if (worst := check.worst_view) is not None:
        lines.append(f"Closest to a match: {check.labels[worst].label}")
    ssim, psnr = check.mean_fidelity("ssim"), check.mean_fidelity("psnr")
    return [*lines, f"SSIM {_number(ssim, 3)}, PSNR {_number(psnr, 1)} dB in the face box"]


def _passed(check: Check) -> str:
    judges = [each for each in check.judges if each.judged]
    names = _listed(each.name + (" (held out)" if each.held_out else "") for each in judges)
    caveat = "" if any(each.held_out for each in judges) else " only: no held-out recognizer gave a verdict"
    counts = _listed(f"{each.name} judged {each.judged}" for each in judges)
    coverage = "" if check.scope.min_judged else f" This covers {views(check)}, of which {counts}."
    return f"Protected against {names}{caveat}.{coverage}"


def _matched(check: Check) -> str:
    counts = _listed(f"{each.name} in {each.leaks}" for each in check.tallies if each.leaks)
    return f"still recognised by {counts} of {len(check.views)} views."


def _too_few_judged(check: Check) -> str:
    needed = check.scope.min_judged
    counts = _listed(f"{each.name} in only {each.judged}" for each in check.judges if each.judged < needed)
    return (
        f"even unmasked, the avatar is matched to {reference(check)} by {counts} of {len(check.views)} views, "
        f"and a verdict needs {needed}."
    )


_REASONS: dict[Criterion, Callable[[Check], str]] = {
    criteria.NO_MATCH: _matched,
    criteria.NO_FACE_LOST: lambda check: (
        f"masking hides the face from the detector in {check.faces_lost} of {len(check.views)} views, "
        "which another detector may still recognise."
    ),
    criteria.REFERENCE_IS_UNMASKED: lambda _: (
        f"{MASKED_ORIGINAL} Start from the unmasked avatar, or name a photo of the owner."
    ),
    criteria.HAS_THRESHOLD: lambda check: f"there is no threshold for {_listed(check.thresholds)}.",
    criteria.HAS_UNMASKED_PICTURES: lambda check: (
        f"no match in {views(check)}, {sum(bool(view.masked) for view in check.views)} with a face, "
        "but only the same views unmasked can show that the mask is the reason."
    ),
    criteria.ALL_JUDGED_ENOUGH: _too_few_judged,
    criteria.ANY_VIEW_JUDGED: lambda check: (
        f"even unmasked, no face in {views(check)} is matched to {reference(check)}."
    ),
}


def _number(value: float | None, digits: int = 2) -> str:
    return "unknown" if value is None else f"{value:.{digits}f}"


def _listed(items: Iterable[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last
