"""Collections of photos that say who is in each: a folder per person, CelebA's identity file, LFW's pairs file."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from aegis.common import Array
from aegis.errors import InputError
from aegis.files.access import entries, parsing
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
            f"{folder} holds no pictures in a folder for each person, such as {folder / 'anna' / '1.jpg'}."
        )
    return photos


def read_gallery(folder: Path) -> list[Photo]:
    """A folder for each person, or a picture for each, or both."""
    loose = [Photo(path.name, path) for path in entries(folder) if path.suffix.lower() in _SUFFIXES]
    return loose + read_people(folder) if not loose or any(map(Path.is_dir, entries(folder))) else loose


def read_identities(path: Path, folder: Path) -> list[Photo]:
    """Lines of a file's name and its person, as in identity_CelebA.txt or its CSV form."""
    photos: dict[str, Photo] = {}
    for position, (number, line) in enumerate(_lines(path)):
        if not (parts := re.fullmatch(r'"?([^",;]+?\.\w+)"?[\s,;]+"?([^",;]+?)"?', line)):
            if position == 0 and "." not in line:
                continue  # a heading
            raise InputError(f"Line {number} of {path} is not a picture's name and a person, as in '000001.jpg 2880'.")
        photo = Photo(parts[2], folder / parts[1])
        if photos.setdefault(parts[1], photo) != photo:
            raise InputError(f"Line {number} of {path} gives {parts[1]} a second person.")
    if not photos:
        raise InputError(f"{path} lists no pictures.")
    return list(photos.values())


def read_pairs(path: Path, folder: Path) -> list[tuple[Photo, Photo]]:
    """Lines of `name 1 2` for one person and `name 1 other 2` for two, after a line of counts."""

    def photo(person: str, number: str) -> Photo:
        return Photo(person, folder / person / f"{person}_{int(number):04}.jpg")

    pairs = []
    for position, (number, line) in enumerate(_lines(path)):
        match re.split(r"[\s,;]+", line):
            case [person, first, second] if (first + second).isdecimal():
                pairs.append((photo(person, first), photo(person, second)))
            case [person, first, other, second] if (first + second).isdecimal():
                pairs.append((photo(person, first), photo(other, second)))
            case _ if position:
                raise InputError(f"Line {number} of {path} is neither 'name 1 2' nor 'name 1 other 2'.")
    if not pairs:
        raise InputError(f"{path} lists no pairs.")
    return pairs


def check_same_size(original: Array, masked: Array, original_path: Path, masked_path: Path) -> None:
    if original.shape != masked.shape:
        sizes = [f"{image.shape[1]} x {image.shape[0]}" for image in (masked, original)]
        raise InputError(
            f"{masked_path} is {sizes[0]} pixels and {original_path} is {sizes[1]}.",
            "SSIM and PSNR need the same frame.",
        )


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    with parsing(path, "text in UTF-8"):
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    trimmed = (line.strip(" \t,;") for line in lines)  # spreadsheets pad short rows with separators
    return ((number, line) for number, line in enumerate(trimmed, 1) if line)
