"""What the artist has cut off an avatar in Blender."""

from dataclasses import dataclass

import numpy as np

from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Array
from aegis.formats.avatar_file import AvatarFile

_ROUNDING = 1e-4  # as a share of an opacity


@dataclass(frozen=True)
class Trim:
    """Blender's arrays still have a row for each Gaussian of the file."""

    opacities: Array  # (N,) as Blender draws them
    is_cut: Array  # (N,) bool: cropped away or deleted
    is_deleted: Array  # (N,) bool, where the other arrays hold nothing

    def shares(self, file: AvatarFile, stored: Array) -> Array | None:  # (N,) twice
        """How much of its `stored` opacity each Gaussian keeps. None where nothing is trimmed."""
        if len(stored) != len(self.opacities):
            cause = "The avatar's points in Blender no longer fit the file it came from."
            raise InputError(Code.PARTS_DO_NOT_FIT, cause, "Import it again.")
        shares = np.ones(len(stored))
        if not file.was_misread:
            np.divide(self.opacities, stored, out=shares, where=self.opacities < (1 - _ROUNDING) * stored)
        shares[self.is_cut | ~(shares > 0)] = 0
        return None if (shares == 1).all() else shares

    def donors(self, means: Array) -> Array | slice:  # (N, 3) -> (N,)
        """The nearest row that is not deleted."""
        if not self.is_deleted.any():
            return slice(None)
        from scipy.spatial import KDTree  # slow to load

        rows = np.arange(len(means))
        present = rows[~self.is_deleted]
        rows[self.is_deleted] = present[KDTree(means[present]).query(means[self.is_deleted])[1]]
        return rows
