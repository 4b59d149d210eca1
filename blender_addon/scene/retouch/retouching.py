"""Weakens a mask's colours by hand: all over by an amount, and in places by erasing and softening."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from ...client.job import Array
from ..avatar import masks
from ..avatar.avatar import AMOUNT, RETOUCHING, Avatar
from ..data import attributes, blob_store

BRUSHES = ("erased", "softened")

_SOFTENING_CELLS = 32  # along the avatar's longest side
_LEVELS = 256  # of a colour, in a format that rounds
_LEAST_SHARE = 0.01  # of the mask, where it is not wholly erased
_MOST_RETOUCHED = 1 / 3  # of a mask's change; strokes on more of it act like an Amount


@dataclass(frozen=True)
class Layers:
    """A mask and the strokes on it. Colours are as the file stores them."""

    original: Array  # (N, 3)
    mask: Array  # (N, 3) as it was made
    erased: Array  # (N,) in 0..1
    softened: Array  # (N,) in 0..1
    means: Array  # (N, 3)
    opacities: Array  # (N,)

    @classmethod
    def of(cls, avatar: Avatar) -> "Layers":
        original, colours = avatar.colours()
        means = avatar.read("position")
        opacities = avatar.read(attributes.OPACITY)
        stored = _stored(avatar) or {"mask": colours, **_no_strokes(avatar)}
        return cls(original, stored["mask"], stored["erased"], stored["softened"], means, opacities)

    def colours(self, **weights: Array) -> Array:  # (N, 3)
        """The retouched colours at the full amount, perhaps with other weights for a brush."""
        erased = weights.get("erased", self.erased)[:, None]
        softened = weights.get("softened", self.softened)[:, None]
        change = self.mask - self.original
        if softened.any():
            change = change + softened * (self._blurred_change - change)
        both = np.vstack([self.original, self.mask])  # whose range the file can store
        retouched = (self.original + (1 - erased) * change).clip(both.min(), both.max())
        return np.where(erased + softened > 0, retouched, self.mask).astype(np.float32)

    @cached_property
    def _blurred_change(self) -> Array:  # (N, 3)
        """The mean over each Gaussian's cell in eight shifted grids, which is close to a smooth blur."""
        cell = max(attributes.extent(self.means[self.opacities > 0]) / _SOFTENING_CELLS, 1e-9)
        weights = self.opacities[:, None] + 1e-6
        weighted = weights * np.column_stack([self.mask - self.original, np.ones(len(self.means))])  # (N, 4)
        total = np.zeros_like(weighted)
        for shift in product((0, 0.5), repeat=3):
            keys = np.floor(self.means / cell + shift).astype(np.int64) @ [1, 1 << 20, 1 << 40]
            cells = np.unique(keys, return_inverse=True)[1]
            total += np.column_stack([np.bincount(cells, column) for column in weighted.T])[cells]
        return total[:, :3] / total[:, 3:]


def has_mask(avatar: Avatar) -> bool:
    """Whether the avatar has a mask to retouch, also at an amount of 0."""
    return avatar.is_local and avatar.has_original() and (RETOUCHING in avatar.mesh or avatar.is_masked())


def amount(avatar: Avatar) -> float:
    return float(avatar.mesh.get(AMOUNT, 1))


def erased(avatar: Avatar) -> Array | None:  # (N,)
    weights = _stored(avatar).get("erased")
    return weights if weights is not None and weights.any() else None


def is_erased(avatar: Avatar) -> bool:
    """Whether any of the mask is erased. It reads no arrays, so it is quick enough for a panel."""
    blob = avatar.mesh.get(RETOUCHING)
    return bool(blob and blob.get("erased"))


def full_mask(avatar: Avatar) -> Array:  # (N, 3)
    """The colours that the mask had before it was weakened."""
    stored = _stored(avatar)
    return stored.get("full", stored["made"]) if stored else avatar.colours()[1]


def needs_finishing(avatar: Avatar) -> bool:
    """Whether the mask is weakened all over. With the full one beside it, anyone could then work out the original."""
    if RETOUCHING not in avatar.mesh or not (avatar.has_original() and avatar.is_masked()):
        return False
    original, colours = avatar.colours()
    full = full_mask(avatar)
    changes = np.square(full - original).sum(axis=1)  # (N,)
    is_weakened = (colours != full).any(axis=1)
    is_lowered = amount(avatar) < 1 and is_weakened.any()
    return bool(is_lowered or changes[is_weakened].sum() > _MOST_RETOUCHED * changes.sum())


