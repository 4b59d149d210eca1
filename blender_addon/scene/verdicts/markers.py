"""Timeline markers on the frames that leak."""

import bpy

from ..avatar.avatar import Avatar
from . import verdict_store

NAME = "AEGIS leak"


def refresh(scene: bpy.types.Scene) -> None:
    markers = scene.timeline_markers
    for marker in [each for each in markers if each.name == NAME and each.camera is None]:
        markers.remove(marker)
    verdicts = (each for avatar in Avatar.among(scene.objects) for each in verdict_store.on_present_colours(avatar))
    for frame in sorted({frame for verdict in verdicts for frame in verdict.leaking_frames}):
        markers.new(NAME, frame=frame).select = False
