"""The properties that the add-on gives every object: an avatar's switches, its files and its verdict."""

from math import radians

import bpy
from bpy.props import BoolProperty, EnumProperty, FloatProperty, StringProperty

from .preferences import RELATIVE_PATHS
from .scene.avatar import crop, placement
from .scene.avatar.avatar import Avatar, is_avatar
from .scene.nodes import crop_nodes, lighting, modifiers, native
from .scene.retouch import retouching
from .scene.verdicts import markers, verdict_data

_STEEPEST = radians(80)
_SHOWN = [
    ("MASKED", "Masked", "Show and render the masked avatar"),
    ("ORIGINAL", "Original", "Show and render the original avatar, which recognizers match"),
    (
        "DIFFERENCE",
        "Change",
        "Show and render what the mask changed, five times as strong. Grey is unchanged, and blue has moved",
    ),
]


def _set_amount(root: bpy.types.Object, amount: float) -> None:
    if not is_avatar(root):
        return
    avatar = Avatar(root)
    if retouching.has_mask(avatar) and not avatar.mesh.is_editmode:
        retouching.set_amount(avatar, amount)
        markers.refresh(bpy.context.scene)


def _updated(root: bpy.types.Object) -> bpy.types.Object:
    if is_avatar(root) and not lighting.has_controls(root):
        Avatar(root).update_trees()
    return root


def _set_native(root: bpy.types.Object, is_used: bool) -> None:
    native.use(root, is_used)
    if is_avatar(root):
        placement.tell_trees(root)


def _set_crop(root: bpy.types.Object, is_on: bool) -> None:
    if is_avatar(root) and not root.data.is_editmode:
        crop.switch(Avatar(root), is_on)


def _crop_control(name: str, description: str, subtype: str, least: float, most: float) -> object:
    scale = 100 if subtype == "PERCENTAGE" else 1  # the modifier holds shares
    return FloatProperty(
        name=name,
        description=description,
        subtype=subtype,
        min=least,
        max=most,
        default=crop.DEFAULTS[name] * scale,
        precision=1,
        options=set(),
        get=lambda root: crop.control(root, name) * scale,
        set=lambda root, value: crop.set_control(root, name, value / scale),
    )


def _register_crop() -> None:
    bpy.types.Object.aegis_crop = BoolProperty(
        name="Crop",
        description="Fade the avatar out below a neckline, to put it on a body. What is cut is not exported",
        options=set(),
        get=lambda root: crop.is_on(root),
        set=_set_crop,
    )
    bpy.types.Object.aegis_crop_height = _crop_control(
        crop_nodes.HEIGHT,
        "Where the cut lies under the head, as a share of the avatar's height",
        "PERCENTAGE",
        -50,
        100,
    )
    bpy.types.Object.aegis_crop_tilt = _crop_control(
        crop_nodes.TILT, "How steeply the cut falls towards the chest", "ANGLE", -_STEEPEST, _STEEPEST
    )
    bpy.types.Object.aegis_crop_sides = _crop_control(
        crop_nodes.SIDES, "How steeply the cut rises towards the shoulders", "ANGLE", -_STEEPEST, _STEEPEST
    )
    bpy.types.Object.aegis_crop_softness = _crop_control(
        crop_nodes.SOFTNESS, "How far above the cut the avatar fades in, as a share of its height", "PERCENTAGE", 0, 50
    )


def register() -> None:
    _register_crop()
    # The modifiers hold both switches, so that they keep working without the add-on.
    bpy.types.Object.aegis_show = EnumProperty(
        name="Show",
        items=_SHOWN,
        options=set(),
        get=lambda root: [item[0] for item in _SHOWN].index(modifiers.shown(root)),
        set=lambda root, value: modifiers.show(root, _SHOWN[value][0]),
    )
    bpy.types.Object.aegis_native = BoolProperty(
        name="Native Splats",
        description="Draw and render with Blender's own Gaussian splats (Blender 5.3 and later)",
        options=set(),
        get=lambda root: native.is_used(root),
        set=_set_native,
    )
    bpy.types.Object.aegis_amount = FloatProperty(
        name="Amount",
        description="How much of the mask's change of colours to use. Less protects less, so another mask takes "
        "the place of the rest before it leaves Blender",
        subtype="FACTOR",
        min=0,
        max=1,
        default=1,
        options=set(),
        get=lambda root: retouching.amount(Avatar(root)) if is_avatar(root) else 1,
        set=_set_amount,
    )
    bpy.types.Object.aegis_scene_lights = FloatProperty(
        name="Scene Lights",
        description="How far the scene's lights and shadows act on the avatar in renders. 0 is unlit",
        subtype="FACTOR",
        min=0,
        max=1,
        options=set(),
        override={"LIBRARY_OVERRIDABLE"},
        get=lambda root: lighting.scene_lights(root),
        set=lambda root, value: lighting.set_scene_lights(_updated(root), value),
    )
    bpy.types.Object.aegis_as_rendered = BoolProperty(
        name="In Rendered Viewports",
        description="Let the render engine draw the avatar in Rendered viewports, with its light. Look through the "
        "camera. Frames change more slowly",
        options=set(),
        override={"LIBRARY_OVERRIDABLE"},
        get=lambda root: lighting.shows_quads(root),
        set=lambda root, value: lighting.show_quads(_updated(root), value),
    )
    bpy.types.Object.aegis_reference = StringProperty(
        name="Owner's Photo",
        description="A photo of this avatar's owner, to compare with as well as the unmasked avatar",
        override={"LIBRARY_OVERRIDABLE"},
        subtype="FILE_PATH",
        options=RELATIVE_PATHS,
    )
    bpy.types.Object.aegis_original_file = StringProperty(
        name="Original File",
        description="The unmasked file of this avatar, to check against where the .blend lacks its original colours",
        override={"LIBRARY_OVERRIDABLE"},
        subtype="FILE_PATH",
        options=RELATIVE_PATHS,
    )
    bpy.types.Object.aegis_consenting = BoolProperty(
        name="Consenting",
        description="This avatar's owner agrees to be shown, as an interviewer may. It then needs no mask, and "
        "Discard Original leaves it as it is. It is still compared with every protected owner",
        options=set(),
        override={"LIBRARY_OVERRIDABLE"},
    )
    # A Python property, since Blender's own cannot hold a dictionary.
    bpy.types.Object.aegis_verdict = property(verdict_data.describe)


def unregister() -> None:
    del bpy.types.Object.aegis_crop
    del bpy.types.Object.aegis_crop_height
    del bpy.types.Object.aegis_crop_tilt
    del bpy.types.Object.aegis_crop_sides
    del bpy.types.Object.aegis_crop_softness
    del bpy.types.Object.aegis_show
    del bpy.types.Object.aegis_native
    del bpy.types.Object.aegis_amount
    del bpy.types.Object.aegis_scene_lights
    del bpy.types.Object.aegis_as_rendered
    del bpy.types.Object.aegis_reference
    del bpy.types.Object.aegis_original_file
    del bpy.types.Object.aegis_consenting
    del bpy.types.Object.aegis_verdict
