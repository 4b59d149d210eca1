"""Runs the command, of this checkout or of an earlier commit, and measures its time and memory."""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from aegis.cli.console import NOT_SHOWN_PROTECTED

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
THIS_BACKEND = ROOT / "backend"
LAST_RELEASE = "0.3.0"
# The release itself, 15f97b3, cannot mask or verify with the NumPy of constraints.txt. This commit adds only that fix.
LAST_RELEASE_COMMIT = "23f00d1"


@dataclass(frozen=True)
class Run:
    seconds: float
    gigabytes: float  # resident, at the peak
    output: bytes  # the standard one


def extract_backend(commit: str, folder: Path) -> Path:
    """Writes that commit's backend into the folder. Returns the path to give to `run_aegis`."""
    archive = subprocess.check_output(["git", "archive", commit, "backend"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder / "backend"


def run_aegis(*arguments: object, backend: Path = THIS_BACKEND) -> Run:
    variables = os.environ | {"PYTHONPATH": os.pathsep.join([str(backend), os.environ.get("PYTHONPATH", "")])}
    variables["PYTHONDONTWRITEBYTECODE"] = ""  # an installed backend is compiled
    command = [sys.executable, "-m", "aegis", *map(str, arguments)]
    peak_bytes = 0
    start = time.perf_counter()
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as log:
        process = psutil.Popen(command, stdout=output, stderr=log, env=variables)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak_bytes = max(peak_bytes, process.memory_info().rss)
            time.sleep(0.05)
        if process.returncode not in (0, NOT_SHOWN_PROTECTED):
            log.seek(0)
            raise SystemExit(log.read().decode(errors="replace"))
        output.seek(0)
        return Run(time.perf_counter() - start, peak_bytes / 1e9, output.read())
