"""Avatars that are several files, zipped or side by side in a folder. A zip's members are never unpacked to disk."""

import copy
import io
import logging
import zipfile
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath  # for members' names, which some tools write with backslashes
from typing import IO
from zipfile import ZipInfo

from aegis.avatar.mask import Mask
from aegis.common import Array
from aegis.errors import InputError
from aegis.files.access import parsing, read_stream, read_whole, write_atomically
from aegis.files.footage import FOOTAGE_SUFFIXES
from aegis.files.limits import check_unpacked
from aegis.formats.avatar_file import AvatarFile
from aegis.formats.registry import suffixes

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Bundle:
    path: Path  # the zip, or the folder
    members: dict[ZipInfo, bytes]
    loose_files: tuple[Path, ...] = ()  # of a folder
    comment: bytes = b""

    @classmethod
    def unzip(cls, path: Path, stream: IO[bytes]) -> "Bundle":
        contents = read_stream(path, stream)
        with parsing(path, "a zip archive"), zipfile.ZipFile(io.BytesIO(contents)) as archive:
            check_unpacked(path, sum(member.file_size for member in archive.infolist()))
            # Asking for the declared size keeps a member that lies about it from being unpacked whole.
            members = {member: archive.open(member).read(member.file_size) for member in archive.infolist()}
            return cls(path, members, comment=archive.comment)

    @classmethod
    def gather(cls, files: Sequence[Path], zip_folder: str = "") -> "Bundle":
        """Reads files of one folder. If they are zipped later, they go into `zip_folder`."""
        check_unpacked(files[0].parent, sum(path.stat().st_size for path in files))
        members = {ZipInfo(zip_folder): b""} if zip_folder else {}
        members |= {ZipInfo(zip_folder + path.name): read_whole(path) for path in files}
        for member in members:
            member.compress_type = zipfile.ZIP_DEFLATED if member.filename != zip_folder else zipfile.ZIP_STORED
            member.external_attr = (0o40755 if member.is_dir() else 0o100644) << 16
        return cls(files[0].parent, members, tuple(files))

    def only(self, name: str, kind: str) -> ZipInfo:
        """The one member of this name, at any depth."""
        found = [member for member in self.members if PureWindowsPath(member.filename).name.lower() == name]
        if not found:
            raise InputError(f"{self.path} is not {kind}: it holds no {name}.", "Unzip other kinds of avatar first.")
        if len(found) > 1:
            raise InputError(f"{self.path} holds {len(found)} avatars ({name}).", "Zip each one on its own.")
        return found[0]

    def beside(self, member: ZipInfo, name: str) -> ZipInfo | None:
        wanted = PureWindowsPath(member.filename).parent / name
        return next((other for other in self.members if PureWindowsPath(other.filename) == wanted), None)


def zipped(members: Mapping[ZipInfo, bytes], comment: bytes = b"") -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.comment = comment
        for member, contents in members.items():
            archive.writestr(copy.copy(member), contents)
    return buffer.getvalue()


class BundleFile(AvatarFile):
    """An avatar of several files. One from a folder is written as a folder, unless the output has the zip's suffix."""

    def __init__(self, bundle: Bundle, main: ZipInfo) -> None:
        self._bundle, self._main = bundle, main
        self._own = {main}  # the members that make up the avatar
        self.inputs = bundle.loose_files or (bundle.path,)

    @abstractmethod
    def _changed_members(self, colours: Array) -> dict[ZipInfo, bytes]: ...

    @property
    def name(self) -> str:
        return self._bundle.path.resolve().name if self._bundle.loose_files else super().name

    def recoloured(self, colours: Array) -> list[bytes]:
        may_show_the_face = suffixes() + FOOTAGE_SUFFIXES
        for member in self._bundle.members:
            name = PureWindowsPath(member.filename)
            if member not in self._own and name.suffix.lower() in may_show_the_face and not name.name.startswith("._"):
                log.warning(f"{member.filename} is kept in the zip unmasked. If it shows the face, remove it.")
        return [zipped(self._bundle.members | self._changed_members(colours), self._bundle.comment)]

    def _is_folder(self, output: Path) -> bool:
        return bool(self._bundle.loose_files) and output.suffix.lower() != self.suffix

    def targets(self, output: Path) -> list[Path]:
        if not self._is_folder(output):
            return super().targets(output)
        names_main = output.name.lower() == PureWindowsPath(self._main.filename).name.lower()
        folder = output.parent if names_main else self._as_folder(output)
        return [folder / path.name for path in self._bundle.loose_files]

    def write(self, mask: Mask, output: Path) -> None:
        if not self._is_folder(output):
            return super().write(mask, output)
        self.check_output(output)
        members = self._bundle.members | self._changed_members(mask.colours)
        files = [contents for member, contents in members.items() if not member.is_dir()]
        return write_atomically(dict(zip(self.targets(output), files)))
