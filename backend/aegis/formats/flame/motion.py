"""FLAME motion in an .npz, under the names and in the rotation forms that trackers use."""

import logging
import zipfile
from collections.abc import Collection, Mapping
from pathlib import Path
from textwrap import shorten

import numpy as np

from aegis.avatar import flame
from aegis.avatar.rig import Clip
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Array
from aegis.files.access import parsing, read_whole
from aegis.files.limits import check_frames
from aegis.formats.flame.npz import Npz

log = logging.getLogger(__name__)

MOTION_KEYS = ("expr", "rotation", "neck_pose", "jaw_pose", "eyes_pose", "translation")  # GaussianAvatars'
OWNERS_KEYS = ("shape", "static_offset", "dynamic_offset")

_OTHER_NAMES = {
    "expr": ("exp", "expression", "expressions", "expression_params", "expcode"),
    "rotation": ("global_orient", "global_pose", "root_pose"),
    "neck_pose": ("neck", "neck_pose_params"),
    "jaw_pose": ("jaw", "jaw_params"),
    "eyes_pose": ("eyes", "eye_pose", "eye_pose_params"),
    "translation": ("transl", "trans"),
    "several joints": ("pose", "pose_params", "posecode", "full_pose"),
}
_JOINTS = {"rotation": slice(0, 1), "neck_pose": slice(1, 2), "jaw_pose": slice(2, 3), "eyes_pose": slice(3, 5)}
# Which of FLAME's joints one array holds, by its width: SMIRK's head, DECA's head and jaw, or all.
_SEVERAL_JOINTS = {3: [0], 6: [0, 2], 15: [0, 1, 2, 3, 4]}
_WIDEST_JAW = 0.8  # radians; a 6D rotation has a unit vector in its place
_WANTED = "It needs one of " + ", ".join(MOTION_KEYS) + ", each with a row a frame."


def read_motion(path: Path) -> Clip:
    """Reads a motion file's per-frame values, and ignores its identity and offsets, which are another person's."""
    if path.is_file() and path.suffix.lower() != ".npz" and not zipfile.is_zipfile(path):
        raise InputError(
            Code.INVALID_MOTION,
            f"{path} is not an .npz, as a FLAME motion must be.",
            f"Save it with numpy.savez. {_WANTED}",
        )
    with parsing(path, "a FLAME motion file"):
        npz = Npz(path, read_whole(path))
        found = {part: [key for key in (part, *others) if key in npz] for part, others in _OTHER_NAMES.items()}
        keys = {part: names[0] for part, names in found.items() if names}
        clip = clip_of(npz, path.name, keys)
    unread = [key for key in npz.names if key not in (*keys.values(), *OWNERS_KEYS)]
    if unread and any(keys.get(part) != part for part in MOTION_KEYS):
        used, others = ", ".join(keys.values()), shorten(", ".join(unread), 80)
        log.warning(f"{path.name} moves the avatar by its {used} alone. AEGIS does not read its {others}.")
    return clip


def clip_of(npz: Npz, name: str, keys: Mapping[str, str]) -> Clip:
    """`keys` has the file's name for each part that it holds. The other parts stay at rest."""
    if not keys:
        raise InputError(
            Code.INVALID_MOTION,
            f"{npz.path} holds no FLAME motion, but {shorten(', '.join(npz.names), 80)!r}.",
            _WANTED,
        )
    arrays = {part: npz.finite(key) for part, key in keys.items()}
    first = next(iter(keys))
    frames = next((length for length in arrays[first].shape[:-1] if length != 1), 1)
    check_frames(name, frames)

    def per_frame(part: str, widths: Collection[int], wanted: str) -> Array:  # (T, width)
        values = arrays[part]
        width = values.size // max(frames, 1)
        is_framed = frames in values.shape[:2] or frames == 1 or width == min(widths)
        if not (values.size and values.size == frames * width and width in widths and is_framed):
            count = "" if part == first else f" {keys[first]} has {frames} frames."
            cause = f"{npz.path}: {keys[part]} has shape {values.shape}.{count}"
            raise InputError(Code.INVALID_MOTION, cause, f"For each frame it needs {wanted}.")
        return values.reshape(frames, width)

    weights = np.zeros((frames, flame.EXPRESSION_COUNT))
    rotations, translations = np.zeros((2, frames, len(flame.JOINT_NAMES), 3))
    if "expr" in keys:
        values = per_frame("expr", range(1, flame.EXPRESSION_COUNT + 1), f"up to {flame.EXPRESSION_COUNT} values")
        weights[:, : values.shape[1]] = values
    if "several joints" in keys:
        values = per_frame("several joints", _SEVERAL_JOINTS, "3 values (head), 6 (head and jaw) or 15 (all joints)")
        is_6d = values.shape[1] == 6 and np.linalg.norm(values[:, 3:], axis=1).min() > _WIDEST_JAW
        joints = [0] if is_6d else _SEVERAL_JOINTS[values.shape[1]]
        rotations[:, joints] = _axis_angles(values, len(joints), f"{npz.path}: {keys['several joints']}")
    for part in filter(keys.__contains__, _JOINTS):
        count = _JOINTS[part].stop - _JOINTS[part].start
        widths = [count * each for each in (3, 6, 9)]
        values = per_frame(part, widths, "{} values (axis-angle), {} (6D) or {} (matrices)".format(*widths))
        rotations[:, _JOINTS[part]] = _axis_angles(values, count, f"{npz.path}: {keys[part]}")
    if "translation" in keys:
        translations[:, 0] = per_frame("translation", [3], "3 values")
    return Clip(name=name, fps=None, shape_weights=weights, rotations=rotations, translations=translations)


def _axis_angles(values: Array, joints: int, name: str) -> Array:  # (T, joints * (3, 6 or 9)) -> (T, joints, 3)
    if values.shape[1] == 3 * joints:
        return values.reshape(-1, joints, 3)
    from scipy.spatial.transform import Rotation  # slow to load

    # A 6D rotation is a matrix's first two rows, as PyTorch3D has it. Optimisers leave them of any length.
    rows = values.reshape(len(values) * joints, -1, 3)[:, :2].copy()
    rows[~rows.any(axis=(1, 2))] = np.eye(3)[:2]  # a joint that was not tracked
    across = np.cross(rows[:, 0], rows[:, 1])
    if (flat := np.linalg.norm(across, axis=1) <= 1e-3 * np.linalg.norm(rows, axis=2).prod(axis=1)).any():
        cause = f"{name} has {values.shape[1]} values a frame, and frame {flat.argmax() // joints} is no rotation."
        raise InputError(Code.INVALID_MOTION, cause, f"Save it as axis-angle, with {3 * joints} values a frame.")
    matrices = np.stack([rows[:, 0], np.cross(across, rows[:, 0]), across], axis=1)
    matrices /= np.linalg.norm(matrices, axis=2, keepdims=True)
    return np.reshape(Rotation.from_matrix(matrices).as_rotvec(), (-1, joints, 3))
