"""The losses for how large a change of colours is, and for how much it looks like damage."""

from dataclasses import dataclass, replace
from itertools import chain, cycle

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from aegis.avatar.regions import face_coordinates
from aegis.common import Array
from aegis.masking.face_parts import FaceParts
from aegis.masking.inputs import MaskInputs
from aegis.masking.palette import RGB_TO_LUMINANCE_AND_CHROMA, Palette
from aegis.masking.view_pool import views_with_faces
from aegis.render.camera import FRAME_SIZE
from aegis.render.raster import WHITE, Raster
from aegis.render.view_transforms import RAW, STANDARD, ViewTransform
from aegis.render.warp import Warp
from aegis.views.sampling import RandomStream

POOL_SIZE = 14

_ANGLE = 0.6  # radians
_SIZE, _SCALE = 208, 0.565  # the window holds the face's box at any of these angles; the eyes are 45 px apart
_WINDOW = Warp(np.column_stack([_SCALE * np.eye(2), np.full(2, (_SIZE - 1 - _SCALE * (FRAME_SIZE - 1)) / 2)]), _SIZE)

# Weights of the tints and the kinds of damage, where the squared error has 1.
_CHROMA = 32.0
_EYES, _NOSTRILS, _LIPS = 3.0, 8.0, 3.0
_NEW_DETAIL, _NEW_DETAIL_IN_OPENINGS, _NEW_DETAIL_ON_SMOOTH_SKIN = 4.0, 20.0, 20.0
_ASYMMETRY = 2.5
# Weights of the fainter flaws. That of ripples multiplies those of new detail.
_RIPPLES, _FADED_EYES = 15.0, 12.0
# The weights suit a nose of this contrast, relative to its brightness so that dark skin counts like light skin.
_USUAL_CONTRAST, _MOST_FAINTNESS = 0.14, 7.0
# For each unit of faintness, these shares of the squared error and of the flaws count as damage.
_ERROR_IF_FAINT, _FLAWS_IF_FAINT = 0.6, 0.2

_DETAIL_WIDTH, _CONTRAST_WIDTH, _RIPPLE_WIDTH = 4.0, 2.5, 1.5  # pixels
_CONTRAST_CHANGE = (-0.5, 1.0)  # detail may fade to half, or double
_STARK_DETAIL = 0.03  # new detail of this contrast counts double
_SMOOTH_SKIN = 0.012  # the contrast below which nothing hides new detail


@dataclass(frozen=True)
class Visibility:
    """Sums over the window, divided by the face box's area."""

    squared_error: Tensor
    tints: Tensor
    damage: Tensor
    flaws: Tensor  # too faint to give up protection for
    error_in_box: float | None  # as the fidelity limit measures it: in sRGB values, and not from the front


class VisibilityLoss:
    """Each call looks at the next of its views. Every third is the frontal one, at rest.

    They are blended in sRGB values and in linear light by turns, since tints that cancel in one show in the other.
    """

    def __init__(self, inputs: MaskInputs) -> None:
        subject, self._renderer = inputs.subject, inputs.device.new_renderer()
        views = subject.views(RandomStream.FIDELITY.random(inputs.seed), _ANGLE)
        pool = views_with_faces(inputs, views, min(POOL_SIZE, inputs.steps), "Preparing fidelity views")
        rest, axes = subject.avatar.gaussians, subject.head.axes
        points, landmarks = face_coordinates(rest.means @ axes, subject.head.landmarks @ axes)
        self._views: dict[tuple[int, ViewTransform], _ViewLoss] = {}
        for number, (view, portrait) in enumerate(chain([(subject.frontal(), inputs.frontal)], pool)):
            self._renderer.add_view(view.gaussians, view.camera, {"window": _WINDOW})
            # Blended as if they were colours, the resting positions tell each pixel's part of the face in any pose.
            positions, transmittance = Raster(view.gaussians, view.camera).blend(points)
            coverage = _WINDOW.apply(1 - transmittance)
            parts = FaceParts.at(_WINDOW.apply(positions) / np.maximum(coverage, 1e-3)[..., None], landmarks)
            for transform in (RAW, STANDARD):
                clean = self._picture(inputs.tensor(rest.dc), number, transform)
                loss = _ViewLoss(inputs, clean, parts, coverage, portrait.face.box, is_frontal=number == 0)
                self._views[number, transform] = loss
        self._faintness = self._views[0, RAW].faintness()
        views_in_order = list(self._views)
        frontal, raw, linear = views_in_order[:2], views_in_order[2::2], views_in_order[:2:-2]
        self._order = chain.from_iterable(zip(cycle(raw), cycle(linear), cycle(frontal)))

    def __call__(self, dc: Tensor) -> Visibility:  # (N, 3)
        view, transform = next(self._order)
        seen = self._views[view, transform](self._picture(dc, view, transform), self._faintness)
        return seen if transform is RAW else replace(seen, error_in_box=None)

    def _picture(self, dc: Tensor, view: int, transform: ViewTransform) -> Tensor:  # (N, 3) -> (3, size, size)
        return self._renderer.crops(dc, [view], WHITE, transform)["window"][0]


