"""The panel's box that shows an avatar's verdicts."""

import time

import bpy

from ..messages import paragraph, redraw_sidebars
from ..operators.next_step import NextStep
from ..scene.avatar import masks
from ..scene.avatar.avatar import Avatar
from ..scene.retouch import painting, retouching
from ..scene.verdicts import staleness, verdict_store
from ..scene.verdicts.digests import OutOfTimeError
from ..scene.verdicts.staleness import Changes, is_current
from ..scene.verdicts.verdict_data import headline
from ..scene.verdicts.verdicts import FIRST_WITH_LEAST_ALIKE, Verdict
from . import keep_rest

_COMPARING_SECONDS = 0.015  # at a time; a large scene takes several turns
_WATCH_SECONDS = 0.25
_MOST_STRETCHES = 3
_WATCH_SHARE = 0.05  # the most of the time that watching may take

_HEADINGS = {
    "protected": ("Protected", "CHECKMARK"),
    "not_protected": ("Not protected", "ERROR"),
    "no_verdict": ("No verdict", "QUESTION"),
}
# The two lines of the leading verdict.
_MEANINGS = {
    "protected": ("Protected from recognition software", "People can still recognise the face"),
    "not_protected": ("Not protected", "Software can recognise the owner"),
    "no_verdict": ("Not shown to be protected", "Do not publish this yet"),
}
_FOUND_BY_SEARCH = "A search can find the owner"
_OUTCOMES = {
    "matched": "matched",
    "not_matched": "not matched",
    "no_face": "with no face found",
    "not_recognisable": "not recognisable even unmasked",
    "not_judged": "not judged",
}

_drawn: list[Changes | None] = [None]  # what the panel last showed, for `_watch` to compare with


def draw_verdict(box: bpy.types.UILayout, context: bpy.types.Context, avatar: Avatar) -> None:
    if avatar.mesh.is_editmode:
        box.label(text="No verdict in Edit Mode", icon="QUESTION")
        return
    if painting.brush_of(context.view_layer.objects.active):
        box.label(text="No verdict while you retouch", icon="QUESTION")
        return
    masked = avatar.is_masked()
    changes = _changes(avatar)
    _drawn[0] = changes
    may_change = changes is None or bool(changes)
    if may_change and not bpy.app.timers.is_registered(_watch):
        bpy.app.timers.register(_watch)
    if masked and avatar.has_original() and avatar.root.aegis_show != "MASKED":
        paragraph(box, context, "The viewport and renders do not show the mask. Switch back to Masked.", alert=True)
    elif changes is None:
        box.label(text="Looking for changes...", icon="TIME")
    elif changes:
        first = headline(changes)
        _draw_first(box, context, avatar, *changes[first], first)
        for number, (verdict, changed) in enumerate(changes):
            if number != first:
                _draw_other(box, verdict, changed, number)
    elif masks.is_consenting(avatar):
        box.label(text="Shown unmasked, with consent", icon="INFO")
    else:
        box.label(text="Not verified yet" if masked or avatar.already_masked else "Not masked yet", icon="INFO")


def stop_watching() -> None:
    if bpy.app.timers.is_registered(_watch):
        bpy.app.timers.unregister(_watch)


def _changes(avatar: Avatar) -> Changes | None:
    """The verdicts with their changes, or None while the comparison needs more turns."""
    try:
        return staleness.changes(avatar, _COMPARING_SECONDS)
    except OutOfTimeError:
        return None


def _watch() -> float | None:
    """A timer that redraws the sidebar when a light, a marker, a setting or a file changes. Blender does not."""
    avatar = Avatar.active(bpy.context)
    if avatar is None or not verdict_store.read(avatar):
        return None
    start = time.monotonic()
    changes = _changes(avatar)
    if changes != _drawn[0]:
        redraw_sidebars()
        return None  # drawing starts it again, so it rests while the panel is hidden
    if not changes:
        return _COMPARING_SECONDS
    return max(_WATCH_SECONDS, (time.monotonic() - start) / _WATCH_SHARE)


def _draw_first(
    box: bpy.types.UILayout,
    context: bpy.types.Context,
    avatar: Avatar,
    verdict: Verdict,
    changed: list[str],
    number: int,
) -> None:
    current = is_current(verdict, changed)
    first, second = _meaning(verdict) if current else ("Stale", "Verify again before you publish")
    column = box.column(align=True)
    column.alert = not current or verdict.status != "protected" or verdict.search_finds_owner
    column.label(text=first, icon=_HEADINGS[verdict.status][1] if current else "TIME")
    column.label(text=second, icon="BLANK1")
    shots = f": {verdict.plan.in_words()}" if verdict.plan else ""
    paragraph(box, context, f"Checked {verdict.checked}{shots}.")
    if changed:
        before = "These views leaked. " if verdict.found_leak and not current else ""
        paragraph(box, context, f"{before}Changed since: {', '.join(changed)}.", alert=True)
    if staleness.may_be_forgotten(verdict, changed):
        _draw_renewal(box.row(align=True), verdict, number, "Verify Again")
    if current:
        _draw_remedies(box, context, avatar, verdict, number)
        _draw_details(box, context, verdict)


