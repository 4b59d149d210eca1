"""Chooses the device for masking. A GPU must first give the CPU's gradients, as wrong ones would damage the face."""

import hashlib
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import zip_longest
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from aegis import __version__
from aegis.core.device_policy import DEVICE_POLICIES
from aegis.core.error_codes import Code
from aegis.core.errors import AegisError, Message
from aegis.core.types import Progress, no_progress
from aegis.files.access import write_atomically
from aegis.files.user_folders import cache_folder
from aegis.masking.gpu.gpu_watch import GpuFault, GpuWatch
from aegis.recognition.differentiable import DifferentiableRecognizer
from aegis.recognition.recognizers import Recognizer
from aegis.render.devices import ON_CPU, Device, candidates, trial_render
from aegis.render.gsplat_build import load_gsplat

log = logging.getLogger(__name__)

# Noise of 1e-5 in every convolution moves real recognizers' gradients by up to 0.08, and a mixed-up memory layout in
# some of them by 0.68 or more.
TOLERANCE = 0.25
_CROPS = 2
_STAGE = "Trying the GPU"


def choose_device(
    name: str,
    recognizers: Sequence[Recognizer] = (),
    progress: Progress = no_progress,
    *,
    afresh: bool = False,
    warn: Callable[[Message], object] = log.warning,
) -> Device:
    """The first device that the `device` option allows and that proves itself. `warn` is told of each that fails.

    A GPU proves each recognizer once for a driver and build, unless `afresh` is set.
    """
    policy = DEVICE_POLICIES[name]
    devices = candidates(policy)
    for device, following in zip_longest(devices, devices[1:]):
        if not device.is_gpu:
            break
        try:
            if device.gsplat:
                _load_gsplat(policy.compiles_gsplat)
            _prove(device, recognizers, progress, afresh)
            break
        except GpuFault as fault:
            if following is None:
                raise fault.as_error() from fault
            if following.is_gpu:
                warn(fault.message.followed_by(f"Trying: {following.description}."))
            else:
                warn(fault.as_warning())
    return device


def _load_gsplat(may_compile: bool) -> None:
    try:
        load_gsplat(may_compile)  # not under watch, since compiling takes minutes
    except AegisError as error:
        raise GpuFault(Code.GPU_FAILED, error.cause, *error.message.fix) from error


def _prove(device: Device, recognizers: Sequence[Recognizer], progress: Progress, afresh: bool) -> None:
    """Raises a GpuFault unless the device renders right and gives each recognizer's gradients."""
    progress(_STAGE, 0, 1 + len(recognizers))
    GpuWatch().run(partial(trial_render, device))
    gpu = GpuWatch().run(device.identify)
    for done, recognizer in enumerate(recognizers, 1):
        progress(_STAGE, done, 1 + len(recognizers))
        record = _proof_record(gpu, recognizer) if gpu else None
        if record and afresh:
            with suppress(OSError):
                record.unlink()
        if record and record.exists() and not afresh:
            continue
        _compare_gradients(device, recognizer)
        if record:
            with suppress(AegisError):  # with a read-only cache, the next job proves it again
                write_atomically({record: b""})
    progress(_STAGE, 1 + len(recognizers), 1 + len(recognizers))


def _proof_record(gpu: str, recognizer: Recognizer) -> Path:
    """An empty file that exists once the proof has passed. A failure is not kept, as its cause may pass."""
    setup = gpu, str(torch.__version__), torch.version.cuda, __version__, recognizer.sha256, recognizer.spec.output
    return cache_folder() / "gpu-proofs-v1" / hashlib.sha256(ascii(setup).encode()).hexdigest()[:32]


def _compare_gradients(device: Device, recognizer: Recognizer) -> None:
    expected = trial_gradient(recognizer, ON_CPU)  # first, so that a fault of the model is not blamed on the GPU
    found = GpuWatch().run(partial(trial_gradient, recognizer, device))
    error = float((found - expected).norm() / expected.norm())
    log.debug(f"{device.description}: the gradient of {recognizer.name} is {error:.2%} off.")
    if not error <= TOLERANCE:  # a NaN fails too
        raise GpuFault(
            Code.GPU_FAILED, f"The GPU's results for {recognizer.name} are not the CPU's, so it cannot be trusted."
        )


def trial_gradient(recognizer: Recognizer, device: Device) -> Tensor:  # (crops, 3, size, size) on the CPU
    """The gradient to fixed, blotchy crops, in float32."""
    random = np.random.default_rng(0)
    coarse = torch.tensor(random.uniform(0.1, 0.9, (_CROPS, 3, 14, 14)), dtype=torch.float32)
    crops = functional.interpolate(coarse, recognizer.spec.size, mode="bilinear").to(device.torch_device)
    embeddings = DifferentiableRecognizer(recognizer, device.recognizer_device)(crops.requires_grad_())  # (crops, D)
    towards = embeddings.new_tensor(random.normal(size=embeddings.shape))
    return torch.autograd.grad((embeddings * towards).sum(), crops)[0].cpu()
