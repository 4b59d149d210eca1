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
from aegis.formats.avatar_file import AvatarFile, FlameFiles
from aegis.formats.bundle import Bundle, BundleFile
from aegis.formats.flame import gaussian_avatars
from aegis.formats.lam import lam_file
from aegis.formats.registry import Format, open_contents, suffixes

_UNZIP = "Unzip it, and choose the avatar."


def _names(path: Path, stream: IO[bytes]) -> set[str]:
    with parsing(path, "a zip archive"), zipfile.ZipFile(stream) as archive:
        return {PureWindowsPath(name).name.lower() for name in archive.namelist()}


class ZippedFile(BundleFile):
    suffix = ".zip"

    def __init__(self, bundle: Bundle) -> None:
        names = {member: PureWindowsPath(member.filename) for member in bundle.members if not member.is_dir()}
        found = [
            member
            for member, name in names.items()
            if name.suffix.lower() in set(suffixes()) - {self.suffix} and not name.name.startswith("._")
        ]
        if any(name.name.lower() == gaussian_avatars.PARAMETERS_NAME for name in names.values()):
            raise InputError(
                Code.UNSUPPORTED, f"{bundle.path} holds a GaussianAvatars folder, which is not read from a zip.", _UNZIP
            )
        if len(found) != 1:
            listed = shorten(", ".join(member.filename for member in found), 120)
            cause = f"{len(found)} avatar files: {listed}" if found else "no avatar file, nor a LAM avatar's offset.ply"
            raise InputError(Code.SEVERAL_AVATARS, f"{bundle.path} holds {cause}.", _UNZIP)
        super().__init__(bundle, found[0])
        self._inner = inner = open_contents(bundle.path / names[self._main].name, bundle.members[self._main])
        self.kind, self.mark, self.warnings = f"zipped {inner.kind}", inner.mark, inner.warnings
        self.colour_step, self.has_room_for_mark = inner.colour_step, inner.has_room_for_mark

    def unzipped(self) -> AvatarFile:
        self._inner.inputs, self._inner.mark = self.inputs, self.mark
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

    def with_rows(self, rows: Array) -> AvatarFile:
        self._inner = self._inner.with_rows(rows)
        return self

    def _changed_members(self, colours: Array) -> dict[zipfile.ZipInfo, bytes]:
        self._inner.mark = self.mark
        return {self._main: self._inner.recoloured(colours)[0]}


FORMAT = Format(
    "a .zip of one avatar file",
    ZippedFile.suffix,
    lambda path, stream: ZippedFile(Bundle.unzip(path, stream)),
    matches=lambda path, stream: _names(path, stream).isdisjoint(lam_file.MAIN_FILES),
    precedence=1,
)
