"""Finds a batch's avatars and their owners' photos, and refuses an output folder in which files would be lost."""

from dataclasses import replace
from pathlib import Path

from aegis.batch.fingerprints import job_fingerprint
from aegis.batch.job import REPORTS, Job
from aegis.batch.state import STATE_FOLDER, OutputFolder
from aegis.batch.summary import CSV_NAME, HTML_NAME
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.settings import MaskSettings
from aegis.files.access import entries
from aegis.files.images import PICTURE_SUFFIXES
from aegis.formats.registry import is_avatar, list_avatars, open_avatar


def find_avatars(folder: Path, output: OutputFolder) -> list[Path]:
    if not folder.is_dir():
        raise InputError(Code.NOT_FOUND, f"{folder} is not a folder.", "For one avatar, use `aegis mask`.")
    if (folder / STATE_FOLDER).exists():
        raise InputError(
            Code.NOT_A_BATCH, f"{folder} is a batch's output, and a mask must start from the original avatars."
        )
    avatars = [path for path in list_avatars(folder) if not (path / STATE_FOLDER).exists()]
    # `is_avatar` is also true of a folder whose only entry is an unzipped avatar, but that is a batch of one.
    if is_avatar(folder) and not any(path.is_dir() for path in avatars):
        raise InputError(
            Code.NOT_A_BATCH, f"{folder} is itself one avatar.", "Use `aegis mask`, or name the folder that holds it."
        )
    if not avatars:
        raise InputError(Code.EMPTY, f"{folder} holds no avatars.", "Its subfolders are not searched.")
    _refuse_overwriting(folder, avatars, output)
    return avatars


def _refuse_overwriting(folder: Path, avatars: list[Path], output: OutputFolder) -> None:
    target = output.path.resolve()
    if target == folder.resolve() or any(target.is_relative_to(path.resolve()) for path in avatars):
        raise InputError(
            Code.WOULD_OVERWRITE,
            f"The output {output.path} holds inputs, which are never overwritten.",
            "Choose another folder.",
        )
    for name in (CSV_NAME, HTML_NAME):
        if (target / name).exists() and not (target / STATE_FOLDER).exists():
            raise _not_from_a_batch(output.path / name)
    for path in avatars:
        if path.resolve() == (target / path.name).resolve() or output.holds_foreign(path.name):
            raise _not_from_a_batch(output.path / path.name)


def _not_from_a_batch(path: Path) -> InputError:
    cause = f"{path} was not written by a batch, and would be replaced."
    return InputError(Code.WOULD_OVERWRITE, cause, "Move it, or choose another output folder.")


def names_left_out(folder: Path, avatars: list[Path], output: OutputFolder) -> list[str]:
    """The names of the folder's other entries, which may be avatars in a form that AEGIS does not know."""
    return [path.name for path in sorted(set(entries(folder)) - {*avatars, output.path})]


def claim_name(name: str, taken: set[str]) -> None:
    """Adds the name to `taken`. Refuses one that is taken in the output folder, in upper or lower case."""
    if name.encode(errors="replace").decode() != name:
        raise InputError(Code.CANNOT_WRITE, "Its name is not valid Unicode.", "Rename it.")
    if name.casefold() in taken | {REPORTS, CSV_NAME, HTML_NAME}:
        raise InputError(
            Code.WOULD_OVERWRITE,
            "Its name is taken in the output folder, by another avatar or by the batch.",
            "Rename it.",
        )
    taken.add(name.casefold())


def photos_of(avatar: Path, folder: Path) -> tuple[Path, ...]:
    """The pictures in `folder` that have the avatar's name, and those in the subfolder of that name."""
    name = (avatar.name if avatar.is_dir() else avatar.stem).casefold()
    photos = []
    for entry in entries(folder):
        if entry.is_dir() and entry.name.casefold() == name:
            photos += entries(entry)
        elif entry.stem.casefold() == name:
            photos.append(entry)
    return tuple(sorted(path for path in photos if path.suffix.lower() in PICTURE_SUFFIXES))


def plan_job(avatar: Path, settings: MaskSettings, report: bool, photos: Path | None, models: str, judging: str) -> Job:
    if photos:
        owner_photos = photos_of(avatar, photos)
        # Without them, the verdict would not be the one that was asked for.
        if not owner_photos:
            raise InputError(
                Code.MISSING_PHOTOS,
                f"{photos} has no photo for it.",
                f"Add {avatar.stem}.jpg, or a folder {avatar.stem} of them.",
            )
        settings = replace(settings, references=[*settings.references, *owner_photos])
    return Job(avatar, settings, report, job_fingerprint(open_avatar(avatar), settings, models), judging)
