"""Times a mask from its progress reports, and other work in between, so that both meet the same load."""

import statistics
import time
from collections.abc import Callable

import torch
from torch import Tensor


def now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def seconds(work: Callable[[], object]) -> float:
    start = now()
    work()
    return now() - start


def forward_and_backward(
    network: Callable[[Tensor], Tensor], count: int, size: int, device: torch.device
) -> Callable[[], object]:
    """A recognizer's forward pass on `count` crops, and its gradient to them."""
    crops = torch.rand(count, 3, size, size, device=device).contiguous(memory_format=torch.channels_last)
    crops.requires_grad_()
    return lambda: torch.autograd.grad(network(crops).sum(dim=1).square().sum(), crops)


class StepClock:
    """A progress hook. After every so many steps it times `reference`, and leaves that out of the mask's own time."""

    def __init__(self, reference: Callable[[], object] | None = None, every: int = 1) -> None:
        self._reference = reference
        self._every = every
        self.steps: list[float] = []
        self._references: list[float] = []
        if reference:
            reference()  # warms it up
        self._start = self._last = now()

    def __call__(self, stage: str, done: int, total: int) -> None:
        if stage == "Masking" and done > 1:
            self.steps.append(now() - self._last)
            if self._reference and done % self._every == 0:
                self._references.append(seconds(self._reference))
        self._last = now()

    @property
    def median_step(self) -> float:
        return statistics.median(self.steps)

    @property
    def median_reference(self) -> float:
        return statistics.median(self._references)

    def seconds_for_steps(self, count: int) -> float:
        return count * statistics.mean(self.steps)

    def seconds_for_references(self, count: int) -> float:
        return count * statistics.mean(self._references)

    def elapsed(self) -> float:
        return now() - self._start - sum(self._references)