class _ViewLoss:
    def __init__(
        self, inputs: MaskInputs, clean: Tensor, parts: FaceParts, coverage: Array, box: Array, is_frontal: bool
    ) -> None:  # (3, size, size), (size, size) in both, and (4,) in the frame
        self._clean, self._is_frontal, self._axes = clean, is_frontal, inputs.tensor(RGB_TO_LUMINANCE_AND_CHROMA)
        left, top, right, bottom = np.rint(_SCALE * box + _WINDOW.frame_to_crop[0, 2]).astype(int).clip(0, _SIZE)
        self._box, self._area = np.s_[top:bottom, left:right], max(int((right - left) * (bottom - top)), 1)
        self._blurs = {
            width: inputs.tensor(gaussian_filter1d(np.eye(_SIZE), width, axis=0, mode="nearest"))
            for width in (_DETAIL_WIDTH, _CONTRAST_WIDTH, _RIPPLE_WIDTH)
        }
        colours = torch.tensordot(self._axes, clean, dims=1)
        self._luminance, self._palette = colours[0], Palette(colours, parts.skin, coverage, inputs.tensor)
        self._detail = self._luminance - self._blurred(self._luminance, _DETAIL_WIDTH)
        contrast = self._blurred(self._detail.square(), _CONTRAST_WIDTH)
        self._contrast = contrast + 1e-4
        self._eyes, self._nostrils = inputs.tensor(parts.eyes), inputs.tensor(parts.nostrils)
        self._error_weights = inputs.tensor(_EYES * parts.eyes + _NOSTRILS * parts.nostrils + _LIPS * parts.lips)
        self._detail_weights = inputs.tensor(_NEW_DETAIL + _NEW_DETAIL_IN_OPENINGS * parts.openings)
        self._detail_weights += _NEW_DETAIL_ON_SMOOTH_SKIN / (1 + contrast / _SMOOTH_SKIN**2)

    def faintness(self) -> float:
        """0 for a clearly drawn face, and more for a blurred or flatly lit one, in which a change shows sooner."""
        detail, brightness = (float((self._nostrils * each.square()).sum()) for each in (self._detail, self._luminance))
        contrast = max(detail / max(brightness, 1e-6), 1e-6) ** 0.5
        return float(np.clip((_USUAL_CONTRAST / contrast) ** 3 - 1, 0, _MOST_FAINTNESS))

    def __call__(self, masked: Tensor, faintness: float) -> Visibility:  # (3, size, size)
        difference = masked - self._clean
        error, change = difference.square().mean(dim=0), torch.tensordot(self._axes, difference, dims=1)
        tint = change[1:] - self._palette.chroma_change(self._luminance + change[0])
        shading = self._blurred(change[0], _DETAIL_WIDTH)
        new = self._new_detail(change[0] - shading)
        stark = new.square() * (1 + new.square() / _STARK_DETAIL**2)
        damage = self._error_weights * error + self._detail_weights * stark
        ripples = (new - self._blurred(new, _RIPPLE_WIDTH)).square()
        flaws = _RIPPLES * self._detail_weights * ripples + _FADED_EYES * self._eyes * error
        damage = damage + faintness * ((_ERROR_IF_FAINT + _NOSTRILS * self._nostrils) * error + _FLAWS_IF_FAINT * flaws)
        if self._is_frontal:
            damage = damage + _ASYMMETRY * (shading - shading.flip(1)).square()
        in_box = None if self._is_frontal else float(error.detach()[self._box].sum()) / self._area
        error, tints, damage, flaws = (each.sum() / self._area for each in (error, tint.square(), damage, flaws))
        return Visibility(error, _CHROMA * tints, damage, flaws, in_box)

    def _new_detail(self, added: Tensor) -> Tensor:  # (size, size) twice
        """The fine change that is not just more or less contrast, such as a second nostril or a line across a lip."""
        gain = self._blurred(added.detach() * self._detail, _CONTRAST_WIDTH) / self._contrast
        return added - gain.clamp(*_CONTRAST_CHANGE) * self._detail

    def _blurred(self, image: Tensor, width: float) -> Tensor:
        return self._blurs[width] @ image @ self._blurs[width].T
