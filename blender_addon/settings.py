"""The scene's masking settings, and the switches on an avatar's object."""

from typing import Any

import bpy
from bpy.props import BoolProperty, EnumProperty, FloatProperty, IntProperty, PointerProperty, StringProperty

from .preferences import RELATIVE_PATHS
from .scene.avatar.avatar import Avatar, is_avatar
from .scene.nodes import lighting, modifiers, native
from .scene.retouch import retouching
from .scene.verdicts import markers, verdict_data

# Saved files hold each region as the bit of its position, so add new ones at the end.
_REGIONS = (
    "eyes",
    "forehead",
    "nose",
    "lips",
    "face",
    "neck",
    "scalp",
    "boundary",
    "eye_region",
    "left_eye_region",
    "right_eye_region",
    "left_eyeball",
    "right_eyeball",
    "left_ear",
    "right_ear",
)

# The backend's options whose control is not a property of Settings with the same name.
_OTHER_CONTROLS = {
    "models": "Models Folder in the add-on's preferences",
    "flame": "FLAME Model in the add-on's preferences",
    "flame_masks": "FLAME Masks in the add-on's preferences",
    "front": "Front from View, under Mask > Advanced",
    "references": "Photo, under Verify",
    "recognizers": "Recognizers, under Mask > Advanced",
    "strip_extras": "Strip Extras in the Import dialog",
    "original": "Original File, under Verify",
}

_SHOWN = [
    ("MASKED", "Masked", "Show and render the masked avatar"),
    ("ORIGINAL", "Original", "Show and render the original avatar, which recognizers match"),
    (
        "DIFFERENCE",
        "Change",
        "Show and render what the mask changed, five times as strong. Grey is unchanged, and blue has moved",
    ),
]


class Settings(bpy.types.PropertyGroup):
    preset: EnumProperty(
        name="Strength",
        description="How far the mask goes",
        items=[
            ("subtle", "Subtle", "The least visible change. Recognizers that it was not made for may see through it"),
            ("balanced", "Balanced", "Other shading and brows, in the face's own colours"),
            ("strong", "Strong", "The widest margin, and the most visible change"),
        ],
        default="balanced",
    )
    reshape: BoolProperty(
        name="Reshape Face",
        description="Also change the shape of the face a little, which hides more and needs less change of colour. "
        "The rig and its animations keep working",
    )
    reshape_limit: FloatProperty(
        name="mm",
        description="The most that any part of the face may move, in millimetres of a life-size head",
        default=8,
        min=0.5,
        max=20,
        soft_max=12,
        step=50,
        precision=1,
    )
    mask_shots: BoolProperty(
        name="Include My Shots",
        description="Also mask for the cameras and frames chosen under Verify, and check them afterwards",
    )
    keep_rest: BoolProperty(
        name="Keep the Rest",
        description="Mask again only in the chosen regions and painted area, and make up the protection there. "
        "What is erased stays so, and the shape stays as it is",
        default=True,
    )
    member: IntProperty(
        name="Avatar",
        description="Which of the avatars in the selected instance to work on",
        default=1,
        min=1,
        soft_max=8,
    )
    views: EnumProperty(
        name="Views",
        description="Where to look for the face",
        items=[
            ("STANDARD", "New Angles", "Angles and expressions that the mask was not made on"),
            ("CAMERA", "Active Camera", "The scene's camera, following markers that switch it"),
            ("SELECTED", "Selected Cameras", "Every selected camera"),
            ("ORBIT", "Orbit", "25 views around the head, out to 46 degrees each way"),
            ("FOOTAGE", "Rendered File", "A video, a picture or a folder of frames that is already rendered"),
        ],
    )
    frames: EnumProperty(
        name="Frames",
        description="Which frames to check",
        items=[
            ("CURRENT", "This Frame", "Check the pose that you see"),
            ("RANGE", "Animation", "Check the scene's frame range"),
        ],
    )
    frame_step: IntProperty(
        name="Step",
        description="Take every frame, every second one, and so on. Skipped frames may leak",
        min=1,
        default=1,
    )
    use_renders: BoolProperty(
        name="Use Blender's Renders",
        description="Render each shot with and without the mask, with the scene's lights, objects and colour "
        "management. Slower, and closest to what you publish. You can keep working",
    )
    render_samples: IntProperty(
        name="Samples",
        description="Render the check with no more samples than this. 0 takes the scene's own",
        min=0,
        soft_max=64,
    )
    footage: StringProperty(
        name="Rendered File",
        description="A video, a picture, or a folder of frames",
        subtype="FILE_PATH",
        options=RELATIVE_PATHS,
    )
    compare_footage: BoolProperty(
        name="Compare with the Scene",
        description="Render the same frames without the mask, which a pass needs. Turn it off for an edited video, "
        "which can then only be shown to leak",
        default=True,
    )
    original_file: StringProperty(
        name="Original File",
        description="The unmasked avatar to verify against, for avatars that name none of their own",
        subtype="FILE_PATH",
        options=RELATIVE_PATHS,
    )
    method: EnumProperty(
        name="Method",
        description="How the mask is found",
        items=[
            ("perceptual", "Perceptual", "Keeps the change as hard to see as it can"),
            ("pgd", "PGD", "The method of the AEGIS paper"),
            ("momentum", "Momentum", "The paper's method in far fewer steps"),
        ],
    )
    epsilon: FloatProperty(
        name="Colour Limit",
        description="The most that a colour may change (epsilon): 0.1 is 7 of 255 levels. 0 leaves it to the method",
        min=0,
        soft_max=1,
    )
    steps: IntProperty(name="Steps", description="How long to optimise. 0 leaves it to the method", min=0)
    regions: EnumProperty(
        name="Regions",
        description="Change only these parts. With none chosen, the whole head may change",
        items=[(name, name.replace("_", " ").title(), "Let the mask change this part") for name in _REGIONS],
        options={"ENUM_FLAG"},
    )
    recognizers: StringProperty(
        name="Recognizers", description="The recognizers to mask against, with commas between. Empty for the default"
    )
    held_out: StringProperty(
        name="Held Out", description="Further recognizers that only check the mask, with commas between"
    )
    reference: StringProperty(
        name="Photo",
        description="A photo of the owner, for avatars that have none of their own",
        subtype="FILE_PATH",
        options=RELATIVE_PATHS,
    )
    seed: IntProperty(
        name="Seed",
        description="Chooses the views. With another seed, Mask starts afresh and not from the last mask",
        min=0,
    )
    device: EnumProperty(
        name="Device",
        description="What computes the mask",
        items=[
            ("auto", "Automatic", "An NVIDIA graphics card if one works, or else the processor"),
            ("cpu", "CPU", "The processor"),
            ("cuda", "CUDA", "An NVIDIA graphics card, through gsplat if that compiles here"),
            ("cuda-sparse", "CUDA without Toolkit", "An NVIDIA graphics card, with nothing to compile first"),
            ("mps", "Apple GPU", "The graphics of a Mac with Apple silicon, for the recognizers"),
        ],
    )

    def mask_settings(self) -> dict[str, Any]:
        return {
            "method": self.method,
            "preset": self.preset if self.method == "perceptual" else None,
            # Blender's float32 0.3 is above 0.3, and epsilon is a hard bound.
            "epsilon": float(f"{self.epsilon:.6g}") or None,
            "steps": self.steps or None,
            "reshape": float(f"{self.reshape_limit:.6g}") if self.reshape else 0,
            "regions": sorted(self.regions),
            "device": self.device,
        }

    def check_settings(self) -> dict[str, Any]:
        return {
            "recognizers": self.recognizers.replace(",", " ").split(),
            "held_out": self.held_out.replace(",", " ").split(),
            "seed": self.seed,
        }


