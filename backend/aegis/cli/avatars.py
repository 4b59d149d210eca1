"""The commands that read, draw and convert avatars. They need no face model and no torch."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from aegis.cli.console import show
from aegis.cli.options import read_settings
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.settings import CommonSettings, ConvertSettings, PoseSettings
from aegis.files.access import check_output, write_atomically
from aegis.formats.ply.ply_file import encode_ply
from aegis.pipeline import avatar_io
from aegis.pipeline.known_masks import describe_mask, is_mask


def _check_output(options: Namespace, suffix: str, inputs: tuple[Path, ...] = ()) -> None:
    if options.output.suffix.lower() != suffix:
        raise InputError(
            Code.WRONG_SUFFIX, f"This command writes a {suffix} file, so the output's name must end in {suffix}."
        )
    check_output(options.output, inputs)


def _write(options: Namespace, contents: bytes) -> int:
    write_atomically({options.output: contents})
    return _show_written(options)


def _show_written(options: Namespace) -> int:
    show(options, {"output": str(options.output)}, [f"Wrote {options.output}"])
    return 0


def render(options: Namespace) -> int:
    from aegis.files.images import encode_png
    from aegis.render.camera import orbit_axes, overview_camera  # numba takes a while to load
    from aegis.render.raster import render_image

    settings = read_settings(PoseSettings, options)
    file, avatar = avatar_io.load(options.avatar, settings)
    _check_output(options, ".png", file.inputs)
    # Framed at rest, so that the camera stands still from frame to frame.
    camera = overview_camera(avatar.gaussians, orbit_axes(np.eye(3), options.yaw, options.pitch), options.size)
    return _write(options, encode_png(render_image(avatar.at_frame(settings.frame, settings.clip), camera)))


def convert(options: Namespace) -> int:
    avatar_io.convert(options.avatar, options.output, read_settings(ConvertSettings, options))
    return _show_written(options)


def sample(options: Namespace) -> int:
    from aegis.avatar.sample import sample_head

    _check_output(options, ".ply")
    return _write(options, encode_ply(sample_head()))


def info(options: Namespace) -> int:
    file, avatar = avatar_io.load(options.avatar, read_settings(CommonSettings, options))
    gaussians, extent = avatar.gaussians, np.ptp(avatar.gaussians.means, axis=0).tolist()
    result: dict[str, Any] = {
        "format": file.kind,
        "gaussians": len(gaussians),
        "sh_degree": gaussians.sh_degree,
        "extent": extent,
        "colour_step": file.colour_step,
        "masked": is_mask(avatar),
        "mark": avatar.mark and avatar.mark.to_json(),
        "rig": None,
    }
    lines = [
        f"{file.kind}: {len(gaussians):,} Gaussians of SH degree {gaussians.sh_degree}",
        f"Extent: {' x '.join(f'{side:.3g}' for side in extent)}",
    ]
    if is_mask(avatar):
        lines.append(describe_mask(avatar))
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
        for clip in clips:
            rate = f" at {clip.fps:.5g} fps" if clip.fps else ", with no frame rate"
            lines.append(f"Clip {clip.name}: {len(clip)} frames{rate}")
    show(options, result, lines)
    return 0
