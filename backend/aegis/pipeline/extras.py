"""What is delivered with a masked avatar: finds it for the verdict, and strips it on request."""

import logging
from collections.abc import Iterable, Iterator, Sequence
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
from aegis.recognition.detection.detectors import Detector
from aegis.verification.matching.same_avatar import kept_rows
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


def without_stripped_heads(original: Avatar, masked: Avatar, settings: ViewSettings, detector: Detector) -> Avatar:
    """The original less the other heads, if they were stripped from the smaller copy. Otherwise it is unchanged."""
    try:
        # Stripping again finds the rows of a reshaped copy too. Pairing finds those of another choice of head.
        stripped = np.flatnonzero(_rows_to_keep(original, settings, detector))
        rows = stripped if len(stripped) == len(masked.gaussians) else kept_rows(original.gaussians, masked.gaussians)
        if rows is None:
            return original
        find_head(original.gaussians.subset(np.setdiff1d(np.arange(len(original.gaussians)), rows)), detector)
    except InputError:
        return original
    kept = Avatar(original.gaussians.subset(rows), original.colours[rows], original.coding)
    return avatar_io.with_mark_of(original, kept)
