"""The commands that read, draw and convert avatars. They need no face model and no torch."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from aegis.avatar.avatar import Avatar
from aegis.cli.console import show
from aegis.errors import InputError
from aegis.files.access import check_output, write_atomically
from aegis.formats.avatar_file import AvatarFile, FlameFiles
from aegis.formats.ply import encode_ply
from aegis.formats.registry import open_avatar


def read_avatar(path: Path, options: Namespace) -> tuple[AvatarFile, Avatar]:
    file = open_avatar(path)
    avatar = file.read(FlameFiles(options.flame, options.flame_masks, options.motion))
    if options.motion and not (avatar.rigging and avatar.rigging.binding.kind == "triangle"):
        raise InputError(f"A FLAME motion drives only GaussianAvatars avatars, and {path} is a {file.kind}.")
    return file, avatar


def _check_output(options: Namespace, suffix: str, inputs: tuple[Path, ...] = ()) -> None:
    if options.output.suffix.lower() != suffix:
        raise InputError(f"This command writes a {suffix} file, so the output's name must end in {suffix}.")
    check_output(options.output, inputs)


def _write(options: Namespace, contents: bytes) -> int:
    write_atomically({options.output: contents})
    show(options, {"output": str(options.output)}, [f"Wrote {options.output}"])
    return 0


def render(options: Namespace) -> int:
    from aegis.files.images import encode_png
    from aegis.render.camera import overview_camera, turned  # numba takes a while to load
    from aegis.render.raster import render_image

    file, avatar = read_avatar(options.avatar, options)
    _check_output(options, ".png", file.inputs)
    # Framed at rest, so that the camera stands still from frame to frame.
    camera = overview_camera(avatar.gaussians, turned(np.eye(3), options.yaw, options.pitch), options.size)
    return _write(options, encode_png(render_image(avatar.at_frame(options.frame, options.clip), camera)))


def convert(options: Namespace) -> int:
    from aegis.jobs.conversion import converted

    file, avatar = read_avatar(options.avatar, options)
    check_output(options.output, file.inputs)
    return _write(options, converted(avatar.at_frame(options.frame, options.clip), options.output))


def sample(options: Namespace) -> int:
    from aegis.avatar.sample import sample_head

    _check_output(options, ".ply")
    return _write(options, encode_ply(sample_head()))


def info(options: Namespace) -> int:
    file, avatar = read_avatar(options.avatar, options)
    gaussians, extent = avatar.gaussians, np.ptp(avatar.gaussians.means, axis=0).tolist()
    result: dict[str, Any] = {
        "format": file.kind,
        "gaussians": len(gaussians),
        "sh_degree": gaussians.sh_degree,
        "extent": extent,
        "colour_step": file.colour_step,
        "rig": None,
    }
    lines = [
        f"{file.kind}: {len(gaussians):,} Gaussians of SH degree {gaussians.sh_degree}",
        f"Extent: {' x '.join(f'{side:.3g}' for side in extent)}",
    ]
    if file.colour_step:
        lines.append(f"Colours are rounded to steps of {file.colour_step}")
    if avatar.rigging:
        rig, clips = avatar.rigging.rig, avatar.rigging.clips
        result["rig"] = {
            "shapes": rig.shape_names,
            "joints": rig.joint_names,
            "clips": [{"name": clip.name, "frames": len(clip), "fps": clip.fps} for clip in clips],
        }
        lines.append(f"Rig: {len(rig.shape_names)} shapes; joints {', '.join(rig.joint_names)}")
        lines += [f"Clip {clip.name}: {len(clip)} frames" for clip in clips]
    show(options, result, lines)
    return 0
