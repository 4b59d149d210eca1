"""The commands and their options."""

import argparse
import math
import os
from pathlib import Path

from aegis import __version__
from aegis.avatar.regions import REGION_NAMES
from aegis.jobs.settings import DEVICES
from aegis.masking.presets import METHODS, PGD_EPSILON, PGD_STEPS, PRESETS

_AVATAR = "a 3DGS .ply, a LAM .zip or a GaussianAvatars folder"
_MAX_PICTURE_SIZE = 8192


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="aegis",
        description="Hides the identity of 3D Gaussian head avatars from face recognizers.",
        epilog="Exit status: 0 done, 2 bad input, 3 not shown to be protected, 1 anything else.",
    )
    parser.add_argument("--version", action="version", version=f"aegis {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, module: str, summary: str) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        subparser.set_defaults(handler=f"{module}.{name}")
        _add_common(subparser)
        return subparser

    mask = command("mask", "protect", "Mask an avatar, then verify the file written.")
    _add_files(mask, "the masked avatar, in the input's format")
    _add_masking(mask)
    _add_judging(mask)

    verify = command("verify", "protect", "Check on new views whether a masked avatar is still recognised.")
    add = verify.add_argument
    add("masked", type=Path, metavar="MASKED", help=f"{_AVATAR}; or a picture, a folder of frames or a video")
    add("--original", type=Path, metavar="AVATAR", help="what it was masked from; for frames, --reference will do")
    add("--unmasked", type=Path, metavar="FRAMES", help="the same frames without the mask, which a pass needs")
    add("--orbit", action="store_true", help="check an avatar on a grid of views out to 0.8 rad instead")
    _add_judging(verify)

    render = command("render", "avatars", "Draw an avatar.")
    _add_files(render, "a .png")
    _add_pose(render)
    render.add_argument("--yaw", type=_angle, default=0.0, help="radians to the right, around +Y, starting from +Z")
    render.add_argument("--pitch", type=_angle, default=0.0, help="radians upwards")
    render.add_argument("--size", type=_picture_size, default=448, help="width and height (default: %(default)s)")

    convert = command("convert", "avatars", "Write an avatar as a standard PLY, at rest or at a frame.")
    _add_files(convert, "a .ply")
    _add_pose(convert)

    command("info", "avatars", "Describe an avatar.").add_argument("avatar", type=Path, metavar="AVATAR", help=_AVATAR)
    sample = command("sample", "avatars", "Write the built-in sample head.")
    sample.add_argument("-o", "--output", type=Path, required=True, metavar="OUT", help="a .ply")

    models = command("models", "setup", "List the face models, or download them.")
    models.add_argument("action", nargs="?", choices=("list", "fetch"), default="list")
    models.add_argument("names", nargs="*", metavar="NAME", help="what to fetch (default: those used by default)")
    _add_device(command("doctor", "setup", "Check the installation, the models and the GPU."))
    return parser


def _add_common(parser: argparse.ArgumentParser) -> None:
    common = parser.add_argument_group("common options")
    for flag, variable, metavar, summary in (
        ("--models", "AEGIS_MODELS", "DIR", "a folder with a models.toml"),
        ("--flame", "AEGIS_FLAME", "FILE", "the FLAME model, for GaussianAvatars"),
        ("--flame-masks", "AEGIS_FLAME_MASKS", "FILE", "FLAME_masks.pkl, for exact regions"),
    ):
        default = os.environ.get(variable) or None
        common.add_argument(flag, type=Path, default=default, metavar=metavar, help=f"{summary} (or {variable})")
    common.add_argument("--motion", type=Path, metavar="FILE", help="a FLAME motion .npz that drives the avatar")
    common.add_argument("--json", action="store_true", help="print the result as JSON")


def _add_files(parser: argparse.ArgumentParser, output: str) -> None:
    parser.add_argument("avatar", type=Path, metavar="AVATAR", help=_AVATAR)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT", help=output)


def _add_pose(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--frame", type=int, metavar="N", help="a frame of the animation, from 0 (default: at rest)")
    parser.add_argument("--clip", metavar="NAME", help="which animation; `aegis info` lists them (default: the first)")


def _add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=DEVICES, default="auto", help="where to mask (default: %(default)s)")


def _add_masking(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--preset", choices=PRESETS, help="how much change the default method may make (default: balanced)")
    add("--method", choices=METHODS, default=METHODS[0], help="pgd is the paper's (default: %(default)s)")
    add(
        "--epsilon",
        type=float,
        help=f"the most that an SH DC coefficient may change; 0.1 is 7.2 of 255 levels (pgd: {PGD_EPSILON})",
    )
    add("--steps", type=int, help=f"optimiser steps (default: the preset's; pgd: {PGD_STEPS})")
    regions = f"change only this part; repeatable: {', '.join(REGION_NAMES)}"
    add("--region", action="append", default=[], choices=REGION_NAMES, metavar="NAME", help=regions)
    _add_device(parser)


def _add_judging(parser: argparse.ArgumentParser) -> None:
    def repeatable(flag: str, metavar: str, summary: str, kind: type = str) -> None:
        parser.add_argument(
            flag, action="append", default=[], type=kind, metavar=metavar, help=f"{summary}; repeatable"
        )

    repeatable("--recognizer", "NAME", "a recognizer that the mask is made against")
    repeatable("--held-out", "NAME", "a recognizer that only judges")
    repeatable("--reference", "PHOTO", "a photo of the owner, to compare with in place of the frontal render", Path)
    parser.add_argument("--seed", type=int, default=0, help="chooses the views (default: %(default)s)")
    parser.add_argument("--report", type=Path, metavar="FILE.html", help="write a report, and its data as FILE.json")
    parser.add_argument("--no-unmasked-pictures", action="store_true", help="leave them out of the report")


def _angle(text: str) -> float:
    if not math.isfinite(angle := float(text)):
        raise argparse.ArgumentTypeError("must be a number of radians")
    return angle


def _picture_size(text: str) -> int:
    if not 1 <= (size := int(text)) <= _MAX_PICTURE_SIZE:
        raise argparse.ArgumentTypeError(f"must be 1 to {_MAX_PICTURE_SIZE} pixels")
    return size
