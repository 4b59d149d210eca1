"""How far a stand-in's landmarks lie from the avatar's, and how much of that paint alone can show."""

import numpy as np
import torch
from scipy.interpolate import LinearNDInterpolator
from scipy.ndimage import gaussian_filter
from torch import Tensor
from torch.nn import functional

from aegis.core.types import Array
from aegis.masking.face import mesh
from aegis.masking.face.model import face_model
from aegis.masking.face.picture import MILLIMETRE, SIZE, pixel_grid, symmetric_shape
from aegis.masking.stand_in.own_face import OwnFace

# The most by which paint may move each part, in millimetres. The rig moves lids and lips where they were, and a nose
# is also seen from the side.
_BROW_LIMIT = 4.0
_NOSE_LIMIT = 2.5
_LIP_LIMIT = 2.0
_NOSE_TIP_SHARE = 0.4  # of its movement up or down
_EDGE_OF_LIP = {0: 13, 37: 13, 40: 81, 91: 178, 84: 14, 17: 14}  # the point on the inner edge for each outer one

_GRID = 64  # points along each side at which a flow is computed
_FLOW_WIDTH = 1.2  # in those


class Proportions:
    """Shifts are (points, 2), in pixels of the frontal picture."""

    def __init__(self, own: OwnFace) -> None:
        model = face_model()
        shape = own.frontal.shape
        to_usual = model.shape.of_traits(own.traits) - symmetric_shape(shape)
        is_lower_face = shape[:, 1] > mesh.height_of(shape, mesh.LOWER_LID) + 10 * MILLIMETRE
        to_usual[is_lower_face] *= 1 - own.expression  # the donors' neutral mouths would undo a smile
        self._to_usual = as_tensor(to_usual)
        self._modes = as_tensor(model.shape.modes)
        self._relative, self._limits = map(as_tensor, _paintable())
        self._shape = shape
        self._rigid = as_tensor(_rigid_parts())
        self._to_grid = as_tensor(_interpolation(shape))

    def shifts(self, coefficients: Tensor) -> Tensor:  # (modes,)
        """From the avatar's landmarks to the stand-in's."""
        return self._to_usual + torch.tensordot(coefficients, self._modes, 1)

    def painted(self, shifts: Tensor) -> Tensor:
        """The part of these shifts that leaves the eyes, the mouth's opening and the outline in place."""
        return self._limits * torch.tanh(self._relative @ shifts / (self._limits + 1e-6))

    def moved(self, shifts: Tensor, limit_mm: float) -> Tensor:
        """The part of these shifts that leaves the head's size, the eyes' openings and the mouth's expression alone."""
        shifts = self._without_similarity(shifts, np.arange(len(shifts)))
        shifts = torch.stack([self._rigid[axis] @ shifts[:, axis] for axis in (0, 1)], dim=1)
        lengths = (shifts.square().sum(dim=1, keepdim=True) + 1e-6).sqrt() / (limit_mm * MILLIMETRE)
        return shifts * torch.tanh(lengths) / lengths

    def aligned(self, shifts: Tensor) -> Tensor:
        """As a recognizer sees them, which aligns a face on its eyes, its nose and the corners of its mouth."""
        return self._without_similarity(shifts, mesh.both_sides([mesh.LOWER_LID, mesh.NOSE_TIP, mesh.MOUTH_CORNER]))

    def _without_similarity(self, shifts: Tensor, rows: Array) -> Tensor:
        """Takes away the scaling and the shift up or down that fit these rows best."""
        basis = np.stack([self._shape - self._shape.mean(axis=0), np.tile([0, 1], (len(shifts), 1))], axis=2)
        fit = np.linalg.pinv(basis[rows].reshape(-1, 2))  # (2, 2 rows)
        return shifts - as_tensor(basis) @ (as_tensor(fit) @ shifts[rows].flatten())

    def sources(self, shifts: Tensor) -> Tensor:  # -> (SIZE, SIZE, 2)
        """Where each pixel comes from once the landmarks have moved."""
        flow = (self._to_grid @ shifts).T.reshape(2, _GRID, _GRID)
        # A flow is known where its pixels start, so finding where they came from takes a second round.
        flow = sample_tensor(flow, as_tensor(pixel_grid(_GRID)) - flow.permute(1, 2, 0))
        return as_tensor(pixel_grid()) - functional.interpolate(flow[None], SIZE, mode="bilinear")[0].permute(1, 2, 0)


def as_tensor(array: Array) -> Tensor:
    return torch.tensor(array, dtype=torch.float32)


def sample_tensor(image: Tensor, places: Tensor, mode: str = "bilinear") -> Tensor:  # (C, H, W), (h, w, 2) -> (C, h, w)
    """The image covers the frontal picture, in whose pixels the places are."""
    grid = (2 * places + 1) / SIZE - 1
    return functional.grid_sample(image[None], grid[None], mode, "border", align_corners=False)[0]


def _paintable() -> tuple[Array, Array]:
    """The matrix (points, points) from shifts to those against the parts that stay, and their limits (points, 2)."""
    count = len(mesh.POINTS)
    relative = np.eye(count)
    limits = np.zeros((count, 2))
    for side in (np.arange(count), mesh.TWINS):
        brow, eye = side[mesh.rows_of(mesh.BROW)], side[mesh.rows_of(mesh.EYE)]
        relative[np.ix_(brow, eye)] = -1 / len(eye)
        relative[side[mesh.rows_of(list(_EDGE_OF_LIP))], side[mesh.rows_of(list(_EDGE_OF_LIP.values()))]] = -1
    nose = mesh.both_sides([*mesh.NOSE_WING, *mesh.NOSE_BRIDGE[1:]])
    relative[nose, mesh.rows_of([mesh.NOSE_TIP])] -= 1 - _NOSE_TIP_SHARE
    limits[mesh.both_sides(mesh.BROW)] = _BROW_LIMIT
    limits[nose] = _NOSE_LIMIT
    limits[mesh.both_sides(list(_EDGE_OF_LIP)), 1] = _LIP_LIMIT
    return relative, MILLIMETRE * limits


def _rigid_parts() -> Array:  # (2 axes, points, points)
    """Matrices that make each eye move as a whole, and the mouth's opening rise or sink as a whole."""
    matrices = np.stack([np.eye(len(mesh.POINTS))] * 2)
    eye = mesh.rows_of(mesh.EYE)
    opening = mesh.both_sides([*mesh.INNER_LIPS, mesh.MOUTH_CORNER])
    for rows, axes in ((eye, [0, 1]), (mesh.TWINS[eye], [0, 1]), (opening, [1])):
        matrices[np.ix_(np.array(axes), rows, rows)] = 1 / len(rows)
    return matrices


def _interpolation(shape: Array) -> Array:  # -> (grid², points)
    """From values at the landmarks to values on the grid. It never overshoots, and fades to 0 at the picture's edge."""
    corners = SIZE * np.array([[x, y] for x in (-0.1, 0.5, 1.1) for y in (-0.1, 0.5, 1.1) if (x, y) != (0.5, 0.5)])
    values = np.eye(len(shape) + len(corners), len(shape))
    linear = LinearNDInterpolator(np.vstack([shape, corners]), values, fill_value=0)(pixel_grid(_GRID))
    return gaussian_filter(linear, _FLOW_WIDTH, axes=(0, 1)).reshape(_GRID**2, -1)
