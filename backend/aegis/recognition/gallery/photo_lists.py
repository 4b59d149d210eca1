"""Lists that say who is in each photo: CelebA's identity file and LFW's pairs file, as text or as CSV."""

import csv
import logging
import re
from pathlib import Path

from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.files.access import parsing
from aegis.recognition.gallery.photos import Photo

log = logging.getLogger(__name__)

_FILE_NAME = re.compile(r".+\.[a-z]\w{1,3}", re.IGNORECASE)
_PERSON_HEADINGS = ("identity", "person", "subject", "label", "class")  # the likeliest first
_SPLITS = ("train", "val", "valid", "test")

Row = tuple[int, list[str]]  # a line's number, and its cells


def read_identities(path: Path, folder: Path) -> list[Photo]:
    """Rows of a file's name and its person. A heading may name the person's column, and other columns are ignored."""
    rows, is_spaced = _rows(path)
    heading = [cell.lower() for cell in rows.pop(0)[1]] if rows and _is_heading(path, rows[0]) else []
    named = next((column for word in _PERSON_HEADINGS for column, cell in enumerate(heading) if word in cell), None)
    photos: dict[str, Photo] = {}
    for number, cells in rows:
        column = next((column for column, cell in enumerate(cells) if _FILE_NAME.fullmatch(cell)), None)
        if column is None or len(cells) < 2:
            name = person = ""
        elif named not in (None, column) and (not is_spaced or len(cells) == len(heading)):
            name, person = cells[column], "".join(cells[named:][:1])
        elif is_spaced:
            name, person = " ".join(cells[: column + 1]), _person_in(cells[column + 1 :], f"Line {number} of {path}")
        else:
            name, person = cells[column], cells[1 - column] if len(cells) == 2 else "".join(cells[column + 1 :][:1])
        if not person:
            raise InputError(
                Code.INVALID_LIST,
                f"Line {number} of {path} is not a picture's name and a person, as in '000001.jpg 2880'.",
            )
        photo = Photo(person, folder / name)
        if photos.setdefault(name, photo) != photo:
            raise InputError(Code.INVALID_LIST, f"Line {number} of {path} gives {name} a second person.")
    if not photos:
        raise InputError(Code.EMPTY, f"{path} lists no pictures.")
    return list(photos.values())


def _person_in(words: list[str], line: str) -> str:
    """Between spaces, further words are columns after a number, and the rest of a name after a name."""
    if len(words) < 2 or re.search(r"\d", words[0]):
        return "".join(words[:1])
    if re.search(r"\d", words[-1]) or words[-1] in _SPLITS:
        cause = f"{line} may be of {words[0]!r} or of {' '.join(words)!r}."
        raise InputError(Code.INVALID_LIST, cause, "Put commas or tabs between the columns.")
    return " ".join(words)


def read_pairs(path: Path, folder: Path) -> list[tuple[Photo, Photo]]:
    """Rows of `name 1 2` for one person and `name 1 other 2` for two, after a line of counts or a heading."""

    def photo(person: str, number: str) -> Photo:
        return Photo(person, folder / person / f"{person}_{int(number):04}.jpg")

    pairs, (rows, _) = [], _rows(path)
    for row in rows:
        # pandas writes 2.0 in a column that has gaps.
        match cells := [cell.removesuffix(".0") for cell in row[1] if cell]:
            # A fourth column after one person's two numbers is a label, unless people are numbered.
            case [person, first, other, second, *_] if (first + second).isdecimal() and (
                not other.isdecimal() or (folder / other).is_dir()
            ):
                pairs.append((photo(person, first), photo(other, second)))
            case [person, first, second, *_] if (first + second).isdecimal():
                pairs.append((photo(person, first), photo(person, second)))
            case _ if not (row is rows[0] and ("".join(cells).isdecimal() or _is_heading(path, row))):
                raise InputError(
                    Code.INVALID_LIST, f"Line {row[0]} of {path} is neither 'name 1 2' nor 'name 1 other 2'."
                )
    if not pairs:
        raise InputError(Code.EMPTY, f"{path} lists no pairs.")
    return pairs


def _is_heading(path: Path, row: Row) -> bool:
    number, cells = row
    if any(_FILE_NAME.fullmatch(cell) or cell[:1].isdecimal() for cell in cells):
        return False
    if not re.search("|".join(["image", "file", "name", *_PERSON_HEADINGS]), " ".join(cells), re.IGNORECASE):
        log.warning(f"Line {number} of {path} is taken for a heading.")
    return True


def _rows(path: Path) -> tuple[list[Row], bool]:
    """The rows that are not empty, and whether only spaces part their cells."""
    with parsing(path, "text in UTF-8"):
        lines = [line.strip(" ") for line in path.read_text(encoding="utf-8-sig").splitlines()]
        # The one that most lines have, as a name may hold the others.
        filled = [line.strip("\t,;") for line in lines if line.strip("\t,; ")]
        counts = {each: sum(each in line for line in filled) for each in "\t;,"}
        delimiter = max(counts, key=counts.__getitem__)
        if is_spaced := counts[delimiter] < len(filled) * (1 if delimiter == "\t" else 0.5):
            delimiter, lines = " ", [line.strip("\t,;").replace("\t", " ") for line in lines]
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    for _, cells in rows:
        while cells and not cells[-1]:  # spreadsheets pad short rows
            cells.pop()
    return [row for row in rows if row[1]], is_spaced
