"""What is delivered with a masked avatar: finds it for the verdict, and strips it on request."""

import logging
from itertools import islice
from pathlib import Path

import numpy as np

from aegis import avatar_io
from aegis.avatar.avatar import Avatar
from aegis.avatar.extras import ColourCopies, Extra
from aegis.avatar.gaussians import SH_CODING
from aegis.avatar.mask import Mask
from aegis.errors import InputError
from aegis.files.access import files_under
from aegis.files.footage import FOOTAGE_SUFFIXES
from aegis.formats.avatar_file import AvatarFile
from aegis.formats.registry import suffixes
from aegis.recognition.detectors import Detector
from aegis.settings import ViewSettings
from aegis.verification.same_avatar import kept_rows
from aegis.views.head_search import find_head
from aegis.views.other_heads import rows_of_one_head

log = logging.getLogger(__name__)

_MAY_SHOW_THE_FACE = (
    *FOOTAGE_SUFFIXES,
    ".blend",
    ".blend1",
    ".bak",
    ".orig",
    ".psd",
    ".7z",
    ".rar",
    ".tar",
    ".gz",
    ".pth",
)


def extras_of(file: AvatarFile, original: Avatar, masked: Avatar) -> list[Extra]:
    """`original` has the masked avatar's rows."""
    return file.extras(ColourCopies(Mask.of(original).rgb, Mask.of(masked).rgb))


def extras_beside(file: AvatarFile, folder: Path, most: int | None = None) -> list[Extra]:
    """The other files in a folder that was named as the avatar, such as a training run's earlier iterations."""
    own = {path.resolve() for path in file.inputs}
    others = (
        path
        for path in islice(files_under(folder), most)
        if path.resolve() not in own and not path.name.startswith(("._", ".DS_"))
    )
    risky = {*suffixes(), *_MAY_SHOW_THE_FACE}
    names = {path.relative_to(folder).as_posix(): risky.intersection(map(str.lower, path.suffixes)) for path in others}
    return [Extra(name, "unchecked" if is_risky else "listed", in_file=False) for name, is_risky in names.items()]


def strip_extras(
    file: AvatarFile, avatar: Avatar, settings: ViewSettings, detector: Detector
) -> tuple[AvatarFile, Avatar]:
    """The avatar with one head, and nothing else that could show or name the owner. No file on disk changes."""
    before, colours = extras_of(file, avatar, avatar), Mask.of(avatar).rgb
    file.strip_extras(ColourCopies(colours, colours))
    removed = [each.name for each in before if each not in extras_of(file, avatar, avatar)]
    rows = rows_of_one_head(avatar.gaussians, find_head(avatar.gaussians, detector, **settings.directions()), detector)
    if not rows.all():
        removed.append(f"the {np.sum(~rows):,} Gaussians of other heads")
        file = file.with_rows(rows)
        avatar = avatar_io.with_mark_of(avatar, avatar_io.read(file, settings))
    if removed:
        log.info(f"Left out: {', '.join(removed)}.")
    return file, avatar


def without_stripped_heads(original: Avatar, masked: Avatar, detector: Detector) -> Avatar:
    """The original less the other heads, if they were stripped from the masked copy. Otherwise it is unchanged."""
    rows = kept_rows(original.gaussians, masked.gaussians)
    if rows is None:
        return original
    try:
        find_head(original.gaussians.subset(np.setdiff1d(np.arange(len(original.gaussians)), rows)), detector)
    except InputError:
        return original
    dc = original.gaussians.dc[rows]
    return avatar_io.with_mark_of(original, Mask(dc, SH_CODING).apply(masked))
