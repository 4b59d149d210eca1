"""The virtual environments of a checkout. bpy needs an older NumPy than users' backends get, so it has its own."""

import hashlib
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from tools.extension import CONSTRAINTS, ROOT

# bpy's wheels exist for one Python each.
MAIN_PYTHON = (3, 11)
_FOR_ADDON_TESTS = ("hatchling", "pytest", "pytest-xdist")


def run(
    *command: str | Path, variables: Mapping[str, str] | None = None, buffered: bool = False, check: bool = True
) -> int:
    """Runs a command in the checkout. `check` exits if it fails, and `buffered` prints its output only at its end."""
    # Packages are installed uncompiled, which is far quicker, so Python must be free to cache the few that it imports.
    environ = {**os.environ, **(variables or {}), "PYTHONDONTWRITEBYTECODE": ""}
    done = subprocess.run(command, cwd=ROOT, env=environ, stdout=subprocess.PIPE if buffered else None)
    if buffered:
        sys.stdout.buffer.write(b"\n" + done.stdout)
        sys.stdout.flush()
    if check and done.returncode:
        raise SystemExit(done.returncode)
    return done.returncode


def backend_python() -> Path:
    """Has the backend, at the versions that Install Backend gives, and the checking tools."""
    packages = "--constraint", str(CONSTRAINTS), "--editable", f"{ROOT}[dev]"
    return _environment(".venv", _main_python(), packages, read_from=(ROOT / "pyproject.toml", CONSTRAINTS))


def blender_python() -> Path:
    return _environment(".venv-bpy45", _main_python(), ("bpy==4.5.*", *_FOR_ADDON_TESTS))


def newest_blender_python(python313: str) -> Path:
    return _environment(".venv-bpy53", python313, ("bpy==5.3.*", *_FOR_ADDON_TESTS))


def resolver_python() -> Path:
    """For tools/constraints.py, which must run even when the old constraints no longer fit."""
    return _environment(".venv-uv", sys.executable, ("packaging", "uv"))


def _main_python() -> str:
    if sys.version_info[:2] != MAIN_PYTHON:
        raise SystemExit("Run build.py with Python 3.11, the only one for which bpy 4.5 is built.")
    return sys.executable


def _environment(name: str, base_python: str, packages: Sequence[str], read_from: Sequence[Path] = ()) -> Path:
    """The interpreter of a virtual environment, which is made anew when its requirements change."""
    folder = ROOT / name
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    stamp = folder / "requirements.sha256"
    wanted = hashlib.sha256(repr((packages, [path.read_bytes() for path in read_from])).encode()).hexdigest()
    if not (python.exists() and stamp.exists() and stamp.read_text() == wanted):
        print(f"Setting up {name}. This takes a few minutes.", file=sys.stderr)
        run(base_python, "-m", "venv", "--clear", folder)
        run(python, "-m", "pip", "install", "--quiet", "--no-compile", "--disable-pip-version-check", *packages)
        stamp.write_text(wanted)
    return python
