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
    people = [path for path in entries(folder) if path.is_dir()]
    photos = [Photo(it.name, path) for it in people for path in entries(it) if path.suffix.lower() in _SUFFIXES]
    if not photos:
        raise InputError(
            Code.EMPTY, f"{folder} holds no pictures in a folder for each person, such as {folder / 'anna' / '1.jpg'}."
        )
    return photos


def read_gallery(folder: Path) -> list[Photo]:
    """A folder for each person, or a picture for each, or both."""
    loose = [Photo(path.name, path) for path in entries(folder) if path.suffix.lower() in _SUFFIXES]
    return loose + read_people(folder) if not loose or any(map(Path.is_dir, entries(folder))) else loose


def check_same_size(original: Array, masked: Array, original_path: Path, masked_path: Path) -> None:
    if original.shape != masked.shape:
        sizes = [f"{image.shape[1]} x {image.shape[0]}" for image in (masked, original)]
        raise InputError(
            Code.FRAMES_DO_NOT_FIT,
            f"{masked_path} is {sizes[0]} pixels and {original_path} is {sizes[1]}.",
            "SSIM and PSNR need the same frame.",
        )
