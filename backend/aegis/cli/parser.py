"""The commands."""

import argparse
from pathlib import Path

from aegis import __version__
from aegis.cli import batch_options
from aegis.cli.options import (
    AVATAR_HELP,
    add_common,
    add_device,
    add_files,
    add_judging,
    add_masking,
    add_pose,
    angle,
    picture_size,
)
from aegis.cli.research import options as research_options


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
        add_common(subparser)
        return subparser

    mask = command("mask", "protect", "Mask an avatar, then verify the file written.")
    add_files(mask, "the masked avatar; the input's extension keeps its format")
    add_masking(mask)
    add_judging(mask)

    verify = command("verify", "protect", "Check on new views whether a masked avatar is still recognised.")
    add = verify.add_argument
    add("masked", type=Path, metavar="MASKED", help=f"{AVATAR_HELP}; or a picture, a folder of frames or a video")
    add("--original", type=Path, metavar="AVATAR", help="what it was masked from; for frames, --reference will do")
    add("--unmasked", type=Path, metavar="FRAMES", help="the same frames without the mask, which a pass needs")
    add("--orbit", action="store_true", help="check an avatar on a grid of views out to 0.8 rad instead")
    add_judging(verify)

    render = command("render", "avatars", "Draw an avatar.")
    add_files(render, "a .png")
    add_pose(render)
    render.add_argument("--yaw", type=angle, default=0.0, help="radians to the right, around +Y, starting from +Z")
    render.add_argument("--pitch", type=angle, default=0.0, help="radians upwards")
    render.add_argument("--size", type=picture_size, default=448, help="width and height (default: %(default)s)")

    convert = command("convert", "avatars", "Write an avatar in another format, at rest or at a frame.")
    add_files(convert, "a .ply, .compressed.ply, .splat, .spz or .sog")
    add_pose(convert)

    command("info", "avatars", "Describe an avatar.").add_argument(
        "avatar", type=Path, metavar="AVATAR", help=AVATAR_HELP
    )
    sample = command("sample", "avatars", "Write the built-in sample head.")
    sample.add_argument("-o", "--output", type=Path, required=True, metavar="OUT", help="a .ply")

    models = command("models", "setup", "List the face models, or download them.")
    models.add_argument("action", nargs="?", choices=("list", "fetch"), default="list")
    models.add_argument("names", nargs="*", metavar="NAME", help="what to fetch (default: those used by default)")
    add_device(command("doctor", "setup", "Check the installation, the models and the GPU."))
    batch_options.add_commands(command)
    research_options.add_commands(command)
    return parser
