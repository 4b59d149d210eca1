"""What every format provides: a `Format` that describes it, and an `AvatarFile` for an opened avatar."""

import copy
import filecmp
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal, Self

import numpy as np

from aegis.avatar.avatar import Avatar
from aegis.avatar.extras import ColourCopies, Extra
from aegis.avatar.gaussians import USUAL_SH_DEGREE, Gaussians
from aegis.avatar.mark import Mark
from aegis.avatar.mask import Mask
from aegis.avatar.reshaping import Reshaping
from aegis.avatar.rig import Clip, Rig
from aegis.core.error_codes import Code
from aegis.core.errors import InputError, ShellHint
from aegis.core.types import Array
from aegis.files.access import check_output, write_atomically

# Two avatars with equal opacities count as one if these are varied enough, or if enough Gaussians coincide.
_MIN_DISTINCT_OPACITIES = 16
_MIN_SHARE_UNMOVED = 0.05


def split_ending(name: str) -> tuple[str, str]:
    """A file's stem, and the ending that chooses its format."""
    start = name.lower().rfind(".compressed.ply" if name.lower().endswith(".compressed.ply") else ".")
    return name[:start], name[start:]


@dataclass(frozen=True)
class Format:
    """How to recognise, open and write one format. registry.py lists them."""

    name: str  # as messages list it
    suffix: str
    open: Callable[[Path, IO[bytes]], "AvatarFile"]
    encode: Callable[[Gaussians], bytes] | None = None  # if avatars can be converted to it
    max_sh_degree: int = USUAL_SH_DEGREE  # that `encode` takes

    # For formats that share a suffix:
    matches: Callable[[Path, IO[bytes]], bool] | None = None  # tells from a file's start whether it is one
    infix: str = ""  # stands before the suffix in an output's name to ask for this format

    # For formats that may be several files in a folder:
    find_in_folder: Callable[[Path], Path | None] | None = None  # the main file, by names alone
    open_unpacked: Callable[[Path], "AvatarFile | None"] | None = None  # from one of the files; None if it is not one
    file_names: tuple[str, ...] = ()  # those that it is written as, the main one first

    @property
    def ending(self) -> str:
        return self.infix + self.suffix


@dataclass(frozen=True)
class Opener:
    """Opens avatars of any format. The registry passes one to what needs it, such as a zip for its member."""

    suffixes: Callable[[], tuple[str, ...]]
    open_avatar: Callable[[Path], "AvatarFile"]
    open_contents: Callable[[Path, bytes], "AvatarFile"]


@dataclass(frozen=True)
class FlameFiles:
    """What users bring for avatars bound to FLAME."""

    model: Path | None = None


