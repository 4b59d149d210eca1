"""What goes with a verdict's sentence: its figures, its warnings, and what it did not look at."""

import math
from collections.abc import Iterator

from aegis.recognition.detection.face_search import FULL_REACH, QUICK_REACH
from aegis.verification.check import Check, Tally
from aegis.verification.origin import Tries
from aegis.verification.reporting.stretches import unjudged_stretches
from aegis.verification.reporting.wording import MASKED_ORIGINAL, describe_reference, describe_views, first_few, listed
from aegis.verification.scoring.picture_scoring import ViewScores
from aegis.verification.view_sets import CAMERAS, FRAMES, STANDARD
from aegis.views.sampling import STANDARD_ANGLE, WIDE_ANGLE

_LONGEST_COMMENT = 300  # characters
# See docs/footage.md.
_ONLY_BESIDE_UNMASKED_FRAMES = (
    "faces that the mask hides from the detector",
    "another or fainter mask that few recognizers match, away from the avatar's place",
)


def figures(check: Check) -> Iterator[str]:
    """A line for the views, for each recognizer, for the worst view, for movement, for fidelity and for the tries."""
    search = f"; {check.searched} more were tried around the closest" if check.searched else ""
    yield f"{describe_views(check)}, compared with {describe_reference(check)}{search}"
    for tally in check.tallies:
        yield _recognizer_line(tally, check.is_edit)
    for name, ranks in check.ranks.items():
        yield (
            f"{name} ranks the owner {ranks.median:g} of {ranks.people} (median): first in {ranks.first} and last in "
            f"{ranks.last} of {ranks.views} views, and {ranks.of_mean} for their mean"
        )
    for other in check.others:
        if other.is_consenting:
            yield f"{other.name} is marked as consenting, and was compared with each protected owner"
        elif other.check:
            judged = len(check.views) - len(other.check.unjudged)
            yield f"{other.name} was checked too, and judged in {judged} of these views"
    worst = check.worst_view
    if worst is not None:
        yield f"Closest to a match: {check.labels[worst].in_words}"
    stretches = unjudged_stretches(check)
    if stretches and check.scope == FRAMES:
        yield f"No judged face: {'; '.join(map(str, stretches))}"
    movement = check.movement
    if movement:
        yield f"Reshaped by {movement.mean_mm:.1f} mm on average over the face, and {movement.max_mm:.1f} mm at most"
    if not check.is_edit:
        yield _fidelity_line(check)
    if check.tries and check.tries.stand_in:
        yield _tries_line(check.tries)


def _tries_line(tries: Tries) -> str:
    taken = "1 try" if tries.taken == 1 else f"{tries.taken} tries"
    return f"Masking took {taken}, and the mask is from stand-in {tries.stand_in}"


def _recognizer_line(tally: Tally, is_edit: bool) -> str:
    role = "held out" if tally.held_out else "optimised on"
    if tally.threshold is None:
        result = "no threshold"
    else:
        result = f"{tally.matched} of {tally.judged} judged views matched at {tally.threshold:g}"
        if tally.matched_unjudged:
            result += f", and {tally.matched_unjudged} of the others"
    after = _number(tally.similarity_after)
    before = _number(tally.similarity_before)
    similarity = f"similarity {after}" if is_edit else f"similarity {before} before, {after} after"
    highest = f"at most {_number(tally.highest_after)}, mean embedding {_number(tally.mean_embedding)}"
    return f"{tally.name} ({role}): {result}; {similarity}, {highest}"


def _fidelity_line(check: Check) -> str:
    ssim = _number(check.mean_fidelity("ssim"), digits=3)
    psnr = _number(check.mean_fidelity("psnr"), digits=1)
    line = f"SSIM {ssim}, PSNR {psnr} dB in the face box"
    if check.foreign_colours is not None:
        line += f"; {check.foreign_colours:.1%} foreign colours"
    if not check.movement:
        return line
    measured = "Shape and colours together" if check.scope == FRAMES else "The colours, on the reshaped head"
    return f"{measured}: {line}"


def warnings(check: Check) -> Iterator[str]:
    """Sentences on what bears on the verdict without deciding it."""
    yield from check.warnings
    yield from _setup_warnings(check)
    yield from _stranger_warnings(check)
    yield from _gallery_warnings(check)
    yield from _extras_warnings(check)
    for other in check.others:
        if other.check:
            for warning in (*other.check.warnings, *_gallery_warnings(other.check)):
                yield f"{other.name}: {warning}"


