"""The list of the masks that were made on this computer, as hashes of their colours.

A masked file carries no mark. Taken for an original, it would be masked away from the wrong face, perhaps back towards
the owner's, and then be called protected.
"""

import hashlib
import logging
from pathlib import Path

from aegis.common import Array
from aegis.files.user_folders import cache_folder

log = logging.getLogger(__name__)


def _entry(dc: Array) -> Path:
    return cache_folder() / "masks-v1" / hashlib.sha256(dc.astype("<f4").tobytes()).hexdigest()


def remember_mask(dc: Array) -> None:  # (N, 3)
    entry = _entry(dc)
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        entry.touch()
    except OSError as error:  # no reason to lose the mask
        log.warning(f"Cannot note this mask in {entry.parent} ({error.strerror}), so take care not to mask it again.")


def is_known_mask(dc: Array) -> bool:  # (N, 3)
    return _entry(dc).exists()
