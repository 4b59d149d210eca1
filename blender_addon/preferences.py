"""Where the backend, its models and the user's FLAME files are."""

import os

import bpy
from bpy.props import StringProperty

# What a path property needs in order to take paths that start with //.
RELATIVE_PATHS = {"PATH_SUPPORTS_BLEND_RELATIVE"} if bpy.app.version >= (4, 5) else set()

_VARIABLES = {
    "python": "AEGIS_PYTHON",
    "models": "AEGIS_MODELS",
    "flame": "AEGIS_FLAME",
    "flame_masks": "AEGIS_FLAME_MASKS",
}


class Preferences(bpy.types.AddonPreferences):
    bl_idname = __package__

    python: StringProperty(
        name="Backend Python",
        description="The Python that has the AEGIS backend, or its virtual environment's folder",
        subtype="FILE_PATH",
    )
    models: StringProperty(
        name="Models Folder",
        description="A folder of face models with a models.toml. Leave it empty to download them on first use",
        subtype="DIR_PATH",
    )
    flame: StringProperty(
        name="FLAME Model", description="flame2023.pkl, for avatars from GaussianAvatars", subtype="FILE_PATH"
    )
    flame_masks: StringProperty(
        name="FLAME Masks", description="FLAME_masks.pkl, for the regions of those avatars", subtype="FILE_PATH"
    )

    def draw(self, context: bpy.types.Context) -> None:
        self.layout.use_property_split = True
        for name, variable in _VARIABLES.items():
            self.layout.prop(self, name, placeholder=os.environ.get(variable, ""))


def location(name: str) -> str:
    """The path in the preferences, or else in its environment variable. Empty where neither is set."""
    chosen = getattr(bpy.context.preferences.addons[__package__].preferences, name)
    return bpy.path.abspath(chosen) if chosen else os.environ.get(_VARIABLES[name], "")


def file_options() -> dict[str, str]:
    return {name: location(name) for name in ("models", "flame", "flame_masks")}
