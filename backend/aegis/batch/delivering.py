"""Keeps a folder to hand on in step with a batch: its passes, each under an alias and with a certificate."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter

from aegis.avatar.mask import Mask
from aegis.batch.job import Outcome
from aegis.batch.state import STATE_FOLDER, OutputFolder
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.settings import MaskSettings
from aegis.files.access import files_under, parsing, remove_files, write_atomically
from aegis.files.contents import is_litter, start_of
from aegis.files.spreadsheet import encode_csv
from aegis.formats.registry import open_avatar
from aegis.pipeline import avatar_io
from aegis.pipeline.delivery.aliases import KEY_NAME, new_alias
from aegis.pipeline.delivery.certificate import Pass


@dataclass
class _State:
    version: Literal[1] = 1
    aliases: dict[str, str] = field(default_factory=dict)  # by the avatar's name
    files: set[str] = field(default_factory=set)  # all that were ever delivered, by their paths in the folder


class Deliveries:
    def __init__(self, folder: Path, output: OutputFolder, inputs: Path) -> None:
        """Refuses a folder that would hand on anything but this batch's deliveries."""
        self.folder = folder
        self.key = output.path / KEY_NAME
        self._output = output
        self._state_file = output.path / STATE_FOLDER / "deliveries.json"
        self._state = _State()
        if self._state_file.exists():
            with parsing(self._state_file, "a batch's list of deliveries"):
                self._state = TypeAdapter(_State).validate_json(self._state_file.read_bytes())
        elif self.key.exists():
            raise InputError(Code.WOULD_OVERWRITE, f"{self.key} was not written by this batch.", "Move it.")
        self._check_place(inputs)
        self._check_contents()

    def _check_place(self, inputs: Path) -> None:
        output, folder = self._output.path, self.folder
        if output.is_relative_to(folder) or inputs.is_relative_to(folder):
            cause = f"{folder} would hand on the inputs or the output folder, which name the owners."
        elif folder.is_relative_to(inputs) or (folder.is_relative_to(output) and (inputs / folder.name).exists()):
            cause = f"{folder} would be taken for one of the avatars."
        elif folder.is_file():
            cause = f"{folder} is a file."
        else:
            return
        raise InputError(Code.UNMASKED_IN_DELIVERY, cause, "Deliver to a new folder.")

    def _check_contents(self) -> None:
        for path in files_under(self.folder) if self.folder.exists() else ():
            if path.relative_to(self.folder).as_posix() not in self._state.files and not is_litter(
                path, start_of(path)
            ):
                cause = f"{self.folder} holds {path.name}, which this batch did not deliver."
                raise InputError(Code.UNMASKED_IN_DELIVERY, cause, "Move it out, or deliver to a new folder.")

    def update(self, outcomes: Mapping[str, Outcome], settings: MaskSettings) -> dict[str, str]:
        """Delivers the passes, and takes back earlier deliveries that are none now. Returns each pass's alias."""
        state = self._state
        passes = {name: outcome for name, outcome in outcomes.items() if outcome.status == "protected"}
        aliases = {name: state.aliases.setdefault(name, new_alias()) for name in passes}
        remove_files(self.folder, [path for path in state.files if Path(path).parts[0] not in aliases.values()])
        if not passes:
            return {}
        self._save()
        rows: list[dict[str, object]] = [{"alias": alias, "avatar": name} for name, alias in state.aliases.items()]
        write_atomically({self.key: encode_csv(rows)})
        # In the order of the aliases, since the files' times would otherwise tell the order of the names.
        for name, alias in sorted(aliases.items(), key=lambda item: item[1]):
            files = self._files_of(name, passes[name], settings)
            paths = {f"{alias}/{path.as_posix()}": contents for path, contents in files.items()}
            if not state.files.issuperset(paths):
                state.files.update(paths)
                self._save()  # first, so that a kill cannot leave a file that no batch seems to have delivered
            remove_files(self.folder, [path for path in state.files - paths.keys() if Path(path).parts[0] == alias])
            write_atomically({self.folder / path: contents for path, contents in paths.items()})
        return aliases

    def _files_of(self, name: str, outcome: Outcome, settings: MaskSettings) -> dict[Path, bytes]:
        if self._output.intact_record(name) is None:
            cause = f"{self._output.path / name} has changed since it was verified."
            raise InputError(Code.BATCH_CHANGED, cause, "Run the batch again.")
        path = self._output.path / name
        file = open_avatar(path)
        assert outcome.verification
        with tempfile.TemporaryDirectory(prefix="aegis-") as drafts:
            if outcome.has_names and not settings.keep_names:
                file.strip_names()
                path = Path(drafts, name)
                file.write(Mask.of(avatar_io.read(file, settings)), path)
            verified = Pass(file, path, outcome.verification, outcome.portraits, settings.keep_names)
            return verified.delivered_as(self._state.aliases[name])

    def _save(self) -> None:
        write_atomically({self._state_file: TypeAdapter(_State).dump_json(self._state, indent=2)})
