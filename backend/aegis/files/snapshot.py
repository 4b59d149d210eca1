"""What some paths hold at one moment, in memory, so that it can be put back."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from aegis.files.access import write_atomically


class Snapshot:
    def __init__(self, paths: Iterable[Path]) -> None:
        paths = list(paths)
        self._contents = {path: path.read_bytes() for path in paths if path.is_file()}
        self._statuses = {path: path.stat() for path in self._contents}
        self._absent_files = [path for path in paths if path not in self._contents]
        self._absent_folders = {folder for path in paths for folder in path.parents if not folder.exists()}

    def restore(self) -> None:
        """Puts each file back with its time, and removes the files and the empty folders that were not there."""
        changed = [path for path in self._contents if not self._is_unchanged(path)]
        write_atomically({path: self._contents[path] for path in changed})
        for path in changed:
            status = self._statuses[path]
            with suppress(OSError):  # some shares allow neither
                path.chmod(status.st_mode)
                os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        for path in self._absent_files:
            path.unlink(missing_ok=True)
        for folder in sorted(self._absent_folders, reverse=True):
            with suppress(OSError):  # one that holds something else stays
                folder.rmdir()

    def _is_unchanged(self, path: Path) -> bool:
        return path.is_file() and path.read_bytes() == self._contents[path]
