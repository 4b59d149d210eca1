"""The Render modifier's controls: how far the scene's lights act, and whether viewports show its quads."""

import bpy

from ..data import attributes
from . import modifiers
from .quad_nodes import SCENE_LIGHTS, SMOOTHING

_SMOOTHING = 1 / 75  # of the avatar's size, which is 4 mm of a bust


def _controls(root: bpy.types.Object) -> bpy.types.NodesModifier | None:
    """The Render modifier, if it has the controls. The node trees of 0.2.0 and earlier have none."""
    quads = modifiers.find(root, modifiers.RENDER)
    return quads if quads and SCENE_LIGHTS in quads.node_group.interface.items_tree else None


def has_controls(root: bpy.types.Object) -> bool:
    return _controls(root) is not None


def hide_from_rays(skin: bpy.types.Object) -> None:
    """Hides the skin from Rendered viewports, which draw it although it is shown as a box and disabled in renders."""
    for ray in ("camera", "diffuse", "glossy", "transmission", "volume_scatter", "shadow"):
        setattr(skin, f"visible_{ray}", False)


def set_smoothing(root: bpy.types.Object, quads: bpy.types.NodesModifier) -> None:
    size = attributes.extent(attributes.read(root.data, "position"))
    modifiers.set_input(quads, SMOOTHING, _SMOOTHING * size)


def scale_smoothing(root: bpy.types.Object, factor: float) -> None:
    if quads := _controls(root):
        modifiers.set_input(quads, SMOOTHING, factor * modifiers.get_input(quads, SMOOTHING))


def scene_lights(root: bpy.types.Object) -> float:
    quads = _controls(root)
    return modifiers.get_input(quads, SCENE_LIGHTS) if quads else 0.0


def set_scene_lights(root: bpy.types.Object, amount: float) -> None:
    if quads := _controls(root):
        modifiers.set_input(quads, SCENE_LIGHTS, amount)


def shows_quads(root: bpy.types.Object) -> bool:
    quads = _controls(root)
    return bool(quads and quads.show_viewport)


def show_quads(root: bpy.types.Object, shown: bool) -> None:
    if quads := _controls(root):
        quads.show_viewport = shown
