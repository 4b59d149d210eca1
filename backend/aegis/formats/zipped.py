"""A zip that holds one avatar file, as Luma's downloads do."""

import zipfile
from pathlib import Path, PureWindowsPath
from textwrap import shorten
from typing import IO

from aegis.avatar.avatar import Avatar
from aegis.avatar.extras import ColourCopies, Extra
from aegis.avatar.gaussians import Gaussians
from aegis.avatar.reshaping import Reshaping
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Array
from aegis.files.access import parsing
from aegis.formats.avatar_file import AvatarFile, FlameFiles, Format, Opener, split_ending
from aegis.formats.bundle import Bundle, BundleFile, base_name
from aegis.formats.flame import gaussian_avatars
from aegis.formats.lam import lam_file

_UNZIP = "Unzip it, and choose the avatar."


def zip_format(opener: Opener) -> Format:
    """The format of a zip around any file that `opener` opens."""
    return Format(
        name="a .zip of one avatar file",
        suffix=ZippedFile.suffix,
        open=lambda path, stream: ZippedFile(Bundle.unzip(path, stream), opener),
        matches=_holds_no_lam_avatar,
    )


def _holds_no_lam_avatar(path: Path, stream: IO[bytes]) -> bool:
    with parsing(path, "a zip archive"), zipfile.ZipFile(stream) as archive:
        names = {PureWindowsPath(name).name.lower() for name in archive.namelist()}
    return names.isdisjoint(lam_file.MAIN_FILES)


def _find_avatar_member(bundle: Bundle, suffixes: set[str]) -> zipfile.ZipInfo:
    """The one member with any of these suffixes. A zip with none or several is refused."""
    paths = {member: PureWindowsPath(member.filename) for member in bundle.members if not member.is_dir()}
    if any(path.name.lower() == gaussian_avatars.PARAMETERS_NAME for path in paths.values()):
        cause = f"{bundle.path} holds a GaussianAvatars folder, which is not read from a zip."
        raise InputError(Code.UNSUPPORTED, cause, _UNZIP)
    # macOS adds a file named ._NAME for each file that it zips.
    found = [member for member, path in paths.items() if path.suffix.lower() in suffixes and path.name[:2] != "._"]
    if not found:
        cause = f"{bundle.path} holds no avatar file, nor a LAM avatar's offset.ply."
        raise InputError(Code.NOT_AN_AVATAR, cause, _UNZIP)
    if len(found) > 1:
        listed = shorten(", ".join(member.filename for member in found), 120)
        raise InputError(Code.SEVERAL_AVATARS, f"{bundle.path} holds {len(found)} avatar files: {listed}.", _UNZIP)
    return found[0]


class ZippedFile(BundleFile):
    suffix = ".zip"

    def __init__(self, bundle: Bundle, opener: Opener) -> None:
        member = _find_avatar_member(bundle, set(opener.suffixes()) - {self.suffix})
        super().__init__(bundle, member)
        inner_path = bundle.path / base_name(member)
        self._inner = opener.open_contents(inner_path, bundle.members[member])
        self.kind = f"zipped {self._inner.kind}"
        self.mark = self._inner.mark
        self.warnings = self._inner.warnings
        self.colour_step = self._inner.colour_step
        self.has_room_for_mark = self._inner.has_room_for_mark

    def unzipped(self) -> AvatarFile:
        self._inner.inputs = self.inputs
        self._inner.mark = self.mark
        return self._inner

    def read(self, flame: FlameFiles) -> Avatar:
        return self._inner.read(flame)

    def stored_gaussians(self) -> Gaussians:
        return self._inner.stored_gaussians()

    def _set_shape(self, reshaping: Reshaping) -> None:
        self._inner._set_shape(reshaping)

    def extras(self, copies: ColourCopies) -> list[Extra]:
        return self._inner.extras(copies) + super().extras(copies)

    def strip_extras(self, copies: ColourCopies) -> None:
        self._inner.strip_extras(copies)
        super().strip_extras(copies)

    def strip_names(self) -> None:
        self._inner.strip_names()
        _, ending = split_ending(base_name(self._main))
        self._rename_members({self._main: f"avatar{ending.lower()}"})

    def drop_harmonics(self) -> None:
        self._inner.drop_harmonics()

    def with_rows(self, rows: Array) -> AvatarFile:
        self._inner = self._inner.with_rows(rows)
        return self

    def _changed_members(self, colours: Array) -> dict[zipfile.ZipInfo, bytes]:
        self._inner.mark = self.mark
        return {self._main: self._inner.recoloured(colours)[0]}
