"""Installs the built extension, then imports, masks, verifies and exports an avatar through bpy."""

import argparse
import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from tools import headless  # before bpy, whose user folder it sets

# isort: split
import bpy

_PICTURE_SIZE = 448
_NOT_PROTECTED = 3  # as the aegis command exits


def main() -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a path may not fit a Windows code page
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("extension", type=Path, metavar="ZIP")
    parser.add_argument("avatar", type=Path, nargs="?", metavar="AVATAR", help="default: the built-in sample head")
    parser.add_argument("--out", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--steps", type=int, default=0, help="of masking (default: the preset's)")
    options = parser.parse_args()
    folder = options.out.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    python = os.environ.setdefault("AEGIS_PYTHON", sys.executable)
    path = options.avatar or folder / "sample.ply"
    if options.avatar is None:
        subprocess.run([python, "-m", "aegis", "sample", "-o", path], check=True)

    addon = headless.install(options.extension.absolute())
    headless.empty_scene()
    bpy.context.preferences.system.use_online_access = True  # the backend may have to download its models
    bpy.context.scene.aegis.steps = options.steps
    try:
        bpy.ops.aegis.import_avatar(filepath=str(path.absolute()))
        avatar = addon.scene.avatar.avatar.Avatar.active(bpy.context)
        bpy.ops.aegis.mask()
        bpy.ops.aegis.verify()
        output = folder / f"{bpy.path.clean_name(avatar.root.name)}_masked{avatar.file['suffix']}"
        bpy.ops.aegis.export_avatar(filepath=str(output))
    except RuntimeError:  # an operator's error, which Blender has printed
        return 1

    written = (
        output if avatar.root.aegis_verdict["protected"] else f"{output.with_suffix('')}.unprotected{output.suffix}"
    )
    picture = folder / "before_after.png"
    _draw_before_and_after(avatar.root, picture)
    verdict = addon.scene.verdicts.staleness.leading_verdict(avatar)
    print("", *verdict.lines, verdict.sentence, f"Avatar:  {written}", f"Picture: {picture}", sep="\n")
    return 0 if avatar.root.aegis_verdict["protected"] else _NOT_PROTECTED


def _draw_before_and_after(root: bpy.types.Object, path: Path) -> None:
    headless.add_camera(root)
    headless.set_up_render(_PICTURE_SIZE, _PICTURE_SIZE)
    pictures = []
    for colours in ("ORIGINAL", "MASKED"):
        root.aegis_show = colours
        pictures.append(headless.render())
    headless.write_picture(np.concatenate(pictures, axis=1), path)


if __name__ == "__main__":
    sys.exit(main())
