"""Packs the add-on as a Blender extension, with the backend's wheel and constraints, and lists it for a repository."""

import hashlib
import importlib.util
import json
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
ADDON = ROOT / "blender_addon"
CONSTRAINTS = ROOT / "constraints.txt"


def build_wheel(folder: Path) -> Path:
    """Builds the backend into an empty folder."""
    if importlib.util.find_spec("hatchling"):
        command = ["hatchling", "build", "--target", "wheel", "--directory", str(folder)]
    else:  # pip fetches hatchling, which takes a network and a few seconds
        command = ["pip", "wheel", "--no-deps", "--wheel-dir", str(folder), "."]
    build = subprocess.run([sys.executable, "-m", *command], cwd=ROOT, capture_output=True, text=True, errors="replace")
    if build.returncode:
        raise SystemExit(f"{build.stdout}{build.stderr}The backend's wheel could not be built.")
    return next(folder.glob("*.whl"))


def write_index(archive: Path, manifest: dict[str, Any]) -> None:
    """Makes the archive's folder an extension repository, as `blender --command extension server-generate` would."""
    content = archive.read_bytes()
    entry = {key: value for key, value in manifest.items() if key != "build"} | {
        "archive_url": f"./{archive.name}",
        "archive_size": len(content),
        "archive_hash": f"sha256:{hashlib.sha256(content).hexdigest()}",
    }
    index = {"version": "v1", "blocklist": [], "data": [entry]}
    archive.with_name("index.json").write_text(json.dumps(index, indent=2), encoding="utf-8")


def build_extension(folder: Path) -> Path:
    """Writes the zip and its index.json, and returns the zip."""
    manifest = tomllib.loads((ADDON / "blender_manifest.toml").read_text(encoding="utf-8"))
    target = folder / f"{manifest['id']}-{manifest['version']}.zip"
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        wheel = build_wheel(Path(scratch))
        if wheel.name.split("-")[1] != manifest["version"]:
            raise SystemExit(f"The add-on's version, {manifest['version']}, is not that of {wheel.name}.")
        with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(ROOT / "LICENSE", "LICENSE")
            # Not among the manifest's `wheels`, which Blender would unpack into its own Python.
            archive.write(wheel, f"backend/{wheel.name}")
            archive.write(CONSTRAINTS, f"backend/{CONSTRAINTS.name}")
            for path in sorted(ADDON.rglob("*")):
                if path.is_file() and "__pycache__" not in path.parts:
                    archive.write(path, path.relative_to(ADDON))
    write_index(target, manifest)
    return target
