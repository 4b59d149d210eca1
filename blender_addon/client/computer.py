"""Says why a computer cannot run the backend, before anything is downloaded."""

import os
import platform
import re
import struct
import sys
import sysconfig
from pathlib import Path

GET_VISUAL_CPP = (
    "Install Microsoft's Visual C++ Redistributable from https://aka.ms/vs/17/release/vc_redist.x64.exe and try again."
)

# From the tags of PyTorch's wheels.
_OLDEST_MACOS = (14,)
_OLDEST_GLIBC = (2, 28)
# What the wheels of PyTorch and ONNX Runtime link to, and do not carry.
_VISUAL_CPP = ("msvcp140.dll", "msvcp140_1.dll", "msvcp140_atomic_wait.dll", "vcruntime140.dll", "vcruntime140_1.dll")
_OLDEST_VISUAL_CPP = (14, 40)  # ONNX Runtime crashes with an older msvcp140.dll
_VERSION_BLOCK = struct.pack("<II", 0xFEEF04BD, 0x10000)  # how a Windows program's VS_FIXEDFILEINFO starts


def obstacle(python: Path) -> str:
    """Why this Python cannot run the backend, and what to do about it. Empty if it can."""
    if sys.platform == "win32":
        return _on_windows(python)
    if sys.platform == "darwin":
        return _on_macos()
    library, version = platform.libc_ver()
    if library != "glibc" or _numbers(version) < _OLDEST_GLIBC:
        return "PyTorch needs a Linux with glibc 2.28 or later, such as Rocky Linux 8 or Ubuntu 20.04."
    return ""


def _on_macos() -> str:
    if platform.machine() != "arm64":
        return "PyTorch is no longer built for Intel Macs. On Apple silicon, use the Blender made for it."
    version = platform.mac_ver()[0]
    if _numbers(version) < _OLDEST_MACOS:
        return f"PyTorch needs macOS 14 or later, and this Mac has {version}. Update macOS in System Settings."
    return ""


def _on_windows(python: Path) -> str:
    # Not platform.machine(), which can name the processor under an emulated Python.
    if sysconfig.get_platform() == "win-arm64":
        return "Blender for Windows on ARM cannot install PyTorch. Try the x64 Blender, which Windows emulates."
    libraries = {name: _find_library(name, python) for name in _VISUAL_CPP}
    main_library = libraries["msvcp140.dll"]
    if main_library is None or None in libraries.values():
        return f"PyTorch needs a part of Windows that this computer lacks. {GET_VISUAL_CPP}"
    version = _file_version(main_library)
    if version and version < _OLDEST_VISUAL_CPP:
        return f"This computer's Visual C++ runtime, {version[0]}.{version[1]}, is too old. {GET_VISUAL_CPP}"
    return ""


def _find_library(name: str, python: Path) -> Path | None:
    """The file that this Python would load.

    Loading it here would prove nothing: Blender has copies of its own, which its Python does not see.
    """
    for folder in (python.parent, Path(os.environ["SYSTEMROOT"], "System32")):
        if (folder / name).exists():
            return folder / name
    return None


def _file_version(library: Path) -> tuple[int, int] | None:
    _, _, block = library.read_bytes().partition(_VERSION_BLOCK)
    if not block:
        return None
    minor, major = struct.unpack_from("<HH", block)
    return major, minor


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))
