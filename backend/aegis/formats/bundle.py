"""Avatars that are several files, zipped or side by side in a folder. A zip's members are never unpacked to disk."""

import copy
import io
import json
import logging
import zipfile
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath  # for members' names, which some tools write with backslashes
from typing import IO
from zipfile import ZipInfo

from aegis.avatar.extras import ColourCopies, Extra
from aegis.avatar.gaussians import SH_C0
from aegis.avatar.mask import Mask
from aegis.core.error_codes import Code
from aegis.core.errors import InputError, Message, Option
from aegis.core.types import Array
from aegis.files.access import parsing, read_stream, read_whole, write_atomically
from aegis.files.contents import holds_encoded_data, is_litter, is_plain_text
from aegis.files.limits import check_unpacked
from aegis.formats.avatar_file import AvatarFile
from aegis.formats.json_extras import may_show_a_face

log = logging.getLogger(__name__)

_LICENCES = ("LICENSE", "LICENCE", "COPYING", "NOTICE")


@dataclass(frozen=True)
class Bundle:
    path: Path  # the zip, or the folder
    members: dict[ZipInfo, bytes]
    loose_files: tuple[Path, ...] = ()  # that it was read from, if it is a folder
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
        members = {}
        if zip_folder:
            members[new_member(zip_folder)] = b""
        for path in files:
            members[new_member(zip_folder + path.name)] = read_whole(path)
        return cls(files[0].parent, members, tuple(files))

    def only_member(self, name: str, kind: str) -> ZipInfo:
        """The one member of this name, at any depth."""
        found = [member for member in self.members if base_name(member).lower() == name]
        if not found:
            raise InputError(
                Code.NOT_AN_AVATAR,
                f"{self.path} is not {kind}: it holds no {name}.",
                "Unzip other kinds of avatar first.",
            )
        if len(found) > 1:
            raise InputError(
                Code.SEVERAL_AVATARS, f"{self.path} holds {len(found)} avatars ({name}).", "Zip each one on its own."
            )
        return found[0]

    def beside(self, member: ZipInfo, name: str) -> ZipInfo | None:
        """The member of this name in the same folder as `member`."""
        wanted = PureWindowsPath(member.filename).parent / name
        return next((other for other in self.members if PureWindowsPath(other.filename) == wanted), None)


def new_member(name: str) -> ZipInfo:
    member = ZipInfo(name)
    member.compress_type = zipfile.ZIP_STORED if member.is_dir() else zipfile.ZIP_DEFLATED
    unix_mode = 0o40755 if member.is_dir() else 0o100644
    member.external_attr = unix_mode << 16
    return member


def base_name(member: ZipInfo) -> str:
    return PureWindowsPath(member.filename).name


def _comment_extra(comment: bytes) -> Extra:
    if holds_encoded_data(comment) or b"\0" in comment:
        return Extra.nameless("encoded data in a comment", "unchecked")
    return Extra(f'the comment "{comment.decode(errors="replace")}"', "a comment", "listed")


def _is_licence(name: PureWindowsPath) -> bool:
    return name.name.upper().startswith(_LICENCES)


def _is_harmless(name: PureWindowsPath, contents: bytes, copies: ColourCopies) -> bool:
    """Whether a member is a licence, empty, litter, or JSON without colours and pictures."""
    if _is_licence(name):
        return is_plain_text(contents)
    try:
        return not contents or is_litter(name, contents) or not may_show_a_face(json.loads(contents), copies)
    except (ValueError, RecursionError):
        return False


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
        self._bundle = bundle
        self._main = main
        self._avatar_members = {main}
        self.inputs = bundle.loose_files or (bundle.path,)

    @abstractmethod
    def _changed_members(self, colours: Array) -> dict[ZipInfo, bytes]:
        """The new contents of the members that change with these stored colours (N, 3)."""

    @property
    def name(self) -> str:
        return self._bundle.path.resolve().name if self._bundle.loose_files else super().name

    def extras(self, copies: ColourCopies) -> list[Extra]:
        comments = [self._bundle.comment, *(member.comment for member in self._bundle.members)]
        extras = [_comment_extra(comment) for comment in comments if comment]
        for member in self._unknown_members(copies):
            extras.append(Extra(f"the member {member.filename}", "an unknown member", "unchecked"))
        return extras

    def strip_extras(self, copies: ColourCopies) -> None:
        bundle = self._bundle
        unknown = self._unknown_members(copies)
        members = {member: contents for member, contents in bundle.members.items() if member not in unknown}
        for member in members:
            member.comment = b""
        self._bundle = replace(bundle, members=members, comment=b"")

    def _rename_members(self, names: Mapping[ZipInfo, str], folder: str = "") -> dict[ZipInfo, ZipInfo]:
        """Moves these members into `folder` under new names, and returns each one's new entry.

        Of the others, only those that may show a face stay, since stripping extras decides about those.
        """
        bundle = self._bundle
        rgb = SH_C0 * self.stored_gaussians().dc + 0.5
        unknown = [member for member in self._unknown_members(ColourCopies(rgb, rgb)) if member not in names]
        moved = {member: new_member(folder + names[member]) for member in bundle.members if member in names}
        for member in unknown:
            is_taken = any(base_name(new).lower() == base_name(member).lower() for new in moved.values())
            moved[member] = new_member(f"{folder}{len(moved) if is_taken else ''}{base_name(member)}")
        for member in bundle.members.keys() - moved.keys():
            if _is_licence(PureWindowsPath(member.filename)):
                cause = f"{base_name(member)} is left out, since a licence can name the owner."
                log.warning(Message(cause, "If its terms ask for it, hand it on, or use ", Option("keep_names"), "."))
        members = {new_member(folder): b""} if folder else {}
        members |= {new: bundle.members[old] for old, new in moved.items()}
        self._bundle = replace(bundle, members=members, comment=b"")
        self._main = moved[self._main]
        self._avatar_members = {moved[member] for member in self._avatar_members}
        return moved

    def _unknown_members(self, copies: ColourCopies) -> list[ZipInfo]:
        """The members that are neither part of the avatar nor known to be harmless."""
        return [
            member
            for member, contents in self._bundle.members.items()
            if member not in self._avatar_members
            and not _is_harmless(PureWindowsPath(member.filename), contents, copies)
        ]

    def recoloured(self, colours: Array) -> list[bytes]:
        return [zipped(self._bundle.members | self._changed_members(colours), self._bundle.comment)]

    def _writes_a_folder(self, output: Path) -> bool:
        return bool(self._bundle.loose_files) and output.suffix.lower() != self.suffix

    def targets(self, output: Path) -> list[Path]:
        if not self._writes_a_folder(output):
            return super().targets(output)
        names_main_file = output.name.lower() == base_name(self._main).lower()
        folder = output.parent if names_main_file else self._as_folder(output)
        return [folder / base_name(member) for member in self._bundle.members if not member.is_dir()]

    def write(self, mask: Mask, output: Path) -> None:
        if not self._writes_a_folder(output):
            return super().write(mask, output)
        self.check_output(output)
        file = self.reshaped(mask.reshaping)
        members = file._bundle.members | file._changed_members(mask.colours)
        files = [contents for member, contents in members.items() if not member.is_dir()]
        return write_atomically(dict(zip(self.targets(output), files)))
