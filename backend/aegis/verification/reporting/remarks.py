"""What goes with a verdict's sentence: its figures, its warnings, and what it did not look at."""

from collections.abc import Iterator

from aegis.recognition.detection.face_search import FULL_REACH, QUICK_REACH
from aegis.verification.check import Check
from aegis.verification.reporting.wording import MASKED_ORIGINAL, listed, reference, some, views
from aegis.verification.view_sets import CAMERAS, FRAMES, STANDARD
from aegis.views.sampling import STANDARD_ANGLE, WIDE_ANGLE


def figures(check: Check) -> Iterator[str]:
    """A line for the views, for each recognizer, for the worst view, for movement and for fidelity."""
    search = f"; {check.searched} more were tried around the closest" if check.searched else ""
    yield f"{views(check)}, compared with {reference(check)}{search}"
    for each in check.tallies:
        similarity = f"similarity {_number(each.similarity_before)} before, {_number(each.similarity_after)} after"
        if each.threshold is None:
            result = "no threshold"
        else:
            result = f"{each.matched} of {each.judged} judged views matched at {each.threshold:g}"
            result += f", and {each.matched_unjudged} of the others" if each.matched_unjudged else ""
        role = "held out" if each.held_out else "optimised on"
        highest = f"at most {_number(each.highest_after)}, mean embedding {_number(each.mean_embedding)}"
        yield f"{each.name} ({role}): {result}; {similarity}, {highest}"
    for name, ranks in check.ranks.items():
        yield (
            f"{name} ranks the owner {ranks.median:g} of {ranks.people} (median): first in {ranks.first} and last in "
            f"{ranks.last} of {ranks.views} views, and {ranks.of_mean} for their mean"
        )
    for other in check.others:
        if other.check:
            judged = len(check.views) - len(other.check.unjudged)
            yield f"{other.name} was checked too, and judged in {judged} of these views"
    if (worst := check.worst_view) is not None:
        yield f"Closest to a match: {check.labels[worst].label}"
    ssim, psnr = check.mean_fidelity("ssim"), check.mean_fidelity("psnr")
    foreign = "" if check.foreign_colours is None else f"; {check.foreign_colours:.1%} foreign colours"
    fidelity = f"SSIM {_number(ssim, 3)}, PSNR {_number(psnr, 1)} dB in the face box{foreign}"
    if moved := check.movement:
        yield f"Reshaped by {moved.mean_mm:.1f} mm on average over the face, and {moved.max_mm:.1f} mm at most"
        measured = "Shape and colours together" if check.scope == FRAMES else "The colours, on the reshaped head"
        fidelity = f"{measured}: {fidelity}"
    yield fidelity


def warnings(check: Check) -> Iterator[str]:
    yield from check.warnings
    if check.reference == "masked_render":
        yield MASKED_ORIGINAL.capitalize()
    if not check.roles_known:
        yield (
            "No mark says which side is the mask, or what it was made on, so that and the recognizers' roles are taken "
            "from you. Masks of AEGIS 0.2.0 have no mark, and were made on sface and auraface by default."
        )
    for each in check.recognizers:
        if each.allow_higher:
            yield f"The threshold of {each.name}, {each.threshold}, is allowed to be looser than usual by your choice."
    if len(check.judges) > 1 and (labels := [label.label for label in check.with_possible_strangers]):
        names = dict.fromkeys(name for view in check.views for name in view.possible_strangers)
        yield (
            f"A possible stranger in {some(labels)}: a face that masking did not change is matched by {listed(names)}, "
            "but not by most recognizers. Make sure that it is not the owner."
        )
    if names := dict.fromkeys(check.standing_out):
        yield (
            f"For {listed(names)}, the masked face is less like the owner than strangers are. Someone who searches a "
            "gallery for the least alike person may find the owner."
        )
    if first := [name for name, ranks in check.ranks.items() if ranks.first > max(0.1, 3 / ranks.people) * ranks.views]:
        yield f"For {listed(first)}, the owner often still ranks first in the gallery."
    yield from (f"The file keeps {each.name}. {each.advice}" for each in check.extras if each.advice)
    if comments := [each.name for each in check.extras if each.in_file and not (each.blocks or each.advice)]:
        yield f"The file keeps {listed(each[:300] for each in comments)}. Make sure that nothing there names the owner."
    for other in check.others:
        yield from (f"{other.name}: {each}" for each in (other.check.warnings if other.check else ()))


def not_checked(check: Check) -> Iterator[str]:
    """Phrases for what the verdict does not cover."""
    yield from check.left_out
    if check.scope in (CAMERAS, FRAMES) and (labels := [label.label for label in check.unjudged]):
        yield f"{len(labels)} of {views(check)}, with no judged face ({some(labels)})"
    if check.scope == FRAMES:
        quick = sum(view.reach == QUICK_REACH for view in check.views)
        rest = f", and in {quick} of the frames those under {QUICK_REACH.upright} px ({QUICK_REACH.turned})"
        yield (
            f"faces that masking did not change and that are under {FULL_REACH.upright} px high "
            f"({FULL_REACH.turned} if not upright){rest if quick else ''}"
        )
    elif check.scope == CAMERAS:
        yield "the scene's lights, look and other objects"
    else:
        angle = STANDARD_ANGLE if check.scope == STANDARD else WIDE_ANGLE
        yield f"angles beyond {angle} rad, and other lights and backgrounds"
    degraded_by = (next(iter(view.degraded.values()), {}) for view in check.views if view.shows_avatar)
    if skipped := sum(len(each) < len(check.recognizers) for each in degraded_by):
        yield f"JPEG, half size and blur in {skipped} views, for the recognizers that were far from a match there"
    if idle := [each.name for each in check.tallies if not each.judged]:
        yield f"{listed(idle)}, which judged no view"
    if beside := [each.name for each in check.extras if not each.blocks and not each.in_file]:
        yield f"other files in its folder ({some(beside)})"


def _number(value: float | None, digits: int = 2) -> str:
    return "unknown" if value is None else f"{value:.{digits}f}"
