"""Renders the identity loss's patches while the shape changes, with gradients for the colours and for the field."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.ndimage import distance_transform_edt, map_coordinates
from torch import Tensor
from torch.nn import functional

from aegis.avatar.gaussians import Gaussians
from aegis.core.types import Array
from aegis.masking.inputs import MaskInputs
from aegis.masking.shape.shape_field import FieldPoints, ShapeField
from aegis.recognition.detection.alignment import TEMPLATE, TEMPLATE_SIZE
from aegis.render.camera import Camera
from aegis.render.raster import WHITE, Raster
from aegis.render.view_transforms import RAW, ViewTransform
from aegis.render.warp import Warp

_GRID = 40  # points along a patch's side at which the field is evaluated; about 6 mm apart


@dataclass(frozen=True)
class _Surface:
    points: FieldPoints  # what a patch shows at the grid's points, and then at its five landmarks
    to_patch: Tensor  # (3, 2) from a shift of the field to one in the patch


class PatchFlows:
    """How the field moves the face in each view's patch. A patch's sides run from -1 to 1, between its outer pixels."""

    def __init__(self, inputs: MaskInputs, field: ShapeField, size: int) -> None:
        self._inputs, self._field = inputs, field
        self._surfaces: list[_Surface] = []
        self._landmarks = (TEMPLATE + (size - TEMPLATE_SIZE) / 2) * 2 / (size - 1) - 1  # (5, 2)
        self._pixels = inputs.tensor(_square(size).reshape(size, size, 2))
        self._realign = inputs.tensor(_similarities(_square(size)) @ np.linalg.pinv(_similarities(self._landmarks)))

    def add_view(self, gaussians: Gaussians, camera: Camera, warp: Warp) -> None:
        subject, to_frame = self._inputs.subject, patch_to_frame(warp)
        places = np.vstack([_square(_GRID), self._landmarks]) @ to_frame[:, :2].T + to_frame[:, 2]  # (P, 2)
        points = _seen_at(places, self._field.layout.points, gaussians, camera)
        head = subject.head.posed(subject.avatar.gaussians, gaussians)
        steps = np.vstack([np.zeros(3), head.millimetre * head.axes.T])
        origin, *ends = camera.project(head.landmarks.mean(axis=0) + steps)
        to_patch = (np.array(ends) - origin) @ np.linalg.inv(to_frame[:, :2]).T
        self._surfaces.append(_Surface(self._field.at(points), self._inputs.tensor(to_patch)))

    def __call__(self, views: Sequence[int]) -> tuple[Tensor, Tensor]:  # (views, 2, grid, grid), (views, size, size, 2)
        """The flows, and where the pixels lie once an attacker has aligned the moved landmarks."""
        surfaces = [self._surfaces[view] for view in views]
        flows = torch.stack([self._field.shifts(each.points) @ each.to_patch for each in surfaces])  # (views, P, 2)
        common = (flows[:, _GRID**2 :].flatten(1) @ self._realign.T).view(-1, *self._pixels.shape)
        return flows[:, : _GRID**2].mT.unflatten(2, (_GRID, _GRID)), self._pixels + common


class WarpedPatches:
    """Resamples patches of the original shape, so that each view is rasterised only once."""

    def __init__(self, inputs: MaskInputs, field: ShapeField, size: int) -> None:
        self._renderer, self._flows = inputs.device.new_renderer(), PatchFlows(inputs, field, size)

    def add_view(self, gaussians: Gaussians, camera: Camera, warps: Mapping[Hashable, Warp]) -> None:
        self._flows.add_view(gaussians, camera, *warps.values())
        self._renderer.add_view(gaussians, camera, warps)

    def crops(
        self, dc: Tensor, views: Sequence[int], background: float = WHITE, transform: ViewTransform = RAW
    ) -> dict[Hashable, Tensor]:
        flows, aligned = self._flows(views)
        # A flow is known where its pixels start, so finding where they came from takes a second round.
        with torch.no_grad():
            sources = aligned - _sample(flows, aligned).permute(0, 2, 3, 1)
        sources = aligned - _sample(flows, sources).permute(0, 2, 3, 1)
        patches = self._renderer.crops(dc, views, background, transform)
        return {name: _sample(each, sources) for name, each in patches.items()}


def patch_to_frame(warp: Warp) -> Array:  # (2, 3) to pixels, whose centres are whole numbers
    half = (warp.size - 1) / 2
    to_crop = np.array([[half, 0, half], [0, half, half], [0, 0, 1]])
    return (np.linalg.inv(np.vstack([warp.frame_to_crop, [0, 0, 1]])) @ to_crop)[:2]


def _seen_at(pixels: Array, values: Array, gaussians: Gaussians, camera: Camera) -> Array:  # (P, 2), (N, 3) -> (P, 3)
    """Blends the values as if they were colours. The background takes the head's nearest, so its outline can move."""
    corner, scale = pixels.min(axis=0), 2 * _GRID / np.ptp(pixels, axis=0).max()
    zoom = np.column_stack([np.diag([scale, scale, 1])[:, :2], [*(0.5 - scale * (corner + 0.5)), 1]])
    coarse = replace(camera, intrinsics=zoom @ camera.intrinsics, width=2 * _GRID + 1, height=2 * _GRID + 1)
    blended, transmittance = Raster(gaussians, coarse).blend(values)
    nearest = distance_transform_edt(transmittance > 0.5, return_distances=False, return_indices=True)
    filled = (blended / np.maximum(1 - transmittance, 1e-6)[..., None])[tuple(nearest)]
    places = scale * (pixels - corner).T  # (2, P)
    return np.column_stack([map_coordinates(each, places, order=1, mode="nearest") for each in filled.T])


def _square(count: int) -> Array:  # (count², 2) row by row
    return np.stack(np.meshgrid(*[np.linspace(-1, 1, count)] * 2), axis=2).reshape(-1, 2)


def _similarities(places: Array) -> Array:  # (P, 2) -> (2 P, 4)
    """How the places move under each of a similarity's four parameters."""
    (x, y), one, zero = places.T, np.ones(len(places)), np.zeros(len(places))
    return np.array([[x, -y, one, zero], [y, x, zero, one]]).transpose(2, 0, 1).reshape(-1, 4)


def _sample(images: Tensor, places: Tensor) -> Tensor:  # (B, C, H, W), (B, h, w, 2) -> (B, C, h, w)
    return functional.grid_sample(images, places, "bilinear", "border", align_corners=True)
