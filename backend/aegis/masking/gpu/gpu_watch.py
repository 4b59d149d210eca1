"""Runs work that uses a GPU on a thread of its own, and turns whatever goes wrong there into a GpuFault.

A call that hangs in a driver cannot be interrupted, so its thread is left behind. No other thread may touch the GPU,
or it could hang too, and Python waits for a pool's threads before it exits.
"""

import logging
import queue
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from functools import partial
from typing import ParamSpec, TypeVar

import torch

from aegis.core.error_codes import Code
from aegis.core.errors import AegisError, InputError, Message, Option
from aegis.core.parallel import GPU_HAS_FAILED

log = logging.getLogger(__name__)

# Between two reports of progress, the CPU may have to draw eight views of millions of Gaussians.
STALL_SECONDS = 120.0

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class GpuFault(AegisError):
    """The GPU cannot do the work. The CPU may still."""

    def as_warning(self) -> Message:
        """For a job that goes on without the GPU."""
        return Message(self.cause, "The CPU takes over, which is slower. ", *self.message.fix)

    def as_error(self) -> AegisError:
        """For a job that ends, since it named the GPU."""
        fix = (*self.message.fix, " Or use ") if self.message.fix else ("Use ",)
        return AegisError(Code.GPU_FAILED, self.cause, *fix, Option("device", "cpu"), ".")


class GpuWatch:
    """Watches one piece of work."""

    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()  # None: the work has ended
        self._may_go_on: queue.SimpleQueue[bool] = queue.SimpleQueue()

    def relayed(self, callback: Callable[Arguments, object]) -> Callable[Arguments, None]:
        """A callback for the work to call. It counts as progress, and runs on the thread that called `run`."""

        def relay(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> None:
            self._calls.put(partial(callback, *arguments, **keywords))
            if not self._may_go_on.get():
                raise CancelledError

        return relay

    def run(self, work: Callable[[], Result]) -> Result:
        """The work's result. An error from a callback cancels the work, and is raised as it is."""
        outcome: Future[Result] = Future()
        thread = threading.Thread(target=self._work_on, args=(work, outcome), name="aegis-gpu", daemon=True)
        # cuDNN compiles a plan for each shape of convolution, which takes longer than it saves in one mask.
        used_cudnn, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
        try:
            thread.start()
            has_ended = self._answer_calls()
        except BaseException:
            self._may_go_on.put(False)
            thread.join(STALL_SECONDS)  # Python may abort if it exits while a thread is inside torch
            if thread.is_alive():
                GPU_HAS_FAILED.set()
            del outcome  # its traceback holds the tensors
            raise
        finally:
            torch.backends.cudnn.enabled = used_cudnn
        if not has_ended:
            self._may_go_on.put(False)  # in case it wakes
            GPU_HAS_FAILED.set()
            raise GpuFault(Code.GPU_FAILED, f"The GPU has made no progress for {STALL_SECONDS:g} seconds.")
        thread.join()
        try:
            return outcome.result()
        except Exception as error:  # drivers fail in arbitrary ways
            if _is_not_the_gpus(error):
                raise
            log.debug("The GPU has failed.", exc_info=True)
            GPU_HAS_FAILED.set()
            raise _as_fault(error) from error

    def _work_on(self, work: Callable[[], Result], outcome: Future[Result]) -> None:
        try:
            with torch.autograd.set_multithreading_enabled(False):  # keeps backward passes on this thread
                outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)
        self._calls.put(None)

    def _answer_calls(self) -> bool:
        """Runs the work's callbacks. Returns whether the work has ended, as against stalled."""
        while True:
            try:
                call = self._calls.get(timeout=STALL_SECONDS)
            except queue.Empty:
                return False
            if call is None:
                return True
            call()
            self._may_go_on.put(True)


def _is_not_the_gpus(error: Exception) -> bool:
    # An InputError with a cause blames a model's file for whatever was raised while it loaded.
    return isinstance(error, MemoryError) or (isinstance(error, InputError) and error.__cause__ is None)


def _as_fault(error: Exception) -> GpuFault:
    cause = error.__cause__ if isinstance(error, InputError) else error
    # Only CUDA's allocator has an error type for it. The driver, cuBLAS and MPS say it in words.
    if any(sign in str(cause) for sign in ("out of memory", "ALLOC_FAILED")):
        fix = "Close other programs that use the GPU, such as a rendered viewport."
        return GpuFault(Code.GPU_FAILED, "The GPU has run out of memory.", fix)
    first_line = str(cause).partition("\n")[0] or type(cause).__name__
    return GpuFault(Code.GPU_FAILED, f"The GPU has failed ({first_line}).")
