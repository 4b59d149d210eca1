"""Adam's steps on the Gaussians' colours, along axes on which a face stays a face."""

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from aegis.avatar.gaussians import SH_C0
from aegis.core.presets import ENOUGH_STEPS
from aegis.core.types import Array
from aegis.masking.adam import Adam
from aegis.masking.face.palette import RGB_TO_LUMINANCE_AND_CHROMA, chroma_range
from aegis.masking.inputs import MaskInputs

_LEARNING_RATE = 0.13  # in DC units
_LONGEST_STEP = 1.6  # fewer steps are longer, or they would not get far enough
# Adam moves each coordinate about equally fast, so the two colour axes are shorter than that of brightness.
_COLOUR_AXES = [[0.35, -0.18, 0.0], [0.0, -0.1, 0.5]]
# The distances from the face, in head sizes, between which the mask fades out. Hair and clothes say little about
# identity, and a change of them catches the eye.
_FADE_START = 0.6
_FADE_END = 0.95

_NEIGHBOURS = 6
_UNSEEN_WEIGHT = 0.1
_SPECKLE_WEIGHT = 0.6


class ColourSteps:
    """Holds the change (N, 3) of the DC coefficients, and keeps it within its bounds."""

    def __init__(self, inputs: MaskInputs, first_change: Array) -> None:  # (N, 3)
        head = inputs.subject.head
        gaussians = inputs.subject.avatar.gaussians
        distances = np.linalg.norm(gaussians.means - head.landmarks.mean(axis=0), axis=1) / head.size
        falloff = ((_FADE_END - distances) / (_FADE_END - _FADE_START)).clip(0, 1) ** 2 * inputs.allowed  # (N,)
        self._falloff = inputs.tensor(falloff[:, None])
        low, high = inputs.bounds(-torch.inf, torch.inf)
        self._low = self._falloff * low
        self._high = self._falloff * high
        # In these proportions, a change of brightness keeps a colour's hue.
        room = chroma_range(inputs.tensor(0.5 + SH_C0 * gaussians.dc))  # (N, 3)
        self._brightness = room / (room @ inputs.tensor(RGB_TO_LUMINANCE_AND_CHROMA[0]))[:, None]
        self._colour_axes = inputs.tensor(np.array(_COLOUR_AXES))
        self.change = inputs.tensor(first_change).clamp(self._low, self._high)
        lengthening = float(np.clip(ENOUGH_STEPS / inputs.steps, 1, _LONGEST_STEP))
        self._adam = Adam(room, _LEARNING_RATE * lengthening)
        self._number = 0  # of the next step

        rows = np.flatnonzero(falloff)  # (M,)
        near_face = np.flatnonzero(distances < _FADE_END)
        neighbours = _nearest_neighbours(gaussians.means, rows, among=near_face)
        self._rows = torch.tensor(rows, device=room.device)
        self._neighbours = torch.tensor(neighbours.T, device=room.device)  # (neighbours, M)
        self._near_face_count = max(len(near_face), 1)

    def roughness(self, change: Tensor) -> Tensor:  # (N, 3) -> ()
        """A loss for change that the losses on pictures miss: in hidden Gaussians, and in specks below their pixels."""
        own = change.index_select(0, self._rows)
        neighbour = change.index_select(0, self._neighbours[self._number % _NEIGHBOURS])  # another one in each step
        total = _UNSEEN_WEIGHT * own.square().sum() + _SPECKLE_WEIGHT * (own - neighbour).square().sum()
        return SH_C0**2 * total / (3 * self._near_face_count)

    def step(self, gradient: Tensor, scale: float) -> None:  # (N, 3), and a share of a full step
        """Takes one step, which Adam computes along brightness and the two colour axes."""
        along_brightness = (gradient * self._brightness).sum(dim=1, keepdim=True)
        along_axes = torch.cat([along_brightness, gradient @ self._colour_axes.T], dim=1)  # (N, 3)
        step = torch.zeros_like(along_axes)
        self._adam.step(step, along_axes, scale)
        rgb_step = step[:, :1] * self._brightness + step[:, 1:] @ self._colour_axes
        self.change = (self.change + self._falloff * rgb_step).clamp(self._low, self._high)
        self._number += 1


def _nearest_neighbours(means: Array, rows: Array, among: Array) -> Array:  # (N, 3), (M,), (K,) -> (M, neighbours)
    ranks = np.minimum(np.arange(_NEIGHBOURS) + 2, max(len(among), 1))  # the nearest is the Gaussian itself
    _, found = KDTree(means[among]).query(means[rows], ranks, workers=-1)
    return among[found]
