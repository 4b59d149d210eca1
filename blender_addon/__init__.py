"""AEGIS for Blender: import, pose, render, mask, verify and export 3D Gaussian head avatars."""

import sys

import bpy

from . import object_properties, preferences, settings
from .operators import (
    choosing_face,
    delivering,
    discarding,
    editing,
    exporting,
    files,
    finishing,
    installing,
    jobs,
    masking,
    models,
    motion,
    owner_files,
    previewing,
    reading,
    retouching,
    reviewing,
    selecting,
    sharing,
    verifying,
    worker_life,
)
from .scene.avatar import cached_avatar, placement
from .scene.drawing import face_previews, render_settings, viewport
from .scene.verdicts import scene_fingerprint
from .ui import (
    advanced_panel,
    avatar_list,
    avatar_panels,
    check_panel,
    deliver_panel,
    menus,
    protect_panels,
    render_warning,
    status_panel,
    status_watch,
    verdict,
)

_CLASSES = (
    preferences.Preferences,
    settings.Settings,
    jobs.Cancel,
    jobs.Dismiss,
    *models.CLASSES,
    *installing.CLASSES,
    *files.CLASSES,
    *masking.CLASSES,
    *choosing_face.CLASSES,
    *verifying.CLASSES,
    *retouching.CLASSES,
    *sharing.CLASSES,
    *previewing.CLASSES,
    *finishing.CLASSES,
    *exporting.CLASSES,
    *delivering.CLASSES,
    *editing.CLASSES,
    *motion.CLASSES,
    *reviewing.CLASSES,
    *discarding.CLASSES,
    *selecting.CLASSES,
    *reading.CLASSES,
    *owner_files.CLASSES,
    *menus.CLASSES,
    *avatar_list.CLASSES,
    *verdict.CLASSES,
    # The sidebar shows its panels in this order.
    *status_panel.CLASSES,
    *protect_panels.CLASSES,
    *check_panel.CLASSES,
    *deliver_panel.CLASSES,
    *avatar_panels.CLASSES,
    *advanced_panel.CLASSES,
)
_register_classes, _unregister_classes = bpy.utils.register_classes_factory(_CLASSES)
_HOOKED = (
    settings,
    object_properties,
    menus,
    placement,
    cached_avatar,
    render_settings,
    viewport,
    face_previews,
    scene_fingerprint,
    render_warning,
    worker_life,
    jobs,  # last, so that a running job is stopped before anything else goes
)

# The bpy 4.2 module crashes at exit if anything still refers to `bpy`, and it never lets go of Settings, whose methods
# do through their globals. Python empties the globals of modules that are still alive at exit, so this keeps ours so.
settings.Settings.modules = [
    module for name, module in sys.modules.copy().items() if f"{name}.".startswith(f"{__name__}.")
]


def register() -> None:
    _register_classes()
    for module in _HOOKED:
        module.register()


def unregister() -> None:
    models.stop()
    installing.stop()
    status_watch.stop()
    for module in reversed(_HOOKED):
        module.unregister()
    _unregister_classes()
