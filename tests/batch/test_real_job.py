import hashlib
import json

import numpy as np
import pytest

import aegis
from aegis.batch.__main__ import run
from aegis.cli.main import main
from aegis.core.error_codes import Code
from aegis.core.types import no_progress
from aegis.jobs.protocol import Request

pytestmark = pytest.mark.slow


def test_a_batch_masks_with_the_default_method_verifies_and_reports(sample_ply, test_models, tmp_path, capsys):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/tête 1.ply").write_bytes(sample_ply.read_bytes())
    options = ["--steps", "2", "--epsilon", "0.05", "--tries", "1", "--reports", "--models", str(test_models), "--json"]
    assert main(["batch", str(tmp_path / "in"), "-o", str(tmp_path / "out"), *options]) == 3

    summary = json.loads(capsys.readouterr().out)
    (row,) = summary["avatars"]
    assert (summary["settings"]["method"], row["status"]) == ("perceptual", "not_protected")
    assert row["verification"]["tries"] == 1
    assert row["verification"]["recognizers"][0]["matched"] >= 20
    assert row["warnings"][0].startswith("The balanced preset cannot reach its safety margin")
    assert "Mask again without --epsilon" in row["verification"]["verdict"]
    masked, report = (tmp_path / "out" / row[key] for key in ("output", "report"))
    before, after = (aegis.load(path).sh.astype(float) for path in (sample_ply, masked))
    assert 0 < np.abs(after - before).max() <= 0.05
    assert masked.name == "tête 1.unprotected.ply" and "<figure>" not in report.read_text(encoding="utf-8")
    assert (tmp_path / "out/summary.html").read_text(encoding="utf-8").count('src="data:image/jpeg') == 1
    record = json.loads(next(tmp_path.glob("out/.aegis-batch/results/*")).read_bytes())
    assert record["outcome"]["files"][masked.name] == hashlib.sha256(masked.read_bytes()).hexdigest()

    # As if an earlier version, with a looser threshold, had passed it.
    delivered = masked.read_bytes()
    del record["outcome"]["aegis"]
    record["outcome"] |= {"status": "protected", "output": None}
    record["outcome"]["files"]["tête 1.ply"] = record["outcome"]["files"].pop(masked.name)
    masked.rename(tmp_path / "out/tête 1.ply")
    next(tmp_path.glob("out/.aegis-batch/results/*")).write_text(json.dumps(record))
    assert main(["batch", str(tmp_path / "in"), "-o", str(tmp_path / "out"), *options]) == 3
    assert json.loads(capsys.readouterr().out)["avatars"][0]["reused"]
    assert masked.read_bytes() == delivered and b"aegis-mask" in delivered
    assert not (tmp_path / "out/tête 1.ply").exists()


def test_a_job_refuses_an_avatar_that_changed_after_the_batch_began(studio, sample_ply, tmp_path):
    studio.add("a.ply")
    studio.run()
    (studio.avatars / "a.ply").write_bytes(sample_ply.read_bytes())
    job = studio.started()[0]["job"]
    with pytest.raises(aegis.AegisError) as raised:
        run(Request(tmp_path, job["kind"], job["settings"], job["options"]), no_progress)
    assert raised.value.code == Code.BATCH_CHANGED
