"""The options of the research commands."""

import argparse
from pathlib import Path

from aegis.cli.options import AVATAR_HELP, AddCommand, add_options
from aegis.core.presets import PGD_STEPS
from aegis.core.settings import MaskSettings, ModelSettings, ViewSettings
from aegis.research.trials import STUDIES, VIEWS

_IDENTITIES_HELP = "for photos in one flat folder, who is in each, as CelebA lists it"


def add_research_commands(command: AddCommand) -> None:
    _add_calibrate(command("calibrate", "research.calibrate", "Find and save a recognizer's threshold."))
    _add_evaluate(command("evaluate", "research.evaluate", "Score avatars or pictures as the paper does."))
    _add_study(command("study", "research.study", "Make the paper's tables and figures for your avatars."))
    add = command("compare", "research.compare", "Measure SSIM and PSNR between two pictures.").add_argument
    add("original", type=Path, metavar="A.png", help="the unmasked picture, on which the face's box is found")
    add("masked", type=Path, metavar="B.png", help="the same frame with a mask")
    add("--whole", action="store_true", help="compare the whole pictures, with no detector")


def _add_calibrate(calibrate: argparse.ArgumentParser) -> None:
    add = calibrate.add_argument
    add("photos", type=Path, nargs="?", metavar="PHOTOS", help="a folder with a folder for each person")
    listing = calibrate.add_mutually_exclusive_group().add_argument
    listing("--pairs", type=Path, metavar="FILE", help="the pairs to score, as LFW lists them (default: all)")
    listing("--identities", type=Path, metavar="FILE", help=_IDENTITIES_HELP)
    add_options(calibrate, ModelSettings)
    rule = calibrate.add_mutually_exclusive_group().add_argument
    rule("--far", type=_rate, metavar="RATE", help="save the threshold for this false accept rate, such as 0.001")
    rule("--equal-error", action="store_true", help="save that point (default: the lower of it and --far 0.01)")
    add("--plot", type=Path, metavar="FILE.png", help="draw the scores, and FAR and FRR by threshold")
    saving = calibrate.add_mutually_exclusive_group().add_argument
    saving("--no-save", action="store_true", help="only show the figures")
    saving("--allow-higher", action="store_true", help="use it even above the listed threshold, which loosens verdicts")
    saving("--forget", action="store_true", help="remove the saved thresholds")


def _add_evaluate(evaluate: argparse.ArgumentParser) -> None:
    add = evaluate.add_argument
    add("masked", type=Path, nargs="*", metavar="MASKED", help="masked avatars")
    for flag, metavar, summary in (
        ("--pictures", "DIR", "instead, one method's pictures, in a folder for each person; repeatable"),
        ("--original", "PATH", "each avatar's original, in the same order; or the folder of unmasked pictures"),
    ):
        add(flag, type=Path, action="append", default=[], metavar=metavar, help=summary)
    add("-o", "--output", type=Path, metavar="FOLDER", help="where to write the table, CSV, JSON and plots")
    _add_scoring(evaluate)


def _add_study(study: argparse.ArgumentParser) -> None:
    add = study.add_argument
    studies = "; ".join(f"{name} ({tables})" for name, tables in STUDIES.items())
    add("studies", type=_studies, metavar="NAME", help=f"{studies}; several with commas; or all")
    add("avatars", type=Path, nargs="*", metavar="AVATAR", help=f"{AVATAR_HELP}; with none, only tables are written")
    add("-o", "--output", type=Path, required=True, metavar="FOLDER", help="a new folder, or a study's to go on with")
    _add_scoring(study)
    add("--steps", type=_count, default=PGD_STEPS["pgd"], help="optimiser steps (default: %(default)s)")
    add("--renders", action="store_true", help="also write the unmasked views and references, for outside methods")
    add("--no-tables", action="store_true", help="only run trials, and do not wait for other processes'")
    add_options(study, MaskSettings, only=("device",))


def _add_scoring(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--gallery", type=Path, metavar="DIR", help="photos to rank against, in a folder for each person")
    add("--identities", type=Path, metavar="FILE", help=_IDENTITIES_HELP)
    references = "photos to match with, in a folder for each person or avatar"
    add("--references", dest="reference_folder", type=Path, metavar="DIR", help=references)
    add("--views", type=_count, default=VIEWS, help="of each avatar; the first is frontal (default: %(default)s)")
    add_options(parser, ViewSettings)


def _studies(text: str) -> list[str]:
    names = list(STUDIES) if text == "all" else list(dict.fromkeys(name.strip() for name in text.split(",")))
    if unknown := [name for name in names if name not in STUDIES]:
        raise argparse.ArgumentTypeError(f"there is no study {unknown[0]!r}. Choose from: {', '.join(STUDIES)}, all")
    return names


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("must be a whole number from 1")
    return int(text)


def _rate(text: str) -> float:
    try:
        rate = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        rate = 0
    if not 0 < rate < 1:
        raise argparse.ArgumentTypeError("must lie between 0 and 1, as 0.001 and 0.1% do")
    return rate