def name_option(name: str, value: str | None = None) -> str:
    """The panel's words for an option of the backend, and for one of its choices."""
    control = Settings.bl_rna.properties.get(name)
    if name in _OTHER_CONTROLS or control is None:
        return _OTHER_CONTROLS.get(name, name)
    if name == "preset" and value:
        return control.enum_items[value].name
    return f"{control.name}: {control.enum_items[value].name}, under Mask > Advanced" if value else control.name


def _set_amount(root: bpy.types.Object, amount: float) -> None:
    if is_avatar(root) and retouching.has_mask(avatar := Avatar(root)) and not avatar.mesh.is_editmode:
        retouching.set_amount(avatar, amount)
        markers.refresh(bpy.context.scene)


def register() -> None:
    bpy.types.Scene.aegis = PointerProperty(type=Settings)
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
        set=lambda root, value: native.use(root, value),
    )
    bpy.types.Object.aegis_amount = FloatProperty(
        name="Amount",
        description="How much of the mask's change of colours to use. Less protects less, so verify again",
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
        set=lambda root, value: lighting.set_scene_lights(root, value),
    )
    bpy.types.Object.aegis_as_rendered = BoolProperty(
        name="In Rendered Viewports",
        description="Let the render engine draw the avatar in Rendered viewports, with its light. Look through the "
        "camera. Frames change more slowly",
        options=set(),
        override={"LIBRARY_OVERRIDABLE"},
        get=lambda root: lighting.shows_quads(root),
        set=lambda root, value: lighting.show_quads(root, value),
    )
    bpy.types.Object.aegis_reference = StringProperty(
        name="Photo",
        description="A photo of this avatar's owner, to compare with as well as the unmasked avatar",
        override={"LIBRARY_OVERRIDABLE"},
        subtype="FILE_PATH",
        options=RELATIVE_PATHS,
    )
    bpy.types.Object.aegis_original_file = StringProperty(
        name="Original File",
        description="The unmasked file of this avatar, to verify against where the .blend lacks its original colours",
        override={"LIBRARY_OVERRIDABLE"},
        subtype="FILE_PATH",
        options=RELATIVE_PATHS,
    )
    # A Python property, since Blender's own cannot hold a dictionary.
    bpy.types.Object.aegis_verdict = property(verdict_data.describe)


def unregister() -> None:
    del bpy.types.Scene.aegis, bpy.types.Object.aegis_show, bpy.types.Object.aegis_native
    del bpy.types.Object.aegis_amount, bpy.types.Object.aegis_scene_lights, bpy.types.Object.aegis_as_rendered
    del bpy.types.Object.aegis_verdict, bpy.types.Object.aegis_reference, bpy.types.Object.aegis_original_file
