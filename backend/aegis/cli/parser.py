"""The commands and their arguments."""

import argparse
import math
from collections import defaultdict
from functools import partial
from pathlib import Path

from aegis import __version__
from aegis.cli import overview
from aegis.cli.options import AVATAR_HELP, AddCommand, add_common, add_options
from aegis.cli.research.options import add_research_commands
from aegis.core.settings import (
    NOT_FOR_PREVIEWS,
    NOT_FOR_SHEETS,
    ConvertSettings,
    MaskSettings,
    PoseSettings,
    PreviewSettings,
    SheetSettings,
    VerifySettings,
)

_MAX_PICTURE_SIZE = 8192


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="aegis",
        usage="aegis [-h] [--version] COMMAND ...",
        epilog=overview.CLOSING,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"aegis {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND", prog="aegis", help=argparse.SUPPRESS)
    summaries: dict[str, dict[str, str]] = defaultdict(dict)

    def command(heading: str, name: str, module: str, summary: str) -> argparse.ArgumentParser:
        summaries[heading][name] = summary
        subparser = commands.add_parser(name, description=summary, allow_abbrev=False)
        subparser.set_defaults(handler=f"{module}.{name.replace('-', '_')}")
        add_common(subparser)
        return subparser

    for heading, add_commands in (
        ("everyday commands", _add_protecting_commands),
        ("everyday commands", _add_avatar_commands),
        ("set-up", _add_setup_commands),
        ("research, which protecting an avatar does not need", add_research_commands),
    ):
        add_commands(partial(command, heading))
    parser.description = overview.describe(summaries)
    return parser


def _add_protecting_commands(command: AddCommand) -> None:
    mask = command("mask", "protect", "Mask an avatar and verify it. Without a pass, it is NAME.unprotected.EXT.")
    _add_files(mask, "the masked avatar, if it passes; the input's extension keeps its format")
    add_options(mask, MaskSettings)

    verify = command("verify", "protect", "Check on new views whether a masked avatar is still recognised.")
    footage = "a picture, a folder of frames or a video"
    verify.add_argument("masked", type=Path, metavar="MASKED", help=f"{AVATAR_HELP}; or {footage}")
    add_options(verify, VerifySettings)

    preview = command("preview", "protect", "Show a masked avatar across poses, with a verdict on each picture.")
    _add_files(preview, "a .png for a contact sheet, or an .mp4 for a turntable")
    add_options(preview, SheetSettings, without=NOT_FOR_SHEETS)

    batch = command("batch", "batch", "Mask and verify every avatar in a folder. Run it again to resume.")
    add = batch.add_argument
    add("folder", type=Path, metavar="FOLDER", help="holds the original avatars")
    add("-o", "--output", type=Path, required=True, metavar="OUT", help="a folder for the masks and their summary")
    add_options(batch, MaskSettings, without=("report", "unmasked_pictures", "no_unmasked_pictures", "start_from"))
    add("--photos", type=Path, metavar="DIR", help="each owner's reference photos: NAME.jpg, or a folder NAME")
    add("--reports", action="store_true", help="write a report on each avatar, without unmasked pictures")
    add("--deliver", type=Path, metavar="DIR", help="also write the passes there, under aliases and with certificates")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster, such as tcp://farm:8786")

    stand_ins = command("stand-ins", "protect", "Preview the made-up faces that a mask can start from.")
    _add_files(stand_ins, "a .png with their close-ups")
    add_options(stand_ins, PreviewSettings, without=NOT_FOR_PREVIEWS)


def _add_avatar_commands(command: AddCommand) -> None:
    render = command("render", "avatars", "Draw an avatar.")
    _add_files(render, "a .png")
    add_options(render, PoseSettings)
    render.add_argument("--yaw", type=_angle, default=0.0, help="radians to the right, around +Y, starting from +Z")
    render.add_argument("--pitch", type=_angle, default=0.0, help="radians upwards")
    render.add_argument("--size", type=_picture_size, default=448, help="width and height (default: %(default)s)")

    convert = command("convert", "avatars", "Write an avatar in another format, at rest or at a frame.")
    _add_files(convert, "its ending, such as .ply, .compressed.ply, .splat, .spz, .sog or .glb, chooses the format")
    add_options(convert, ConvertSettings)

    info = command("info", "avatars", "Describe an avatar.")
    info.add_argument("avatar", type=Path, metavar="AVATAR", help=AVATAR_HELP)


def _add_setup_commands(command: AddCommand) -> None:
    models = command("models", "setup", "List the face models, or download them.")
    models.add_argument("action", nargs="?", choices=("list", "fetch"), default="list")
    models.add_argument("names", nargs="*", metavar="NAME", help="what to fetch (default: those used by default)")
    doctor = command("doctor", "setup", "Check the installation, the models and the GPU.")
    add_options(doctor, MaskSettings, only=("device",))
    sample = command("sample", "avatars", "Write the built-in sample head.")
    sample.add_argument("-o", "--output", type=Path, required=True, metavar="OUT", help="a .ply")


def _add_files(parser: argparse.ArgumentParser, output: str) -> None:
    parser.add_argument("avatar", type=Path, metavar="AVATAR", help=AVATAR_HELP)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT", help=output)


def _angle(text: str) -> float:
    if not math.isfinite(radians := float(text)):
        raise argparse.ArgumentTypeError("must be a number of radians")
    return radians


def _picture_size(text: str) -> int:
    if not 1 <= (size := int(text)) <= _MAX_PICTURE_SIZE:
        raise argparse.ArgumentTypeError(f"must be 1 to {_MAX_PICTURE_SIZE} pixels")
    return size
