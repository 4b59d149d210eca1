"""The identity loss's views. Each is rendered as a patch: the aligned face with a border, from which crops are cut."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
from torch import Tensor

from aegis.avatar.reshaping import Reshaping
from aegis.core.types import Array
from aegis.masking.inputs import MaskInputs
from aegis.masking.view_pool import Pool, add_views, reshaped_pool, training_pool
from aegis.recognition.detection.alignment import TEMPLATE_SIZE, face_warp, landmark_warp
from aegis.recognition.detection.detectors import Face
from aegis.recognition.ensemble import Portrait
from aegis.render.crops import CropRenderer
from aegis.render.raster import WHITE
from aegis.render.view_transforms import RAW, ViewTransform
from aegis.render.warp import Warp
from aegis.views.sampling import STANDARD_ANGLE, WIDE_ANGLE, RandomStream, View

VIEWS_PER_STEP = 2

_FRONTAL_ANGLE = 0.2  # views this near the front are the most recognisable, so they get a quarter of the pool
_ANGLE_RESERVE = 0.05  # radians beyond those at which masks are judged
_BORDER = 12  # pixels around the aligned crop, from which jittered crops and box crops are cut
PATCH_SIZE = TEMPLATE_SIZE + 2 * _BORDER


def pool_size(inputs: MaskInputs) -> int:
    return min(inputs.settings.sizes.pool_views, VIEWS_PER_STEP * inputs.steps)


def varied_pool(inputs: MaskInputs) -> Pool:
    """The user's shots, and then views from the standard angles, from near the front and from wide angles."""

    def views(stream: RandomStream, angle: float) -> Iterator[View]:
        return inputs.subject.views(stream.random(inputs.seed), angle)

    standard = (replace(view, is_standard=True) for view in views(RandomStream.POOL, STANDARD_ANGLE + _ANGLE_RESERVE))
    frontal = chain([inputs.subject.frontal()], views(RandomStream.FRONTAL_POOL, _FRONTAL_ANGLE))
    wide = views(RandomStream.WIDE_POOL, WIDE_ANGLE + _ANGLE_RESERVE)
    in_turns = chain.from_iterable(zip(standard, frontal, standard, wide))
    return training_pool(inputs, in_turns, pool_size(inputs))


class Patches:
    """Renders the views that have been added, by their numbers."""

    def __init__(self, inputs: MaskInputs, renderer: CropRenderer) -> None:
        self._inputs = inputs
        self._renderer = renderer
        self._views: list[tuple[View, Face]] = []

    @property
    def standard_numbers(self) -> list[int]:
        """Those of the views from the standard angles, or the last view's while there is none."""
        return [number for number, (view, _) in enumerate(self._views) if view.is_standard] or [len(self._views) - 1]

    def add(self, pool: Pool) -> list[Portrait]:
        """Returns the new views' unmasked faces."""
        return add_views(self._renderer, self._noted(pool), _patch_warps)

    def reshape(self, reshaping: Reshaping) -> list[Portrait]:
        """Draws the same views in a new shape from now on, and returns their faces in that shape."""
        self._renderer = self._inputs.device.new_renderer()
        return add_views(self._renderer, reshaped_pool(self._inputs, self._views, reshaping), _patch_warps)

    def render(
        self, dc: Tensor, numbers: Sequence[int], background: float = WHITE, transform: ViewTransform = RAW
    ) -> Tensor:  # (N, 3) -> (views, 3, PATCH_SIZE, PATCH_SIZE)
        return self._renderer.crops(dc, numbers, background, transform)["patch"]

    def _noted(self, pool: Pool) -> Pool:
        rest = self._inputs.subject.avatar.gaussians
        for pool_view in pool:
            view = pool_view.view
            # A pose takes far less memory than its Gaussians.
            self._views.append((replace(view, gaussians=rest) if view.pose else view, pool_view.portrait.face))
            yield pool_view


def crop_to_patch(portrait: Portrait, kind: str, size: int) -> Array:  # (3, 3), both sides from -1 to 1
    """Where a recognizer's crop lies in the face's patch."""

    def from_frame(warp: Warp) -> Array:
        to_unit = np.array([[2, 0, 1 - warp.size], [0, 2, 1 - warp.size], [0, 0, warp.size]]) / warp.size
        return to_unit @ np.vstack([warp.frame_to_crop, [0, 0, 1]])

    return from_frame(_patch_warp(portrait)) @ np.linalg.inv(from_frame(face_warp(portrait.face, kind, size)))


def _patch_warps(portrait: Portrait) -> dict[Hashable, Warp]:
    return {"patch": _patch_warp(portrait)}


def _patch_warp(portrait: Portrait) -> Warp:
    frame_to_patch = landmark_warp(portrait.face.landmarks).frame_to_crop + np.array([0, 0, _BORDER])
    return Warp(frame_to_patch, PATCH_SIZE)
