"""The scene's settings for masking and verifying: `Scene.aegis`."""

from typing import Any

import bpy
from bpy.props import BoolProperty, EnumProperty, FloatProperty, IntProperty, PointerProperty, StringProperty

from . import automatic
from .preferences import RELATIVE_PATHS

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

# The change of a colour, in percent of its whole range, for an epsilon of 1.
_PERCENT_PER_EPSILON = 28.209479

# The backend's options whose control is not a property of Settings with the same name.
_OTHER_CONTROLS = {
    "models": "Models Folder in the add-on's preferences",
    "flame": "FLAME Model in the add-on's preferences",
    "flame_masks": "FLAME Masks in the add-on's preferences",
    "frame_rate": "Frame Rate in the Import Motion dialog",
    "front": "Front from View, under Advanced",
    "references": "Owner's Photo, under Check",
    "stand_in": "Choose Face, under Protect > Look",
    "strip_extras": "Strip Extras in the Import dialog",
    "epsilon": "your own Colour Limit, under Advanced",
    "steps": "your own number of Steps, under Advanced",
    "keep_names": "Keep Names in the Export dialog",
    "original": "Original File, under Check",
}
_HARD_TO_FIND = ("recognizers", "held_out", "allow_least_alike")


class Settings(bpy.types.PropertyGroup):
    preset: EnumProperty(
        name="Strength",
        description="How far the mask goes",
        items=[
            ("subtle", "Subtle", "The closest likeness. A search for the least alike person can then find the owner"),
            ("balanced", "Balanced", "A made-up person's brows, nose and shading, in the face's own colours"),
            ("strong", "Strong", "All of a made-up person's shading. With Reshape Face, another person's face"),
        ],
        default="balanced",
    )
    reshape: BoolProperty(
        name="Reshape Face",
        description="Also give the face other proportions, which hides more, also from someone who has the file. "
        "The rig and its animations keep working",
    )
    reshape_limit: FloatProperty(
        name="Move at Most (mm)",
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
        description="Also mask for the cameras and frames chosen under Check, and check them afterwards",
    )
    keep_rest: BoolProperty(
        name="Keep the Rest",
        description="Mask again only in the chosen regions and painted area, and make up the protection there. "
        "What is erased stays so, and the shape stays as it is",
        default=True,
    )
    member: IntProperty(
        name="Avatar",
        description="Which of the avatars in the selected instance to work on. The list of avatars sets it",
        default=1,
        min=1,
    )
    views: EnumProperty(
        name="Views",
        description="Where to look for the face",
        items=[
            ("STANDARD", "New Angles", "Angles and expressions that the mask was not made on"),
            ("CAMERA", "Active Camera", "The scene's camera, following markers that switch it"),
            ("SELECTED", "Selected Cameras", "Every selected camera"),
            ("ORBIT", "Orbit", "25 views around the head, out to 46 degrees each way"),
            ("FOOTAGE", "Rendered File", "A rendered or edited video, a picture or a folder of frames"),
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
        name="Frame Step",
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
        name="At Most",
        description="Render the check with no more samples than this",
        min=0,
        soft_min=1,
        soft_max=64,
    )
    scene_samples: automatic.switch(
        "render_samples", 16, "As in the Scene", "Render the check with the scene's own samples. Fewer are quicker"
    )
    footage: StringProperty(
        name="Rendered File",
        description="A video, a picture, or a folder of frames",
        subtype="FILE_PATH",
        options=RELATIVE_PATHS,
    )
    compare_footage: BoolProperty(
        name="Compare with the Scene",
        description="Where the file has just the scene's frames, render those without the mask too, which also finds "
        "faces that the mask hides from the detector. An edit is checked without that in any case",
        default=True,
    )
    original_file: StringProperty(
        name="Original File",
        description="The unmasked avatar to check against, for all avatars that name none of their own",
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
        name="Epsilon",
        description="The Colour Limit in the backend's unit, for scripts. At 0, the method chooses",
        min=0,
    )
    colour_limit: FloatProperty(
        name="At Most",
        description="The most that a colour may change, as a share of the range from black to white. "
        "The paper's epsilon of 0.1 is 2.8%",
        subtype="PERCENTAGE",
        min=0.1,
        max=100,
        precision=1,
        options=set(),
        get=lambda settings: settings.epsilon * _PERCENT_PER_EPSILON,
        set=lambda settings, percent: setattr(settings, "epsilon", round(percent / _PERCENT_PER_EPSILON, 3)),
    )
    automatic_colour_limit: automatic.switch(
        "epsilon", 0.3, "Automatic", "Let the method and the Strength decide how far a colour may change"
    )
    steps: IntProperty(name="Count", description="How many steps the optimiser takes", min=0, soft_min=1)
    automatic_steps: automatic.switch("steps", 100, "Automatic", "Let the method decide how many steps it takes")
    tries: IntProperty(
        name="Tries",
        description="How many faces Protect may try until one passes. It keeps to one that you chose or retouched",
        default=3,
        min=1,
        soft_max=10,
    )
    regions: EnumProperty(
        name="Regions",
        description="Change only these parts. With none chosen, the whole head may change",
        items=[(name, name.replace("_", " ").title(), "Let the mask change this part") for name in _REGIONS],
        options={"ENUM_FLAG"},
    )
    allow_least_alike: BoolProperty(
        name="Allow Least Alike",
        description="Pass a mask that is less like its owner than any stranger, although a search for the least alike "
        "person can then find the owner. Subtle, PGD and Momentum imply it",
    )
    recognizers: StringProperty(
        name="Recognizers",
        description="All the recognizers to mask against, with commas between. Empty for the default ones, which "
        "judge the mask in any case",
    )
    held_out: StringProperty(
        name="Held Out", description="Further recognizers that only check the mask, with commas between"
    )
    reference: StringProperty(
        name="Owner's Photo",
        description="A photo of the owner, for all the scene's avatars that have none of their own",
        subtype="FILE_PATH",
        options=RELATIVE_PATHS,
    )
    seed: IntProperty(
        name="Seed",
        description="Chooses the faces and the views. With another seed, Protect does not go on from the last mask",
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
            "epsilon": _as_typed(self.epsilon) or None,
            "steps": self.steps or None,
            "tries": self.tries,
            "reshape": _as_typed(self.reshape_limit) if self.reshape else 0,
            "regions": sorted(self.regions),
            "device": self.device,
        }

    def check_settings(self) -> dict[str, Any]:
        return {
            "recognizers": self.recognizers.replace(",", " ").split(),
            "held_out": self.held_out.replace(",", " ").split(),
            "seed": self.seed,
            "allow_least_alike": self.allow_least_alike,
        }

    def set_options(self, options: dict[str, Any]) -> None:
        """Sets the controls for the backend's options. None is an option's default."""
        for name, value in options.items():
            if value is None:
                self.property_unset(name)
            elif name == "reshape":
                self.reshape = True
                self.reshape_limit = value
            elif name == "regions":
                self.regions = set(value)
            else:
                setattr(self, name, ", ".join(value) if isinstance(value, list) else value)


def _as_typed(value: float) -> float:
    """Undoes the rounding to float32. Blender's 0.3 is above 0.3, and the limits are hard bounds."""
    return float(f"{value:.6g}")


def name_option(name: str, value: str | None = None) -> str:
    """The panel's words for an option of the backend, and for one of its choices."""
    control = Settings.bl_rna.properties.get(name)
    if name in _OTHER_CONTROLS or control is None:
        return _OTHER_CONTROLS.get(name, name)
    if not value:
        return f"{control.name}, under Advanced" if name in _HARD_TO_FIND else control.name
    if name == "reshape":
        return f"{control.name} at {value} mm"
    choice = control.enum_items[value].name if control.type == "ENUM" else value
    return choice if name == "preset" else f"{control.name}: {choice}, under Advanced"


def register() -> None:
    bpy.types.Scene.aegis = PointerProperty(type=Settings)


def unregister() -> None:
    del bpy.types.Scene.aegis
