"""Has a second Blender render shots from a copy of the file, so that this one stays free and its scene untouched."""

import json
import os
import subprocess
import sys
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import bpy

from ...client.commands import NO_WINDOW
from ...errors import AddonError
from ..avatar.avatar import ORIGINAL_SOURCE, SOURCE, Avatar
from ..data import attributes
from ..data.copies import save_copy_as
from ..nodes import modifiers

_COPY = "scene.blend"


@dataclass(frozen=True)
class Still:
    frame: int
    camera: str
    unmasked: str | None  # the key of the one avatar that shows its original colours
    picture: str  # its file's name


def save_copy(folder: Path, avatar: Avatar) -> None:
    try:
        with _without_sources(avatar):
            save_copy_as(folder / _COPY, remaps_paths=True)
    except RuntimeError as error:
        raise AddonError(f"Blender could not save the copy of this file that it renders from. {error}") from error


def render(
    roots: dict[str, bpy.types.Object], stills: list[Still], folder: Path, samples: int
) -> Generator[int, None, None]:
    """Yields the index of the still that is being rendered, for as long as the other Blender works."""
    process = _start(_write_task(roots, stills, folder, samples))
    try:
        done = 0
        while process.poll() is None:
            if done < len(stills) - 1 and (folder / stills[done].picture).exists():
                done += 1
            yield done
    finally:
        process.kill()
        process.wait()
    if process.returncode or not (folder / stills[-1].picture).exists():
        message = folder / "render-error.txt"
        cause = message.read_text(encoding="utf-8") if message.exists() else f"Exit status {process.returncode}."
        raise AddonError(f"Blender could not render the shots, so nothing was checked. {cause}")


@contextmanager
def _without_sources(avatar: Avatar) -> Iterator[None]:
    """Detaches the stored files for a while. They are half of what a save writes, and renders need none."""
    mesh = avatar.mesh
    sources = {key: mesh[key] for key in (SOURCE, ORIGINAL_SOURCE) if key in mesh and avatar.is_local}
    for key in sources:
        del mesh[key]
    try:
        yield
    finally:
        for key, blob in sources.items():
            mesh[key] = blob


def _write_task(roots: dict[str, bpy.types.Object], stills: list[Still], folder: Path, samples: int) -> Path:
    avatars = {}
    for key in {"", *(still.unmasked for still in stills if still.unmasked)}:
        root = roots[key]
        pose = modifiers.find(root, modifiers.POSE)
        if pose is None:
            raise AddonError(f"{root.name} has lost its AEGIS Pose modifier. Import it again.")
        switches = {shown: modifiers.switches(pose, shown) for shown in ("MASKED", "ORIGINAL")}
        colours = attributes.checksum(root.data, attributes.COLOUR)
        avatars[key] = {"object": root.name_full, "modifier": pose.name, "colours": colours} | switches
    task = {
        "file": _COPY,
        "scene": bpy.context.scene.name,
        "avatars": avatars,
        "samples": samples,
        # The copy runs a file's scripts only where this Blender does so unasked.
        "scripts": bpy.context.preferences.filepaths.use_scripts_auto_execute and not bpy.app.autoexec_fail,
        "scripts_blocked": bpy.app.autoexec_fail,
        "shots": [vars(still) for still in stills],
    }
    path = folder / "renders.json"
    path.write_text(json.dumps(task), encoding="utf-8")
    return path


def _start(task: Path) -> subprocess.Popen[bytes]:
    script = Path(__file__).with_name("render_script.py")
    program = bpy.app.binary_path  # empty where Blender is a Python module
    command = [program, "--background", "--python", script, "--"] if program else [sys.executable, "-P", script]
    return subprocess.Popen(
        [*command, task],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        # Its own temporary files, a crash's too, then go with the job's.
        env=os.environ | dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(task.parent)),
        creationflags=NO_WINDOW,
    )
