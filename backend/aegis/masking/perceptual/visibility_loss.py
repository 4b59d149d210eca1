"""The losses for how large a change of colours is, and for how much it looks like damage."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from aegis.core.memory import remembered
from aegis.core.types import Array
from aegis.masking.face.palette import RGB_TO_LUMINANCE_AND_CHROMA, Palette
from aegis.masking.face.parts import FaceParts
from aegis.masking.inputs import MaskInputs
from aegis.masking.view_pool import PoolView
from aegis.render.camera import FRAME_SIZE
from aegis.render.raster import WHITE, Raster
from aegis.render.view_transforms import RAW, STANDARD, ViewTransform
from aegis.render.warp import Warp

_BLENDINGS = RAW, STANDARD
_SIZE, _SCALE = 208, 0.565  # the window holds the face's box at any standard angle; the eyes are 45 px apart
_WINDOW = Warp(np.column_stack([_SCALE * np.eye(2), np.full(2, (_SIZE - 1 - _SCALE * (FRAME_SIZE - 1)) / 2)]), _SIZE)

# Weights of the tints and the kinds of damage, where the squared error has 1.
_CHROMA = 32.0
_EYES, _NOSTRILS, _LIPS, _HAIR = 3.0, 8.0, 3.0, 6.0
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

    def __init__(self, inputs: MaskInputs, threads: Executor, look: Tensor) -> None:
        """A change is measured from the DC coefficients `look` (N, 3)."""
        self._inputs = inputs
        self._threads = threads
        self._renderer = inputs.device.new_renderer()
        self._places = inputs.face.places_of(inputs.subject.avatar.gaussians.means)  # (N, 2)
        self._parts = FaceParts.of(inputs.face.picture, inputs.face.shape)
        self._look = look
        self._blurs = _blur_matrices(inputs)
        self._views: list[dict[ViewTransform, _ViewLoss]] = []
        frontal = inputs.subject.frontal()
        self.add_views([PoolView(frontal, frontal.raster(), inputs.frontal)])
        self._faintness = self._views[0][RAW].faintness()
        self._calls = count()

    def add_views(self, views: Sequence[PoolView]) -> None:
        """Takes those of the identity loss's views that it has room for."""
        room = 1 + self._inputs.settings.sizes.visibility_views - len(self._views)  # the first is the frontal one
        chosen = views[: max(room, 0)]
        numbers = range(len(self._views), len(self._views) + len(chosen))
        for view in chosen:
            self._renderer.add_view(view.raster, {"window": _WINDOW})
        self._views += self._threads.map(self._losses_of, numbers, chosen)

    def _losses_of(self, number: int, view: PoolView) -> dict[ViewTransform, "_ViewLoss"]:
        parts, coverage = _face_parts(view.raster, self._places, self._parts)
        losses = {}
        for blending in _BLENDINGS:
            clean = self._picture(self._look, number, blending)
            losses[blending] = _ViewLoss(
                self._inputs, self._blurs, clean, parts, coverage, view.portrait.face.box, number == 0
            )
        return losses

    def __call__(self, dc: Tensor) -> Visibility:  # (N, 3)
        view, blending = self._next_view()
        seen = self._views[view][blending](self._picture(dc, view, blending), self._faintness)
        return seen if blending is RAW else replace(seen, error_in_box=None)

    def _next_view(self) -> tuple[int, ViewTransform]:
        turn, place = divmod(next(self._calls), 3)
        posed = range(1, len(self._views)) or [0]
        if place == 0:
            return posed[turn % len(posed)], RAW
        if place == 1:
            return posed[-1 - turn % len(posed)], STANDARD  # from the other end
        return 0, _BLENDINGS[turn % 2]

    def _picture(self, dc: Tensor, view: int, transform: ViewTransform) -> Tensor:  # (N, 3) -> (3, size, size)
        return self._renderer.crops(dc, [view], WHITE, transform)["window"][0]


