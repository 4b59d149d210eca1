"""The protocol that Blender's worker and batches share, and the life of a worker."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil
import pytest

import aegis
from aegis.core.error_codes import Code
from aegis.core.errors import AegisError, InputError, Option
from aegis.core.settings import as_flag
from aegis.jobs.one_job import run_process
from aegis.jobs.protocol import Request
from refusals import refused


def worker_command(body, idle_seconds=60):
    """A worker whose jobs run the given source."""
    script = (
        "import logging, os, subprocess, sys, time\n"
        "from aegis.core.errors import *; from aegis.core.settings import *\n"
        "from aegis.jobs.protocol import *; from aegis.jobs.serving import serve\n"
        f"def run(request, progress):\n{textwrap.indent(textwrap.dedent(body), '    ')}\nserve(run, {idle_seconds})"
    )
    return [sys.executable, "-c", script]


@pytest.fixture
def run(tmp_path):
    """Runs a job whose body is the given source. It notes the job's progress and warnings."""

    def run(body, progress=None, settings=None):
        (tmp_path / "job").mkdir()
        request = Request(tmp_path / "job", "test", settings or {}, {"number": 7})
        progress = progress or (lambda *event: run.events.append(event))
        return run_process(worker_command(body), request, progress, run.events.append)

    run.events = []
    return run


def test_progress_warnings_and_the_result_arrive_whatever_a_library_prints(run):
    body = """
        print("{ half a line", end="")
        progress("Working", 1, request.options["number"])
        logging.getLogger("aegis.x").warning(Message("100% slow.", "Use ", Option("device", "cpu"), "."))
        return Result({"seed": request.settings_as(MaskSettings).seed})
    """
    assert run(body, settings={"seed": 3}) == {"seed": 3}
    assert (run.events[0], run.events[1].worded(as_flag)) == (("Working", 1, 7), "100% slow. Use --device cpu.")


def test_an_error_keeps_its_type_cause_and_fix(run):
    with pytest.raises(InputError) as caught:
        run('raise InputError(Code.NO_FACE, "No face.", "Name ", Option("front"), ShellHint(" Or not."))')
    assert (caught.value.cause, caught.value.message.fix[:2]) == ("No face.", ("Name ", Option("front")))
    assert caught.value.code == Code.NO_FACE
    assert caught.value.fix == "Name `front` Or not."


def test_a_file_name_outside_the_code_page_is_printed_and_arrives_whole(run, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    body = """
        name = "\\u5934\\u50cf \\xe9"
        print(name, "\\udce9", flush=True)
        progress(name, 0, 1)
        raise RuntimeError(name)
    """
    with pytest.raises(AegisError, match=r"RuntimeError: 头像 é$"):
        run(body)
    assert run.events == [("头像 é", 0, 1)]


def test_an_option_that_the_backend_lacks_is_refused_and_not_dropped(run):
    with refused(Code.WRONG_VERSION, "'sparkle'"):
        run("request.settings_as(MaskSettings)", settings={"sparkle": 1})


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("os.kill(os.getpid(), 9)", "killed .signal 9"),
        ("1 / 0", "status 1. ZeroDivisionError"),
        ("os._exit(0)", "status 0"),
    ],
)
def test_a_process_that_dies_is_explained(run, body, message):
    with refused(Code.PROCESS_DIED, message):
        run(body)


def test_a_job_whose_request_is_removed_ends_with_its_children_and_its_folder(run, tmp_path):
    body = """
        progress("Waiting", subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"]).pid, 0)
        time.sleep(60)
    """
    children = []

    def withdraw(stage, child, total):
        children.append(psutil.Process(child))
        (tmp_path / "job/job.json").unlink()

    with refused(Code.CANCELLED):
        run(body, withdraw)
    assert not (tmp_path / "job").exists()
    _, alive = psutil.wait_procs(children, timeout=0.5)
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in alive)


