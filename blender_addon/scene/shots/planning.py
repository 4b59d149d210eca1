"""Turns the panel's choice of views and frames into a plan."""

from dataclasses import replace

import bpy

from ...errors import AddonError
from ..verdicts.plan import Plan, frame_range


def from_settings(context: bpy.types.Context) -> Plan:
    """The plan that the panel's settings ask for. Where they name no shots, that is the active camera."""
    scene = context.scene
    settings = scene.aegis
    if settings.views == "FOOTAGE":  # the file then tells which of these frames it has
        plan = Plan.of_range(scene, "frames", [None], scene.frame_step)
        plan = replace(plan, samples=settings.render_samples, footage=settings.footage)
        return plan if settings.compare_footage and scene.camera else plan.as_edit()
    if settings.frames == "RANGE":
        step = settings.frame_step
        frames = frame_range(scene, step)
    else:
        step = 0
        frames = [scene.frame_current]

    if settings.views == "ORBIT":
        return Plan("orbit", frames, [], step)
    names: list[str | None] = [*selected_cameras(context)] if settings.views == "SELECTED" else [None]
    if not names:
        raise AddonError("No camera is selected. Shift-click the cameras to check.")
    if settings.use_renders:
        return Plan("frames", frames, names, step, settings.render_samples)
    return Plan("cameras", frames, names, step)


def selected_cameras(context: bpy.types.Context) -> list[str]:
    return sorted(selected.name for selected in context.view_layer.objects.selected if selected.type == "CAMERA")
