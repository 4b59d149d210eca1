"""The patches of reshaped_patches.py through gsplat, which draws the moved Gaussians and gives their gradients."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import gsplat
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from aegis.avatar import quaternions
from aegis.avatar.gaussians import SH_C0
from aegis.avatar.reshaping import turns_and_growths
from aegis.core.types import Array
from aegis.masking.inputs import MaskInputs
from aegis.masking.shape.reshaped_patches import PatchFlows, patch_to_frame
from aegis.masking.shape.shape_field import ShapeField
from aegis.render.camera import Camera
from aegis.render.crops import BLACK
from aegis.render.raster import WHITE, Raster
from aegis.render.sh import colour_offsets
from aegis.render.view_transforms import RAW, ViewTransform
from aegis.render.warp import Warp


@dataclass(frozen=True)
class _View:
    camera: Camera
    means: Tensor  # (N, 3) posed, in the original shape
    from_rest: Tensor  # (N, 3, 3) how the pose turns and scales each Gaussian
    colour_offsets: Tensor  # (N, 3)
    to_frame: Tensor  # (2, 3) from the patch to the frame, both from -1 to 1


class GsplatPatches:
    def __init__(self, inputs: MaskInputs, field: ShapeField, size: int) -> None:
        rest = inputs.subject.avatar.gaussians
        self._inputs = inputs
        self._field = field
        self._flows = PatchFlows(inputs, field, size)
        self._rest = rest
        self._opacities = inputs.tensor(rest.opacities)
        self._axes = inputs.tensor(quaternions.to_matrices(rest.quats.T) * rest.scales[:, None])  # (N, 3, 3) in columns
        self._around = field.around(field.layout.moving_rows)
        self._moving = torch.as_tensor(field.layout.moving_rows, device=self._axes.device)
        self._views: list[_View] = []
        self._name: Hashable = None

    def add_view(self, raster: Raster, warps: Mapping[Hashable, Warp]) -> None:
        gaussians, camera = raster.gaussians, raster.camera
        ((self._name, warp),) = warps.items()
        self._flows.add_view(gaussians, camera, warp)
        turns, growths = turns_and_growths(self._rest, gaussians)
        frame_size = np.array([[camera.width], [camera.height]])
        offset = np.array([0, 0, 1])

        def tensor(array: Array) -> Tensor:
            return self._inputs.tensor(np.ascontiguousarray(array))

        view = _View(
            camera,
            means=tensor(gaussians.means),
            from_rest=tensor(quaternions.to_matrices(turns) * growths[:, None, None]),
            colour_offsets=tensor(colour_offsets(gaussians, camera, np.arange(len(gaussians)))),
            to_frame=tensor((2 * patch_to_frame(warp) + offset) / frame_size - offset),
        )
        self._views.append(view)

    def crops(
        self, dc: Tensor, views: Sequence[int], background: float = WHITE, transform: ViewTransform = RAW
    ) -> dict[Hashable, Tensor]:
        shifts, axes = self._reshaped()
        behind = float(transform.before_blending(torch.tensor(background)))
        _, aligned_pixels = self._flows(views)
        patches = []
        for number, aligned in zip(views, aligned_pixels):
            view = self._views[number]
            camera = view.camera
            posed_axes = view.from_rest @ axes
            image, alphas, _ = gsplat.rasterization(
                means=view.means + (view.from_rest @ shifts[..., None])[..., 0],
                quats=None,
                scales=None,
                covars=posed_axes @ posed_axes.mT,
                opacities=self._opacities,
                colors=transform.before_blending(view.colour_offsets.add(dc, alpha=SH_C0).clamp(min=BLACK)),
                viewmats=self._inputs.tensor(camera.world_to_camera[None]),
                Ks=self._inputs.tensor(camera.intrinsics[None]),
                width=camera.width,
                height=camera.height,
                near_plane=camera.near,
                camera_model="ortho" if camera.orthographic else "pinhole",
                packed=False,
            )
            frame = (image + behind * (1 - alphas)).permute(0, 3, 1, 2)  # (1, 3, H, W)
            grid = aligned @ view.to_frame[:, :2].T + view.to_frame[:, 2]
            patches.append(functional.grid_sample(frame, grid[None], align_corners=False))
        return {self._name: transform.after_blending(torch.cat(patches))}

    def _reshaped(self) -> tuple[Tensor, Tensor]:  # (N, 3), (N, 3, 3)
        """Each Gaussian's shift and its scaled axes, at rest and in the file's axes."""
        field_shifts, gradients = self._field.shifts_and_gradients(self._around)
        head_axes = self._inputs.tensor(self._inputs.subject.head.axes)
        stretching = head_axes @ gradients @ head_axes.T @ self._axes[self._moving]  # (M, 3, 3)
        moving_shifts = field_shifts @ self._inputs.tensor(self._field.layout.to_file)  # (M, 3)
        shifts = torch.zeros_like(self._axes[:, 0]).index_add(0, self._moving, moving_shifts)
        return shifts, self._axes.index_add(0, self._moving, stretching)