def caveats(check: Check) -> Iterator[str]:
    """What a pass leaves open by the user's choices. Whoever receives the avatar is told."""
    if check.origin.allows_least_alike and check.least_alike_for:
        yield "The rule that the owner must not stand out as the least alike person was waived."
    yield from _gallery_warnings(check)
    yield from _threshold_warnings(check)
    if not any(judge.held_out and judge.judged for judge in check.judges):
        yield "No independent recognizer gave a verdict: the mask was made against all that did."


def _setup_warnings(check: Check) -> Iterator[str]:
    if check.reference == "masked_render":
        yield MASKED_ORIGINAL.capitalize()
    if not check.roles_known:
        yield (
            "No mark says which side is the mask, or what it was made on, so that and the recognizers' roles are taken "
            "from you. Masks of AEGIS 0.2.0 have no mark, and were made on sface and auraface by default."
        )
    yield from _threshold_warnings(check)


def _threshold_warnings(check: Check) -> Iterator[str]:
    for recognizer in check.recognizers:
        if recognizer.allow_higher:
            yield (
                f"The threshold of {recognizer.name}, {recognizer.threshold}, is allowed to be looser than usual by "
                "the user's choice."
            )


def _stranger_warnings(check: Check) -> Iterator[str]:
    labels = [label.in_words for label in check.with_possible_strangers]
    if labels and len(check.judges) > 1:
        names = dict.fromkeys(name for view in check.views for name in view.possible_strangers)
        yield (
            f"A possible stranger in {first_few(labels)}: a face that is not the masked one is matched by "
            f"{listed(names)}, but not by most recognizers. Make sure that it is not the owner."
        )


def _gallery_warnings(check: Check) -> Iterator[str]:
    least_alike_for = check.may_be_least_alike_for
    if least_alike_for:
        yield (
            f"For {listed(least_alike_for)}, the masked face is less like the owner than strangers are. Someone who "
            "searches a gallery for the least alike person may find the owner."
        )
    first_for = [name for name, ranks in check.ranks.items() if ranks.is_often_first]
    if first_for:
        yield f"For {listed(first_for)}, the owner often still ranks first in the gallery."


def _extras_warnings(check: Check) -> Iterator[str]:
    comments = []
    for extra in check.extras:
        if extra.advice:
            yield f"The file keeps {extra.name}. {extra.advice}"
        elif extra.in_file and not extra.blocks:
            comments.append(extra.name[:_LONGEST_COMMENT])
    if comments:
        yield f"The file keeps {listed(comments)}. Make sure that nothing there names the owner."


def not_checked(check: Check) -> Iterator[str]:
    """Phrases for what the verdict does not cover."""
    yield from check.left_out
    stretches = unjudged_stretches(check)
    if stretches:
        count = sum(stretch.count for stretch in stretches)
        yield f"{count} of {describe_views(check)}, with no judged face ({first_few(list(map(str, stretches)))})"
    if check.is_edit:
        yield from _ONLY_BESIDE_UNMASKED_FRAMES
    yield _beyond_scope(check)
    skipped = sum(_degraded_count(view) < len(check.recognizers) for view in check.views if view.shows_avatar)
    if skipped:
        yield f"JPEG, half size and blur in {skipped} views, for the recognizers that were far from a match there"
    idle = [tally.name for tally in check.tallies if not tally.judged]
    if idle:
        yield f"{listed(idle)}, which judged no view"
    other_files = [extra.name for extra in check.extras if not extra.blocks and not extra.in_file]
    if other_files:
        yield f"other files in its folder ({first_few(other_files)})"


def _beyond_scope(check: Check) -> str:
    """What views of the check's kind cannot show."""
    if check.scope == FRAMES:
        return _too_small_faces(check)
    if check.scope == CAMERAS:
        return "the scene's lights, look and other objects"
    angle = STANDARD_ANGLE if check.scope == STANDARD else WIDE_ANGLE
    return f"angles beyond {angle} rad ({math.degrees(angle):.0f} degrees), and other lights and backgrounds"


def _too_small_faces(check: Check) -> str:
    faces = "faces" if check.is_edit else "faces that masking did not change and that are"
    phrase = f"{faces} under {FULL_REACH.upright} px high ({FULL_REACH.turned} if not upright)"
    quick_searches = sum(view.reach == QUICK_REACH for view in check.views)
    if quick_searches:
        phrase += f", and in {quick_searches} of the frames those under {QUICK_REACH.upright} px ({QUICK_REACH.turned})"
    return phrase


def _degraded_count(view: ViewScores) -> int:
    """How many recognizers scored a view's degraded copies. It is the same for each degradation."""
    return len(next(iter(view.degraded.values()), {}))


def _number(value: float | None, digits: int = 2) -> str:
    return "unknown" if value is None else f"{value:.{digits}f}"
