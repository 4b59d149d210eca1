"""A cloud of 3D Gaussians, and the ways that files store its base colours."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace

import numpy as np

from aegis.core.types import Array

SH_C0 = 0.28209479177387814
MOST_SH_DEGREE = 4
USUAL_SH_DEGREE = 3  # the most that glTF, SOG and most viewers take
SH_DEGREES_AND_ORDERS = np.array([(n, m) for n in range(1, MOST_SH_DEGREE + 1) for m in range(-n, n + 1)]).T  # (2, K)
FEWEST_FOR_A_FACE = 300  # Gaussians


def sh_count(degree: int) -> int:
    """The coefficients of each channel above degree 0."""
    return (degree + 1) ** 2 - 1


@dataclass(frozen=True)
class Gaussians:
    """All arrays are float32, in the file's own axes and row order."""

    means: Array  # (N, 3)
    quats: Array  # (N, 4) unit, wxyz
    scales: Array  # (N, 3) standard deviations
    opacity_logits: Array  # (N,)
    dc: Array  # (N, 3) SH coefficients of degree 0
    sh_rest: Array  # (N, K, 3) with K = 0, 3, 8, 15 or 24

    def __len__(self) -> int:
        return len(self.means)

    @property
    def opacities(self) -> Array:  # (N,)
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(-self.opacity_logits))

    @property
    def sh_degree(self) -> int:
        return math.isqrt(self.sh_rest.shape[1] + 1) - 1

    @property
    def has_harmonics(self) -> bool:
        """Whether any colour depends on the view."""
        return bool(self.sh_rest.any())

    def without_harmonics(self) -> "Gaussians":
        """As the many viewers that draw only base colours show them. The degree stays."""
        return replace(self, sh_rest=np.zeros(self.sh_rest.shape, np.float32))  # which takes no memory

    def with_dc(self, dc: Array) -> "Gaussians":
        return replace(self, dc=dc)

    def faded(self, shares: Array) -> "Gaussians":  # (N,) of each one's opacity
        opacities = self.opacities.astype(np.float64) * shares
        with np.errstate(divide="ignore"):
            logits = (np.log(opacities) - np.log1p(-opacities)).astype(np.float32)
        return replace(self, opacity_logits=np.where(shares == 1, self.opacity_logits, logits))

    def up_to_degree(self, degree: int) -> "Gaussians":
        return replace(self, sh_rest=np.ascontiguousarray(self.sh_rest[:, : sh_count(degree)]))

    def subset(self, rows: Array) -> "Gaussians":
        return Gaussians(*(getattr(self, each.name)[rows] for each in fields(self)))


@dataclass(frozen=True)
class ColourCoding:
    """How a file stores base colours: rgb = gain * stored + bias, with stored in low..high."""

    gain: float
    bias: float
    low: float = -math.inf
    high: float = math.inf
    # For a format that quantises: rounds all the colours (N, 3) as writing would. Rounding twice changes nothing.
    rounding: Callable[[Array], Array] | None = None

    def storable(self, stored: Array) -> Array:  # (N, 3)
        """The colours after the format's rounding, if it has any."""
        return self.rounding(stored) if self.rounding else stored

    def to_dc(self, stored: Array) -> Array:
        return (stored.astype(np.float64) * (self.gain / SH_C0) + (self.bias - 0.5) / SH_C0).astype(np.float32)

    def dc_range(self) -> tuple[float, float]:
        low, high = self.to_dc(np.array([self.low, self.high]))
        return float(low), float(high)

    def shift(self, stored: Array, dc_change: Array) -> Array:
        """Adds a change of the DC coefficients to stored colours. Only `rounding` can move one further than that."""
        change = dc_change.astype(np.float64) * (SH_C0 / self.gain)
        # A value that was already out of range may stay there: clipping it could exceed epsilon.
        target = np.clip(stored + change, np.minimum(stored, self.low), np.maximum(stored, self.high))
        rounded = target.astype(np.float32)
        overshoots = np.abs(rounded.astype(np.float64) - stored) > np.abs(change)
        return self.storable(np.where(overshoots, np.nextafter(rounded, stored), rounded))


SH_CODING = ColourCoding(gain=SH_C0, bias=0.5)
RGB_CODING = ColourCoding(gain=1.0, bias=0.0, low=0.0, high=1.0)
