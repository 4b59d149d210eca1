"""GaussianAvatars: point_cloud.ply, bound to FLAME's triangles, with flame_param.npz beside it."""

import io
import zipfile
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from aegis.avatar import flame as flame_model
from aegis.avatar.avatar import Avatar, Rigging
from aegis.avatar.binding import Binding
from aegis.avatar.extras import ColourCopies, Extra
from aegis.avatar.gaussians import SH_CODING
from aegis.avatar.reshaping import Reshaping, private_random
from aegis.avatar.rig import Clip, Rig
from aegis.core.error_codes import Code
from aegis.core.errors import InputError, Option
from aegis.core.types import Array
from aegis.files.access import find_file, parsing, read_whole
from aegis.formats.avatar_file import FlameFiles, Format
from aegis.formats.bundle import Bundle, new_member, zipped
from aegis.formats.flame.motion import MOTION_KEYS, OWNERS_KEYS, RATE_KEY, motion_arrays, own_motion
from aegis.formats.flame.npz import Npz
from aegis.formats.ply.columns import BINDING
from aegis.formats.ply.dialect import Dialect
from aegis.formats.ply.elements import has_vertex_property
from aegis.formats.ply.ply_file import SPLATS_NAME, TableFile

PARAMETERS_NAME = "flame_param.npz"
FLAME_SITE = "https://flame.is.tue.mpg.de"

_LARGEST_HARMLESS_MEMBER = 1024  # bytes


