"""The list of the masks that were made on this computer, as hashes of their colours.

Taken for an original, a mask would be masked away from the wrong face, perhaps back towards the owner's, and then be
called protected. The list knows those that carry no mark.
"""

import hashlib
import logging
from contextlib import suppress
from pathlib import Path

import numpy as np

from aegis.avatar.avatar import Avatar
from aegis.core.types import Array
from aegis.files.user_folders import cache_folder, data_folder

log = logging.getLogger(__name__)

_LIST = "masks-v1"


def _name(dc: Array, means: Array | None) -> str:
    values = dc if means is None else np.hstack([dc, means])
    return hashlib.sha256(values.astype("<f4").tobytes()).hexdigest()


def _add(name: str) -> None:
    (data_folder() / _LIST).mkdir(parents=True, exist_ok=True)
    (data_folder() / _LIST / name).touch()


def _names_in(folder: Path) -> set[str]:
    return {entry.name for entry in (folder / _LIST).glob("*")}


def add_known_mask(dc: Array, means: Array | None = None) -> None:  # (N, 3) each
    """Takes the centres too where the colours may be the original's, as in a mask that only reshapes."""
    try:
        _add(_name(dc, means))
    except OSError as error:  # no reason to lose the mask
        log.warning(f"Cannot note this mask in {data_folder()} ({error.strerror}), so take care not to mask it again.")


def is_known_mask(dc: Array, means: Array | None = None) -> bool:  # (N, 3) each
    kept = _names_in(data_folder())
    cached = _names_in(cache_folder())
    with suppress(OSError):  # 0.2.0 kept the list in the cache, which cleaners empty
        for name in cached - kept:
            _add(name)
    return not (kept | cached).isdisjoint([_name(dc, None), _name(dc, means)])


def is_mask(avatar: Avatar) -> bool:
    return avatar.mark is not None or is_known_mask(avatar.gaussians.dc, avatar.gaussians.means)


def describe_mask(avatar: Avatar) -> str:
    names = avatar.mark.names if avatar.mark else []
    return "This avatar is already masked" + (f", against {', '.join(names)}" if names else "")
