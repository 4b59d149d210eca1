"""Has a GPU prove that its gradients are the CPU's. With wrong ones, a mask would damage the face and hide nothing."""

import logging
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from aegis.common import Progress, no_progress
from aegis.errors import AegisError, Message, Option
from aegis.masking import identity_loss, pgd
from aegis.masking.varied_network import VariedNetwork
from aegis.presets import DEFAULT_METHOD
from aegis.recognition.cuda_graphs import as_cuda_graph
from aegis.recognition.differentiable import DifferentiableRecognizer
from aegis.recognition.recognizers import Recognizer
from aegis.render.devices import ON_CPU, Device, candidates, choose_device

log = logging.getLogger(__name__)

# Noise of 1e-5 in every convolution moves real recognizers' gradients by up to 0.08, and a mixed-up memory layout in
# some of them by 0.68 or more.
TOLERANCE = 0.25
_PASSES = 2  # the second shows whether a CUDA graph follows new crops, gains and momentum
_STAGE = "Trying the GPU"


def proven_device(
    name: str, recognizers: Sequence[Recognizer], method: str, progress: Progress = no_progress
) -> Device:
    """As `choose_device`, but a GPU must also give the CPU's gradients for these recognizers under this method.

    `auto` takes only what has been seen to work, which is the paper's methods on CUDA.
    """
    if name == "auto" and method == DEFAULT_METHOD:
        if candidates(name)[0] is not ON_CPU:
            cause = "The GPU is not used, since the default method has not been tested on one."
            log.info(Message(cause, "To try it, use ", Option("device", "cuda-sparse"), "."))
        name = "cpu"
    if not recognizers or candidates(name)[0] is ON_CPU:
        return choose_device(name)
    progress(_STAGE, 0, 1)
    # First, so that a fault of a model is not taken for one of the GPU.
    on_cpu = [trial_gradients(each, ON_CPU, method) for each in recognizers]

    def prove(device: Device) -> None:
        for recognizer, expected in zip(recognizers, on_cpu):
            # NVIDIA's TF32 is good enough for masks, but its rounding alone can exceed the tolerance.
            with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
                error = gradient_error(trial_gradients(recognizer, device, method), expected)
            log.debug(f"{device.description}: the gradients of {recognizer.name} are {error:.2%} off.")
            if not error <= TOLERANCE:  # a NaN fails too
                raise AegisError(f"The GPU's results for {recognizer.name} are not the CPU's, so it cannot be trusted.")

    device = choose_device(name, prove)
    progress(_STAGE, 1, 1)
    return device


def trial_gradients(recognizer: Recognizer, device: Device, method: str) -> Tensor:  # (passes, B, 3, size, size)
    """The gradients to fixed crops, from the network as the method runs it on the device."""
    random, is_varied = np.random.default_rng(0), method == DEFAULT_METHOD
    count = identity_loss.VIEWS_PER_STEP if is_varied else pgd.VIEWS_PER_STEP
    example, *batches = (
        _blotches(random, count, recognizer.spec.size).to(device.torch_device) for _ in range(1 + _PASSES)
    )
    # Only a CPU would use bfloat16, and there the exact gradient is wanted.
    network = DifferentiableRecognizer(recognizer, device.recognizer_device)
    embed: Callable[[Tensor], Tensor] = (
        VariedNetwork(network, random, example[:1], example) if is_varied else as_cuda_graph(network, example)
    )
    gradients = []
    for crops in batches:
        embeddings = embed(crops.requires_grad_())  # (B, D)
        towards = embeddings.new_tensor(random.normal(size=embeddings.shape))
        gradients.append(torch.autograd.grad((embeddings * towards).sum(), crops)[0].to("cpu", copy=True))
    return torch.stack(gradients)


def gradient_error(found: Tensor, expected: Tensor) -> float:  # (passes, B, 3, size, size) each
    """The length of the difference as a share of the expected gradient's, in the worst pass."""
    return float(((found - expected).flatten(1).norm(dim=1) / expected.flatten(1).norm(dim=1)).max())


def _blotches(random: np.random.Generator, count: int, size: int) -> Tensor:  # (count, 3, size, size) in 0..1
    coarse = torch.tensor(random.uniform(0.1, 0.9, (count, 3, 14, 14)), dtype=torch.float32)
    return functional.interpolate(coarse, size, mode="bilinear")