class GaussianAvatarsFile(TableFile):
    kind = "GaussianAvatars folder"
    suffix = ""
    rig_kind = "flame"

    def __init__(self, path: Path, stream: IO[bytes]) -> None:
        super().__init__(path, stream, Dialect())
        parameters_path = find_file(path.parent, PARAMETERS_NAME)
        if parameters_path is None:
            raise InputError(
                Code.MISSING_PART,
                f"{path} is bound to a FLAME rig.",
                f"Put the {PARAMETERS_NAME} of its training run beside it.",
            )
        self.inputs = (path, parameters_path)
        self._parameters_path = parameters_path
        self._parameters = read_whole(parameters_path)

    def _open_parameters(self) -> Npz:
        return Npz(self._parameters_path, self._parameters)

    def _parameter_members(self, without: Collection[str]) -> dict[zipfile.ZipInfo, bytes]:
        members = Bundle.unzip(self._parameters_path, io.BytesIO(self._parameters)).members
        return {member: contents for member, contents in members.items() if member.filename not in without}

    def read(self, flame: FlameFiles) -> Avatar:
        from aegis.formats.flame.pickles import read_flame_model  # loads SciPy

        if flame.model is None:
            raise InputError(
                Code.NEEDS_FLAME,
                "This avatar is bound to the FLAME model, which may not be redistributed.",
                f"Get flame2023.pkl from {FLAME_SITE} and name it with ",
                Option("flame"),
                ".",
            )
        model = read_flame_model(flame.model).with_teeth()
        with parsing(self._parameters_path, "FLAME parameters"):
            parameters = self._open_parameters()
            identity = parameters.finite("shape").ravel()
            if len(identity) > flame_model.SHAPE_COUNT:
                raise ValueError(f"shape has {len(identity)} values; FLAME has {flame_model.SHAPE_COUNT}")
            rig = model.rig(identity, _static_offset(parameters, len(model.template)))
            clip = own_motion(parameters)

        index = self._table.numbers(self._table.columns.binding)[:, 0]
        if ((index < 0) | (index >= len(rig.triangles)) | (index % 1 != 0)).any():
            raise InputError(
                Code.PARTS_DO_NOT_FIT,
                f"{self._table.name} binds Gaussians to triangles {index.min():g} to {index.max():g}, but FLAME with "
                f"teeth has the triangles 0 to {len(rig.triangles) - 1}.",
                "It is damaged, or was trained on another mesh. Bake it to a plain PLY in the tool that made it.",
            )
        binding = Binding("triangle", index.astype(np.int64), self._table.gaussians())
        # Reshaping stores a stranger's shape parameters, and all the rest of the mesh as static offsets.
        self._stranger = private_random(binding.local).normal(size=len(identity)).astype(np.float32)
        self._strangers_mesh = model.template + model.shape_directions[:, :, : len(identity)] @ self._stranger
        rigging = Rigging(rig, binding, (clip,))
        return Avatar(binding.apply(rig, rig.rest_pose()), self._table.colours(), SH_CODING, rigging)

    def _set_shape(self, reshaping: Reshaping) -> None:
        assert reshaping.rigging
        super()._set_shape(reshaping)
        old_shape = self._open_parameters().finite("shape").shape
        offsets = (reshaping.rigging.rig.vertices - self._strangers_mesh).astype(np.float32)
        self._set_parameters({"shape": self._stranger.reshape(old_shape), "static_offset": offsets[None]})

    def set_performance(self, performance: Clip, rig: Rig, clips: Sequence[Clip]) -> bool:
        (own,) = clips
        if performance.shapes_play_like(own) and performance.joints_play_like(own):
            return False
        arrays = motion_arrays(performance, rig) | {RATE_KEY: np.array(performance.fps)}
        if "dynamic_offset" in self._open_parameters():  # it is unused, but GaussianAvatars reads a row for each frame
            arrays["dynamic_offset"] = np.broadcast_to(np.float32(0), (len(performance), *rig.vertices.shape))
        self._set_parameters(arrays)
        return True

    def _set_parameters(self, arrays: Mapping[str, Array]) -> None:
        members = self._parameter_members(without=[f"{key}.npy" for key in arrays])
        for key, values in arrays.items():
            buffer = io.BytesIO()
            np.save(buffer, values.astype(np.float32, copy=False))
            members[new_member(f"{key}.npy")] = buffer.getvalue()
        self._parameters = zipped(members)

    def targets(self, output: Path) -> list[Path]:
        splats = output if output.suffix.lower() == ".ply" else self._as_folder(output) / SPLATS_NAME
        return [splats, splats.with_name(PARAMETERS_NAME)]

    def check_output(self, output: Path) -> None:
        parameters = self.targets(output)[1].resolve()
        if parameters == self._parameters_path.resolve():
            raise InputError(
                Code.WOULD_OVERWRITE,
                f"{output} is in the avatar's own folder, which is never overwritten.",
                "Choose another.",
            )
        super().check_output(output)

    def extras(self, copies: ColourCopies) -> list[Extra]:
        with parsing(self._parameters_path, "FLAME parameters"):
            unknown = _unknown_members(self._open_parameters())
        in_reports = f"an unknown array in {PARAMETERS_NAME}"
        extras = [Extra(f"{name} in {PARAMETERS_NAME}", in_reports, "unchecked") for name in unknown]
        return super().extras(copies) + extras

    def strip_extras(self, copies: ColourCopies) -> None:
        super().strip_extras(copies)
        with parsing(self._parameters_path, "FLAME parameters"):
            unknown = _unknown_members(self._open_parameters())
            if unknown:
                self._parameters = zipped(self._parameter_members(without=unknown))

    def strip_names(self) -> None:
        super().strip_names()
        with parsing(self._parameters_path, "FLAME parameters"):
            parameters = self._open_parameters()
            kept = {*_unknown_members(parameters), *(f"{key}.npy" for key in (*MOTION_KEYS, *OWNERS_KEYS, RATE_KEY))}
            if parameters.comment or any(
                member.comment or member.filename not in kept for member in parameters.members
            ):
                members = self._parameter_members(without={member.filename for member in parameters.members} - kept)
                self._parameters = zipped({new_member(member.filename): data for member, data in members.items()})

    def recoloured(self, colours: Array) -> list[bytes]:
        return [self._table.recoloured(colours, self.mark), self._parameters]


def _unknown_members(parameters: Npz) -> list[str]:
    """The names of the members that GaussianAvatars does not write, and that are large enough for a picture."""
    large = (member.filename for member in parameters.members if member.file_size > _LARGEST_HARMLESS_MEMBER)
    return [name for name in large if name.removesuffix(".npy") not in (*MOTION_KEYS, *OWNERS_KEYS)]


def _static_offset(parameters: Npz, vertex_count: int) -> Array:  # (V, 3)
    if "static_offset" not in parameters:
        return np.zeros((vertex_count, 3))
    offset = parameters.finite("static_offset").reshape(-1, 3)
    if len(offset) not in (flame_model.VERTEX_COUNT, vertex_count):
        raise ValueError(f"static_offset has {len(offset)} vertices; FLAME with teeth has {vertex_count}")
    return np.pad(offset, ((0, vertex_count - len(offset)), (0, 0)))


FORMAT = Format(
    name="a GaussianAvatars folder",
    suffix=".ply",
    open=GaussianAvatarsFile,
    matches=partial(has_vertex_property, BINDING),
    file_names=(SPLATS_NAME, PARAMETERS_NAME),
)
