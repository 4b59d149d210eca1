"""One pool of threads for all work on the CPU. The networks, NumPy and the compiled kernels release the GIL.

Small networks and pictures keep two cores busier side by side than when each is split over both. Results come in
order, so they do not depend on the number of cores.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import islice, takewhile
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each thread may hold a posed avatar and its projection, so more of them would need too much memory.
WORKERS = min(os.cpu_count() or 1, 8)

# Set by masking/gpu/gpu_watch.py. After a fault the GPU's context may be broken, and a thread may hang in it.
GPU_HAS_FAILED = threading.Event()

_NAME = "aegis-worker"
_POOL = ThreadPoolExecutor(WORKERS, thread_name_prefix=_NAME)


class Task(Generic[Result]):
    """Work that starts as soon as a thread is free."""

    def __init__(self, work: Callable[[], Result]) -> None:
        self._work = work
        self._future: Future[Result] = _POOL.submit(work)

    def result(self) -> Result:
        # A thread of the pool does unstarted work itself, or all of them might wait for each other.
        if threading.current_thread().name.startswith(_NAME) and self._future.cancel():
            return self._work()
        return self._future.result()

    def cancel(self) -> None:
        self._future.cancel()


@contextmanager
def meanwhile(function: Callable[[Item], object], items: Iterable[Item]) -> Iterator[None]:
    """Calls the function on one item after another, on another thread, for only as long as the block runs."""
    is_over = threading.Event()
    task = Task(lambda: [function(item) for item in takewhile(lambda _: not is_over.is_set(), items)])
    try:
        yield
    finally:
        is_over.set()
        task.result()


def each(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """As `list(map(function, items))`."""
    return list(lazily(function, items, ahead=None))


def lazily(function: Callable[[Item], Result], items: Iterable[Item], ahead: int | None = WORKERS) -> Iterator[Result]:
    """As `map`, with at most `ahead` items taken beyond the one whose result is next."""
    tasks = (Task(partial(function, item)) for item in items)
    waiting: deque[Task[Result]] = deque()
    try:
        waiting.extend(islice(tasks, ahead))
        for task in tasks:
            waiting.append(task)
            yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        for task in waiting:
            task.cancel()
