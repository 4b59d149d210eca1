"""Lists that say who is in each photo: CelebA's identity file and LFW's pairs file, as text or as CSV."""

import csv
import logging
import re
from pathlib import Path
from typing import NamedTuple

from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.files.access import parsing
from aegis.recognition.gallery.photos import Photo

log = logging.getLogger(__name__)

_FILE_NAME = re.compile(r".+\.[a-z]\w{1,3}", re.IGNORECASE)
_PERSON_HEADINGS = ("identity", "person", "subject", "label", "class")  # the likeliest first
_USUAL_HEADING = re.compile("|".join(["image", "file", "name", *_PERSON_HEADINGS]), re.IGNORECASE)
_SPLITS = ("train", "val", "valid", "test")

# Each delimiter, and the share of the lines that must hold it. Otherwise the cells are separated by spaces.
_DELIMITER_SHARES = {"\t": 1, ";": 0.5, ",": 0.5}
_DELIMITERS = "".join(_DELIMITER_SHARES)


class _Row(NamedTuple):
    line: int
    cells: list[str]


def read_identities(path: Path, folder: Path) -> list[Photo]:
    """Reads rows of a file's name and its person. A heading may name the person's column, and others are ignored."""
    rows, delimiter = _read_rows(path)
    heading = []
    if rows and _is_heading(path, rows[0]):
        heading = [cell.lower() for cell in rows.pop(0).cells]
    photos: dict[str, Photo] = {}
    for row in rows:
        where = f"Line {row.line} of {path}"
        name, person = _file_and_person(row.cells, heading, delimiter, where)
        if not person:
            raise InputError(
                Code.INVALID_LIST, f"{where} is not a picture's name and a person, as in '000001.jpg 2880'."
            )
        photo = Photo(person, folder / name)
        if name in photos and photos[name] != photo:
            raise InputError(Code.INVALID_LIST, f"{where} gives {name} a second person.")
        photos[name] = photo
    if not photos:
        raise InputError(Code.EMPTY, f"{path} lists no pictures.")
    return list(photos.values())


def _file_and_person(cells: list[str], heading: list[str], delimiter: str, where: str) -> tuple[str, str]:
    """Picks the file's name and the person from a row. The person is empty if the row lacks either."""
    file_column = next((column for column, cell in enumerate(cells) if _FILE_NAME.fullmatch(cell)), None)
    if file_column is None or len(cells) < 2:
        return "", ""
    person_column = _person_column(heading)
    # Between spaces, a name of several words shifts the columns.
    follows_heading = delimiter != " " or len(cells) == len(heading)
    if person_column is not None and person_column != file_column and follows_heading:
        return cells[file_column], _cell_or_empty(cells, person_column)
    if delimiter == " ":
        return " ".join(cells[: file_column + 1]), _person_from_words(cells[file_column + 1 :], where)
    if len(cells) == 2:
        return cells[file_column], cells[1 - file_column]
    return cells[file_column], _cell_or_empty(cells, file_column + 1)


def _person_column(heading: list[str]) -> int | None:
    for word in _PERSON_HEADINGS:
        for column, cell in enumerate(heading):
            if word in cell:
                return column
    return None


def _person_from_words(words: list[str], where: str) -> str:
    """The person in the words after a file's name. Words after a number are columns; after a name, they continue it."""
    if len(words) < 2 or _has_digit(words[0]):
        return _cell_or_empty(words, 0)
    if _has_digit(words[-1]) or words[-1] in _SPLITS:
        cause = f"{where} may be of {words[0]!r} or of {' '.join(words)!r}."
        raise InputError(Code.INVALID_LIST, cause, "Put commas or tabs between the columns.")
    return " ".join(words)


def _cell_or_empty(cells: list[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""


def _has_digit(word: str) -> bool:
    return re.search(r"\d", word) is not None


def read_pairs(path: Path, folder: Path) -> list[tuple[Photo, Photo]]:
    """Reads rows of `name 1 2` for one person and `name 1 other 2` for two, after a line of counts or a heading."""
    rows, _ = _read_rows(path)
    pairs = []
    for row in rows:
        # pandas writes 2.0 in a column that has gaps.
        cells = [cell.removesuffix(".0") for cell in row.cells if cell]
        pair = _parse_pair(cells, folder)
        if pair:
            pairs.append(pair)
            continue
        is_counts = "".join(cells).isdecimal()
        if row is rows[0] and (is_counts or _is_heading(path, row)):
            continue
        raise InputError(Code.INVALID_LIST, f"Line {row.line} of {path} is neither 'name 1 2' nor 'name 1 other 2'.")
    if not pairs:
        raise InputError(Code.EMPTY, f"{path} lists no pairs.")
    return pairs


def _parse_pair(cells: list[str], folder: Path) -> tuple[Photo, Photo] | None:
    def photo(person: str, number: str) -> Photo:
        return Photo(person, folder / person / f"{person}_{int(number):04}.jpg")

    def is_person(cell: str) -> bool:
        # `name 1 2 0` is one person's two photos and a label, unless people are numbered.
        return not cell.isdecimal() or (folder / cell).is_dir()

    match cells:
        case [person, first, other, second, *_] if (first + second).isdecimal() and is_person(other):
            return photo(person, first), photo(other, second)
        case [person, first, second, *_] if (first + second).isdecimal():
            return photo(person, first), photo(person, second)
    return None


def _is_heading(path: Path, row: _Row) -> bool:
    """Whether a row holds neither a file's name nor a number. Warns if its words are unusual for a heading."""
    if any(_FILE_NAME.fullmatch(cell) or cell[:1].isdecimal() for cell in row.cells):
        return False
    if not _USUAL_HEADING.search(" ".join(row.cells)):
        log.warning(f"Line {row.line} of {path} is taken for a heading.")
    return True


def _read_rows(path: Path) -> tuple[list[_Row], str]:
    """The rows that are not empty, and the delimiter of their cells."""
    with parsing(path, "text in UTF-8"):
        lines = [line.strip(" ") for line in path.read_text(encoding="utf-8-sig").splitlines()]
        delimiter = _guess_delimiter(lines)
        if delimiter == " ":
            lines = [line.strip(_DELIMITERS).replace("\t", " ") for line in lines]
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        rows = [_Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    for row in rows:
        while row.cells and not row.cells[-1]:  # spreadsheets pad short rows
            row.cells.pop()
    return [row for row in rows if row.cells], delimiter


def _guess_delimiter(lines: list[str]) -> str:
    """The delimiter that most lines have, since a name may hold the others."""
    filled = [line.strip(_DELIMITERS) for line in lines if line.strip(f"{_DELIMITERS} ")]
    counts = {delimiter: sum(delimiter in line for line in filled) for delimiter in _DELIMITERS}
    commonest = max(counts, key=lambda delimiter: counts[delimiter])
    if counts[commonest] < len(filled) * _DELIMITER_SHARES[commonest]:
        return " "
    return commonest
