"""Folders of photos that say who is in each."""

from pathlib import Path
from typing import NamedTuple

from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Array
from aegis.files.access import entries
from aegis.files.images import PICTURE_SUFFIXES

_SUFFIXES = (*PICTURE_SUFFIXES, ".ppm", ".pgm")


class Photo(NamedTuple):
    person: str
    path: Path


def read_people(folder: Path) -> list[Photo]:
    """Lists the photos of a folder that holds one folder for each person."""
    photos = [Photo(person.name, path) for person in _subfolders(folder) for path in _pictures(person)]
    if not photos:
        raise InputError(
            Code.EMPTY, f"{folder} holds no pictures in a folder for each person, such as {folder / 'anna' / '1.jpg'}."
        )
    return photos


def read_gallery(folder: Path) -> list[Photo]:
    """Lists the photos of a folder that holds a folder for each person, or a picture for each, or both."""
    loose = [Photo(path.name, path) for path in _pictures(folder)]
    if loose and not _subfolders(folder):
        return loose
    return loose + read_people(folder)


def check_same_size(original: Array, masked: Array, original_path: Path, masked_path: Path) -> None:
    if original.shape != masked.shape:
        raise InputError(
            Code.FRAMES_DO_NOT_FIT,
            f"{masked_path} is {_describe_size(masked)} pixels and {original_path} is {_describe_size(original)}.",
            "SSIM and PSNR need the same frame.",
        )


def _subfolders(folder: Path) -> list[Path]:
    return [path for path in entries(folder) if path.is_dir()]


def _pictures(folder: Path) -> list[Path]:
    return [path for path in entries(folder) if path.suffix.lower() in _SUFFIXES]


def _describe_size(image: Array) -> str:
    height, width = image.shape[:2]
    return f"{width} x {height}"
