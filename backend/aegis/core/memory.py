"""What Blender's worker keeps from one job for the next, in memory only.

A result is kept under a hash of all the arguments that gave it, so nothing ever has to be invalidated: another photo,
model, pose or shape is another key. The command and the API keep results only while `remembering`.
"""

import ctypes
import platform
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from aegis.core.digest import digest

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_UNFINISHED = "unfinished"
_BYTES_WITHIN_A_JOB = 400 << 20
_WORTH_RETURNING = 50 << 20  # bytes; the next job pays for taking memory from the system again


@dataclass(frozen=True)
class _Entry:
    value: Any
    size: int  # bytes


class Memory:
    """Holds what the latest job of each kind has used, so it does not grow with the number of jobs."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._entries: dict[bytes, _Entry] = {}
        self._used_by_kind: dict[str, set[bytes]] = {}
        self._used_now: set[bytes] = set()
        self._lock = threading.Lock()
        self.size = 0  # bytes of arrays

    @contextmanager
    def for_job(self, kind: str) -> Iterator[None]:
        global _current
        _current = self
        try:
            yield
        except BaseException:
            kind = _UNFINISHED  # it has not reached all that the last job of its kind left
            raise
        finally:
            _current = None
            self._drop_unused(kind)

    def find(self, key: bytes) -> _Entry | None:
        with self._lock:
            self._used_now.add(key)
            return self._entries.get(key)

    def add(self, key: bytes, value: object) -> None:
        """A full memory takes nothing more. Jobs go through their views in order, so the oldest are needed first."""
        entry = _Entry(value, _array_bytes(value))
        with self._lock:
            self._used_now.add(key)
            if replaced := self._entries.pop(key, None):
                self.size -= replaced.size
            if self.size + entry.size <= self._most_bytes:
                self._entries[key] = entry
                self.size += entry.size

    def _drop_unused(self, kind: str) -> None:
        with self._lock:
            self._used_by_kind.pop(_UNFINISHED, None)
            self._used_by_kind[kind] = self._used_now
            self._used_now = set()
            used: set[bytes] = set().union(*self._used_by_kind.values())
            self._entries = {key: entry for key, entry in self._entries.items() if key in used}
            before, self.size = self.size, sum(entry.size for entry in self._entries.values())
        if before - self.size > _WORTH_RETURNING:
            _return_freed_memory()


_current: Memory | None = None


@contextmanager
def remembering() -> Iterator[None]:
    """For work that repeats itself within one job. In the worker, its own memory serves."""
    if _current:
        yield
        return
    with Memory(_BYTES_WITHIN_A_JOB).for_job(""):
        yield


def remembered(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Lets the worker keep a function's results.

    The function must depend on nothing but its arguments, and neither log nor report progress. Callers must not change
    what it returns.
    """

    @wraps(function)
    def recall_or_call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        memory = _current
        if memory is None:
            return function(*arguments, **keywords)
        key = digest((function.__module__, function.__qualname__, arguments, keywords))
        if entry := memory.find(key):
            return entry.value
        result = function(*arguments, **keywords)
        memory.add(key, result)
        return result

    return recall_or_call


class Slot:
    """A place for a result that only some later callers may take. The arguments are all that it depends on."""

    def __init__(self, *depends_on: object) -> None:
        self._memory = _current
        self._key = digest(depends_on) if _current else b""

    def keep(self, value: object) -> None:
        if self._memory:
            self._memory.add(self._key, value)

    def recall(self) -> Any:
        """What was kept, or None."""
        entry = self._memory.find(self._key) if self._memory else None
        return entry.value if entry else None


def _return_freed_memory() -> None:
    """glibc keeps the gaps that dropped views leave, and the process would grow with them."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _array_bytes(value: object) -> int:
    if isinstance(value, tuple | list):
        return sum(map(_array_bytes, value))
    if isinstance(value, Mapping):
        return _array_bytes(list(value.values()))
    if is_dataclass(value):
        return sum(_array_bytes(getattr(value, field.name)) for field in fields(value))
    return getattr(value, "nbytes", 0)
