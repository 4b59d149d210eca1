"""LAM avatars: a zip with offset.ply, whose rows follow the vertices of skin.glb."""

import copy
import io
import logging
import tempfile
import zipfile
from pathlib import Path, PureWindowsPath  # for members' names, which some tools write with backslashes

import numpy as np

from aegis.avatar.avatar import Avatar, Rigging
from aegis.avatar.binding import Binding
from aegis.avatar.gaussians import RGB_CODING
from aegis.avatar.rig import Clip
from aegis.common import Array
from aegis.errors import InputError
from aegis.formats.avatar_file import AvatarFile, FlameFiles
from aegis.formats.files import parsing
from aegis.formats.lam_rig import LamSkin
from aegis.formats.ply import SplatTable

log = logging.getLogger(__name__)

MAX_UNPACKED_BYTES = 2 << 30
_MAY_SHOW_THE_FACE = {".jpg", ".jpeg", ".png", ".webp", ".mp4", ".mov", ".ply"}


class LamFile(AvatarFile):
    kind = "LAM zip"
    suffix = ".zip"

    def __init__(self, path: Path) -> None:
        self.inputs = (path,)
        self._path = path
        with parsing(path, "a zip archive"), zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"{path} unpacks to more than {MAX_UNPACKED_BYTES >> 30} GB, the limit for an avatar.")
            self._members = {member: archive.read(member) for member in archive.infolist()}
            self._comment = archive.comment
        splats = [member for member in self._members if PureWindowsPath(member.filename).name == "offset.ply"]
        if not splats:
            raise InputError(f"{path} is not a LAM avatar: it holds no offset.ply. Unzip other kinds of avatar first.")
        if len(splats) > 1:
            raise InputError(f"{path} holds {len(splats)} avatars (offset.ply). Zip each one on its own.")
        self._splats = splats[0]
        # plyfile maps a file at once, but reads bytes in memory row by row.
        with tempfile.TemporaryFile() as file:
            file.write(self._members[self._splats])
            file.seek(0)
            self._table = SplatTable(file, f"offset.ply in {path}")

    def _sibling(self, name: str) -> bytes | None:
        wanted = PureWindowsPath(self._splats.filename).with_name(name)
        return next(
            (data for member, data in self._members.items() if PureWindowsPath(member.filename) == wanted), None
        )

    def read(self, flame: FlameFiles) -> Avatar:
        skin_glb = self._sibling("skin.glb")
        if skin_glb is None:
            raise InputError(f"{self._path} has no skin.glb beside offset.ply, so its Gaussians cannot be placed.")
        with parsing(f"skin.glb in {self._path}", "a skinned glTF mesh"):
            skin = LamSkin(skin_glb)
        rig = skin.rig
        if len(rig.vertices) != len(self._table):
            raise InputError(
                f"{self._path}: offset.ply has {len(self._table)} Gaussians and skin.glb {len(rig.vertices)} vertices. "
                "They must come from the same avatar."
            )
        binding = Binding("vertex", np.arange(len(self._table)), self._table.gaussians(RGB_CODING))
        rigging = Rigging(rig, binding, self._clips(skin))
        return Avatar(binding.apply(rig, rig.rest_pose()), self._table.colours(), RGB_CODING, rigging)

    def _clips(self, skin: LamSkin) -> tuple[Clip, ...]:
        clips = []
        if (face := self._sibling("bsData.json")) is not None:
            with parsing(f"bsData.json in {self._path}", "a recording of ARKit weights"):
                clips.append(skin.face_clip(face))
        if (body := self._sibling("animation.glb")) is not None:
            with parsing(f"animation.glb in {self._path}", "a glTF animation"):
                clips += skin.skeletal_clips(body)
        return tuple(clips)

    def recoloured(self, colours: Array) -> list[bytes]:
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.comment = self._comment
            for member, data in self._members.items():
                name = PureWindowsPath(member.filename)
                if member is self._splats:
                    data = self._table.recoloured(colours)
                elif name.suffix.lower() in _MAY_SHOW_THE_FACE and not name.name.startswith("._"):
                    log.warning(f"{member.filename} is kept in the zip unmasked. If it shows the face, remove it.")
                archive.writestr(copy.copy(member), data)
        return [buffer.getvalue()]