@remembered
def _face_parts(raster: Raster, places: Array, parts: FaceParts) -> tuple[FaceParts, Array]:
    """Each pixel's part of the face, and how much of it the Gaussians cover (size, size)."""
    # Blended as if they were colours, their places (N, 2) in the frontal picture tell a pixel's part in any pose.
    positions, transmittance = raster.blend(places)
    coverage = _WINDOW.apply(1 - transmittance)
    return parts.at(_WINDOW.apply(positions) / np.maximum(coverage, 1e-3)[..., None]), coverage


def _blur_matrices(inputs: MaskInputs) -> dict[float, Tensor]:  # (size, size) by width
    identity = np.eye(_SIZE, dtype=np.float32)
    widths = _DETAIL_WIDTH, _CONTRAST_WIDTH, _RIPPLE_WIDTH
    return {width: inputs.tensor(gaussian_filter1d(identity, width, axis=0, mode="nearest")) for width in widths}


class _ViewLoss:
    def __init__(
        self,
        inputs: MaskInputs,
        blurs: dict[float, Tensor],  # (size, size) by width
        clean: Tensor,  # (3, size, size)
        parts: FaceParts,  # (size, size) each
        coverage: Array,  # (size, size)
        box: Array,  # (4,) in the frame
        is_frontal: bool,
    ) -> None:
        self._clean = clean
        self._blurs = blurs
        self._is_frontal = is_frontal
        self._axes = inputs.tensor(RGB_TO_LUMINANCE_AND_CHROMA)
        left, top, right, bottom = np.rint(_SCALE * box + _WINDOW.frame_to_crop[0, 2]).astype(int).clip(0, _SIZE)
        self._box = np.s_[top:bottom, left:right]
        self._area = max(int((right - left) * (bottom - top)), 1)
        colours = torch.tensordot(self._axes, clean, dims=1)
        self._luminance = colours[0]
        self._palette = Palette(colours, parts.skin, coverage, inputs.tensor)
        self._detail = self._luminance - self._blurred(self._luminance, _DETAIL_WIDTH)
        contrast = self._blurred(self._detail.square(), _CONTRAST_WIDTH)
        self._contrast = contrast + 1e-4
        self._eyes = inputs.tensor(parts.eyes)
        self._nostrils = inputs.tensor(parts.nostrils)
        self._error_weights = inputs.tensor(_EYES * parts.eyes + _NOSTRILS * parts.nostrils + _LIPS * parts.lips)
        if inputs.settings.chosen_preset.stand_in:  # without one, fading brows and beard does much of the work
            self._error_weights += inputs.tensor(_HAIR * (parts.brows + parts.beard))
        self._detail_weights = inputs.tensor(_NEW_DETAIL + _NEW_DETAIL_IN_OPENINGS * parts.openings)
        self._detail_weights += _NEW_DETAIL_ON_SMOOTH_SKIN / (1 + contrast / _SMOOTH_SKIN**2)

    def faintness(self) -> float:
        """0 for a clearly drawn face, and more for a blurred or flatly lit one, in which a change shows sooner."""
        detail = float((self._nostrils * self._detail.square()).sum())
        brightness = float((self._nostrils * self._luminance.square()).sum())
        contrast = max(detail / max(brightness, 1e-6), 1e-6) ** 0.5
        return float(np.clip((_USUAL_CONTRAST / contrast) ** 3 - 1, 0, _MOST_FAINTNESS))

    def __call__(self, masked: Tensor, faintness: float) -> Visibility:  # (3, size, size)
        difference = masked - self._clean
        error = difference.square().mean(dim=0)  # (size, size)
        change = torch.tensordot(self._axes, difference, dims=1)  # (3, size, size) of luminance and chroma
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
        error, tints, damage, flaws = (part.sum() / self._area for part in (error, tint.square(), damage, flaws))
        return Visibility(error, _CHROMA * tints, damage, flaws, in_box)

    def _new_detail(self, added: Tensor) -> Tensor:  # (size, size) twice
        """The fine change that is not just more or less contrast, such as a second nostril or a line across a lip."""
        gain = self._blurred(added.detach() * self._detail, _CONTRAST_WIDTH) / self._contrast
        return added - gain.clamp(*_CONTRAST_CHANGE) * self._detail

    def _blurred(self, image: Tensor, width: float) -> Tensor:
        return self._blurs[width] @ image @ self._blurs[width].T
