"""The threads on which the parts of an optimiser's step run side by side."""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager

import torch

from aegis.masking.inputs import MaskInputs


@contextmanager
def step_threads(inputs: MaskInputs) -> Iterator[Executor]:
    """One for each recognizer, the margin and the look. Small networks share torch's cores out among them."""
    before, count = torch.get_num_threads(), len(inputs.recognizers)
    if all(each.is_small for each in inputs.recognizers):
        torch.set_num_threads(max(before // count, 1))
    try:
        # They are new, since a thread reads torch's setting only once.
        with ThreadPoolExecutor(count + 2, thread_name_prefix="aegis-step") as threads:
            yield threads
    finally:
        torch.set_num_threads(before)
