"""Turns the arrays, options and files of Blender's request into the pipeline's avatars, shots and scene."""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from aegis.core.error_codes import Code
from aegis.core.errors import AegisError, InputError
from aegis.core.settings import CheckSettings, VerifySettings
from aegis.core.types import Array
from aegis.files.access import write_atomically
from aegis.files.footage.reading import Footage
from aegis.jobs.protocol import Request
from aegis.jobs.worker import stored_source
from aegis.pipeline.recipe import Recipe
from aegis.pipeline.scene.edited_avatar import EditedAvatar, ScenePose, StoredAvatar
from aegis.pipeline.scene.other_avatars import SceneAvatar
from aegis.pipeline.scene.performance import ScenePerformance
from aegis.pipeline.scene.shots import ShotCamera, ShotFrame, Shots
from aegis.pipeline.scene.trim import Trim
from aegis.pipeline.scene.verifying import Scene
from aegis.render.camera import Camera
from aegis.verification.view_sets import CAMERAS, FRAMES, ORBIT

_SCOPES = {scope.name: scope for scope in (ORBIT, CAMERAS, FRAMES)}


def open_edited_avatar(request: Request, settings: CheckSettings) -> EditedAvatar:
    arrays = request.arrays
    imported_file = None
    if "original_source" in arrays:
        imported_file = stored_source.unpack(arrays["original_source"], request.folder / "original")
    stored = StoredAvatar(
        file=stored_source.unpack(arrays["source"], request.folder / "source"),
        imported_file=imported_file,
        colours=arrays["colours"],
        original_colours=arrays.get("original"),
        recipe=Recipe(**request.options.get("recipe") or {}),
        pose=_pose(arrays) if "means" in arrays else None,
        trim=Trim(arrays["opacities"], arrays["is_cut"], arrays["is_deleted"]) if "opacities" in arrays else None,
    )
    original_file = settings.original if isinstance(settings, VerifySettings) else None
    return EditedAvatar.open(stored, settings, request.folder / "draft", original_file)


def performance_of(request: Request) -> ScenePerformance | None:
    fps = request.options.get("performance_fps")
    parts = ("shape_weights", "slider_weights", "quats", "locations")
    return ScenePerformance(fps, *(request.arrays[f"performance_{part}"] for part in parts)) if fps else None


def scene_of(request: Request, footage: Footage | None = None) -> Scene | None:
    """The scene, if the job is about its shots or about footage."""
    options = request.options
    if not (options.get("shots") or footage):
        return None
    has_shots = _agree_on_frames(request, footage) if footage else True
    return Scene(options["scene_id"], partial(read_shots, request) if has_shots else None, other_avatars(request))


def _agree_on_frames(request: Request, footage: Footage) -> bool:
    """Tells Blender how many frames to render for comparison: those that it offers, one for a picture, or none."""
    offered = request.options["frame_count"]
    count = footage.count if offered and (footage.fit_to(offered) or footage.count == 1) else 0
    write_atomically({request.folder / "frames.json": json.dumps(count).encode()})
    return bool(count)


def read_shots(request: Request, subfolder: str = "") -> Shots:
    """Waits for an avatar's shots.json. Another avatar's is in a subfolder."""
    if request.options.get("reuse_only"):
        raise AegisError(Code.CHECK_FORGOTTEN, "The last check is no longer at hand.", "Send the shots again.")
    listing = json.loads(request.wait_for(Path(subfolder, "shots.json")).read_bytes())
    folder = request.folder / subfolder
    frames = [
        ShotFrame(
            frame["number"],
            partial(_read_pose, folder / frame["pose"], frame["number"]),
            [_shot_camera(camera, folder) for camera in frame["cameras"]],
        )
        for frame in listing["frames"]
    ]
    return Shots(_SCOPES[listing["scope"]], frames, listing["samples"])


def other_avatars(request: Request) -> list[SceneAvatar]:
    others = []
    for entry in request.options["others"]:
        other = SceneAvatar(entry["name"], entry["masked"], entry["consenting"], problem=entry.get("problem", ""))
        if not other.problem:
            opener = partial(_open_other_avatar, request, entry)
            other = replace(other, open=opener, read_shots=partial(read_shots, request, entry["folder"]))
        others.append(other)
    return others


def _open_other_avatar(request: Request, entry: dict[str, Any]) -> EditedAvatar:
    """It has a subfolder in the job's, and its arrays have that name as a prefix."""
    prefix = f"{entry['folder']}-"
    own = replace(
        request,
        folder=request.folder / entry["folder"],
        settings={name: request.settings.get(name) for name in ("models", "flame")} | entry["settings"],
        options={"recipe": entry["recipe"]},
        arrays={name.removeprefix(prefix): array for name, array in request.arrays.items() if name.startswith(prefix)},
    )
    return open_edited_avatar(own, own.settings_as(VerifySettings))


def _pose(arrays: Mapping[str, Array]) -> ScenePose:
    return ScenePose(arrays["means"], arrays["quats"], arrays["scales"], bool(arrays.get("shows_original")))


def _read_pose(path: Path, frame: int) -> ScenePose:
    with np.load(path, allow_pickle=False) as archive:
        arrays = dict(archive)
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise InputError(Code.INVALID_NUMBERS, f"The avatar's pose at frame {frame} holds values that are not numbers.")
    return _pose(arrays)


def _shot_camera(entry: dict[str, Any], folder: Path) -> ShotCamera:
    matrices = np.array(entry["view"]), np.array(entry["intrinsics"])
    camera = Camera(*matrices, entry["width"], entry["height"], entry["near"], entry["orthographic"])
    masked = folder / entry["masked"] if "masked" in entry else None
    original = folder / entry["original"] if "original" in entry else None
    return ShotCamera(entry["name"], camera, masked, original)
