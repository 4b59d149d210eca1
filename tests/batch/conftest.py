import csv
import json
import sys
import time
from argparse import Namespace
from functools import cache
from pathlib import Path

import pytest

from aegis import AegisError, __version__
from aegis.batch import isolation, running
from aegis.cli.batch import batch
from aegis.cli.main import build_parser, main
from aegis.core.settings import ModelSettings
from aegis.core.sizes import FULL_SIZES
from aegis.formats.ply.ply_file import encode_ply
from egg_head import egg_head

_load_models = cache(lambda folder, load=running.load_models: load(ModelSettings(models=folder)))


class Studio:
    """A folder of avatars, whose jobs stand_in_job.py does."""

    def __init__(self, folder, models, ply):
        self.root = folder
        self.models = models
        self.ply = ply
        self.avatars = folder / "avatars"
        self.out = folder / "out"
        self.control = folder / "control"
        self.avatars.mkdir()
        self.control.mkdir()
        (self.control / "started").touch()
        (self.control / "version").write_text(__version__)
        script = Path(__file__).with_name("stand_in_job.py")
        self.job_command = (sys.executable, "-I", str(script), str(self.control))
        self.stand_in_source = f"from aegis.batch import isolation; isolation.COMMAND = {self.job_command!r}"

    def add(self, *names):
        for name in names:
            (self.avatars / name).write_bytes(self.ply)

    def arguments(self, *more):
        return [str(argument) for argument in ("batch", self.avatars, "-o", self.out, "--models", self.models, *more)]

    def run(self, *more):
        """The exit status, and the avatars that were masked."""
        before = len(self.started())
        return main(self.arguments(*more)), [job["name"] for job in self.started()[before:]]

    def fail(self, *more, after_starting=()):
        """The error that ends the batch, which must have started the jobs of just those avatars."""
        before = len(self.started())
        with pytest.raises(AegisError) as raised:
            batch(build_parser().parse_args(self.arguments(*more), Namespace(sizes=FULL_SIZES)))
        assert [job["name"] for job in self.started()[before:]] == list(after_starting)
        return raised.value

    def started(self):
        return [json.loads(line) for line in (self.control / "started").read_text().split("\n")[:-1]]

    def wait_for_jobs(self, count):
        deadline = time.monotonic() + 120
        while len(self.started()) < count:
            assert time.monotonic() < deadline
            time.sleep(0.02)

    def rows(self):
        with (self.out / "summary.csv").open(encoding="utf-8-sig", newline="") as file:
            return {row["avatar"]: row for row in csv.DictReader(file)}

    def statuses(self):
        return {name: row["status"] for name, row in self.rows().items()}


@pytest.fixture(scope="session")
def tiny_ply():
    return encode_ply(egg_head(50))


@pytest.fixture
def studio(tmp_path, test_models, tiny_ply, monkeypatch):
    studio = Studio(tmp_path, test_models, tiny_ply)
    monkeypatch.setattr(isolation, "COMMAND", studio.job_command)
    monkeypatch.setattr(running, "load_models", lambda settings, progress: _load_models(settings.models))
    return studio
