"""The box that says where an avatar stands."""

import bpy

from ..scene.avatar import Avatar, Verdict, leading
from .text import paragraph

_HEADINGS = {
    "protected": ("Protected", "CHECKMARK"),
    "not_protected": ("Not protected", "ERROR"),
    "no_verdict": ("No verdict", "QUESTION"),
}
_OUTCOMES = {
    "matched": "matched",
    "not_matched": "not matched",
    "no_face": "with no face found",
    "not_recognisable": "not recognisable even unmasked",
    "not_judged": "not judged",
}


def draw_verdict(box: bpy.types.UILayout, context: bpy.types.Context, avatar: Avatar) -> None:
    if avatar.mesh.is_editmode:
        box.label(text="No verdict in Edit Mode", icon="QUESTION")
        return
    masked, (current, stale) = avatar.is_masked(), avatar.verdicts()
    if masked and avatar.has_original() and avatar.root.aegis_show != "MASKED":
        paragraph(box, context, "The viewport and renders do not show the mask. Switch back to Masked.", alert=True)
    elif verdict := leading(current):
        for each in stale:
            if each.leaks:
                paragraph(box, context, f"Verify again: {each.checked} leaked with earlier colours.", alert=True)
        _draw_leading(box, context, verdict, can_fix=masked and avatar.has_original())
        others = box.column(align=True)
        for each in current:
            if each is not verdict:
                others.label(text=f"{_HEADINGS[each.status][0]}: {each.checked}", icon=_HEADINGS[each.status][1])
        for each in stale:
            others.label(text=f"Stale: {each.checked}", icon="TIME")
    elif stale:
        box.label(text="Stale verdict", icon="TIME")
        paragraph(box, context, "The colours have changed since the last check. Press Verify.", alert=True)
    else:
        box.label(text="Not verified yet" if masked else "Not masked yet", icon="INFO")


def _draw_leading(box: bpy.types.UILayout, context: bpy.types.Context, verdict: Verdict, can_fix: bool) -> None:
    heading, icon = _HEADINGS[verdict.status]
    row = box.row()
    row.alert = verdict.status != "protected"
    row.label(text=f"{heading}: {verdict.checked}", icon=icon)
    paragraph(box, context, verdict.sentence)
    if verdict.status == "protected" and verdict.scope != "standard":
        paragraph(box, context, "Verify again when the shots change.")
    if verdict.worst and verdict.worst["frame"] is not None:
        column = box.column(align=True)
        column.operator(
            "aegis.show_worst_view", text=f"Worst: {verdict.worst['label']}", translate=False, icon="VIEW_CAMERA"
        )
        if verdict.leaks and can_fix:
            column.operator("aegis.mask", text="Fix These Shots", icon="MOD_MASK").use_shots = True
    header, figures = box.panel("aegis_figures", default_closed=True)
    header.label(text="Figures")
    if figures:
        counts = (f"{verdict.outcomes[key]} {words}" for key, words in _OUTCOMES.items() if key in verdict.outcomes)
        for line in (f"Views: {', '.join(counts)}", *verdict.lines):
            paragraph(figures, context, line)
