"""The base class of an opened avatar, in any format."""

import copy
import filecmp
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from aegis.avatar.avatar import Avatar
from aegis.avatar.extras import ColourCopies, Extra
from aegis.avatar.gaussians import Gaussians
from aegis.avatar.mark import Mark
from aegis.avatar.mask import Mask
from aegis.avatar.reshaping import Reshaping
from aegis.core.error_codes import Code
from aegis.core.errors import InputError, ShellHint
from aegis.core.types import Array
from aegis.files.access import check_output, write_atomically
from aegis.formats.registry import Format, open_avatar, open_contents, suffixes

_FEWEST_TELLING_OPACITIES, _LEAST_SHARE_IN_PLACE = 16, 0.05


@dataclass(frozen=True)
class FlameFiles:
    """The files that users bring for avatars bound to FLAME."""

    model: Path | None = None
    motion: Path | None = None


class AvatarFile(ABC):
    """An avatar's files in memory, which can be written again with a mask and nothing else changed."""

    kind: str
    suffix: str  # of an output; empty for a folder
    inputs: tuple[Path, ...]
    colour_step: str | None = None  # in words, where the format rounds colours
    mark: Mark | None = None  # as it was read, and as it will be written
    has_room_for_mark = True
    warnings: Sequence[str] = ()  # about how it is read
    was_misread = False  # whether 0.2.0 gave it another shape or other opacities, which a .blend may still show
    # Set by the registry, for an avatar that it opened from one file.
    format: Format | None = None
    named_by_folder = False

    @property
    def name(self) -> str:
        first = self.inputs[0].absolute()
        return first.stem.removesuffix(".compressed") if self.suffix else first.parent.name

    @abstractmethod
    def read(self, flame: FlameFiles) -> Avatar: ...

    @abstractmethod
    def recoloured(self, colours: Array) -> list[bytes]:
        """The contents of the files that `targets` names, with these stored colours (N, 3)."""

    def _set_shape(self, reshaping: Reshaping) -> None:
        """Replaces the geometry, and whatever else tells of it."""
        raise InputError(Code.UNSUPPORTED, f"A {self.kind} cannot be reshaped.", "Convert it to a .ply first.")

    def reshaped(self, reshaping: Reshaping | None) -> Self:
        """A copy in the new shape, which holds nothing of the old one."""
        if reshaping is None:
            return self
        changed = copy.deepcopy(self)
        changed._set_shape(reshaping)
        return changed

    def extras(self, copies: ColourCopies) -> list[Extra]:
        """What the file holds besides its Gaussians and its rig."""
        return []

    def strip_extras(self, copies: ColourCopies) -> None:  # noqa: B027 (a format may have no room for any)
        """Leaves out of what is written all that `extras` names, but for small SPZ extensions."""

    def with_rows(self, rows: Array) -> "AvatarFile":  # (N,) bool
        """The file with only these Gaussians. This one is not to be used afterwards."""
        if not (self.format and self.format.encode):
            cause = f"Gaussians cannot be removed from a {self.kind}."
            raise InputError(Code.UNSUPPORTED, cause, "Convert it to a .ply first, or export each head by itself.")
        contents = self.format.encode(self.read(FlameFiles()).gaussians.subset(rows))
        smaller = open_contents(self.inputs[0].with_suffix(self.suffix), contents)
        smaller.inputs, smaller.mark = self.inputs, self.mark
        return smaller

    def unzipped(self) -> "AvatarFile":
        """The avatar without a zip that only wraps it. This one is not to be used afterwards."""
        return self

    def stored_gaussians(self) -> Gaussians:
        """The Gaussians as the file stores them, which tell one avatar from another without a rig."""
        return self.read(FlameFiles()).gaussians

    def targets(self, output: Path) -> list[Path]:
        """The files that writing to `output` makes, the main one first."""
        if output.suffix.lower() != self.suffix:
            raise InputError(
                Code.WRONG_SUFFIX,
                f"The output keeps the input's format ({self.kind}), so its name must end in {self.suffix}.",
                ShellHint("For another format, use `aegis convert` first."),
            )
        return [output]

    def _as_folder(self, output: Path) -> Path:
        if output.suffix.lower() in suffixes():
            raise InputError(
                Code.WRONG_SUFFIX,
                f"This avatar is written as a folder, not as a {output.suffix} file.",
                "Name a folder.",
            )
        return output

    def check_output(self, output: Path) -> None:
        """Also refuses to replace another avatar's files, unless `output` names the very file."""
        main, *others = self.targets(output)
        for target in (main, *others):
            check_output(target, self.inputs)
        foreign = [main] if main != output and main.exists() else []
        inputs = {path.name.lower(): path for path in self.inputs}
        for target in others:
            source = inputs.get(target.name.lower())
            if target.exists() and not (source and source.is_file() and filecmp.cmp(source, target, shallow=False)):
                foreign.append(target)
        if foreign and not self._is_copy(main):
            raise InputError(
                Code.WOULD_OVERWRITE,
                f"{foreign[0]} belongs to another avatar and would be replaced.",
                "Choose another folder.",
            )

    def _is_copy(self, path: Path) -> bool:
        """Whether the avatar there is this one in other colours or reshaped, such as an earlier mask."""
        try:
            own, other = self.stored_gaussians(), open_avatar(path).stored_gaussians()
        except InputError:
            return False
        if np.array_equal(own.means, other.means):
            return True
        # Reshaping leaves the opacities alone, and the back of the head.
        return np.array_equal(own.opacities, other.opacities) and (
            len(np.unique(own.opacities)) >= _FEWEST_TELLING_OPACITIES
            or (own.means == other.means).all(axis=1).mean() > _LEAST_SHARE_IN_PLACE
        )

    def write(self, mask: Mask, output: Path) -> None:
        self.check_output(output)
        write_atomically(dict(zip(self.targets(output), self.reshaped(mask.reshaping).recoloured(mask.colours))))
