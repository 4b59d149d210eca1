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
_SURFACE_SPAN = 2 * _GRID  # px, of the coarse picture from which those points' places on the head are read


@dataclass(frozen=True)
class _Surface:
    points: FieldPoints  # what a patch shows at the grid's points, and then at its five landmarks
    to_patch: Tensor  # (3, 2) from a shift of the field to one in the patch


class PatchFlows:
    """How the field moves the face in each view's patch. A patch's sides run from -1 to 1, between its outer pixels."""

    def __init__(self, inputs: MaskInputs, field: ShapeField, size: int) -> None:
        self._inputs = inputs
        self._field = field
        self._surfaces: list[_Surface] = []
        landmark_pixels = TEMPLATE + (size - TEMPLATE_SIZE) / 2
        self._landmarks = landmark_pixels * 2 / (size - 1) - 1  # (5, 2)
        pixels = _grid_points(size)
        self._pixels = inputs.tensor(pixels.reshape(size, size, 2))
        # (2 size², 10) from the landmarks' flow to that of the pixels, under the similarity that fits it best
        self._realign = inputs.tensor(_similarity_basis(pixels) @ np.linalg.pinv(_similarity_basis(self._landmarks)))

    def add_view(self, gaussians: Gaussians, camera: Camera, warp: Warp) -> None:
        to_frame = patch_to_frame(warp)
        in_patch = np.vstack([_grid_points(_GRID), self._landmarks])  # (P, 2)
        in_frame = in_patch @ to_frame[:, :2].T + to_frame[:, 2]
        points = _values_seen_at(in_frame, self._field.layout.points, gaussians, camera)  # (P, 3)

        subject = self._inputs.subject
        head = subject.head.posed(subject.avatar.gaussians, gaussians)
        steps = np.vstack([np.zeros(3), head.millimetre * head.axes.T])  # none, and 1 mm along each of the head's axes
        projected = camera.project(head.landmarks.mean(axis=0) + steps)  # (4, 2)
        to_patch = (projected[1:] - projected[0]) @ np.linalg.inv(to_frame[:, :2]).T
        self._surfaces.append(_Surface(self._field.at(points), self._inputs.tensor(to_patch)))

    def __call__(self, views: Sequence[int]) -> tuple[Tensor, Tensor]:  # (views, 2, grid, grid), (views, size, size, 2)
        """The flows, and where the pixels lie once an attacker has aligned the moved landmarks."""
        surfaces = [self._surfaces[view] for view in views]
        # (views, P, 2)
        flows = torch.stack([self._field.shifts(surface.points) @ surface.to_patch for surface in surfaces])
        landmark_flows = flows[:, _GRID**2 :].flatten(1)
        realignment = (landmark_flows @ self._realign.T).view(-1, *self._pixels.shape)
        grid_flows = flows[:, : _GRID**2].mT.unflatten(2, (_GRID, _GRID))
        return grid_flows, self._pixels + realignment


class WarpedPatches:
    """Resamples patches of the original shape, so that each view is rasterised only once."""

    def __init__(self, inputs: MaskInputs, field: ShapeField, size: int) -> None:
        self._renderer = inputs.device.new_renderer()
        self._flows = PatchFlows(inputs, field, size)

    def add_view(self, raster: Raster, warps: Mapping[Hashable, Warp]) -> None:
        (warp,) = warps.values()
        self._flows.add_view(raster.gaussians, raster.camera, warp)
        self._renderer.add_view(raster, warps)

    def crops(
        self, dc: Tensor, views: Sequence[int], background: float = WHITE, transform: ViewTransform = RAW
    ) -> dict[Hashable, Tensor]:
        flows, aligned = self._flows(views)
        # A flow is known where its pixels start, so finding where they came from takes a second round.
        with torch.no_grad():
            sources = aligned - _sample(flows, aligned).permute(0, 2, 3, 1)
        sources = aligned - _sample(flows, sources).permute(0, 2, 3, 1)
        patches = self._renderer.crops(dc, views, background, transform)
        return {name: _sample(patch, sources) for name, patch in patches.items()}


def patch_to_frame(warp: Warp) -> Array:  # (2, 3) to pixels, whose centres are whole numbers
    half = (warp.size - 1) / 2
    to_crop = np.array([[half, 0, half], [0, half, half], [0, 0, 1]])
    return (np.linalg.inv(np.vstack([warp.frame_to_crop, [0, 0, 1]])) @ to_crop)[:2]


def _values_seen_at(pixels: Array, values: Array, gaussians: Gaussians, camera: Camera) -> Array:
    """Blends the Gaussians' values (N, 3) as if they were colours, and reads them (P, 3) at these pixels (P, 2).

    The background takes the value of the head's nearest pixel, so that the head's outline can move.
    """
    corner = pixels.min(axis=0)
    scale = _SURFACE_SPAN / np.ptp(pixels, axis=0).max()
    shift_x, shift_y = 0.5 - scale * (corner + 0.5)
    zoom = np.array([[scale, 0, shift_x], [0, scale, shift_y], [0, 0, 1]])
    coarse = replace(camera, intrinsics=zoom @ camera.intrinsics, width=_SURFACE_SPAN + 1, height=_SURFACE_SPAN + 1)
    blended, transmittance = Raster(gaussians, coarse).blend(values)
    surface = blended / np.maximum(1 - transmittance, 1e-6)[..., None]  # (H, W, 3)
    rows, columns = distance_transform_edt(transmittance > 0.5, return_distances=False, return_indices=True)
    filled = surface[rows, columns]
    places = scale * (pixels - corner).T  # (2, P)
    return np.column_stack([map_coordinates(channel, places, order=1, mode="nearest") for channel in filled.T])


def _grid_points(count: int) -> Array:  # (count², 2) row by row, from -1 to 1
    steps = np.linspace(-1, 1, count)
    return np.stack(np.meshgrid(steps, steps), axis=2).reshape(-1, 2)


def _similarity_basis(places: Array) -> Array:  # (P, 2) -> (2 P, 4)
    """How the places move under each of a similarity's four parameters."""
    x, y = places.T
    one = np.ones(len(places))
    zero = np.zeros(len(places))
    return np.array([[x, -y, one, zero], [y, x, zero, one]]).transpose(2, 0, 1).reshape(-1, 4)


def _sample(images: Tensor, places: Tensor) -> Tensor:  # (B, C, H, W), (B, h, w, 2) -> (B, C, h, w)
    return functional.grid_sample(images, places, "bilinear", "border", align_corners=True)
