"""Hands the scene's poses, cameras and renders to a job, in steps short enough to keep the interface alive."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ..client.job import Array, Feed, Step
from ..errors import AddonError
from . import cameras, stills
from .avatar import Avatar


@dataclass(frozen=True)
class Plan:
    scope: str  # "orbit", "cameras" or "frames", which are rendered
    frames: Sequence[int]
    cameras: Sequence[str | None] = ()  # None is the scene's camera at each frame, which markers may switch


def plan(context: bpy.types.Context, may_render: bool) -> Plan:
    """What the panel's settings ask for. Where they name no shots, that is the active camera."""
    scene, settings = context.scene, context.scene.aegis
    frames = cameras.frame_range(scene) if settings.frames == "RANGE" else [scene.frame_current]
    if settings.views == "ORBIT":
        return Plan("orbit", frames)
    names: Sequence[str | None] = cameras.selected(context) if settings.views == "SELECTED" else [None]
    if not names:
        raise AddonError("No camera is selected. Shift-click the cameras to check.")
    return Plan("frames" if may_render and settings.use_renders else "cameras", frames, names)


def feed(wanted: Plan, find_avatar: Callable[[], Avatar], wait: bool, folder: Path) -> Feed:
    scene = bpy.context.scene
    find_scene, start = stills.finder(scene, "scenes"), (scene.frame_current, scene.frame_subframe)
    listed: list[dict[str, Any]] = []
    latest: dict[str, Array] = {}
    try:
        for done, number in enumerate(wanted.frames):
            if bpy.context.scene != find_scene():
                raise AddonError("The scene was switched while AEGIS read its shots. Try again.")
            if number != bpy.context.scene.frame_current:  # setting it discards poses that are not keyed yet
                bpy.context.scene.frame_set(number)
            avatar = find_avatar()
            pose: dict[str, Any] = avatar.posed(bpy.context)
            if not latest or any(not np.array_equal(pose[name], latest[name]) for name in pose):
                latest, pose_file = pose, f"pose-{done}.npz"
                np.savez(folder / pose_file, **pose)
            views = [cameras.described(bpy.context, _camera(name), avatar.root) for name in wanted.cameras]
            listed.append({"number": number, "pose": pose_file, "cameras": views})
            fraction = done / len(wanted.frames)
            for place, view in enumerate(views if wanted.scope == "frames" else ()):
                for _ in _render_both(find_avatar, view, folder / f"render-{done}-{place}", wait):
                    yield Step(f"Rendering frame {number}", fraction, rendering=True)
            yield Step("Reading the shots", fraction)
    finally:
        if (scene := find_scene()) and scene.frame_current != start[0]:
            scene.frame_set(start[0], subframe=start[1])
    draft = folder / "shots.part"
    draft.write_text(json.dumps({"scope": wanted.scope, "frames": listed}), encoding="utf-8")
    draft.replace(folder / "shots.json")


def _camera(name: str | None) -> bpy.types.Object | None:
    return bpy.context.scene.objects.get(name) if name else bpy.context.scene.camera


def _render_both(find_avatar: Callable[[], Avatar], view: dict[str, Any], stem: Path, wait: bool) -> Iterator[None]:
    # The masked one comes last, so that it is what stays in the Render Result.
    for colours in ("original", "masked") if find_avatar().has_original() else ("masked",):
        path = stem.with_name(f"{stem.name}-{colours}.tga")
        view[colours] = path.name
        if (camera := _camera(view["name"])) is None:
            raise AddonError(f"The camera {view['name']} was deleted or renamed while AEGIS rendered through it.")
        yield from stills.render(find_avatar().root, colours.upper(), camera, path, wait)
