"""Reading and writing users' files without losing any."""

import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from aegis.errors import AegisError, InputError


@contextmanager
def parsing(name: object, expected: str) -> Iterator[None]:
    """Reports whatever a parser raises on a user's file as bad input. Parsers raise nearly anything on damaged data."""
    try:
        yield
    except (AegisError, MemoryError):
        raise
    except OSError as error:
        raise InputError(f"Cannot read {name} as {expected}: {error.strerror or error}.") from error
    except KeyError as error:
        raise InputError(f"{name} is damaged or is not {expected} (it has no {error}).") from error
    except Exception as error:
        raise InputError(f"{name} is damaged or is not {expected} ({error}).") from error


def check_output(output: Path, inputs: Iterable[Path]) -> None:
    """Refuses an output file that would replace an input, or that cannot be a file."""
    target = output.resolve()  # "new/../input.ply" does not exist until its folder is made
    if target.is_dir():
        raise InputError(f"The output {output} is a folder. Name a file.")
    if target.exists() and any(path.exists() and target.samefile(path) for path in inputs):
        raise InputError(f"The output {output} is an input, and inputs are never overwritten. Choose another name.")
    existing = next(parent for parent in target.parents if parent.exists())
    if not existing.is_dir():
        raise InputError(f"Cannot write {output}: {existing} is not a folder.")


def write_atomically(contents: Mapping[Path, bytes]) -> None:
    """Writes every file in full beside its target before any target is replaced."""
    drafts = {path: path.with_name(f".aegis-{uuid.uuid4().hex}.part") for path in contents}
    try:
        for path, draft in drafts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(contents[path])
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise AegisError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        for draft in drafts.values():
            if draft.exists():
                draft.unlink()
