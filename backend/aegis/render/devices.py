"""Chooses where masking runs, and with which renderer."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest

import numpy as np
import torch

from aegis.avatar.gaussians import SH_C0, Gaussians
from aegis.errors import AegisError, InputError, Message, Option
from aegis.render.camera import facing_camera
from aegis.render.crops import CropRenderer
from aegis.render.gsplat_build import load_gsplat
from aegis.render.sparse_crops import CPU, SparseCrops, TorchSparseCrops
from aegis.render.warp import Warp

log = logging.getLogger(__name__)

_USE_CPU = Option("device", "cpu")


@dataclass(frozen=True)
class Device:
    torch_device: torch.device  # of the colours and the crops
    recognizer_device: torch.device
    new_renderer: Callable[[], CropRenderer]
    description: str
    gsplat: bool = False


def _gsplat_crops(device: torch.device) -> CropRenderer:
    from aegis.render.gsplat_crops import GsplatCrops

    return GsplatCrops(device)


_CUDA = torch.device("cuda")
ON_CPU = Device(CPU, CPU, SparseCrops, "CPU, sparse matrices")
ON_GSPLAT = Device(_CUDA, _CUDA, partial(_gsplat_crops, _CUDA), "CUDA, gsplat", gsplat=True)
ON_CUDA_SPARSE = Device(_CUDA, _CUDA, partial(TorchSparseCrops, _CUDA), "CUDA, sparse matrices")
ON_MPS = Device(CPU, torch.device("mps"), SparseCrops, "MPS recognizers, sparse matrices on the CPU")


def choose_device(name: str, prove: Callable[[Device], None] = lambda device: None) -> Device:
    """The first device that the `device` option allows and that passes a trial render. `prove` may refuse a GPU too.

    Only `auto` ends on the CPU. Whoever names a GPU would not expect a mask to take many times as long.
    """
    devices = candidates(name)
    for device, following in zip_longest(devices, devices[1:]):
        if device is ON_CPU:
            break
        try:
            with reporting_gpu_faults():
                trial_render(device)
                prove(device)
            break
        except Exception as error:  # a missing compiler or an old driver fails in arbitrary ways
            log.debug("The trial failed.", exc_info=True)
            failure = _failure_of(device, error)
            if following is None:
                fix = failure.message.fix or ("Use ", _USE_CPU, ".")
                raise AegisError(failure.cause, *fix) from error
            if following is ON_CPU:
                log.warning(Message(failure.cause, "The CPU takes over, which is slower."))
            else:
                log.warning(failure.message.followed_by(f"Trying: {following.description}."))
    return device


def _failure_of(device: Device, error: Exception) -> AegisError:
    # An InputError blames a recognizer, though it has run on the CPU.
    if isinstance(error, InputError):
        error = error.__cause__ if isinstance(error.__cause__, Exception) else RuntimeError("its results are wrong")
    if isinstance(error, AegisError):
        return error
    return AegisError(f"{device.description} does not run here ({_first_line(error)}).")


def candidates(name: str) -> list[Device]:
    """The devices that the `device` option allows here, best first.

    `auto` leaves out gsplat, which compiles for minutes and then is no faster, and Apple's GPU, which has never run.
    """
    cuda = [ON_GSPLAT, ON_CUDA_SPARSE] if name != "cpu" and torch.cuda.is_available() else []
    mps = [ON_MPS] if torch.backends.mps.is_available() else []
    devices = {"auto": [*cuda[1:], ON_CPU], "cpu": [ON_CPU], "cuda": cuda, "cuda-sparse": cuda[1:], "mps": mps}[name]
    if not devices:
        fix = "" if name == "mps" else ", or install a CUDA build of torch"
        raise InputError(f"This PyTorch finds no {name.partition('-')[0].upper()} device.", "Use ", _USE_CPU, f"{fix}.")
    return devices


def trial_render(device: Device) -> None:
    """Renders one Gaussian into a convolution, and raises unless the picture and its gradient are right."""
    if device.gsplat:
        load_gsplat()
    zeros = np.zeros((1, 3), np.float32)
    grey = Gaussians(
        zeros, np.eye(1, 4, dtype=np.float32), zeros + 10, zeros[:, 0], zeros, np.zeros((1, 0, 3), np.float32)
    )
    camera = facing_camera(zeros[0], np.eye(3), distance=1.0, field_of_view=0.35, size=32)
    renderer, dc = device.new_renderer(), torch.zeros(1, 3, device=device.torch_device, requires_grad=True)
    renderer.add_view(grey, camera, {"whole": Warp(np.eye(2, 3), camera.width)})
    crop = renderer.crops(dc, [0])["whole"].to(device.recognizer_device)
    brightness = torch.conv2d(crop, crop.new_full((1, 3, 3, 3), 1 / 27)).mean()
    (gradient,) = torch.autograd.grad(brightness, dc)
    # Half of a middle grey over white.
    if not (abs(brightness.item() - 0.75) < 0.01 and abs(gradient.sum().item() - SH_C0 / 2) < 0.01):
        raise RuntimeError("the trial render is wrong")


@contextmanager
def reporting_gpu_faults() -> Iterator[None]:
    """Reports a GPU failure as one, even if it was first reported as a damaged model file."""
    try:
        yield
    except (RuntimeError, AegisError) as error:
        # Only CUDA's allocator has an error type for it. The driver, cuDNN, cuBLAS and MPS say it in words.
        cause = error.__cause__ if isinstance(error, AegisError) else error
        if isinstance(cause, RuntimeError) and any(sign in str(cause) for sign in ("out of memory", "ALLOC")):
            fix = "Close other programs that use it, such as a rendered viewport, or use "
            raise AegisError("The GPU has run out of memory.", fix, _USE_CPU, ".") from error
        if isinstance(cause, RuntimeError) and any(sign in str(cause) for sign in ("CUDA", "cuDNN", "MPS")):
            raise AegisError(f"The GPU has failed ({_first_line(cause)}).", "Use ", _USE_CPU, ".") from error
        raise


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
