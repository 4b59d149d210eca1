"""Fits the Gaussians' colours to a new frontal picture, so that it also holds from the sides."""

import numpy as np

from aegis.avatar.gaussians import SH_C0, Gaussians
from aegis.core import parallel
from aegis.core.types import Array
from aegis.masking.face.frontal import FrontalFace
from aegis.masking.face.picture import SIZE, blur, ramp, values_at
from aegis.render.blending import CROP_TILE
from aegis.render.camera import Camera
from aegis.render.raster import WEIGHT_UNIT, Raster
from aegis.render.sparse_products import blend, blend_transposed
from aegis.render.warp import Warp
from aegis.views.head import Head

_SKIN_DEPTH = (10.0, 25.0)  # mm behind what the front shows, between which Gaussians stop taking its change
_FACE_DEPTH = (70.0, 95.0)  # likewise behind the eyes, since the front also shows ears, neck and hair
# Where the picture changes by this much, a Gaussian loses most of its own detail, which was part of an old feature.
_LARGE_CHANGE = (0.01, 0.08)
_LARGE_CHANGE_WIDTH = 1.5  # mm
_DETAIL_LOST = 0.8

_SIDE_YAW = 0.5
_SIDE_WEIGHT = 0.3  # of each, where the front has 1
_STEPS = 20
_MOMENTUM = 0.75
_FAINT = 0.15  # a Gaussian that shows less than this share of the median one mostly keeps its first guess

_TILES = SIZE // CROP_TILE


class _ViewMatrix:
    def __init__(self, gaussians: Gaussians, camera: Camera, window: Warp) -> None:
        self._count = len(gaussians)
        matrix = Raster(gaussians, camera).crop_weights(window)
        self._blocks = matrix.starts, matrix.sources, matrix.weights

    def render(self, colours: Array) -> Array:  # (N, 3) -> (3, SIZE, SIZE)
        tiles = blend(*self._blocks, np.ascontiguousarray(colours, np.float32))
        by_place = tiles.reshape(_TILES, _TILES, 3, CROP_TILE, CROP_TILE).transpose(2, 0, 3, 1, 4)
        return by_place.reshape(3, SIZE, SIZE) / WEIGHT_UNIT

    def spread(self, picture: Array) -> Array:  # (3, SIZE, SIZE) -> (N, 3)
        """The transpose of `render`."""
        by_tile = picture.reshape(3, _TILES, CROP_TILE, _TILES, CROP_TILE).transpose(1, 3, 0, 2, 4)
        tiles = np.ascontiguousarray(by_tile, np.float32).reshape(_TILES**2, 3, -1)
        return blend_transposed(*self._blocks, tiles, self._count) / WEIGHT_UNIT


class GaussianFit:
    """Each Gaussian first takes the change at its own place, which gives a clean but blurred face from every side.

    Least squares then sharpen the front. That sets overlapping Gaussians against each other, which would show as
    streaks from the sides, so those are held to the first guess.
    """

    def __init__(self, gaussians: Gaussians, head: Head, face: FrontalFace, is_skin: Array) -> None:
        """Only the Gaussians that `is_skin` (N,) marks change."""
        self._picture = face.picture.transpose(2, 0, 1)  # (3, SIZE, SIZE)
        self._places = face.places_of(gaussians.means)
        self._colours = 0.5 + SH_C0 * gaussians.dc
        cameras = face.camera, head.camera(-_SIDE_YAW), head.camera(_SIDE_YAW)
        self._views = parallel.each(lambda camera: _ViewMatrix(gaussians, camera, face.window), cameras)
        depths = face.camera.depths(gaussians.means) / head.millimetre
        behind = depths - self.at_gaussians(self.seen_from_front(depths))
        behind_eyes = depths - face.camera.depths(head.landmarks[:2]).mean() / head.millimetre
        is_face = (1 - ramp(behind, *_SKIN_DEPTH)) * (1 - ramp(behind_eyes, *_FACE_DEPTH))
        self._freedom = (is_skin * is_face).astype(np.float32)[:, None]  # (N, 1)

    def seen_from_front(self, values: Array) -> Array:  # (N,) -> (SIZE, SIZE)
        """The mean value of the Gaussians that each pixel shows, or 0 where it shows none."""
        sums, coverage, _ = self._views[0].render(np.column_stack([values, np.ones((len(values), 2))]))
        return sums / np.maximum(coverage, 1e-6)

    def at_gaussians(self, picture: Array) -> Array:  # (SIZE, SIZE) -> (N,)
        return values_at(picture, self._places)

    def change_for(self, picture: Array) -> Array:  # (3, SIZE, SIZE) -> (N, 3) of the DC coefficients
        difference = picture - self._picture
        bounds = np.minimum(-self._colours, 0), np.maximum(1 - self._colours, 0)
        change = self._first_guess(difference).clip(*bounds)
        targets = [difference, *(view.render(change) for view in self._views[1:])]
        shown = self._pull([view.render(np.ones_like(change)) for view in self._views], np.zeros_like(change))
        rates = self._freedom / (shown + _FAINT * np.median(shown[shown > 0]))
        velocity = np.zeros_like(change)
        for _ in range(_STEPS):
            velocity = _MOMENTUM * velocity + rates * self._pull(targets, change)
            change = (change + velocity).clip(*bounds)
        return change / np.float32(SH_C0)

    def _first_guess(self, difference: Array) -> Array:  # (3, SIZE, SIZE) -> (N, 3)
        change = np.column_stack([self.at_gaussians(channel) for channel in difference])
        own_detail = self._colours - np.column_stack([self.at_gaussians(channel) for channel in self._picture])
        size = self.at_gaussians(blur(np.abs(difference).mean(axis=0), _LARGE_CHANGE_WIDTH))
        return self._freedom * (change - _DETAIL_LOST * ramp(size, *_LARGE_CHANGE)[:, None] * own_detail)

    def _pull(self, targets: list[Array], change: Array) -> Array:  # (3, SIZE, SIZE) each, (N, 3) -> (N, 3)
        """What each view still lacks of its target, spread over the Gaussians that it shows."""

        def of_view(number: int) -> Array:
            view = self._views[number]
            return view.spread(targets[number] - view.render(change))

        front, left, right = parallel.each(of_view, range(len(self._views)))
        return front + _SIDE_WEIGHT * (left + right)
