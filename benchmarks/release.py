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
LAST_RELEASE = "c16ffff"  # 0.2.0


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float  # resident, at the peak


def backend_of(commit: str, folder: Path) -> Path:
    archive = subprocess.check_output(["git", "archive", commit, "backend"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder / "backend"


def run_aegis(*arguments: object, backend: Path = ROOT / "backend") -> Cost:
    # Each version sets its own thread policy.
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("OPENBLAS_T", "OPENCV_T"))}
    variables |= {"PYTHONPATH": os.pathsep.join([str(backend), os.environ.get("PYTHONPATH", "")])}
    command, start, peak = [sys.executable, "-m", "aegis", *map(str, arguments)], time.perf_counter(), 0
    with tempfile.TemporaryFile() as log:
        process = psutil.Popen(command, stdout=log, stderr=log, env=variables)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.05)
        if process.returncode not in (0, NOT_SHOWN_PROTECTED):
            log.seek(0)
            raise SystemExit(log.read().decode(errors="replace"))
    return Cost(time.perf_counter() - start, peak / 1e9)
