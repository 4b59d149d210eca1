"""A real scheduler and two worker processes, on loopback."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from aegis.core.error_codes import Code

distributed = pytest.importorskip("distributed")

_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@pytest.fixture
def start():
    with ExitStack() as cleanup:

        def start(program, *options):
            command = [sys.executable, "-m", f"distributed.cli.dask_{program}", *_LOOPBACK, *options]
            process = cleanup.enter_context(subprocess.Popen(command))
            cleanup.callback(process.kill)
            return process

        yield start


def test_a_batch_survives_a_worker_and_reports_a_lost_scheduler(studio, start):
    contact = studio.root / "scheduler.json"
    scheduler = start("scheduler", "--port", "0", "--scheduler-file", contact)
    options = ["--no-nanny", "--nthreads", "3", "--resources", "GPU=1", "--local-directory", studio.root]
    options += ["--scheduler-file", contact, "--preload", studio.stand_in_source]
    workers = {worker.pid: worker for worker in (start("worker", *options), start("worker", *options))}
    with distributed.Client(scheduler_file=str(contact), timeout=120) as client:
        client.wait_for_workers(2, timeout=120)
    address = json.loads(contact.read_text())["address"]

    names = [f"{letter}.ply" for letter in "abcd"]
    studio.add(*names)
    holds = [studio.control / f"hold {name}" for name in names]
    with ThreadPoolExecutor() as thread:
        try:
            for hold in holds:
                hold.touch()
            batch = thread.submit(studio.run, "--scheduler", address)
            studio.wait_for_jobs(2)
            time.sleep(0.5)
            assert sorted(job["parent"] for job in studio.started()) == sorted(workers)  # one job for each GPU
            interrupted = studio.started()[0]
            workers[interrupted["parent"]].kill()
            for hold in holds:
                hold.unlink()
            status, masked = batch.result(timeout=120)
            assert (status, sorted(masked)) == (0, sorted([*names, interrupted["name"]]))
            assert studio.run() == (0, [])  # the files in place are those that were verified

            studio.add("e.ply")
            (studio.control / "hold e.ply").touch()
            batch = thread.submit(studio.fail, "--scheduler", address, after_starting=["e.ply"])
            studio.wait_for_jobs(6)
        finally:
            scheduler.kill()
        error = batch.result(timeout=120)
    assert (error.code, error.exit_status) == (Code.NO_CLUSTER, 1)
    assert "run the batch again" in error.fix
    assert studio.statuses() == dict.fromkeys(names, "protected") | {"e.ply": "waiting"}


def test_only_jobs_that_can_use_a_gpu_wait_for_a_worker_with_one(studio, start):
    contact = studio.root / "scheduler.json"
    start("scheduler", "--port", "0", "--scheduler-file", contact)
    options = ["--no-nanny", "--nthreads", "1", "--local-directory", studio.root]
    options += ["--scheduler-file", contact, "--preload", studio.stand_in_source]
    with_gpu, without = start("worker", *options, "--resources", "GPU=1"), start("worker", *options)
    with distributed.Client(scheduler_file=str(contact), timeout=120) as client:
        client.wait_for_workers(2, timeout=120)
    address = json.loads(contact.read_text())["address"]

    studio.add("a.ply", "b.ply")
    assert studio.run("--scheduler", address)[0] == 0
    studio.add("c.ply", "d.ply")
    assert studio.run("--scheduler", address, "--device", "cpu")[0] == 0
    workers = [job["parent"] for job in studio.started()]
    assert (set(workers[:2]), set(workers[2:])) == ({with_gpu.pid}, {with_gpu.pid, without.pid})


def test_a_cluster_needs_an_address_and_the_extra(studio, monkeypatch):
    error = studio.fail("--scheduler", "127.0.0.1")
    assert (error.code, error.exit_status) == (Code.INVALID_VALUE, 2)
    assert "missing port" in error.cause  # Dask's reason is passed on

    monkeypatch.setitem(sys.modules, "distributed", None)
    error = studio.fail("--scheduler", "127.0.0.1")
    assert (error.code, error.exit_status) == (Code.NO_CLUSTER, 2)
    assert "[cluster]" in error.fix
