"""Large pictures of a face before and after masking, which are what a mask's look is judged on."""

from dataclasses import replace

import numpy as np

from aegis.avatar.mask import Mask
from aegis.avatar.rig import Pose, Rig
from aegis.core.types import Array
from aegis.render.camera import FRAME_SIZE
from aegis.views.sampling import Subject, View

# Yaw, and an expression's ARKit weights.
SMILE = {"mouthSmile": 0.9, "cheekSquint": 0.4, "jawOpen": 0.15}
POSES: list[tuple[float, dict[str, float]]] = [(0, {}), (0.4, {}), (0, SMILE), (-0.4, SMILE), (0, {"eyeBlink": 1})]

_PIXELS = 980  # of the whole frame, in which the face's box is then 600 px high
_SHOWN = np.array([118, 330, 84, 384]) * _PIXELS // FRAME_SIZE  # left, right, top, bottom
_OPEN_JAW = 0.12  # radians


def close_ups(subject: Subject, mask: Mask) -> Array:  # (2, poses, H, W, 3) uint8
    """Unmasked and masked, in each of POSES. A rig without ARKit's shapes opens its jaw for a smile."""
    left, right, top, bottom = _SHOWN
    pairs, rigging = [], subject.avatar.rigging
    for yaw, weights in POSES:
        pose = _pose(rigging.rig, weights) if rigging else None
        posed = subject.avatar.posed(pose) if pose else subject.avatar.gaussians
        camera = subject.head.camera(yaw, pixels=_PIXELS)
        intrinsics = camera.intrinsics - np.outer([left - 110 * yaw, top, 0], [0, 0, 1])
        camera = replace(camera, intrinsics=intrinsics, width=int(right - left), height=int(bottom - top))
        pairs.append(View(posed, camera, yaw, 0, pose).render_pair(mask))
    return np.swapaxes(pairs, 0, 1)


def _pose(rig: Rig, weights: dict[str, float]) -> Pose:
    pose = rig.rest_pose()
    pose.shape_weights[:] = [
        weights.get(name.removesuffix("Left").removesuffix("Right"), 0) for name in rig.shape_names
    ]
    if "jawOpen" in weights and "jawOpen" not in rig.shape_names and "jaw" in rig.joint_names:
        pose.rotations[rig.joint_names.index("jaw"), 0] = _OPEN_JAW
    return pose
