"""The box that shows the active avatar's verdict, and the popover with all that the box has no room for."""

from math import inf

import bpy

from ..messages import POPUP_WIDTH, paragraph, popup_paragraph
from ..operators.next_step import NextStep
from ..scene.avatar.avatar import Avatar
from ..scene.retouch import retouching
from ..scene.verdicts import staleness
from ..scene.verdicts.verdicts import FIRST_WITH_LEAST_ALIKE, Verdict
from . import avatar_status, keep_rest
from .avatar_status import State, Status

_MOST_STRETCHES = 3
_MOST_OTHERS = 2  # of the verdicts under the leading one
_UNIT = 20  # px

_SEARCH_FINDS = "A search can find the owner"
# The box's first line, and its second.
_MEANINGS = {
    State.UNMASKED: ("Not masked yet", "Press Protect before you publish"),
    State.CONSENTING: ("Shown unmasked, with consent", ""),
    State.UNCHECKED: ("Masked, but not checked yet", "Press Check before you publish"),
    State.PROTECTED: ("Protected from face recognizers", "People can still recognise the face"),
    State.FOUND_BY_SEARCH: ("Protected from matching, but", _SEARCH_FINDS.lower()),
    State.NOT_PROTECTED: ("Not protected", "Software can recognise the owner"),
    State.NO_VERDICT: ("Not shown to be protected", "Do not publish this yet"),
    State.OUTDATED: ("Outdated", "Check again before you publish"),
    State.MASK_HIDDEN: ("Renders do not show the mask", "Switch back to Masked"),
    State.IN_EDIT_MODE: ("No verdict in Edit Mode", ""),
    State.RETOUCHING: ("No verdict while you retouch", ""),
    State.COMPARING: ("Looking for changes...", ""),
}
_OUTCOMES = {
    "matched": "matched",
    "not_matched": "not matched",
    "no_face": "with no face found",
    "not_recognisable": "not recognisable even unmasked",
    "not_judged": "not judged",
}


class DetailsPopover(bpy.types.Panel):
    """Show the whole verdict: its warnings, its recognizers, what was not checked, and the other checks"""

    bl_idname = "AEGIS_PT_details"
    bl_label = "Details"
    bl_space_type = "VIEW_3D"
    bl_region_type = "HEADER"  # whose panels are drawn only as popovers
    bl_ui_units_x = POPUP_WIDTH // _UNIT

    def draw(self, context: bpy.types.Context) -> None:
        avatar = Avatar.active(context)
        if avatar is None:
            return
        status = avatar_status.of_avatar(context, avatar, is_active=True, seconds=inf)
        if not status.changes:
            return
        verdict, changed = status.changes[status.leading]
        texts = [_checked(verdict), _changed(verdict, changed)]
        if status.state is not State.OUTDATED:
            texts += _findings(verdict)
        for text in filter(None, texts):
            popup_paragraph(self.layout, text)
        for number in _others(status):
            _draw_other(self.layout, *status.changes[number], number)


def draw_verdict(box: bpy.types.UILayout, context: bpy.types.Context, avatar: Avatar, status: Status) -> None:
    _draw_meaning(box, status)
    if not status.changes:
        return
    verdict, changed = status.changes[status.leading]
    is_current = status.state is not State.OUTDATED
    paragraph(box, context, _checked(verdict), most_lines=2)
    if changed:
        paragraph(box, context, _changed(verdict, changed), alert=True, most_lines=3)
    if staleness.may_be_forgotten(verdict, changed):
        _draw_renewal(box.row(align=True), verdict, status.leading, "Check Again")
    if is_current:
        _draw_explanation(box, context, verdict)
        _draw_next_step(box, context, avatar, verdict, status.leading)
        _draw_unjudged(box, context, verdict)
    for number in _others(status)[:_MOST_OTHERS]:
        _draw_other(box, *status.changes[number], number)
    column = box.column(align=True)
    if is_current and verdict.worst:
        worst = f"Worst: {verdict.worst_in_words}"
        column.operator("aegis.show_worst_view", text=worst, translate=False, icon="VIEW_CAMERA")
    column.popover(DetailsPopover.bl_idname, text=_details_label(status))


def _draw_meaning(box: bpy.types.UILayout, status: Status) -> None:
    first, second = _MEANINGS[status.state]
    if status.state is State.NOT_PROTECTED and status.changes[status.leading][0].hangs_on_waiver:
        second = _SEARCH_FINDS
    column = box.column(align=True)
    column.alert = status.state.is_alarming
    column.label(text=first, icon=status.state.icon)
    if second:
        column.label(text=second)


def _checked(verdict: Verdict) -> str:
    shots = f": {verdict.plan.in_words()}" if verdict.plan else ""
    return f"Checked {verdict.checked}{shots}."


