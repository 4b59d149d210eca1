"""Gives an avatar that an earlier release imported the current node trees."""

import bpy

from ..data import attributes
from . import lighting, modifiers, native
from .formulas import is_current
from .pose_nodes import pose_tree
from .render_nodes import render_tree


def is_outdated(root: bpy.types.Object) -> bool:
    found = (modifiers.find(root, role) for role in (modifiers.POSE, modifiers.RENDER))
    return any(modifier and not is_current(modifier.node_group) for modifier in found)


def update(root: bpy.types.Object, binding: str, is_reshaped: bool) -> None:
    """One that is linked keeps those of its own file."""
    if root.library or root.override_library or not is_outdated(root):
        return
    pose = modifiers.find(root, modifiers.POSE)
    if pose:
        modifiers.replace_tree(pose, pose_tree(binding, is_reshaped))
    quads = modifiers.find(root, modifiers.RENDER)
    if quads:
        had_controls = lighting.has_controls(root)
        modifiers.replace_tree(quads, render_tree(attributes.sh_count(root.data)))
        if not had_controls:
            lighting.set_smoothing(root, quads)
            skin = modifiers.get_input(pose, "Rig") if pose else None
            if skin:
                lighting.hide_from_rays(skin)
    if native.is_used(root) and native.is_available():
        native.use(root, False)
        native.use(root, True)
