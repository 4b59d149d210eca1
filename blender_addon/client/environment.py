"""A virtual environment that can outlive the place of its Python, and take the place of another."""

import os
import subprocess
import sys
from pathlib import Path

from ..errors import AddonError
from .commands import NO_WINDOW

# Copies the folder in its first argument to the second. pip replaces files and never edits them, so links will do.
CLONE_SCRIPT = """import os, shutil, sys
def link(source, target):
    try:
        os.link(source, target)
    except OSError:  # exFAT and some network drives have no hard links
        shutil.copy2(source, target)
shutil.copytree(*sys.argv[1:], symlinks=True, copy_function=link)"""


def python_in(environment: Path) -> Path:
    return environment / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def attach(environment: Path, base_python: Path) -> None:
    """Puts an environment on another Python of the same version. Its packages stay."""
    for path in python_in(environment).parent.glob("*"):
        if path.is_symlink():  # venv would keep a dead link
            path.unlink()
    command = [str(base_python), "-I", "-m", "venv", "--without-pip", str(environment)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, creationflags=NO_WINDOW)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip()
        raise AddonError(f"Blender's Python has moved, and the backend could not follow it. Install it again. {cause}")


def exchange(environment: Path, new: Path, old: Path) -> None:
    """Renames `environment` to `old` and `new` to `environment`, or neither. All three have names of one length."""
    # Commands hold their environment's path. On Windows they are programs, in which it must keep its length.
    before, after = (os.fsencode(Path(folder.parent.name, folder.name)) for folder in (new, environment))
    for command in python_in(new).parent.iterdir():
        if command.is_file() and not command.is_symlink() and before in (content := command.read_bytes()):
            command.write_bytes(content.replace(before, after))
    if had_one := environment.exists():
        environment.rename(old)
    try:
        new.rename(environment)
    except OSError:
        if had_one:
            old.rename(environment)
        raise
