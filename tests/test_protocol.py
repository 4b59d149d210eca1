"""The protocol and the watchdog that Blender's worker and batches share."""

import sys
import textwrap

import psutil
import pytest

from aegis.core.errors import AegisError, InputError, Option
from aegis.core.settings import as_flag
from aegis.jobs.protocol import Request, run_process


@pytest.fixture
def run(tmp_path):
    """Runs a job whose body is the given source. It notes the job's progress and warnings."""

    def run(body, progress=None, settings=None):
        script = (
            "import logging, os, subprocess, sys, time\n"
            "from aegis.core.errors import *; from aegis.jobs.protocol import *\n"
            "from aegis.core.settings import *\n"
            f"def run(request, progress):\n{textwrap.indent(textwrap.dedent(body), '    ')}\nserve(run)"
        )
        (tmp_path / "job").mkdir()
        request = Request(tmp_path / "job", "test", settings or {}, {"number": 7})
        progress = progress or (lambda *event: run.events.append(event))
        return run_process([sys.executable, "-c", script], request, progress, run.events.append)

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
    with pytest.raises(InputError, match="no option 'sparkle'"):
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
    with pytest.raises(AegisError, match=message):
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

    with pytest.raises(AegisError, match="status 1"):
        run(body, withdraw)
    assert not (tmp_path / "job").exists()
    _, alive = psutil.wait_procs(children, timeout=0.5)
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in alive)
