"""Writes constraints.txt: for each package that the backend needs, the newest version that every computer can have.

All computers get the same versions, so that the tests of one stand for the others as far as they can.
"""

import os
import re
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

from packaging.version import Version

from tools.extension import CONSTRAINTS, ROOT

# The installer's client/torch_build.py has the same version.
TORCH = "2.13.0"
# The oldest systems that the installer accepts, and the Pythons of Blender's and of Linux distributions' builds.
PLATFORMS = ("x86_64-manylinux_2_28", "aarch64-manylinux_2_28", "x86_64-pc-windows-msvc", "aarch64-apple-darwin")
OLDEST_MACOS = "14.0"
PYTHONS = ("3.11", "3.12", "3.13", "3.14")
_HEADER = "# The versions that Install Backend takes and the tests run on. `python build.py constraints` writes this.\n"


def read_pins(text: str) -> dict[str, Version]:
    return {name: Version(version) for name, version in re.findall(r"^([\w.-]+)==(\S+)$", text, re.MULTILINE)}


def belongs_to_torch_build(package: str) -> bool:
    """Each CUDA build of torch names its own versions of NVIDIA's libraries, so those are not pinned."""
    return package != "nvidia-ml-py" and package.startswith(("cuda-", "nvidia-", "triton"))


def resolve(platform: str, python: str, newest: dict[str, Version]) -> dict[str, Version]:
    """The versions that have wheels for this computer, none of them later than in `newest`."""
    command = [sys.executable, "-m", "uv", "pip", "compile", "--quiet", "--no-annotate", "--only-binary", ":all:"]
    command += ["--python-platform", platform, "--python-version", python]
    with tempfile.TemporaryDirectory() as folder:
        installer, limits = Path(folder, "installer.txt"), Path(folder, "limits.txt")
        installer.write_text(f"pip\ntorch=={TORCH}\n")
        limits.write_text("".join(f"{name}<={version}\n" for name, version in newest.items()))
        command += [str(ROOT / "pyproject.toml"), str(installer), "--constraints", str(limits)]
        variables = os.environ | {"MACOSX_DEPLOYMENT_TARGET": OLDEST_MACOS}
        pins = read_pins(subprocess.check_output(command, text=True, env=variables))
    return {name: version for name, version in pins.items() if not belongs_to_torch_build(name)}


def common_pins() -> dict[str, Version]:
    """Lowers each version that some computer cannot have, until all agree."""
    pins: dict[str, Version] = {}
    while True:
        before = dict(pins)
        for platform, python in product(PLATFORMS, PYTHONS):
            pins |= resolve(platform, python, pins)
        if pins == before:
            return pins


if __name__ == "__main__":
    lines = [f"{name}=={version}\n" for name, version in sorted(common_pins().items())]
    CONSTRAINTS.write_text(_HEADER + "".join(lines), encoding="utf-8", newline="\n")