class Parent:
    """Talks to a worker that stays, as the add-on does."""

    def __init__(self, process, folder):
        self.process, self.folder = process, folder

    def send(self, name, **job):
        folder = self.folder / name
        folder.mkdir()
        Request(folder, name, {}, {}).write()
        (folder / "job.json").write_text(json.dumps(json.loads((folder / "job.json").read_text()) | job))
        (folder / "events.jsonl").touch()
        self.process.stdin.write(json.dumps(str(folder)).encode() + b"\n")
        return folder

    def events_until(self, folder, last):
        deadline = time.monotonic() + 60
        while f'"event": "{last}"' not in (text := (folder / "events.jsonl").read_text()):
            assert time.monotonic() < deadline
            time.sleep(0.01)
        return [json.loads(line)["event"] for line in text.splitlines()]


@pytest.fixture
def start(tmp_path):
    processes = []

    def start(body, idle_seconds=60, **options):
        command = worker_command(body, idle_seconds)
        processes.append(subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, **options))
        return Parent(processes[-1], tmp_path)

    yield start
    for process in processes:
        process.kill()
        process.communicate()


JOBS = """
    logging.getLogger("aegis").warning(request.kind)
    if request.kind == "failing":
        raise InputError(Code.NO_FACE, "No face.")
    while request.kind == "endless":
        progress("Working", 0, 1)
        time.sleep(0.01)
    if request.kind == "stalled":
        time.sleep(60)
    return Result()
"""


def test_a_worker_goes_on_after_an_error_or_a_cancel_and_keeps_each_jobs_events_apart(start):
    parent = start(JOBS)
    failing, endless, withdrawn, unfed = (
        parent.send("failing"),
        parent.send("endless"),
        parent.send("withdrawn"),
        parent.send("unfed", arrays=["never"]),
    )
    last = parent.send("last")
    assert parent.events_until(failing, "ended") == ["started", "warning", "error", "ended"]
    parent.events_until(endless, "progress")
    shutil.rmtree(withdrawn)
    (endless / "job.json").unlink()
    parent.events_until(unfed, "started")
    time.sleep(0.1)
    (unfed / "job.json").unlink()
    assert parent.events_until(last, "ended") == ["started", "warning", "ended"]
    assert [folder.name for folder in parent.folder.iterdir() if (folder / "result.json").exists()] == ["last"]
    assert parent.events_until(endless, "ended").count("warning") == 1


def test_when_its_parent_dies_a_worker_ends_and_removes_the_folders_of_all_its_jobs(start, tmp_path):
    parent = start(JOBS)
    (tmp_path / "staging").mkdir()
    (tmp_path / "no job").mkdir()
    parent.send("finished")
    stalled = parent.send("stalled", staging=str(tmp_path / "staging"))
    parent.send("waiting")
    parent.process.stdin.write(json.dumps(str(tmp_path / "no job")).encode() + b"\n")
    parent.events_until(stalled, "warning")
    parent.process.communicate(timeout=30)  # which closes its input, as the parent's death does
    assert [folder.name for folder in tmp_path.iterdir()] == ["no job"]


def test_an_idle_worker_ends_once_its_last_result_is_fetched(start):
    parent = start(JOBS, idle_seconds=0.1)
    folder = parent.send("quick")
    parent.events_until(folder, "ended")
    with pytest.raises(subprocess.TimeoutExpired):
        parent.process.wait(0.6)
    (folder / "job.json").unlink()  # the parent has fetched it, and could not remove all
    assert parent.process.wait(30) == 0
    assert not folder.exists()


@pytest.mark.parametrize(
    "spoiling", ["parallel.GPU_HAS_FAILED.set()", "os.utime(aegis.__file__, (0, 0))"], ids=["GPU fault", "update"]
)
def test_a_spoilt_worker_starts_no_further_job(start, spoiling, tmp_path_factory):
    copy = tmp_path_factory.mktemp("backend")
    shutil.copytree(Path(aegis.__file__).parent, copy / "aegis", ignore=shutil.ignore_patterns("__pycache__"))
    body = f"import aegis; from aegis.core import parallel; {spoiling}; return Result()"
    parent = start(body, env=os.environ | {"PYTHONPATH": str(copy)})
    first, second = parent.send("first"), parent.send("second")
    assert parent.process.wait(30) == 0
    assert parent.events_until(first, "ended") == ["started", "ended"]
    assert (second / "events.jsonl").read_text() == ""
