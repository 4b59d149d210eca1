import hashlib
import json
import os
import subprocess

import numpy as np
import pytest
from pydantic import TypeAdapter

from aegis.batch.isolation import COMMAND
from aegis.batch.job import Job
from aegis.batch.one_avatar import mask_and_verify
from aegis.cli.main import main
from aegis.common import no_progress
from aegis.errors import AegisError
from aegis.formats.avatar_file import FlameFiles
from aegis.formats.registry import open_avatar


def test_a_batch_masks_and_verifies(sample_ply, test_models, tmp_path, capsys):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/tête 1.ply").write_bytes(sample_ply.read_bytes())
    options = ["--method", "pgd", "--steps", "1", "--epsilon", "0.05", "--models", str(test_models), "--json"]
    assert main(["batch", str(tmp_path / "in"), "-o", str(tmp_path / "out"), *options]) == 3

    (row,) = json.loads(capsys.readouterr().out)["avatars"]
    assert row["status"] == "not_protected"
    assert row["verification"]["recognizers"][0]["matched"] >= 20
    masked = tmp_path / "out" / row["output"]
    before, after = (open_avatar(path).read(FlameFiles()).gaussians.dc for path in (sample_ply, masked))
    assert 0 < np.abs(after - before).max() <= 0.05
    record = json.loads(next(tmp_path.glob("out/.aegis-batch/results/*")).read_bytes())
    assert record["outcome"]["files"] == {masked.name: hashlib.sha256(masked.read_bytes()).hexdigest()}


def test_a_job_refuses_an_avatar_that_changed_after_the_batch_began(studio, sample_ply, tmp_path):
    studio.add("a.ply")
    studio.run()
    (studio.avatars / "a.ply").write_bytes(sample_ply.read_bytes())
    with pytest.raises(AegisError, match="not those that the batch started with"):
        mask_and_verify(TypeAdapter(Job).validate_python(studio.started()[0]["job"]), tmp_path, no_progress)


def test_a_job_ends_when_its_batch_has(tmp_path):
    ended = subprocess.run([*COMMAND, tmp_path / "gone.json", tmp_path, str(os.getpid())], capture_output=True)
    assert (ended.returncode, ended.stdout, ended.stderr) == (1, b"", b"")
