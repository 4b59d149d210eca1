"""A statistical model of frontal faces, which `python build.py face-model` makes. It holds nobody's own face.

A face's shape and its shading are each a mean, plus what its *traits* add, plus a sum of modes.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from aegis.core.types import Array

MODEL_FILE = Path(__file__).with_name("model.npz")
# The first four are 0 or 1 for a donor. Age counts in 20 years from 27.
TRAITS = ("male", "black", "east_asian", "west_asian", "age")

_LEVELS = 127  # on each side of 0, in which a picture is stored


@dataclass(frozen=True)
class Variation:
    """How shapes (points, 2) or shadings (SIZE, SIZE) vary. Shadings lie on a face of the mean shape."""

    mean: Array  # of a face whose traits are all 0
    by_trait: Array  # (traits, ...)
    modes: Array  # (modes, ...) each of one standard deviation

    def of_traits(self, traits: Array) -> Array:  # (traits,)
        return self.mean + np.tensordot(traits, self.by_trait, 1)


@dataclass(frozen=True)
class FaceModel:
    shape: Variation
    shading: Variation
    mean_shape: Array  # (points, 2) of all donors
    mean_shading: Array  # (SIZE, SIZE) likewise
    skin: Array  # (SIZE, SIZE) 1 where most donors' faces are bare

    def save(self, path: Path) -> None:
        """Pictures are symmetric, so only their left halves are stored."""
        shapes = [self.mean_shape, self.shape.mean, *self.shape.by_trait, *self.shape.modes]
        shading = self.shading
        pictures = np.array([self.skin, self.mean_shading, shading.mean, *shading.by_trait, *shading.modes])
        halves = pictures[..., : pictures.shape[2] // 2]
        steps = np.abs(halves).max(axis=(1, 2), keepdims=True) / _LEVELS
        levels = np.rint(halves / steps).astype(np.int8)
        np.savez_compressed(path, shapes=np.array(shapes, np.float32), steps=steps.astype(np.float32), levels=levels)

    @classmethod
    def read(cls, path: Path) -> "FaceModel":
        with np.load(path) as stored:
            mean_shape, *shapes = stored["shapes"].astype(np.float64)
            halves = stored["levels"] * stored["steps"]
        skin, mean_shading, *shadings = np.concatenate([halves, halves[..., ::-1]], axis=2)
        return cls(_variation(shapes), _variation(shadings), mean_shape, mean_shading, skin)


@cache
def face_model() -> FaceModel:
    return FaceModel.read(MODEL_FILE)


def _variation(rows: list[Array]) -> Variation:
    first_mode = 1 + len(TRAITS)
    return Variation(rows[0], np.array(rows[1:first_mode]), np.array(rows[first_mode:]))
