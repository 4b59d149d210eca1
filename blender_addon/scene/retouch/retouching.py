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
_LEVELS = 256
_LEAST_SHARE = 0.01  # of the mask, where it is not wholly erased


@dataclass(frozen=True)
class Layers:
    """Colours are as the file stores them."""

    original: Array  # (N, 3)
    mask: Array  # (N, 3) as it was made
    erased: Array  # (N,) in 0..1
    softened: Array  # (N,) likewise
    means: Array  # (N, 3)
    opacities: Array  # (N,)

    @classmethod
    def of(cls, avatar: Avatar) -> "Layers":
        original, colours = avatar.colours()
        means, opacities = (attributes.read(avatar.mesh, name) for name in ("position", attributes.OPACITY))
        stored = _stored(avatar) or {"mask": colours} | dict.fromkeys(BRUSHES, np.zeros(len(colours), np.float32))
        return cls(original, stored["mask"], stored["erased"], stored["softened"], means, opacities)

    def colours(self, **weights: Array) -> Array:  # (N, 3)
        """The retouched colours at the full amount, perhaps with other weights for a brush."""
        erased, softened = (weights.get(name, getattr(self, name))[:, None] for name in BRUSHES)
        change = self.mask - self.original
        if softened.any():
            change = change + softened * (self._blurred_change - change)
        both = np.vstack([self.original, self.mask])  # whose range the file can store
        retouched = (self.original + (1 - erased) * change).clip(both.min(), both.max())
        return np.where(erased + softened > 0, retouched, self.mask).astype(np.float32)

    @cached_property
    def _blurred_change(self) -> Array:  # (N, 3)
        """The mean over each Gaussian's cell in eight shifted grids, which is close to a smooth blur."""
        cell = max(attributes.extent(self.means) / _SOFTENING_CELLS, 1e-9)
        weighted = np.column_stack([self.mask - self.original, np.ones(len(self.means))]) * (
            self.opacities[:, None] + 1e-6
        )
        total = np.zeros_like(weighted)
        for shift in product((0, 0.5), repeat=3):
            keys = np.floor(self.means / cell + shift).astype(np.int64) @ [1, 1 << 20, 1 << 40]
            cells = np.unique(keys, return_inverse=True)[1]
            total += np.column_stack([np.bincount(cells, column) for column in weighted.T])[cells]
        return total[:, :3] / total[:, 3:]


def has_mask(avatar: Avatar) -> bool:
    """Whether there is one to retouch, also at an amount of 0."""
    return avatar.is_local and avatar.has_original() and (RETOUCHING in avatar.mesh or avatar.is_masked())


def amount(avatar: Avatar) -> float:
    return float(avatar.mesh.get(AMOUNT, 1))


def erased(avatar: Avatar) -> Array | None:  # (N,)
    weights = _stored(avatar).get("erased")
    return weights if weights is not None and weights.any() else None


def is_erased(avatar: Avatar) -> bool:
    """Quick enough for a panel."""
    return bool((holder := avatar.mesh.get(RETOUCHING)) and holder.get("erased"))


def set_amount(avatar: Avatar, share: float) -> None:
    if RETOUCHING not in avatar.mesh:
        _store(avatar, Layers.of(avatar))
    avatar.mesh[AMOUNT] = share
    _apply(avatar)


def set_weights(avatar: Avatar, **weights: Array) -> None:  # (N,) for each brush that is named
    _store(avatar, replace(Layers.of(avatar), **weights))
    _apply(avatar)


def clear_strokes(avatar: Avatar) -> None:
    set_weights(avatar, **dict.fromkeys(BRUSHES, np.zeros(len(avatar.mesh.vertices), np.float32)))


def at_amount(avatar: Avatar, original: Array, colours: Array) -> Array:  # (N, 3) each
    share = amount(avatar)
    return colours if share == 1 else original + np.float32(share) * (colours - original)


def add_to_mask(avatar: Avatar, colours: Array, is_new: Array, recipe: dict[str, object]) -> None:  # (N, 3), (N,)
    """Takes a mask that was made again in part. Its amount is 1, and the strokes stay, so they can be taken back."""
    layers, is_retouched = Layers.of(avatar), RETOUCHING in avatar.mesh
    left = 1 - layers.erased[:, None]
    unerased = layers.original + (colours - layers.original) / np.maximum(left, _LEAST_SHARE)
    earlier = at_amount(avatar, layers.original, layers.mask)
    mask = np.where(is_new[:, None] & (left >= _LEAST_SHARE), unerased.clip(colours.min(), colours.max()), earlier)
    masks.set_colours(avatar, colours, recipe)
    if is_retouched:
        _store(avatar, replace(layers, mask=mask, softened=layers.softened * ~is_new), colours)


def _stored(avatar: Avatar) -> dict[str, Array]:
    holder = avatar.mesh.get(RETOUCHING)
    return blob_store.read_arrays(holder) if holder else {}


def _store(avatar: Avatar, layers: Layers, made: Array | None = None) -> None:
    """Keeps the colours that the last mask `made` too, so that the full amount gives the very ones of its verdict."""
    arrays = {name: getattr(layers, name).astype(np.float32) for name in ("mask", *BRUSHES)}
    arrays["colours"] = layers.colours() if made is None else made
    arrays["made"] = _stored(avatar).get("made", layers.mask) if made is None else made
    holder = avatar.mesh[RETOUCHING] = blob_store.of_arrays(f"{avatar.mesh.name} retouching", arrays)
    holder["erased"] = bool(layers.erased.any())
    blob_store.remove_unused()


def _apply(avatar: Avatar) -> None:
    original, stored = avatar.colours()[0], _stored(avatar)
    colours = at_amount(avatar, original, stored["colours"])
    if (levels := _levels(avatar, original, stored["made"])) is not None:
        nearest = levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, colours)]
        colours = np.where((colours == original) | (colours == stored["made"]), colours, nearest)
    attributes.write(avatar.mesh, attributes.COLOUR, "FLOAT_VECTOR", colours)


def _levels(avatar: Avatar, original: Array, made: Array) -> Array | None:  # (N, 3) twice -> (levels,)
    """The values to round to, in a format that rounds. A value between two would tell which two it came from."""
    values = np.unique([original, made])
    if avatar.file["kind"] == "compressed PLY":  # each chunk has finer levels of its own
        return np.linspace(values[0], values[-1], _LEVELS)
    return values if len(values) <= _LEVELS else None
