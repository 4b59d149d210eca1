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
from aegis.verification.matching.reshaped_copy import have_same_harmonics, reshaped_rows

# How far a compact format may change a Gaussian.
_POSITION_TOLERANCE = 0.5  # in median Gaussian sizes
_OPACITY_TOLERANCE = 0.02
_LOG_SIZE_TOLERANCE = 0.2
_MIN_SHARE_WITHIN = 0.9  # of the Gaussians


def check_same_avatar(original: Avatar, masked: Avatar) -> None:
    """Refuses a pair that differs in more than base colours. Anyone else's avatar would look protected."""
    difference = _describe_difference(original.gaussians, masked.gaussians)
    if difference:
        raise _another_avatar_error(difference)


def _another_avatar_error(difference: str) -> InputError:
    cause = f"The masked avatar is not a recoloured copy of the original, nor a reshaped one: {difference}."
    return InputError(Code.ANOTHER_AVATAR, cause, "Name the file that it was masked from.")


def _describe_difference(first: Gaussians, second: Gaussians) -> str:
    """A clause on what differs besides the base colours. It is empty if nothing does."""
    if len(first) != len(second):
        return f"it has {len(second)} Gaussians, and the original {len(first)}"
    tolerance = 1e-4 * float(np.ptp(first.means, axis=0).max())
    agreement = {
        "positions": np.allclose(first.means, second.means, rtol=0, atol=tolerance),
        "sizes": np.allclose(first.scales, second.scales, rtol=1e-3, atol=tolerance / 100),
        "rotations": (np.abs((first.quats * second.quats).sum(axis=1)) > 0.9999).all(),
        "opacities": np.allclose(first.opacities, second.opacities, atol=1e-4),
        "view-dependent colours": have_same_harmonics(first, second),
    }
    differing = [name for name, agrees in agreement.items() if not agrees]
    return f"its Gaussians have other {', '.join(differing)}" if differing else ""


def separate_mask(original: Avatar, masked: Avatar) -> tuple[Avatar, Mask]:
    """The original with the masked avatar's rows and rig, and the mask that turns it into that. Refuses another avatar.

    Converting to or from a compact format rounds the geometry and may reorder the rows. The verdict must still be on
    the masked file's own geometry, and it is the masked file's rig that gives the poses.
    """
    if len(original.gaussians) != len(masked.gaussians):
        original = original.without_cut_rows()
    _check_same_coding(original, masked)
    if not masked.gaussians.has_harmonics:
        original = original.without_harmonics()
    if original.gaussians.sh_degree > masked.gaussians.sh_degree == USUAL_SH_DEGREE:  # all that its format takes
        original = replace(original, gaussians=original.gaussians.up_to_degree(USUAL_SH_DEGREE), rigging=None)
    difference = _describe_difference(original.gaussians, masked.gaussians)
    if not difference:
        return replace(original, rigging=masked.rigging or original.rigging), Mask.of(masked)
    if len(original.gaussians) != len(masked.gaussians):
        raise _another_avatar_error(difference)

    was_converted = bool(original.coding.rounding or masked.coding.rounding) and masked.rigging is None
    sources = reshaped_rows(original.gaussians, masked.gaussians, was_converted)
    if sources is not None:
        return _separate_reshaping(original.gaussians.subset(sources), masked)

    sources = _source_rows(original.gaussians, masked.gaussians) if was_converted else None
    if sources is None:
        raise _another_avatar_error(difference)
    dc = original.gaussians.dc[sources]
    return Avatar(masked.gaussians.with_dc(dc), dc, SH_CODING), Mask.of(masked)


def _check_same_coding(original: Avatar, masked: Avatar) -> None:
    """Refuses a copy whose plain RGB is read as SH, or the reverse. Washed out like that, it would look protected.

    Only its values tell the two apart in a PLY.
    """
    if {original.coding, masked.coding} != {RGB_CODING, SH_CODING} or len(original.colours) != len(masked.colours):
        return
    stored_difference = np.abs(original.colours - masked.colours).mean()
    shown_difference = np.abs(Mask.of(original).rgb - Mask.of(masked).rgb).mean()
    if stored_difference < shown_difference:
        cause = "One avatar stores plain RGB, as LAM does, and the other holds nearly the same numbers as SH."
        raise InputError(
            Code.ANOTHER_AVATAR, cause, "The mask was made on washed-out colours, so mask the original again."
        )


def _separate_reshaping(source: Gaussians, masked: Avatar) -> tuple[Avatar, Mask]:
    """As `separate_mask`, for a reshaped copy whose rows are those of `source`."""
    before = with_geometry(masked.gaussians, source).with_dc(source.dc)
    rigging = masked.rigging
    if rigging is not None:
        rigging = replace(rigging, binding=rigging.binding.bound_again(rigging.rig, rigging.rig, before))
    reshaping = Reshaping(before, masked.gaussians, masked.rigging)
    return Avatar(before, before.dc, SH_CODING, rigging), replace(Mask.of(masked), reshaping=reshaping)


def _source_rows(original: Gaussians, converted: Gaussians) -> Array | None:  # (N,)
    """The row of the original that each converted Gaussian came from, or None if it is another avatar."""
    size = float(np.median(converted.scales.max(axis=1)))
    if size == 0:
        return None
    before = _in_tolerances(original, size)
    after = _in_tolerances(converted, size)

    def agree(rows: Array) -> bool:
        is_beyond = np.abs(after - before[rows]).max(axis=1) > 1
        return bool(is_beyond.mean() <= 1 - _MIN_SHARE_WITHIN)

    same_order = np.arange(len(after))
    if len(before) == len(after) and agree(same_order):
        return same_order
    _, nearest = KDTree(before).query(after)
    return nearest if agree(nearest) else None


def _in_tolerances(gaussians: Gaussians, size: float) -> Array:  # (N, 5)
    """Each Gaussian's position, opacity and log size, in units of what a compact format may change."""
    log_sizes = np.log(gaussians.scales.max(axis=1) + size / 10)
    position_unit = _POSITION_TOLERANCE * size
    units = np.array([position_unit, position_unit, position_unit, _OPACITY_TOLERANCE, _LOG_SIZE_TOLERANCE])
    return np.column_stack([gaussians.means, gaussians.opacities, log_sizes]) / units
