"""Which backend to use, and where its models and the user's FLAME files are."""

import os
from pathlib import Path
from typing import ClassVar

import bpy
from bpy.props import EnumProperty, StringProperty

from .client.backend import PrivateBackend, bundled_wheel, default_parent, find_python
from .client.steps import Stepper
from .client.torch_build import AUTOMATIC, VARIANTS
from .messages import excerpt, paragraph

# What a path property needs in order to take paths that start with //.
RELATIVE_PATHS = {"PATH_SUPPORTS_BLEND_RELATIVE"} if bpy.app.version >= (4, 5) else set()

_VARIABLES = {
    "install_folder": "AEGIS_INSTALL_FOLDER",
    "python": "AEGIS_PYTHON",
    "models": "AEGIS_MODELS",
    "flame": "AEGIS_FLAME",
    "flame_masks": "AEGIS_FLAME_MASKS",
}
# What an empty field stands for.
_PLACEHOLDERS = {
    "python": "The one that Install Backend makes",
    "models": "None: AEGIS downloads the models",
    "flame": "Needed only for GaussianAvatars avatars",
    "flame_masks": "Needed only for regions of those avatars",
}
_ERROR_LINES = 5


class Setup:
    """The latest installation, check or removal of the backend."""

    latest: ClassVar[Stepper[str] | None] = None
    needs_network = False

    @classmethod
    def running(cls) -> Stepper[str] | None:
        return cls.latest if cls.latest and not cls.latest.has_ended else None


def _forget_outcome(preferences: "Preferences", context: bpy.types.Context) -> None:
    """Drops the last result, which belongs to the backend that was chosen before."""
    Setup.latest = Setup.running()


class Preferences(bpy.types.AddonPreferences):
    bl_idname = __package__

    install_folder: StringProperty(
        name="Install Folder",
        description="Where Install Backend makes its folder. Leave it empty for your account's application data",
        subtype="DIR_PATH",
        update=_forget_outcome,
    )
    torch_build: EnumProperty(
        name="PyTorch Build",
        description="What Install Backend downloads. After changing it, press Reinstall",
        items=[
            (AUTOMATIC, "Automatic", "The build that suits this computer's graphics card and driver"),
            *((variant, *words) for variant, words in VARIANTS.items()),
        ],
    )
    python: StringProperty(
        name="Backend Python",
        description="Instead of installing: your own Python with the AEGIS backend, or its environment's folder",
        subtype="FILE_PATH",
        update=_forget_outcome,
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
        draw_backend(self.layout.box(), context)
        self.layout.use_property_split = True
        self.layout.prop(self, "torch_build")
        for name, variable in _VARIABLES.items():
            default = _PLACEHOLDERS.get(name) or str(default_parent())
            self.layout.prop(self, name, placeholder=os.environ.get(variable, default))


def _stored() -> Preferences:
    return bpy.context.preferences.addons[__package__].preferences


def torch_variant() -> str:
    """The build in the preferences, or else in its environment variable."""
    chosen = _stored().torch_build
    if chosen != AUTOMATIC:
        return chosen
    return os.environ.get("AEGIS_TORCH_BUILD") or AUTOMATIC


def location(name: str) -> str:
    """The path in the preferences, or else in its environment variable. Empty where neither is set."""
    chosen = getattr(_stored(), name)
    return bpy.path.abspath(chosen) if chosen else os.environ.get(_VARIABLES[name], "")


def file_settings() -> dict[str, str | None]:
    return {name: location(name) or None for name in ("models", "flame", "flame_masks")}


def private_backend() -> PrivateBackend:
    return PrivateBackend(Path(location("install_folder") or default_parent()).expanduser(), bundled_wheel())


def backend_python() -> Path:
    chosen = location("python")
    return find_python(chosen) if chosen else private_backend().ready_python()


def backend_needs_attention() -> bool:
    return bool(Setup.running()) or not (location("python") or private_backend().state() == "ready")


def online_access_button(layout: bpy.types.UILayout) -> None:
    layout.operator("extensions.userpref_allow_online", text="Allow Online Access", icon="INTERNET")


def draw_backend(layout: bpy.types.UILayout, context: bpy.types.Context) -> None:
    if work := Setup.running():
        row = layout.row(align=True)
        # An empty bar makes Blender 4.3 lose the sidebar's tabs.
        row.progress(factor=max(work.step.fraction, 0.03), text=work.step.stage, translate=False)
        row.operator("aegis.cancel_install", text="", icon="X")
        return
    error = str(Setup.latest.error or "") if Setup.latest else ""
    summary = Setup.latest.outcome if Setup.latest else None
    if error:
        excerpt(layout, context, error, _ERROR_LINES, alert=True)
    if chosen := location("python"):
        paragraph(layout, context, summary or f"AEGIS uses your own backend: {chosen}")
        layout.operator("aegis.check_backend", icon="CHECKMARK")
        return
    backend = private_backend()
    state = backend.state()
    record = backend.record()
    paragraph(layout, context, backend.problem() or summary or (record.summary if record else ""))
    if state == "missing" and not error:
        paragraph(layout, context, "It is downloaded once, and needs 4 GB of disk, or 14 GB with an NVIDIA card.")
    buttons = layout.row() if context.area.type == "PREFERENCES" else layout.column()
    buttons.scale_y = 1.4
    if state != "ready" and not bpy.app.online_access:
        online_access_button(buttons)
    if state == "ready":
        buttons.operator("aegis.check_backend", icon="CHECKMARK")
    buttons.operator(
        "aegis.install_backend", text="Reinstall" if state == "ready" else "Install Backend", icon="IMPORT"
    )
    if state != "missing":
        buttons.operator("aegis.remove_backend", icon="TRASH")