def _changed(verdict: Verdict, changed: list[str]) -> str:
    if not changed:
        return ""
    has_leaked = verdict.found_leak and not staleness.is_current(verdict, changed)
    before = "These views leaked. " if has_leaked else ""
    return f"{before}Changed since: {', '.join(changed)}."


def _consenting(verdict: Verdict) -> str:
    return f"Shown unmasked, with consent: {', '.join(verdict.consenting)}." if verdict.consenting else ""


def _findings(verdict: Verdict) -> list[str]:
    """All that a verdict says, in paragraphs."""
    counts = (f"{verdict.outcomes[key]} {words}" for key, words in _OUTCOMES.items() if key in verdict.outcomes)
    not_checked = f"Not checked: {'; '.join(verdict.not_checked)}." if verdict.not_checked else ""
    views = f"Views: {', '.join(counts)}"
    return [*verdict.warnings, verdict.sentence, _consenting(verdict), not_checked, views, *verdict.lines]


def _draw_explanation(box: bpy.types.UILayout, context: bpy.types.Context, verdict: Verdict) -> None:
    if verdict.status != "protected":
        # Apart, so that a long reason does not cut off the advice.
        paragraph(box, context, verdict.reason[:1].upper() + verdict.reason[1:], most_lines=4)
        advice = verdict.advice if verdict.version >= FIRST_WITH_LEAST_ALIKE else "Check again for the next step."
        if advice:
            paragraph(box, context, advice, most_lines=4)
    elif verdict.scope != "frames":
        paragraph(box, context, "Not checked: your lights and look.", most_lines=2)
    if verdict.consenting:
        paragraph(box, context, _consenting(verdict), most_lines=2)


def _draw_next_step(
    box: bpy.types.UILayout, context: bpy.types.Context, avatar: Avatar, verdict: Verdict, number: int
) -> None:
    wants_rest_kept = keep_rest.is_wanted(context)
    step = NextStep.after(verdict, context, avatar, wants_rest_kept)
    if not (step and retouching.has_mask(avatar)):
        return
    column = box.column(align=True)
    row = column.row()
    row.scale_y = 1.4
    button = row.operator("aegis.mask", text=step.label, translate=False, icon="MOD_MASK")
    button.next_step = True
    button.repeat = number
    button.keep_rest = wants_rest_kept
    if step.side_effects:  # the sidebar would cut them off a label
        paragraph(column, context, f"It also {' and '.join(step.side_effects)}.")


def _draw_unjudged(box: bpy.types.UILayout, context: bpy.types.Context, verdict: Verdict) -> None:
    if verdict.unjudged:
        row = box.row(align=True)
        row.label(text=f"No face judged in {len(verdict.unjudged)} of them")
        for backwards, icon in ((True, "TRIA_LEFT"), (False, "TRIA_RIGHT")):
            row.operator("aegis.show_unjudged_view", text="", icon=icon).backwards = backwards
    elif stretches := [stretch["label"] for stretch in verdict.figures.get("unjudged_stretches", ())]:
        more = ", and more under Details" if len(stretches) > _MOST_STRETCHES else ""
        paragraph(box, context, f"No face judged: {'; '.join(stretches[:_MOST_STRETCHES])}{more}.", most_lines=3)


def _others(status: Status) -> list[int]:
    """The places of the verdicts that do not lead. Leaks come first and passes last, since the box shows only a few."""

    def rank(number: int) -> tuple[bool, bool]:
        verdict, changed = status.changes[number]
        return not verdict.found_leak, avatar_status.of_verdict(verdict, changed) is State.PROTECTED

    return sorted((number for number in range(len(status.changes)) if number != status.leading), key=rank)


def _draw_other(layout: bpy.types.UILayout, verdict: Verdict, changed: list[str], number: int) -> None:
    state = avatar_status.of_verdict(verdict, changed)
    words = "Leaked earlier" if state is State.OUTDATED and verdict.found_leak else state.words
    row = layout.row(align=True)
    row.alert = verdict.found_leak
    row.label(text=f"{words}: {verdict.checked}", icon=state.icon)
    if staleness.may_be_forgotten(verdict, changed):
        _draw_renewal(row, verdict, number, "")


def _draw_renewal(row: bpy.types.UILayout, verdict: Verdict, number: int, text: str) -> None:
    if verdict.plan or verdict.scope == "standard":
        row.operator("aegis.verify_again", text=text, icon="FILE_REFRESH").repeat = number
    row.operator("aegis.forget_verdict", text="", icon="X").verdict = number


def _details_label(status: Status) -> str:
    verdict, _ = status.changes[status.leading]
    counts = {
        "warning": 0 if status.state is State.OUTDATED else len(verdict.warnings),
        "more check": max(len(status.changes) - 1 - _MOST_OTHERS, 0),
    }
    parts = [f"{count} {noun}{'' if count == 1 else 's'}" for noun, count in counts.items() if count]
    return ", ".join(["Details", *parts])


CLASSES = (DetailsPopover,)
