"""FLAME motion in an .npz or in JSON, under the names and in the rotation forms that trackers use."""

import json
import logging
import zipfile
from collections.abc import Collection, Mapping
from pathlib import Path
from textwrap import shorten

import numpy as np

from aegis.avatar import flame
from aegis.avatar.rig import Clip, Rig, expression_numbers
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Array
from aegis.files.access import parsing, read_whole
from aegis.files.limits import check_frames
from aegis.formats.flame.npz import JsonArrays, Npz

log = logging.getLogger(__name__)

NamedArrays = Npz | JsonArrays

RATE_KEY = "fps"
MOTION_KEYS = ("expr", "rotation", "neck_pose", "jaw_pose", "eyes_pose", "translation")  # GaussianAvatars'
OWNERS_KEYS = ("shape", "static_offset", "dynamic_offset")

_SLIGHT_TURN = 0.02  # radians
_POSE = "several joints"  # a part that GaussianAvatars has no name for
_OTHER_NAMES = {
    "expr": ("exp", "expression", "expressions", "expression_params", "expcode"),
    "rotation": ("global_orient", "global_pose", "root_pose"),
    "neck_pose": ("neck", "neck_pose_params"),
    "jaw_pose": ("jaw", "jaw_params"),
    "eyes_pose": ("eyes", "eye_pose", "eye_pose_params"),
    "translation": ("transl", "trans"),
    _POSE: ("pose", "pose_params", "posecode", "full_pose"),
}
_JOINTS = {"rotation": [0], "neck_pose": [1], "jaw_pose": [2], "eyes_pose": [3, 4]}
# Which of FLAME's joints one array holds, by its width: SMIRK's head, DECA's head and jaw, or all.
_POSE_JOINTS = {3: [0], 6: [0, 2], 15: [0, 1, 2, 3, 4]}
_WIDEST_JAW = 0.8  # radians; a 6D rotation has a unit vector in its place
_WANTED = "It needs one of " + ", ".join(MOTION_KEYS) + ", each with a row a frame."


def read_motion(path: Path) -> Clip:
    """Reads a motion file's per-frame values, and ignores its identity and offsets, which are another person's."""
    is_json = path.suffix.lower() == ".json"
    if path.is_file() and not is_json and path.suffix.lower() != ".npz" and not zipfile.is_zipfile(path):
        raise InputError(
            Code.INVALID_MOTION,
            f"{path} is neither an ARKit take (.csv, .json) nor a FLAME motion (.npz, .json).",
            f"Save a FLAME motion with numpy.savez. {_WANTED}",
        )
    with parsing(path, "a FLAME motion file"):
        contents = read_whole(path)
        stored = JsonArrays(path, json.loads(contents)) if is_json else Npz(path, contents)
        keys = _find_keys(stored)
        clip = _clip_of(stored, path.name, keys)
    unread = [key for key in stored.names if key not in (*keys.values(), *OWNERS_KEYS, RATE_KEY)]
    has_all_usual_keys = all(keys.get(part) == part for part in MOTION_KEYS)
    if unread and not has_all_usual_keys:
        used = ", ".join(keys.values())
        others = shorten(", ".join(unread), 80)
        log.warning(f"{path.name} moves the avatar by its {used} alone. AEGIS does not read its {others}.")
    return clip


def own_motion(parameters: NamedArrays) -> Clip:
    """The motion among an avatar's own parameters, which has GaussianAvatars' names."""
    return _clip_of(parameters, "motion", {key: key for key in MOTION_KEYS if key in parameters})


def is_flame_document(document: object) -> bool:
    """Whether JSON holds a FLAME motion, as LAM's flame_params.json does."""
    return isinstance(document, dict) and not {"expr", *_OTHER_NAMES["expr"], "jaw_pose"}.isdisjoint(document)


def clip_for_rig(clip: Clip, rig: Rig) -> tuple[Clip, list[str]]:
    """A FLAME motion on a FLAME rig, which may lack joints and expressions or order them otherwise, and warnings."""
    numbers = expression_numbers(rig.shape_names)
    shares = _joint_shares(rig)
    lacking = [name for name, row in zip(flame.JOINT_NAMES, shares) if not row.any()]
    lacking = [name for name in lacking if clip.rotations[:, flame.JOINT_NAMES.index(name)].any()]
    if np.delete(clip.shape_weights, numbers, axis=1).any():
        lacking.append("some of the expressions")
    warnings = [f"{clip.name} moves what the avatar's rig lacks: {', '.join(lacking)}."] if lacking else []
    own = Clip(
        clip.name, clip.fps, clip.shape_weights[:, numbers], shares.T @ clip.rotations, shares.T @ clip.translations
    )
    return own, warnings


def motion_arrays(clip: Clip, rig: Rig) -> dict[str, Array]:  # (T, width) for each of MOTION_KEYS
    """The reverse: a clip of a FLAME rig in GaussianAvatars' arrays."""
    expressions = np.zeros((len(clip), flame.EXPRESSION_COUNT))
    expressions[:, expression_numbers(rig.shape_names)] = clip.shape_weights
    shares = _joint_shares(rig)
    rotations = np.linalg.pinv(shares.T) @ clip.rotations  # (T, 5, 3)
    errors = np.abs(shares.T @ rotations - clip.rotations).max(axis=(0, 2))  # (J,)
    if lost := [name for name, error in zip(rig.joint_names, errors) if error > _SLIGHT_TURN]:
        log.warning(
            "FLAME has fewer joints than this rig, so the file does not turn these as it does: %s.", ", ".join(lost)
        )
    arrays = {part: rotations[:, joints].reshape(len(clip), -1) for part, joints in _JOINTS.items()}
    return {"expr": expressions, **arrays, "translation": clip.translations[:, 0]}


