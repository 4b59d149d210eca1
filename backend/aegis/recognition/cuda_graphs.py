"""CUDA graphs. A recognizer on five crops is hundreds of tiny kernels, which take longer to launch than to run."""

import gc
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
    """Records the function's forward and backward pass as a CUDA graph, or returns it unchanged if that cannot be.

    Inputs must have the example's shape, and each call may overwrite the last one's outputs. Only GPU work is
    recorded, so whatever should vary between calls must be in tensors that change in place.
    """
    example = example.detach().clone().requires_grad_()
    if not example.is_cuda or _synchronises(function, example):
        return function
    gc.collect()  # a discarded graph that was freed while this one is recorded would spoil the recording
    with warnings.catch_warnings():
        # torch keeps its own warm-up's outputs alive, and then warns of that.
        warnings.filterwarnings("ignore", "The AccumulateGrad node's stream")
        graph: Any = torch.cuda.make_graphed_callables(function, (example,))
    return _Recording(function, graph)


def _synchronises(function: Callable[[Tensor], Outputs], example: Tensor) -> bool:
    """Whether the function waits for the GPU, as networks that compute their shapes do. Those cannot be recorded."""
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
