"""What is delivered with a masked avatar: finds it for the verdict, and strips it on request."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from aegis.avatar.avatar import Avatar
from aegis.avatar.extras import ColourCopies, Extra
from aegis.avatar.mask import Mask
from aegis.core.errors import InputError
from aegis.core.settings import ViewSettings
from aegis.core.types import Array
from aegis.files.access import entries, files_under
from aegis.files.contents import is_litter, shows_nothing, start_of
from aegis.formats.avatar_file import AvatarFile
from aegis.pipeline import avatar_io
from aegis.recognition.catalogue.store import ModelStore
from aegis.recognition.detection.detectors import Detector, load_listed_detector
from aegis.verification.matching.trimmed_copy import trimmed_like
from aegis.views.head_search import find_head
from aegis.views.other_heads import rows_of_one_head

log = logging.getLogger(__name__)

_MOST_LISTED = 1000


def extras_of(file: AvatarFile, original: Avatar, masked: Avatar, is_reshaped: bool = False) -> list[Extra]:
    """`original` has the masked avatar's rows."""
    shapes = (original.gaussians.means, masked.gaussians.means) if is_reshaped else None
    return file.extras(ColourCopies(Mask.of(original).rgb, Mask.of(masked).rgb, shapes))


def extras_in_folder(file: AvatarFile, folder: Path) -> list[Extra]:
    """The other files in a folder that was named as the avatar, such as a training run's earlier iterations."""
    starts = ((name, path, start_of(path)) for name, path in _others(file.inputs, folder, files_under(folder)))
    return [
        Extra.in_folder(name, "listed" if shows_nothing(path, start) else "unchecked")
        for name, path, start in starts
        if not is_litter(path, start)
    ]


def extras_beside(files: Sequence[Path]) -> list[Extra]:
    """What lies beside an avatar of several files. It need not be delivered with them, so it is only listed."""
    folder = files[0].parent
    if len(files) == 1 or not folder.is_dir():
        return []
    return [Extra.in_folder(name, "listed") for name, _ in _others(files, folder, entries(folder)[:_MOST_LISTED])]


def _others(files: Sequence[Path], folder: Path, paths: Iterable[Path]) -> Iterator[tuple[str, Path]]:
    own = {path.resolve() for path in files}
    return ((path.relative_to(folder).as_posix(), path) for path in paths if path.resolve() not in own)


def strip_extras(
    file: AvatarFile, avatar: Avatar, settings: ViewSettings, detector: Detector
) -> tuple[AvatarFile, Avatar]:
    """The avatar with one head, and nothing else that could show the owner. No file on disk changes."""
    colours = Mask.of(avatar).rgb
    copies = ColourCopies(colours, colours, (avatar.gaussians.means, avatar.gaussians.means))
    before = file.extras(copies)
    file.strip_extras(copies)
    after = file.extras(copies)
    removed = [extra.name for extra in before if extra not in after]
    rows = _rows_to_keep(avatar, settings, detector)
    if not rows.all():
        removed.append(f"the {np.sum(~rows):,} Gaussians of other heads")
        file = file.with_rows(rows)
        avatar = avatar_io.with_mark_of(avatar, avatar_io.read(file, settings))
    if removed:
        log.info(f"Left out: {', '.join(removed)}.")
    return file, avatar


def _rows_to_keep(avatar: Avatar, settings: ViewSettings, detector: Detector) -> Array:  # (N,) bool
    return rows_of_one_head(avatar.gaussians, find_head(avatar.gaussians, detector, **settings.directions()), detector)


def with_rows_of(original: Avatar, masked: Avatar, settings: ViewSettings) -> Avatar:
    """The original as far as the masked avatar has it, if that was trimmed or had other heads stripped."""
    kept = trimmed_like(original, masked)
    if kept is None and len(masked.gaussians) < len(original.gaussians):
        # Stripping again also finds the rows of a copy that is both reshaped and rounded.
        detector = load_listed_detector(ModelStore(settings.models, settings.offline))
        with suppress(InputError):
            rows = _rows_to_keep(original, settings, detector)
            kept = original.subset(rows) if rows.sum() == len(masked.gaussians) else None
    return avatar_io.with_mark_of(original, kept) if kept else original
