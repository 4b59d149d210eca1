"""What a masked avatar would look like without its mask."""

from dataclasses import replace

import numpy as np

from aegis.avatar.avatar import Avatar
from aegis.avatar.gaussians import SH_CODING, Gaussians
from aegis.common import Array
from aegis.errors import InputError
from aegis.verification.verification import check_same_avatar

# What a compact format may do to a Gaussian: its place in typical Gaussians' sizes, its opacity, and its log size.
_TOLERANCES = (0.5, 0.02, 0.2)
_LEAST_SHARE_WITHIN = 0.9


def unmasked_counterpart(original: Avatar, masked: Avatar) -> Avatar:
    """The masked avatar's Gaussians and rig with the original's colours. Another avatar is refused.

    Converting to or from a compact format rounds the geometry and may reorder the rows. The verdict must still be on
    the masked file's own geometry, so each of its Gaussians takes the colour of the one that it came from.
    """
    try:
        check_same_avatar(original, masked)
    except InputError:
        was_converted = (original.coding.rounding or masked.coding.rounding) and masked.rigging is None
        sources = _source_rows(original.gaussians, masked.gaussians) if was_converted else None
        if sources is None:
            raise
        dc = original.gaussians.dc[sources]
        return Avatar(masked.gaussians.with_dc(dc), dc, SH_CODING)
    # It is the masked file that gets published, so its rig gives the poses.
    return replace(original, rigging=masked.rigging or original.rigging)


def _source_rows(original: Gaussians, converted: Gaussians) -> Array | None:  # (N,)
    from scipy.spatial import KDTree

    size = float(np.median(original.scales.max(axis=1)))
    if len(original) != len(converted) or size == 0:
        return None
    units = np.repeat(_TOLERANCES, (3, 1, 1)) * (size, size, size, 1, 1)
    before, after = (
        np.column_stack([each.means, each.opacities, np.log(each.scales.max(axis=1) + size / 10)]) / units
        for each in (original, converted)
    )
    rows = np.arange(len(before))
    moved = np.abs(after - before).max(axis=1) > 1
    if moved.mean() > 1 - _LEAST_SHARE_WITHIN:
        rows = KDTree(before).query(after)[1]
        moved = np.abs(after - before[rows]).max(axis=1) > 1
    return rows if moved.mean() <= 1 - _LEAST_SHARE_WITHIN else None
