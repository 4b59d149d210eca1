"""Checks that a masked avatar is a copy of its original, and pairs their Gaussians."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from aegis.avatar.avatar import Avatar
from aegis.avatar.gaussians import RGB_CODING, SH_CODING, USUAL_SH_DEGREE, Gaussians
from aegis.avatar.mask import Mask
from aegis.avatar.reshaping import Reshaping, with_geometry
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Array
from aegis.verification.matching.reshaped_copy import reshaped_rows

# How far a compact format may change a Gaussian: its position in median Gaussian sizes, its opacity, its log size.
_TOLERANCES = (0.5, 0.02, 0.2)
_LEAST_SHARE_WITHIN = 0.9


def check_same_avatar(original: Avatar, masked: Avatar) -> None:
    """Refuses a pair that differs in more than base colours. Anyone else's avatar would look protected."""
    if difference := _difference(original.gaussians, masked.gaussians):
        cause = f"The masked avatar is not a recoloured copy of the original, nor a reshaped one: {difference}."
        raise InputError(Code.ANOTHER_AVATAR, cause, "Name the file that it was masked from.")


def _difference(first: Gaussians, second: Gaussians) -> str:
    if len(first) != len(second):
        return f"it has {len(second)} Gaussians, and the original {len(first)}"
    tolerance = 1e-4 * float(np.ptp(first.means, axis=0).max())
    agreement = {
        "positions": np.allclose(first.means, second.means, rtol=0, atol=tolerance),
        "sizes": np.allclose(first.scales, second.scales, rtol=1e-3, atol=tolerance / 100),
        "rotations": (np.abs((first.quats * second.quats).sum(axis=1)) > 0.9999).all(),
        "opacities": np.allclose(first.opacities, second.opacities, atol=1e-4),
        "view-dependent colours": first.sh_degree == second.sh_degree
        and np.allclose(first.sh_rest, second.sh_rest, atol=1e-4),
    }
    differing = [name for name, agrees in agreement.items() if not agrees]
    return f"its Gaussians have other {', '.join(differing)}" if differing else ""


def separate_mask(original: Avatar, masked: Avatar) -> tuple[Avatar, Mask]:
    """The original with the masked avatar's rows and rig, and the mask that turns it into that. Refuses another avatar.

    Converting to or from a compact format rounds the geometry and may reorder the rows. The verdict must still be on
    the masked file's own geometry, and it is the masked file's rig that gives the poses.
    """
    _check_same_coding(original, masked)
    if original.gaussians.sh_degree > masked.gaussians.sh_degree == USUAL_SH_DEGREE:  # all that its format takes
        original = replace(original, gaussians=original.gaussians.up_to_degree(USUAL_SH_DEGREE), rigging=None)
    try:
        check_same_avatar(original, masked)
    except InputError:
        if len(original.gaussians) != len(masked.gaussians):
            raise
        was_converted = bool(original.coding.rounding or masked.coding.rounding) and masked.rigging is None
        if (sources := reshaped_rows(original.gaussians, masked.gaussians, was_converted)) is not None:
            return _separate_reshaping(original.gaussians.subset(sources), masked)
        if not was_converted or (sources := _source_rows(original.gaussians, masked.gaussians)) is None:
            raise
        dc = original.gaussians.dc[sources]
        return Avatar(masked.gaussians.with_dc(dc), dc, SH_CODING), Mask.of(masked)
    return replace(original, rigging=masked.rigging or original.rigging), Mask.of(masked)


def _check_same_coding(original: Avatar, masked: Avatar) -> None:
    """Only its values tell plain RGB from SH in a PLY, and a copy that is read as washed out would look protected."""
    if {original.coding, masked.coding} == {RGB_CODING, SH_CODING} and len(original.colours) == len(masked.colours):
        as_stored = np.abs(original.colours - masked.colours).mean()
        if as_stored < np.abs(Mask.of(original).rgb - Mask.of(masked).rgb).mean():
            cause = "One avatar stores plain RGB, as LAM does, and the other holds nearly the same numbers as SH."
            raise InputError(
                Code.ANOTHER_AVATAR, cause, "The mask was made on washed-out colours, so mask the original again."
            )


def _separate_reshaping(source: Gaussians, masked: Avatar) -> tuple[Avatar, Mask]:
    before, rigging = with_geometry(masked.gaussians, source).with_dc(source.dc), masked.rigging
    rigging = rigging and replace(rigging, binding=rigging.binding.bound_again(rigging.rig, rigging.rig, before))
    reshaping = Reshaping(before, masked.gaussians, masked.rigging)
    return Avatar(before, before.dc, SH_CODING, rigging), replace(Mask.of(masked), reshaping=reshaping)


def kept_rows(original: Gaussians, masked: Gaussians) -> Array | None:  # (M,)
    """The rows of the original that a smaller copy holds, or None if it is no such copy."""
    return _source_rows(original, masked) if len(masked) < len(original) else None


def _source_rows(original: Gaussians, converted: Gaussians) -> Array | None:  # (N,)
    """The row of the original that each converted Gaussian came from, or None if it is another avatar."""
    size = float(np.median(converted.scales.max(axis=1)))
    if size == 0:
        return None
    units = np.repeat(_TOLERANCES, (3, 1, 1)) * (size, size, size, 1, 1)
    before, after = (
        np.column_stack([each.means, each.opacities, np.log(each.scales.max(axis=1) + size / 10)]) / units
        for each in (original, converted)
    )
    rows = np.arange(len(after))
    moved = np.abs(after - before[rows]).max(axis=1) > 1
    if len(before) > len(after) or moved.mean() > 1 - _LEAST_SHARE_WITHIN:
        rows = KDTree(before).query(after)[1]
        moved = np.abs(after - before[rows]).max(axis=1) > 1
    return rows if moved.mean() <= 1 - _LEAST_SHARE_WITHIN else None