def _meaning(verdict: Verdict) -> tuple[str, str]:
    if verdict.status == "protected" and verdict.search_finds_owner:
        return "Protected from matching, but", _FOUND_BY_SEARCH.lower()
    first, second = _MEANINGS[verdict.status]
    return first, _FOUND_BY_SEARCH if verdict.found_leak and verdict.hangs_on_waiver else second


def _draw_other(box: bpy.types.UILayout, verdict: Verdict, changed: list[str], number: int) -> None:
    stale = "Leaked earlier" if verdict.found_leak else "Stale"
    heading, icon = _HEADINGS[verdict.status] if is_current(verdict, changed) else (stale, "TIME")
    if heading == "Protected" and verdict.search_finds_owner:
        heading = _FOUND_BY_SEARCH
    row = box.row(align=True)
    row.alert = verdict.found_leak
    row.label(text=f"{heading}: {verdict.checked}", icon=icon)
    if staleness.may_be_forgotten(verdict, changed):
        _draw_renewal(row, verdict, number, "")


def _draw_renewal(row: bpy.types.UILayout, verdict: Verdict, number: int, text: str) -> None:
    if verdict.plan or verdict.scope == "standard":
        row.operator("aegis.verify_again", text=text, icon="FILE_REFRESH").repeat = number
    row.operator("aegis.forget_verdict", text="", icon="X").verdict = number


def _draw_remedies(
    box: bpy.types.UILayout, context: bpy.types.Context, avatar: Avatar, verdict: Verdict, number: int
) -> None:
    if verdict.status != "protected":
        advice = verdict.advice if verdict.version >= FIRST_WITH_LEAST_ALIKE else "Verify again for the next step."
        paragraph(box, context, f"{verdict.reason[:1].upper()}{verdict.reason[1:]} {advice}")
    elif verdict.scope != "frames":
        paragraph(box, context, "Not checked: your lights and look.")
    if verdict.consenting:
        paragraph(box, context, f"Shown unmasked, with consent: {', '.join(verdict.consenting)}.")
    column = box.column(align=True)
    if verdict.worst:
        timecode = None if verdict.worst["camera"] else verdict.worst.get("timecode")
        worst = f"Worst: {timecode or verdict.worst['label']}"
        column.operator("aegis.show_worst_view", text=worst, translate=False, icon="VIEW_CAMERA")
    wants_rest_kept = keep_rest.is_wanted(context)
    step = NextStep.after(verdict, context, avatar, wants_rest_kept)
    if step and retouching.has_mask(avatar):
        button = column.operator("aegis.mask", text=step.label, translate=False, icon="MOD_MASK")
        button.next_step = True
        button.repeat = number
        button.keep_rest = wants_rest_kept
        if step.side_effects:  # the sidebar would cut them off a label
            paragraph(column, context, f"It also {' and '.join(step.side_effects)}.")
    if verdict.unjudged:
        row = column.row(align=True)
        row.label(text=f"No face judged in {len(verdict.unjudged)} of them")
        for backwards, icon in ((True, "TRIA_LEFT"), (False, "TRIA_RIGHT")):
            row.operator("aegis.show_unjudged_view", text="", icon=icon).backwards = backwards
    elif stretches := [stretch["label"] for stretch in verdict.figures.get("unjudged_stretches", ())]:
        more = ", and more under Details" if len(stretches) > _MOST_STRETCHES else ""
        paragraph(box, context, f"No face judged: {'; '.join(stretches[:_MOST_STRETCHES])}{more}.")


def _draw_details(box: bpy.types.UILayout, context: bpy.types.Context, verdict: Verdict) -> None:
    header, details = box.panel("aegis_figures", default_closed=True)
    count = len(verdict.warnings)
    noun = "warning" if count == 1 else "warnings"
    header.label(text=f"Details, {count} {noun}" if count else "Details")
    if details:
        counts = (f"{verdict.outcomes[key]} {words}" for key, words in _OUTCOMES.items() if key in verdict.outcomes)
        not_checked = [f"Not checked: {'; '.join(verdict.not_checked)}."] if verdict.not_checked else []
        for line in (*verdict.warnings, verdict.sentence, *not_checked, f"Views: {', '.join(counts)}", *verdict.lines):
            paragraph(details, context, line)
