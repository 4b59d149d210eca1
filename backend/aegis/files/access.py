"""Reading and writing users' files without losing any."""

import errno
import hashlib
import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from aegis.core.error_codes import Code
from aegis.core.errors import AegisError, InputError
from aegis.files.limits import check_unpacked


@contextmanager
def parsing(
    name: object, expected: str, fix: str = "Choose the right file, or copy it again.", code: Code = Code.DAMAGED
) -> Iterator[None]:
    """Reports whatever a parser raises on a user's file as bad input. Parsers raise nearly anything on damaged data."""
    try:
        yield
    except (AegisError, MemoryError):
        raise
    except OSError as error:
        cause = f"Cannot read {name} as {expected}: {error.strerror or error}."
        if error.errno:
            raise InputError(Code.UNREADABLE, cause, "Check its name and permissions.") from error
        raise InputError(code, cause, fix) from error  # picture libraries raise this on damaged data
    except Exception as error:
        detail = f"it has no {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise InputError(code, f"{name} is damaged or is not {expected} ({detail}).", fix) from error


def read_whole(path: Path) -> bytes:
    with parsing(path, "an avatar's file"), path.open("rb") as stream:
        return read_stream(path, stream)


def read_stream(path: Path, stream: IO[bytes]) -> bytes:
    """All of an open file, unless it is larger than an avatar may be."""
    check_unpacked(path, stream.seek(0, os.SEEK_END))
    stream.seek(0)
    return stream.read()


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def entries(folder: Path) -> list[Path]:
    """A folder's files and subfolders in order of name, without hidden ones and __MACOSX."""
    with parsing(folder, "a folder"):
        return sorted(path for path in folder.iterdir() if not path.name.startswith(".") and path.name != "__MACOSX")


def files_under(folder: Path, _above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Every file in a folder and its subfolders, hidden and linked ones too."""
    with parsing(folder, "a folder"):
        above, paths = _above | {folder.resolve()}, sorted(folder.iterdir())
    for path in paths:
        if path.is_dir():
            yield from () if path.resolve() in above else files_under(path, above)
        elif path.is_file() or not path.exists():  # reading a broken link names it, and reading a pipe would hang
            yield path


def find_file(folder: Path, name: str) -> Path | None:
    """The folder's file of that name, ignoring upper and lower case."""
    if (folder / name).is_file():
        return folder / name
    return next((path for path in entries(folder) if path.name.lower() == name.lower() and path.is_file()), None)


def is_any_of(path: Path, others: Iterable[Path]) -> bool:
    """Whether the file is one of the others, under whatever name or link."""
    return path.exists() and any(other.exists() and path.samefile(other) for other in others)


def check_output(output: Path, inputs: Iterable[Path]) -> None:
    """Refuses an output file that would replace an input, or that cannot be written."""
    target = output.resolve()  # "new/../input.ply" does not exist until its folder is made
    if target.is_dir():
        raise InputError(Code.CANNOT_WRITE, f"The output {output} is a folder.", "Name a file.")
    if is_any_of(target, inputs):
        raise InputError(
            Code.WOULD_OVERWRITE,
            f"The output {output} is an input, and inputs are never overwritten.",
            "Choose another name.",
        )
    existing = next(parent for parent in target.parents if parent.exists())
    if not existing.is_dir():
        raise InputError(Code.CANNOT_WRITE, f"Cannot write {output}: {existing} is not a folder.")
    try:
        tempfile.TemporaryFile(dir=existing).close()  # permissions alone do not tell of read-only disks or shares
    except OSError as error:
        raise InputError(
            Code.CANNOT_WRITE, f"Cannot write {output}: {error.strerror or error}.", "Choose another place."
        ) from error


def remove_files(folder: Path, names: Iterable[str]) -> None:
    """Removes files by their paths in the folder, and the subfolders that they leave empty."""
    for name in names:
        path = folder / name
        if path.resolve().is_relative_to(folder.resolve()):  # the names come from a file that anyone may have edited
            path.unlink(missing_ok=True)
            for parent in Path(name).parents[:-1]:
                with suppress(OSError):
                    (folder / parent).rmdir()


def write_atomically(contents: Mapping[Path, bytes]) -> None:
    """Writes every file in full beside its target before any target is replaced. A failure leaves nothing new."""
    drafts = {path: path.with_name(f".aegis-{uuid.uuid4().hex}.part") for path in contents}
    new_folders = {folder for path in contents for folder in path.parents if not folder.exists()}
    try:
        for path, draft in drafts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(contents[path])
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        fix = "Free some space, or choose another disk." if error.errno == errno.ENOSPC else "Choose another place."
        raise AegisError(Code.CANNOT_WRITE, f"Cannot write {path}: {error.strerror or error}.", fix) from error
    finally:
        for draft in drafts.values():
            if draft.exists():
                draft.unlink()
        for folder in sorted(new_folders, reverse=True):
            with suppress(OSError):  # one that holds an output stays
                folder.rmdir()
