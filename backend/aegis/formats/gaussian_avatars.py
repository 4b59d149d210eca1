"""GaussianAvatars: point_cloud.ply, bound to FLAME's triangles, with flame_param.npz beside it."""

import io
import logging
import math
import zipfile
from functools import partial
from pathlib import Path
from textwrap import shorten
from typing import IO

import numpy as np
from numpy.lib import format as npy

from aegis.avatar import flame as flame_model
from aegis.avatar.avatar import Avatar, Rigging
from aegis.avatar.binding import Binding
from aegis.avatar.extras import ColourCopies, Extra
from aegis.avatar.gaussians import SH_CODING
from aegis.avatar.reshaping import Reshaping, private_random
from aegis.avatar.rig import Clip
from aegis.common import Array
from aegis.errors import InputError, Option
from aegis.files.access import find_file, parsing, read_whole
from aegis.files.limits import check_frames, check_unpacked
from aegis.formats.avatar_file import FlameFiles
from aegis.formats.ply import SPLATS_NAME, TableFile
from aegis.formats.registry import Format
from aegis.formats.support.bundle import Bundle, zipped
from aegis.formats.support.ply_dialect import BINDING, Dialect
from aegis.formats.support.ply_elements import has_vertex_property

log = logging.getLogger(__name__)

PARAMETERS_NAME = "flame_param.npz"
FLAME_SITE = "https://flame.is.tue.mpg.de"

_POSE_WIDTHS = {"rotation": 3, "neck_pose": 3, "jaw_pose": 3, "eyes_pose": 6, "translation": 3}
_MOTION_KEYS = ("expr", *_POSE_WIDTHS)
_KEYS = ("shape", *_MOTION_KEYS, "static_offset", "dynamic_offset")
_LARGEST_HARMLESS_MEMBER = 1024  # bytes


class GaussianAvatarsFile(TableFile):
    kind = "GaussianAvatars folder"
    suffix = ""

    def __init__(self, path: Path, stream: IO[bytes]) -> None:
        super().__init__(path, stream, Dialect())
        parameters_path = find_file(path.parent, PARAMETERS_NAME)
        if parameters_path is None:
            raise InputError(
                f"{path} is bound to a FLAME rig.", f"Put the {PARAMETERS_NAME} of its training run beside it."
            )
        self.inputs = (path, parameters_path)
        self._parameters_path, self._parameters = parameters_path, read_whole(parameters_path)

    def read(self, flame: FlameFiles) -> Avatar:
        from aegis.formats.support.flame_pickle import read_flame_model  # loads SciPy

        if flame.model is None:
            raise InputError(
                "This avatar is bound to the FLAME model, which may not be redistributed.",
                f"Get flame2023.pkl from {FLAME_SITE} and name it with ",
                Option("flame"),
                ".",
            )
        model = read_flame_model(flame.model).with_teeth()
        with parsing(self._parameters_path, "FLAME parameters"):
            parameters = _Parameters(self._parameters_path, self._parameters)
            identity = parameters.finite("shape").ravel()
            if len(identity) > flame_model.SHAPE_COUNT:
                raise ValueError(f"shape has {len(identity)} values; FLAME has {flame_model.SHAPE_COUNT}")
            rig = model.rig(identity, _static_offset(parameters, len(model.template)))
            clips = [_clip(parameters, "motion")]
        if flame.motion:
            clips.insert(0, read_motion(flame.motion))

        index = self._table.numbers(self._table.columns.binding)[:, 0]
        if ((index < 0) | (index >= len(rig.triangles)) | (index % 1 != 0)).any():
            raise InputError(
                f"{self._table.name} binds Gaussians to triangles {index.min():g} to {index.max():g}, but FLAME with "
                f"teeth has the triangles 0 to {len(rig.triangles) - 1}.",
                "It is damaged, or was trained on another mesh. Bake it to a plain PLY in the tool that made it.",
            )
        binding = Binding("triangle", index.astype(np.int64), self._table.gaussians())
        # Reshaping stores a stranger's shape parameters, and all the rest of the mesh as static offsets.
        self._stranger = private_random(binding.local).normal(size=len(identity)).astype(np.float32)
        self._strangers_mesh = model.template + model.shape_directions[:, :, : len(identity)] @ self._stranger
        rigging = Rigging(rig, binding, tuple(clips))
        return Avatar(binding.apply(rig, rig.rest_pose()), self._table.colours(), SH_CODING, rigging)

    def _set_shape(self, reshaping: Reshaping) -> None:
        assert reshaping.rigging
        super()._set_shape(reshaping)
        old_shape = _Parameters(self._parameters_path, self._parameters).finite("shape").shape
        offsets = (reshaping.rigging.rig.vertices - self._strangers_mesh).astype(np.float32)
        new = {"shape.npy": self._stranger.reshape(old_shape), "static_offset.npy": offsets[None]}
        members = Bundle.unzip(self._parameters_path, io.BytesIO(self._parameters)).members
        members = {member: contents for member, contents in members.items() if member.filename not in new}
        for name, values in new.items():
            np.save(buffer := io.BytesIO(), values)
            members[zipfile.ZipInfo(name)] = buffer.getvalue()
        self._parameters = zipped(members)

    def targets(self, output: Path) -> list[Path]:
        splats = output if output.suffix.lower() == ".ply" else self._as_folder(output) / SPLATS_NAME
        return [splats, splats.with_name(PARAMETERS_NAME)]

    def check_output(self, output: Path) -> None:
        parameters = self.targets(output)[1].resolve()
        if parameters == self._parameters_path.resolve():
            raise InputError(f"{output} is in the avatar's own folder, which is never overwritten.", "Choose another.")
        super().check_output(output)

    def extras(self, copies: ColourCopies) -> list[Extra]:
        with parsing(self._parameters_path, "FLAME parameters"):
            unknown = _Parameters(self._parameters_path, self._parameters).unknown_members()
        return super().extras(copies) + [Extra(f"{name} in {PARAMETERS_NAME}", "unchecked") for name in unknown]

    def strip_extras(self, copies: ColourCopies) -> None:
        super().strip_extras(copies)
        with parsing(self._parameters_path, "FLAME parameters"):
            if unknown := _Parameters(self._parameters_path, self._parameters).unknown_members():
                members = Bundle.unzip(self._parameters_path, io.BytesIO(self._parameters)).members
                self._parameters = zipped({key: each for key, each in members.items() if key.filename not in unknown})

    def recoloured(self, colours: Array) -> list[bytes]:
        return [self._table.recoloured(colours, self.mark), self._parameters]


