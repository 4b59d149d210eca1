"""The options that several commands share."""

import argparse
import math
import os
import re
from collections.abc import Callable
from pathlib import Path

from aegis.avatar.region_names import REGION_NAMES
from aegis.jobs.settings import DEVICES, Direction
from aegis.presets import METHODS, PGD_EPSILON, PRESETS, STEPS

# Adds a command from its name, the module of aegis.cli whose function of that name runs it, and its summary.
AddCommand = Callable[[str, str, str], argparse.ArgumentParser]

AVATAR_HELP = "a .ply, .splat, .spz or .sog, a LAM .zip or folder, or a GaussianAvatars folder"
DIRECTION_FLAGS = ("--front", "--up")
_MAX_PICTURE_SIZE = 8192


def add_common(parser: argparse.ArgumentParser) -> None:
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


def add_files(parser: argparse.ArgumentParser, output: str) -> None:
    parser.add_argument("avatar", type=Path, metavar="AVATAR", help=AVATAR_HELP)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT", help=output)


def add_pose(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--frame", type=int, metavar="N", help="a frame of the animation, from 0 (default: at rest)")
    parser.add_argument("--clip", metavar="NAME", help="which animation; `aegis info` lists them (default: the first)")


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=DEVICES, default="auto", help="where to mask (default: %(default)s)")


def add_masking(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--preset", choices=PRESETS, help="how much change the default method may make (default: balanced)")
    add(
        "--method",
        choices=METHODS,
        default=METHODS[0],
        help="pgd is the paper's, and momentum a quicker form of it (default: %(default)s)",
    )
    add(
        "--epsilon",
        type=float,
        help=f"the most that an SH DC coefficient may change; 0.1 is 7.2 of 255 levels (pgd: {PGD_EPSILON})",
    )
    add(
        "--steps",
        type=int,
        help=f"optimiser steps (default: the preset's; pgd: {STEPS['pgd']}; momentum: {STEPS['momentum']})",
    )
    regions = f"change only this part; repeatable: {', '.join(REGION_NAMES)}"
    add("--region", action="append", default=[], choices=REGION_NAMES, metavar="NAME", help=regions)
    add_device(parser)


def add_recognizers(parser: argparse.ArgumentParser) -> None:
    def repeatable(flag: str, metavar: str, summary: str, kind: type = str) -> None:
        parser.add_argument(
            flag, action="append", default=[], type=kind, metavar=metavar, help=f"{summary}; repeatable"
        )

    repeatable("--recognizer", "NAME", "a recognizer that the mask is made against")
    repeatable("--held-out", "NAME", "a recognizer that only judges")
    repeatable("--reference", "PHOTO", "a photo of the owner, to compare with in place of the frontal render", Path)
    parser.add_argument("--seed", type=int, default=0, help="chooses the views (default: %(default)s)")
    for flag, summary in zip(DIRECTION_FLAGS, ("the way that the face looks", "the way to the top of the head")):
        parser.add_argument(flag, type=direction, metavar="AXIS", help=f"{summary}: -z, or X,Y,Z (default: found)")


def add_judging(parser: argparse.ArgumentParser) -> None:
    add_recognizers(parser)
    parser.add_argument("--report", type=Path, metavar="FILE.html", help="write a report, and its data as FILE.json")
    parser.add_argument("--no-unmasked-pictures", action="store_true", help="leave them out of the report")


def angle(text: str) -> float:
    if not math.isfinite(radians := float(text)):
        raise argparse.ArgumentTypeError("must be a number of radians")
    return radians


def direction(text: str) -> Direction:
    axis = re.fullmatch(r"([+-]?)([xyz])", text.strip().lower())
    parts = [f"{axis[1]}1" if name == axis[2] else "0" for name in "xyz"] if axis else text.split(",")
    try:
        x, y, z = map(float, parts)
    except ValueError:
        raise argparse.ArgumentTypeError("must be an axis such as z or -y, or three numbers such as 1,0,0.5") from None
    return x, y, z


def picture_size(text: str) -> int:
    if not 1 <= (size := int(text)) <= _MAX_PICTURE_SIZE:
        raise argparse.ArgumentTypeError(f"must be 1 to {_MAX_PICTURE_SIZE} pixels")
    return size
