"""Finds the Python that has the backend installed."""

import os
import shutil
from pathlib import Path

from ..errors import AddonError

HOW_TO_INSTALL = (
    "Run 'python build.py demo' in the AEGIS source folder, then choose its .venv folder as Backend Python "
    "in the add-on's preferences, or set AEGIS_PYTHON."
)


def find_python(chosen: str) -> Path:
    """The interpreter that `chosen` names: a program, or a virtual environment's folder."""
    if not chosen:
        raise AddonError(f"AEGIS needs its backend, and none is set. {HOW_TO_INSTALL}")
    path = Path(chosen).expanduser()
    for candidate in (path / "bin" / "python", path / "Scripts" / "python.exe", path):
        if found := shutil.which(os.fspath(candidate)):
            # Not resolved: a virtual environment's python is a link to one without the backend.
            return Path(found).absolute()
    raise AddonError(f"There is no Python at {chosen}. {HOW_TO_INSTALL}")