def _joint_shares(rig: Rig) -> Array:  # (5, J)
    """How much of the motion of each of FLAME's joints each joint of the rig takes."""
    shares = np.zeros((len(flame.JOINT_NAMES), len(rig.joints)))
    shares[0, 0] = 1
    shares[1] = rig.head_shares()
    for number, name in enumerate(flame.JOINT_NAMES[2:], 2):
        joint = rig.flame_joint(name)
        if joint is not None:
            shares[number, joint] = 1
    return shares


def _find_keys(stored: NamedArrays) -> dict[str, str]:
    """The file's name for each part of a motion that it holds."""
    keys = {}
    for part, other_names in _OTHER_NAMES.items():
        present = [key for key in (part, *other_names) if key in stored]
        if present:
            keys[part] = present[0]
    return keys


class _MotionArrays:
    """The parts of a motion, each as a row for every frame. The first part sets the number of frames."""

    def __init__(self, stored: NamedArrays, keys: Mapping[str, str]) -> None:
        self._path = stored.path
        self._keys = keys
        self._arrays = {part: stored.finite(key) for part, key in keys.items()}
        self._first = next(iter(keys))
        # Trackers may put an axis of length 1 in front, for the batch.
        self.frames = next((length for length in self._arrays[self._first].shape[:-1] if length != 1), 1)

    def label(self, part: str) -> str:
        return f"{self._path}: {self._keys[part]}"

    def per_frame(self, part: str, widths: Collection[int], wanted: str) -> Array:  # (T, width)
        """Refuses an array that has none of these widths. `wanted` lists them in words."""
        values = self._arrays[part]
        width = values.size // max(self.frames, 1)
        splits_evenly = values.size > 0 and values.size == self.frames * width
        has_frame_axis = self.frames in values.shape[:2] or self.frames == 1 or width == min(widths)
        if not (splits_evenly and width in widths and has_frame_axis):
            cause = f"{self.label(part)} has shape {values.shape}."
            if part != self._first:
                cause += f" {self._keys[self._first]} has {self.frames} frames."
            raise InputError(Code.INVALID_MOTION, cause, f"For each frame it needs {wanted}.")
        return values.reshape(self.frames, width)


def _clip_of(stored: NamedArrays, name: str, keys: Mapping[str, str]) -> Clip:
    """Builds a clip. `keys` has the file's name for each part that it holds, and the other parts stay at rest."""
    if not keys:
        raise InputError(
            Code.INVALID_MOTION,
            f"{stored.path} holds no FLAME motion, but {shorten(', '.join(stored.names), 80)!r}.",
            _WANTED,
        )
    arrays = _MotionArrays(stored, keys)
    check_frames(name, arrays.frames)
    weights = np.zeros((arrays.frames, flame.EXPRESSION_COUNT))
    rotations = np.zeros((arrays.frames, len(flame.JOINT_NAMES), 3))
    translations = np.zeros(rotations.shape)
    if "expr" in keys:
        most = flame.EXPRESSION_COUNT
        values = arrays.per_frame("expr", range(1, most + 1), f"up to {most} values")
        weights[:, : values.shape[1]] = values
    if _POSE in keys:
        values = arrays.per_frame(_POSE, _POSE_JOINTS, "3 values (head), 6 (head and jaw) or 15 (all joints)")
        is_6d = values.shape[1] == 6 and np.linalg.norm(values[:, 3:], axis=1).min() > _WIDEST_JAW
        joints = [0] if is_6d else _POSE_JOINTS[values.shape[1]]
        rotations[:, joints] = _axis_angles(values, len(joints), arrays.label(_POSE))
    for part, joints in _JOINTS.items():
        if part in keys:
            widths = [len(joints) * width for width in (3, 6, 9)]
            values = arrays.per_frame(part, widths, "{} values (axis-angle), {} (6D) or {} (matrices)".format(*widths))
            rotations[:, joints] = _axis_angles(values, len(joints), arrays.label(part))
    if "translation" in keys:
        translations[:, 0] = arrays.per_frame("translation", [3], "3 values")
    return Clip(name, _rate(stored), weights, rotations, translations)


def _rate(stored: NamedArrays) -> float | None:
    rate = stored.finite(RATE_KEY).ravel() if RATE_KEY in stored else np.zeros(0)
    return float(rate[0]) if len(rate) == 1 and rate[0] > 0 else None


def _axis_angles(values: Array, joints: int, name: str) -> Array:  # (T, joints * (3, 6 or 9)) -> (T, joints, 3)
    if values.shape[1] == 3 * joints:
        return values.reshape(-1, joints, 3)
    from scipy.spatial.transform import Rotation  # slow to load

    # A 6D rotation is a matrix's first two rows, as PyTorch3D has it. Optimisers leave them of any length.
    rows = values.reshape(len(values) * joints, -1, 3)[:, :2].copy()
    rows[~rows.any(axis=(1, 2))] = np.eye(3)[:2]  # a joint that was not tracked
    across = np.cross(rows[:, 0], rows[:, 1])
    are_parallel = np.linalg.norm(across, axis=1) <= 1e-3 * np.linalg.norm(rows, axis=2).prod(axis=1)
    if are_parallel.any():
        frame = are_parallel.argmax() // joints
        cause = f"{name} has {values.shape[1]} values a frame, and frame {frame} is no rotation."
        raise InputError(Code.INVALID_MOTION, cause, f"Save it as axis-angle, with {3 * joints} values a frame.")
    matrices = np.stack([rows[:, 0], np.cross(across, rows[:, 0]), across], axis=1)
    matrices /= np.linalg.norm(matrices, axis=2, keepdims=True)
    return np.reshape(Rotation.from_matrix(matrices).as_rotvec(), (-1, joints, 3))
