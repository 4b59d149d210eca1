"""What masking changes in an avatar."""

from dataclasses import dataclass, replace
from functools import cached_property

from aegis.avatar.avatar import Avatar
from aegis.avatar.gaussians import ColourCoding
from aegis.avatar.reshaping import Reshaping
from aegis.core.types import Array


@dataclass(frozen=True)
class Mask:
    """New base colours, and perhaps a new shape. Whatever renders or writes a masked avatar uses this class."""

    colours: Array  # (N, 3) float32, as the avatar's file stores them
    coding: ColourCoding
    reshaping: Reshaping | None = None

    @classmethod
    def from_colours(cls, avatar: Avatar, colours: Array) -> "Mask":  # (N, 3) in the avatar's coding
        """Rounds the colours as the avatar's format will, so that what is judged is what gets written."""
        return cls(avatar.coding.storable(colours), avatar.coding)

    @classmethod
    def from_dc_change(cls, avatar: Avatar, change: Array) -> "Mask":  # (N, 3) of the SH DC coefficients
        return cls(avatar.coding.shift(avatar.colours, change), avatar.coding)

    @classmethod
    def of(cls, masked: Avatar) -> "Mask":
        """The mask that gives an avatar's original the colours of this one."""
        return cls(masked.colours, masked.coding)

    @property
    def fingerprint(self) -> object:
        """All that pictures of the mask depend on."""
        return self.dc, self.reshaping

    @cached_property
    def dc(self) -> Array:  # (N, 3)
        return self.coding.to_dc(self.colours)

    @property
    def rgb(self) -> Array:  # (N, 3)
        return self.coding.gain * self.colours + self.coding.bias

    def apply(self, avatar: Avatar) -> Avatar:
        avatar = self.reshaping.apply(avatar) if self.reshaping else avatar
        return replace(avatar, gaussians=avatar.gaussians.with_dc(self.dc), colours=self.colours, coding=self.coding)