def read_motion(path: Path) -> Clip:
    """Reads a motion file's per-frame values, and ignores its identity and offsets, which are another person's."""
    with parsing(path, "a FLAME motion file"):
        parameters = _Parameters(path, read_whole(path))
        clip = _clip(parameters, path.name)
    # Other trackers have other names, such as exp.
    if (absent := [key for key in _MOTION_KEYS if key not in parameters]) and (unknown := parameters.unknown_keys()):
        unread = shorten(", ".join(unknown), 80)
        log.warning(f"{path.name} has no {', '.join(absent)}, so those stay at rest. AEGIS does not read its {unread}.")
    return clip


class _Parameters:
    """An .npz, of which only the arrays that are asked for are unpacked: the unused offsets can take gigabytes."""

    def __init__(self, path: Path, contents: bytes) -> None:
        self._path, self._archive = path, zipfile.ZipFile(io.BytesIO(contents))

    def __contains__(self, key: str) -> bool:
        return f"{key}.npy" in self._archive.namelist()

    def unknown_keys(self) -> list[str]:
        return [key for name in self._archive.namelist() if (key := name.removesuffix(".npy")) not in _KEYS]

    def motion(self) -> dict[str, Array]:
        if found := {key: self.finite(key) for key in _MOTION_KEYS if key in self}:
            return found
        raise InputError(f"{self._path} holds no FLAME motion.", f"It needs one of {', '.join(_MOTION_KEYS)}.")

    def unknown_members(self) -> list[str]:
        """Those that GaussianAvatars does not write, if they are large enough for a picture."""
        large = (member.filename for member in self._archive.infolist() if member.file_size > _LARGEST_HARMLESS_MEMBER)
        return [name for name in large if name.removesuffix(".npy") not in _KEYS]

    def finite(self, key: str) -> Array:
        if key not in self:
            raise ValueError(f"it has no {key}")
        with self._archive.open(f"{key}.npy") as stream:
            is_old = npy.read_magic(stream) == (1, 0)
            shape, _, dtype = (npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0)(stream)
            check_frames(self._path, max(shape[:1], default=0))
            check_unpacked(self._path, math.prod(shape) * max(dtype.itemsize, 8))
            stream.seek(0)
            values = npy.read_array(stream, allow_pickle=False).astype(np.float64)
        if not np.isfinite(values).all():
            raise ValueError(f"{key} holds values that are not finite")
        return values


def _static_offset(parameters: _Parameters, vertex_count: int) -> Array:  # (V, 3)
    if "static_offset" not in parameters:
        return np.zeros((vertex_count, 3))
    offset = parameters.finite("static_offset").reshape(-1, 3)
    if len(offset) not in (flame_model.VERTEX_COUNT, vertex_count):
        raise ValueError(f"static_offset has {len(offset)} vertices; FLAME with teeth has {vertex_count}")
    return np.pad(offset, ((0, vertex_count - len(offset)), (0, 0)))


def _clip(parameters: _Parameters, name: str) -> Clip:
    """What the file lacks stays at rest."""
    motion = parameters.motion()
    first, leading = next(iter(motion.items()))
    frames = len(np.atleast_2d(leading)) if first == "expr" else leading.size // _POSE_WIDTHS[first]
    if first != "expr" and leading.ndim > 1 and leading.shape[-1] not in (3, _POSE_WIDTHS[first]):
        raise ValueError(f"{first} has shape {leading.shape}, not {_POSE_WIDTHS[first]} values a frame")
    check_frames(name, frames)
    expressions = np.atleast_2d(motion.get("expr", np.zeros((frames, 0))))  # (T, up to 100)
    _, count = expressions.shape
    if frames == 0 or count > flame_model.EXPRESSION_COUNT:
        raise ValueError(f"{first} has shape {leading.shape}")

    def per_frame(key: str) -> Array:  # (T, joints, 3)
        values = motion.get(key, np.zeros((frames, _POSE_WIDTHS[key])))
        if values.size != frames * _POSE_WIDTHS[key]:
            raise ValueError(f"{key} has shape {values.shape}, and {first} has {frames} frames")
        return values.reshape(frames, -1, 3)

    rotations = [per_frame("rotation"), per_frame("neck_pose"), per_frame("jaw_pose"), per_frame("eyes_pose")]
    return Clip(
        name=name,
        fps=None,
        shape_weights=np.pad(expressions, ((0, 0), (0, flame_model.EXPRESSION_COUNT - count))),
        rotations=np.concatenate(rotations, axis=1),
        translations=np.pad(per_frame("translation"), ((0, 0), (0, len(flame_model.JOINT_NAMES) - 1), (0, 0))),
    )


FORMAT = Format(
    "a GaussianAvatars folder",
    ".ply",
    GaussianAvatarsFile,
    matches=partial(has_vertex_property, BINDING),
    precedence=2,
    file_names=(SPLATS_NAME, PARAMETERS_NAME),
)
