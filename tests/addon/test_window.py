"""The modal path, which runs only in a real window. docs/testing.md says how to run this."""

import json
import os
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path

import pytest

from addon.blender_helpers import write_cloud, write_scripted_python

BLENDER = os.environ.get("AEGIS_TEST_BLENDER")


@pytest.fixture
def workplace():
    """A folder, and its path as Blender sees it, which differs for a Blender in a chroot."""
    root = Path(os.environ.get("AEGIS_TEST_BLENDER_ROOT", "/"))
    with tempfile.TemporaryDirectory(dir=root / "tmp") as folder:
        yield Path(folder), "/" / Path(folder).relative_to(root)


@pytest.mark.skipif(not BLENDER, reason="needs AEGIS_TEST_BLENDER, a Blender that can open a window")
def test_jobs_in_a_real_window(extension, sample_ply, synthetic, test_models, workplace):
    folder, inside = workplace
    with zipfile.ZipFile(extension) as archive:
        archive.extractall(folder / "extensions/aegis")
    shutil.copytree(test_models, folder / "models")
    shutil.copy(sample_ply, folder / "sample.ply")
    shutil.copy(os.environ.get("AEGIS_TEST_RIGGED", synthetic / "lam.zip"), folder / "rigged.zip")
    write_cloud(folder / "large.ply", 100_000, sh_degree=3)
    write_scripted_python(folder, os.environ["AEGIS_PYTHON"])
    shutil.copy(Path(__file__).with_name("window_script.py"), folder)
    options = ["--factory-startup", "--enable-event-simulate", "-p", "0", "0", "1280", "900"]
    command = [BLENDER, *options, "--python", inside / "window_script.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as blender:
        lines = []
        for line in blender.stdout:
            lines.append(line)
            if line.startswith("PICTURE ") and (pictures := os.environ.get("AEGIS_TEST_PICTURES")):
                subprocess.run(["xwd", "-root", "-out", Path(pictures) / f"{line.split()[1]}.xwd"], check=True)
    output = "".join(lines)
    assert blender.returncode == 0, output
    assert "Traceback" not in output, output

    ending = json.loads((folder / "ending.json").read_text())
    print("\nLongest calls, in ms by the clock and on the processor:")
    for name, (clock, processor) in ending["longest_calls"].items():
        print(f"{clock:6.0f} {processor:6.0f}  {name}")
    assert not list(folder.glob("aegis-job-*"))
    with pytest.raises(ProcessLookupError):
        os.kill(ending["worker_at_quit"], 0)