class AvatarFile(ABC):
    """An avatar's files in memory, which can be written again with a mask and nothing else changed."""

    kind: str
    suffix: str  # of an output; empty for a folder
    inputs: tuple[Path, ...]
    colour_step: str | None = None  # in words, where the format rounds colours
    mark: Mark | None = None  # as it was read, and as it will be written
    has_room_for_mark = True
    trim: Array | None = None  # (N,) the share of its opacity that each Gaussian is written with
    rig_kind: Literal["arkit", "flame"] | None = None  # by its shapes
    warnings: Sequence[str] = ()  # about how it is read
    was_misread = False  # whether 0.2.0 gave it another shape or other opacities, which a .blend may still show

    # Set by the registry:
    opener: Opener
    format: Format | None = None  # None for the loose files of a LAM or SOG folder
    named_by_folder = False

    @property
    def name(self) -> str:
        first = self.inputs[0].absolute()
        if not self.suffix:
            return first.parent.name
        return first.stem.removesuffix(".compressed")

    @abstractmethod
    def read(self, flame: FlameFiles) -> Avatar: ...

    @abstractmethod
    def recoloured(self, colours: Array) -> list[bytes]:
        """The contents of the files that `targets` names, with these stored colours (N, 3)."""

    def _set_shape(self, reshaping: Reshaping) -> None:
        """Replaces the geometry, and all other data that reveals it."""
        raise InputError(Code.UNSUPPORTED, f"A {self.kind} cannot be reshaped.", "Convert it to a .ply first.")

    def reshaped(self, reshaping: Reshaping | None) -> Self:
        """A copy in the new shape, which holds nothing of the old one."""
        if reshaping is None:
            return self
        changed = copy.deepcopy(self)
        changed._set_shape(reshaping)
        return changed

    def set_performance(self, performance: Clip, rig: Rig, clips: Sequence[Clip]) -> bool:
        """Stores what the avatar is to play. Returns False, and changes nothing, if its own `clips` play just that."""
        raise InputError(Code.UNSUPPORTED, f"A {self.kind} holds no animation.")

    def extras(self, copies: ColourCopies) -> list[Extra]:
        """What the file holds besides its Gaussians and its rig."""
        return []

    def strip_extras(self, copies: ColourCopies) -> None:  # noqa: B027 (a format may have no room for any)
        """Drops everything that `extras` lists, except small SPZ extensions."""

    def strip_names(self) -> None:  # noqa: B027 (a format may have no room for any)
        """Drops or replaces the comments, names and metadata that readers can do without."""

    def without_names(self) -> Self:
        changed = copy.deepcopy(self)
        changed.strip_names()
        return changed

    def drop_harmonics(self) -> None:
        """Removes the view-dependent colours. Where readers count on their place in the file, they become zeros."""
        raise InputError(Code.UNSUPPORTED, f"A {self.kind} has no view-dependent colours to remove.")

    def with_rows(self, rows: Array) -> "AvatarFile":  # (N,) bool
        """The file with only these Gaussians. This one is not to be used afterwards."""
        return self._encoded_anew(self.read(FlameFiles()).gaussians.subset(rows))

    def trimmed(self, shares: Array, mask: Mask) -> tuple["AvatarFile", Array]:  # (N,) -> (M, 3)
        """A copy whose Gaussians keep these shares of their opacities, and the mask's colours as it stores them.

        Those with no share are left out, and the others keep their order.
        """
        gaussians = self.read(FlameFiles()).gaussians.with_dc(mask.dc)
        smaller = self._encoded_anew(gaussians.faded(shares).subset(shares > 0))
        return smaller, smaller.read(FlameFiles()).colours

    def _encode(self, gaussians: Gaussians) -> bytes:
        if not (self.format and self.format.encode):
            cause = f"Gaussians cannot be removed from a {self.kind}."
            raise InputError(Code.UNSUPPORTED, cause, "Convert it to a .ply first, or export each head by itself.")
        return self.format.encode(gaussians)

    def _encoded_anew(self, gaussians: Gaussians) -> "AvatarFile":
        smaller = self.opener.open_contents(self.inputs[0].with_suffix(self.suffix), self._encode(gaussians))
        smaller.inputs = self.inputs
        smaller.mark = self.mark
        return smaller

    def unzipped(self) -> "AvatarFile":
        """The avatar without a zip that only wraps it. This one is not to be used afterwards."""
        return self

    def stored_gaussians(self) -> Gaussians:
        """The Gaussians as the file stores them. They identify the avatar without its rig being read."""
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

    def labelled(self, output: Path, label: str) -> Path:
        """The output NAME.EXT as NAME.label.EXT. An avatar of several files gets a folder NAME.label to itself."""
        targets = self.targets(output)
        if output not in targets:
            folder = output if output.name not in ("", "..") else output.resolve()
            return folder.with_name(f"{folder.name}.{label}")
        stem, ending = split_ending(output.name)
        return output.with_name(f"{stem}.{label}{ending if len(targets) == 1 else ''}")

    def _as_folder(self, output: Path) -> Path:
        """Returns `output`, after checking that it is not named like an avatar file."""
        if output.suffix.lower() in self.opener.suffixes():
            raise InputError(
                Code.WRONG_SUFFIX,
                f"This avatar is written as a folder, not as a {output.suffix} file.",
                "Name a folder.",
            )
        return output

    def check_output(self, output: Path) -> None:
        """Refuses an output that cannot be written, or that would replace an input or another avatar's files.

        A file that `output` names directly may belong to another avatar, since the user chose it.
        """
        main, *side_files = self.targets(output)
        for target in (main, *side_files):
            check_output(target, self.inputs)
        replaced = [target for target in side_files if target.exists() and not self._equals_an_input(target)]
        if main != output and main.exists():
            replaced.insert(0, main)
        if replaced and not self.is_same_avatar(main):
            raise InputError(
                Code.WOULD_OVERWRITE,
                f"{replaced[0]} belongs to another avatar and would be replaced.",
                "Choose another folder.",
            )

    def _equals_an_input(self, path: Path) -> bool:
        """Whether the file has the name and the bytes of one of this avatar's."""
        inputs = {source.name.lower(): source for source in self.inputs}
        source = inputs.get(path.name.lower())
        return source is not None and source.is_file() and filecmp.cmp(source, path, shallow=False)

    def is_same_avatar(self, path: Path) -> bool:
        """Whether the avatar there is this one recoloured, reshaped, trimmed or posed, such as an earlier mask."""
        try:
            own = self.stored_gaussians()
            other = self.opener.open_avatar(path).stored_gaussians()
        except InputError:
            return False
        if np.array_equal(own.means, other.means):
            return True
        if len(own) != len(other):  # one is trimmed
            own_rows, other_rows = (np.hstack([each.means, each.scales], dtype=np.float32) for each in (own, other))
            shared = np.intersect1d(own_rows.view("V24"), other_rows.view("V24"))
            return len(shared) > _MIN_SHARE_UNMOVED * min(len(own), len(other))
        # Reshaping leaves the opacities alone, and the back of the head. A compact format may sort a pose's rows anew.
        if not np.array_equal(np.sort(own.opacities), np.sort(other.opacities)):
            return False
        if len(np.unique(own.opacities)) >= _MIN_DISTINCT_OPACITIES:
            return True
        return (own.means == other.means).all(axis=1).mean() > _MIN_SHARE_UNMOVED

    def write(self, mask: Mask, output: Path) -> None:
        self.check_output(output)
        file: AvatarFile = self.reshaped(mask.reshaping)
        colours = mask.colours
        if self.trim is not None:
            file, colours = file.trimmed(self.trim, mask)
        write_atomically(dict(zip(self.targets(output), file.recoloured(colours))))
