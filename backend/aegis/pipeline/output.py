"""Gives a verified draft its name. Only a pass takes the one that the user asked for."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Literal

from aegis.core.errors import InputError
from aegis.files.access import check_output, is_any_of, read_whole, write_atomically
from aegis.formats.avatar_file import AvatarFile
from aegis.formats.registry import open_avatar
from aegis.pipeline.known_masks import is_known_mask

# What stands in the name of an avatar without a pass: NAME.unprotected.EXT.
Label = Literal["unprotected", "unmasked"]


class Output:
    """The place that the user named for `file`. Making it refuses one that would replace an input."""

    def __init__(self, file: AvatarFile, path: Path, inputs: Iterable[Path] = ()) -> None:
        """`inputs` are the job's other files."""
        self._file = file
        self._path = path
        self._inputs = [*file.inputs, *inputs]
        self._check()

    def _check(self) -> None:
        self._file.check_output(self._path)
        for target in self._file.targets(self._path):
            check_output(target, self._inputs)

    def take(self, draft: Path, label: Label | None, keep: Iterable[Path] = ()) -> Path:
        """Writes the draft's files, and returns their name. Without a label, that is the output's own.

        With one, nothing in `keep` is replaced either.
        """
        contents = [read_whole(source) for source in self._file.targets(draft)]
        self._check()  # the job may have taken minutes
        path = self._path if label is None else self._free_name(label, contents, [*self._inputs, *keep])
        write_atomically(dict(zip(self._file.targets(path), contents, strict=True)))
        return path

    def _free_name(self, label: Label, contents: list[bytes], inputs: list[Path]) -> Path:
        """NAME.label.EXT, or NAME.2.label.EXT and so on where that is a file of the user's."""
        if not needs_label(self._path, label):
            return self._path
        labels = (label if number == 1 else f"{number}.{label}" for number in count(1))
        names = (self._file.labelled(self._path, text) for text in labels)
        return next(name for name in names if not name.exists() or self._may_replace(name, label, contents, inputs))

    def _may_replace(self, name: Path, label: Label, contents: list[bytes], inputs: list[Path]) -> bool:
        targets = self._file.targets(name)
        if not all(target.is_file() and not is_any_of(target, inputs) for target in targets):
            return False
        if label == "unmasked":  # it cannot be told from the user's own original
            return [read_whole(target) for target in targets] == contents
        return is_earlier_mask(targets[0], self._file)


def needs_label(path: Path, label: Label) -> bool:
    """An unmasked avatar may take a name that already says so."""
    return label != "unmasked" or label not in path.name.lower()


def is_earlier_mask(path: Path, file: AvatarFile) -> bool:
    """Whether AEGIS has written a mask of this avatar there."""
    with suppress(InputError):
        earlier = open_avatar(path)
        stored = earlier.stored_gaussians()
        return bool(earlier.mark or is_known_mask(stored.dc, stored.means)) and file.is_same_avatar(path)
    return False
