"""Each system's answers are stand-ins."""

import struct
from types import SimpleNamespace

import pytest
from addon_parts.client import computer

RUNTIME = ("msvcp140", "msvcp140_1", "msvcp140_atomic_wait", "vcruntime140", "vcruntime140_1")


def add_libraries(folder, names, minor):
    folder.mkdir(exist_ok=True)
    for name in names:
        (folder / f"{name}.dll").write_bytes(b"MZ..\xbd\x04\xef\xfe\0\0\1\0" + struct.pack("<4H", minor, 14, 0, 35211))


@pytest.mark.parametrize(
    ("system", "machine", "version", "cause"),
    [
        ("darwin", "arm64", "14.0", ""),
        ("darwin", "arm64", "26.1", ""),
        ("darwin", "arm64", "13.7.8", "this Mac has 13.7.8. Update macOS"),
        ("darwin", "x86_64", "15.1", "Intel Macs"),
        ("linux", "x86_64", "2.28", ""),
        ("linux", "x86_64", "2.9", "glibc 2.28"),
    ],
)
def test_a_system_without_pytorch_is_told_why(system, machine, version, cause, tmp_path, monkeypatch):
    answers = SimpleNamespace(machine=lambda: machine, mac_ver=lambda: (version,), libc_ver=lambda: ("glibc", version))
    monkeypatch.setattr(computer, "sys", SimpleNamespace(platform=system))
    monkeypatch.setattr(computer, "platform", answers)
    obstacle = computer.obstacle(tmp_path / "python")
    assert cause in obstacle and bool(obstacle) == bool(cause)


@pytest.mark.parametrize(
    ("built_for", "in_system", "minor", "beside_python", "cause"),
    [
        ("win-amd64", RUNTIME, 40, (), ""),
        ("win-amd64", (), 0, RUNTIME[3:], "lacks. Install Microsoft's Visual C++ Redistributable from https://"),
        ("win-amd64", RUNTIME[:2] + RUNTIME[3:], 40, (), "lacks"),
        ("win-amd64", RUNTIME, 29, RUNTIME[3:], "14.29, is too old. Install"),
        ("win-amd64", RUNTIME, 29, RUNTIME, ""),
        ("win-arm64", RUNTIME, 44, (), "x64 Blender"),
    ],
)
def test_windows_needs_x64_and_visual_cpp(built_for, in_system, minor, beside_python, cause, tmp_path, monkeypatch):
    monkeypatch.setattr(computer, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(computer, "sysconfig", SimpleNamespace(get_platform=lambda: built_for))
    monkeypatch.setenv("SYSTEMROOT", str(tmp_path))
    add_libraries(tmp_path / "System32", in_system, minor)
    add_libraries(tmp_path / "bin", beside_python, 44)
    obstacle = computer.obstacle(tmp_path / "bin/python.exe")
    assert cause in obstacle and bool(obstacle) == bool(cause)
