"""The base class of an opened avatar, in any format."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from aegis.avatar.avatar import Avatar
from aegis.avatar.mask import Mask
from aegis.common import Array
from aegis.errors import InputError, ShellHint
from aegis.files.access import check_output, write_atomically
from aegis.formats.registry import Format, suffixes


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

    def targets(self, output: Path) -> list[Path]:
        """The files that writing to `output` makes, the main one first."""
        if output.suffix.lower() != self.suffix:
            raise InputError(
                f"The output keeps the input's format ({self.kind}), so its name must end in {self.suffix}.",
                ShellHint("For another format, use `aegis convert` first."),
            )
        return [output]

    def _as_folder(self, output: Path) -> Path:
        if output.suffix.lower() in suffixes():
            raise InputError(f"This avatar is written as a folder, not as a {output.suffix} file.", "Name a folder.")
        return output

    def check_output(self, output: Path) -> None:
        for target in self.targets(output):
            check_output(target, self.inputs)

    def write(self, mask: Mask, output: Path) -> None:
        self.check_output(output)
        write_atomically(dict(zip(self.targets(output), self.recoloured(mask.colours))))
