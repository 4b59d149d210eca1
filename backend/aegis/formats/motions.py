"""Motion files: takes in ARKit's shapes, which drive any rig, and FLAME motions, which drive FLAME rigs."""

import json
from dataclasses import replace
from pathlib import Path

from aegis.avatar.rig import Clip, Rig
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.files.access import parsing, read_whole
from aegis.formats.avatar_file import AvatarFile
from aegis.formats.flame.motion import clip_for_rig, is_flame_document, read_motion
from aegis.formats.takes.clips import take_clip
from aegis.formats.takes.reading import TAKE_SUFFIXES, read_take

_USE_A_TAKE = "Use a .csv or .json take from Live Link Face, Audio2Face or LAM."


def is_take(path: Path) -> bool:
    if path.suffix.lower() != ".json":
        return path.suffix.lower() in TAKE_SUFFIXES
    with parsing(path, "a take or a FLAME motion"):
        return not is_flame_document(json.loads(read_whole(path)))


def drives(path: Path, file: AvatarFile) -> bool:
    """Whether the motion is of a kind that moves this avatar."""
    return file.rig_kind == "flame" or (file.rig_kind == "arkit" and is_take(path))


def check_motion(path: Path, file: AvatarFile) -> None:
    if drives(path, file):
        return
    if file.rig_kind is None:
        raise InputError(Code.MOTION_DOES_NOT_FIT, f"A {file.kind} has no rig, so {path.name} cannot move it.")
    if path.suffix.lower() not in (".npz", ".json"):
        raise InputError(Code.INVALID_MOTION, f"{path.name} is not a take.", _USE_A_TAKE)
    cause = f"A FLAME motion such as {path.name} drives only FLAME rigs, and this {file.kind} has ARKit's shapes."
    raise InputError(Code.MOTION_DOES_NOT_FIT, cause, _USE_A_TAKE)


def motion_clip(path: Path, rig: Rig, frame_rate: float | None = None, mirror: bool = False) -> tuple[Clip, list[str]]:
    """The clip, and warnings about what the file lacks or the rig cannot show. `frame_rate` replaces the file's own."""
    if is_take(path):
        return take_clip(read_take(path, frame_rate), rig, mirror)
    if mirror:
        cause = "A FLAME motion cannot be mirrored: its expressions have no sides."
        raise InputError(Code.CONFLICTING_OPTIONS, cause, "Turn Mirror off.")
    clip, warnings = clip_for_rig(read_motion(path), rig)
    return replace(clip, fps=frame_rate or clip.fps), warnings
