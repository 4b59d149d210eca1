"""The threads on which the parts of an optimiser's step run."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import torch

from aegis.masking.inputs import MaskInputs


class _ThisThread(Executor):
    """Does each piece of work as it is submitted."""

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        done: Future[Any] = Future()
        done.set_result(function(*arguments, **keywords))
        return done


@contextmanager
def step_threads(inputs: MaskInputs) -> Iterator[Executor]:
    """On a CPU, one thread for each recognizer, one for the margin and one for the visibility loss.

    A small network on two crops cannot keep several cores busy, so such networks share torch's cores out among them.
    A GPU gets no threads, since only the one that gpu/gpu_watch.py watches may touch it.
    """
    if inputs.device.is_gpu:
        yield _ThisThread()
        return
    before = torch.get_num_threads()
    count = len(inputs.recognizers)
    if all(recognizer.is_small for recognizer in inputs.recognizers):
        torch.set_num_threads(max(before // count, 1))
    try:
        # They are new, since a thread reads torch's setting only once.
        with ThreadPoolExecutor(count + 2, thread_name_prefix="aegis-step") as threads:
            yield threads
    finally:
        torch.set_num_threads(before)
