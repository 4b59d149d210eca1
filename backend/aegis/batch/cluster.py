"""Hands jobs to the workers of a Dask cluster, which share the batch's folders."""

import logging
import queue
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from aegis.batch.isolation import Attempt, Executor, run_isolated
from aegis.batch.job import Outcome
from aegis.core.error_codes import Code
from aegis.core.errors import AegisError, InputError

log = logging.getLogger(__name__)

_GPU = "GPU"  # the resource that a worker declares with --resources GPU=1
_WORKER_POLL_SECONDS = 30
# A worker process stands for one GPU, however many threads it was given.
_one_job_at_a_time = threading.Lock()


def run_on_worker(job_file: str) -> bytes:
    with _one_job_at_a_time:
        return TypeAdapter(Attempt).dump_json(run_isolated(Path(job_file)))


@contextmanager
def on_cluster(address: str, wants_gpu: bool) -> Iterator[Executor]:
    """With `wants_gpu`, jobs go only to the workers that declare a GPU, if any does."""
    try:
        from distributed import Client
        from distributed.comm.addressing import get_address_host_port
    except ImportError as error:
        raise InputError(
            Code.NO_CLUSTER, "--scheduler needs Dask.", 'In the source folder, run: pip install ".[cluster]"'
        ) from error
    try:
        get_address_host_port(address)  # checked first, since a Client with a bad address hangs at exit
    except ValueError as error:
        raise InputError(
            Code.INVALID_VALUE, f"{address} is not a scheduler's address, such as tcp://farm:8786: {error}."
        ) from error
    try:
        client = Client(address, set_as_default=False)
    except (OSError, RuntimeError, OverflowError) as error:
        raise AegisError(Code.NO_CLUSTER, f"Cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        yield partial(_execute, client, wants_gpu)


def _execute(client: Any, wants_gpu: bool, job_files: Sequence[Path]) -> Iterator[tuple[Path, Attempt]]:
    try:
        yield from _submit_and_gather(client, wants_gpu, job_files)
    except OSError as error:
        raise _lost_scheduler() from error


def _submit_and_gather(client: Any, wants_gpu: bool, job_files: Sequence[Path]) -> Iterator[tuple[Path, Attempt]]:
    from distributed import KilledWorker

    if not _check_workers(client):
        client.wait_for_workers(1)
    has_gpus = any(worker["resources"].get(_GPU) for worker in _check_workers(client))
    resources = {_GPU: 1} if wants_gpu and has_gpus else None
    futures = {client.submit(run_on_worker, str(path), pure=False, resources=resources): path for path in job_files}
    ended: queue.SimpleQueue[Any] = queue.SimpleQueue()
    for future in futures:
        future.add_done_callback(ended.put)
    while futures:
        try:
            future = ended.get(timeout=_WORKER_POLL_SECONDS)
        except queue.Empty:
            _check_workers(client)
            continue
        try:
            attempt = TypeAdapter(Attempt).validate_json(future.result())
        except CancelledError as error:
            raise _lost_scheduler() from error
        except KilledWorker:
            attempt = Attempt(Outcome("failed", "Every worker that took this avatar died, so Dask gave it up."))
        except Exception as error:  # whatever was raised on the worker, such as that it has no AEGIS
            attempt = Attempt(Outcome("failed", f"The worker failed: {type(error).__name__}: {error}"))
        future.release()  # or Dask would compute it again when its worker dies
        yield futures.pop(future), attempt


def _check_workers(client: Any) -> list[dict[str, Any]]:
    """Returns the cluster's workers. Warns if there are none, and raises if the scheduler is gone."""
    if client.status != "running":
        raise _lost_scheduler()
    workers = list(client.scheduler_info(n_workers=-1)["workers"].values())
    if not workers:
        log.warning("The cluster has no workers. Waiting for one.")
    return workers


def _lost_scheduler() -> AegisError:
    return AegisError(
        Code.NO_CLUSTER,
        "The scheduler is gone, or cancelled the jobs.",
        "Finished avatars are kept: run the batch again.",
    )
