"""The built wheel as `pip install` gives it: outside the checkout, with the newest packages that its ranges allow."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from addon_parts.client.environment import python_in

from tools.extension import build_wheel

pytestmark = [pytest.mark.wheel, pytest.mark.slow]


@pytest.fixture(scope="module")
def installed():
    """Runs a program of a new environment, in its folder. With a CUDA build of torch, that takes several GB."""
    with tempfile.TemporaryDirectory(prefix="aegis-wheel-") as folder:
        programs = python_in(Path(folder, "env")).parent

        def run(program, *arguments):
            variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
            command = [programs / program, *arguments]
            done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
            return done.stdout

        subprocess.run([sys.executable, "-m", "venv", programs.parent], check=True)
        run("python", "-m", "pip", "install", "--no-compile", build_wheel(Path(folder)))
        print(run("python", "-m", "pip", "freeze"))  # shown with a failure, which a new release may have caused
        assert Path(run("python", "-c", "import aegis; print(aegis.__file__)").strip()).is_relative_to(folder)
        yield run


def test_the_default_mask_passes(installed, sample_ply, test_models, request, tmp_path):
    """Of a real head against six recognizers, or of the sample head where those are not at hand."""
    try:
        shared = request.getfixturevalue("shared")
        avatar, models = shared / "heads/086.ply", shared / "recognizers"
    except pytest.skip.Exception:
        avatar, models = sample_ply, test_models
    masked, report = tmp_path / f"masked{avatar.suffix}", tmp_path / "report.html"
    installed("aegis", "doctor", "--models", models)
    options = "--models", models, "--report", report, "--json"
    verdict = json.loads(installed("aegis", "mask", avatar, "-o", masked, *options))
    assert (verdict["status"], verdict["method"]) == ("protected", "perceptual")
    assert verdict["checked"] in report.read_text(encoding="utf-8")
