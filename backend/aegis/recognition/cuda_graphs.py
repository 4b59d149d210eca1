"""CUDA graphs. A recognizer on five crops is hundreds of tiny kernels, which take longer to launch than to run."""

import logging
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

log = logging.getLogger(__name__)

Outputs = TypeVar("Outputs", bound=Tensor | tuple[Tensor, ...])


@dataclass(frozen=True)
class _Recording(Generic[Outputs]):
    original: Callable[[Tensor], Outputs]  # the graph reads its weights, and does not keep them from being freed
    graph: Callable[[Tensor], Outputs]

    def __call__(self, inputs: Tensor) -> Outputs:
        return self.graph(inputs)


def as_cuda_graph(function: Callable[[Tensor], Outputs], example: Tensor) -> Callable[[Tensor], Outputs]:
    """The function, forward and backward, for inputs like the example. Each call may overwrite the last one's outputs.

    Only its GPU work is as_cuda_graph, so whatever should vary between calls must be in tensors that change in place.
    """
    example = example.detach().clone().requires_grad_()
    if not example.is_cuda or _waits_for_the_gpu(function, example):
        return function
    with warnings.catch_warnings():
        # torch keeps its own warm-up's outputs alive, and then warns of that.
        warnings.filterwarnings("ignore", "The AccumulateGrad node's stream")
        graph: Any = torch.cuda.make_graphed_callables(function, (example,))
    return _Recording(function, graph)


def _waits_for_the_gpu(function: Callable[[Tensor], Outputs], example: Tensor) -> bool:
    """Networks that compute their own shapes do, and cannot be recorded."""
    with warnings.catch_warnings(action="ignore"):  # torch calls the mode a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        outputs = function(example)
        torch.autograd.grad([each.sum() for each in (outputs if isinstance(outputs, tuple) else [outputs])], example)
    except RuntimeError:
        log.debug("This recognizer runs without a CUDA graph.", exc_info=True)
        return True
    finally:
        torch.cuda.set_sync_debug_mode("default")
    return False