def set_amount(avatar: Avatar, share: float) -> None:
    if RETOUCHING not in avatar.mesh:
        _store(avatar, Layers.of(avatar))
    avatar.mesh[AMOUNT] = share
    _apply(avatar)


def set_weights(avatar: Avatar, **weights: Array) -> None:  # (N,) for each brush that is named
    _store(avatar, replace(Layers.of(avatar), **weights))
    _apply(avatar)


def clear_strokes(avatar: Avatar) -> None:
    set_weights(avatar, **_no_strokes(avatar))


def at_amount(avatar: Avatar, original: Array, colours: Array) -> Array:  # (N, 3) each
    share = amount(avatar)
    return colours if share == 1 else original + np.float32(share) * (colours - original)


def add_to_mask(avatar: Avatar, colours: Array, is_new: Array, recipe: dict[str, object]) -> None:  # (N, 3), (N,)
    """Takes a mask that was made again in part. Its amount is 1, and the strokes stay, so they can be taken back."""
    layers = Layers.of(avatar)
    is_retouched = RETOUCHING in avatar.mesh
    # The new colours already have the erasing in them, and the stored mask must be without it.
    share_left = 1 - layers.erased[:, None]
    unerased = layers.original + (colours - layers.original) / np.maximum(share_left, _LEAST_SHARE)
    unerased = unerased.clip(colours.min(), colours.max())
    earlier = at_amount(avatar, layers.original, layers.mask)
    mask = np.where(is_new[:, None] & (share_left >= _LEAST_SHARE), unerased, earlier)
    full = np.where(is_new[:, None], colours, full_mask(avatar))
    masks.set_colours(avatar, colours, recipe)
    if is_retouched:
        _store(avatar, replace(layers, mask=mask, softened=layers.softened * ~is_new), colours, full)


def _no_strokes(avatar: Avatar) -> dict[str, Array]:  # (N,) for each brush
    return dict.fromkeys(BRUSHES, np.zeros(avatar.file["count"], np.float32))


def _stored(avatar: Avatar) -> dict[str, Array]:
    blob = avatar.mesh.get(RETOUCHING)
    stored = blob_store.read_arrays(blob) if blob else {}
    has_row = avatar.has_row()  # points may have been deleted since
    return {name: (values.T * has_row).T for name, values in stored.items()}


def _store(avatar: Avatar, layers: Layers, made: Array | None = None, full: Array | None = None) -> None:
    """Stores the layers. `made` gives the colours of a new mask, so that the full amount restores those exactly."""
    arrays = {name: getattr(layers, name).astype(np.float32) for name in ("mask", *BRUSHES)}
    if made is None:
        arrays["colours"] = layers.colours()
        arrays["made"] = _stored(avatar).get("made", layers.mask)
    else:
        arrays["colours"] = made
        arrays["made"] = made
    arrays["full"] = full_mask(avatar) if full is None else full
    blob = blob_store.of_arrays(f"{avatar.mesh.name} retouching", arrays)
    blob["erased"] = bool(layers.erased.any())
    avatar.mesh[RETOUCHING] = blob
    blob_store.remove_unused()


def _apply(avatar: Avatar) -> None:
    """Gives the avatar the stored, retouched colours at its amount."""
    original, _ = avatar.colours()
    stored = _stored(avatar)
    colours = at_amount(avatar, original, stored["colours"])
    levels = _levels(avatar, original, stored["made"])
    if levels is not None:
        midpoints = (levels[1:] + levels[:-1]) / 2
        rounded = levels[np.searchsorted(midpoints, colours)]
        is_storable = (colours == original) | (colours == stored["made"])
        colours = np.where(is_storable, colours, rounded)
    avatar.write(attributes.COLOUR, "FLOAT_VECTOR", colours)


def _levels(avatar: Avatar, original: Array, made: Array) -> Array | None:  # (N, 3) each -> (levels,)
    """The values to round to, in a format that rounds. A value between two would tell which two it came from."""
    values = np.unique([original, made])
    if avatar.file["kind"] == "compressed PLY":  # each chunk has finer levels of its own
        return np.linspace(values[0], values[-1], _LEVELS)
    return values if len(values) <= _LEVELS else None
