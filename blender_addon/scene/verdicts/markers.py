"""Timeline markers on the frames that leak."""

import bpy

from ..avatar.avatar import Avatar
from . import verdict_store

NAME = "AEGIS leak"


def refresh(scene: bpy.types.Scene) -> None:
    markers = scene.timeline_markers
    for marker in list(markers):
        if marker.name == NAME and marker.camera is None:
            markers.remove(marker)
    frames: set[int] = set()
    for avatar in Avatar.among(scene.objects):
        for verdict in verdict_store.on_present_colours(avatar):
            frames.update(verdict.leaking_frames)
    for frame in sorted(frames):
        markers.new(NAME, frame=frame).select = False
