"""The devices that masking can run on, each with its renderer."""

import gc
import platform
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from aegis.avatar.gaussians import SH_C0, Gaussians
from aegis.core.device_policy import DevicePolicy
from aegis.core.error_codes import Code
from aegis.core.errors import InputError, Option
from aegis.render.camera import facing_camera
from aegis.render.crops import CropRenderer
from aegis.render.gsplat_build import is_gsplat_built
from aegis.render.raster import Raster
from aegis.render.sparse_crops import CPU, SparseCrops, TorchSparseCrops
from aegis.render.warp import Warp


@dataclass(frozen=True)
class Device:
    torch_device: torch.device  # of the colours and the crops
    recognizer_device: torch.device
    new_renderer: Callable[[], CropRenderer]
    description: str
    gsplat: bool = False
    # Names the GPU and its driver, or gives None if they are not known.
    identify: Callable[[], str | None] = lambda: None

    @property
    def is_gpu(self) -> bool:
        return self.recognizer_device != CPU

    def free_memory(self) -> None:
        """Gives back what torch holds in reserve. A worker stays alive, and Blender needs the card for rendering."""
        gc.collect()
        if self.recognizer_device.type == "cuda":
            torch.cuda.empty_cache()
        elif self.recognizer_device.type == "mps":
            torch.mps.empty_cache()


def _gsplat_crops(device: torch.device) -> CropRenderer:
    from aegis.render.gsplat_crops import GsplatCrops

    return GsplatCrops(device)


def _identify_nvidia() -> str | None:
    import pynvml

    try:
        pynvml.nvmlInit()
        return f"{torch.cuda.get_device_name()}, driver {pynvml.nvmlSystemGetDriverVersion()}"
    except pynvml.NVMLError:  # a container may lack the driver's management library
        return None


def _identify_apple() -> str:
    return platform.platform()  # the driver is part of macOS


_CUDA = torch.device("cuda")
ON_CPU = Device(CPU, CPU, SparseCrops, "CPU, sparse matrices")
ON_GSPLAT = Device(_CUDA, _CUDA, partial(_gsplat_crops, _CUDA), "CUDA, gsplat", gsplat=True, identify=_identify_nvidia)
ON_CUDA_SPARSE = Device(
    _CUDA, _CUDA, partial(TorchSparseCrops, _CUDA), "CUDA, sparse matrices", identify=_identify_nvidia
)
ON_MPS = Device(
    CPU, torch.device("mps"), SparseCrops, "MPS recognizers, sparse matrices on the CPU", identify=_identify_apple
)


def candidates(policy: DevicePolicy) -> list[Device]:
    """The devices that the policy allows and this computer has, best first."""
    devices = []
    if policy.uses_cuda and torch.cuda.is_available():
        if policy.gsplat and (policy.compiles_gsplat or is_gsplat_built()):
            devices.append(ON_GSPLAT)
        if policy.cuda_sparse:
            devices.append(ON_CUDA_SPARSE)
    if policy.mps and torch.backends.mps.is_available():
        devices.append(ON_MPS)
    if policy.cpu:
        devices.append(ON_CPU)
    if devices:
        return devices
    use_cpu = "Use ", Option("device", "cpu")
    if policy.mps:
        raise InputError(Code.NO_DEVICE, "This PyTorch finds no MPS device.", *use_cpu, ".")
    raise InputError(
        Code.NO_DEVICE, "This PyTorch finds no CUDA device.", *use_cpu, ", or install a CUDA build of torch."
    )


def trial_render(device: Device) -> None:
    """Renders one Gaussian into a convolution, and raises unless the picture and its gradient are right."""
    zeros = np.zeros((1, 3), np.float32)
    grey = Gaussians(
        zeros, np.eye(1, 4, dtype=np.float32), zeros + 10, zeros[:, 0], zeros, np.zeros((1, 0, 3), np.float32)
    )
    camera = facing_camera(zeros[0], np.eye(3), distance=1.0, field_of_view=0.35, size=32)
    renderer, dc = device.new_renderer(), torch.zeros(1, 3, device=device.torch_device, requires_grad=True)
    renderer.add_view(Raster(grey, camera), {"whole": Warp(np.eye(2, 3), camera.width)})
    crop = renderer.crops(dc, [0])["whole"].to(device.recognizer_device)
    brightness = torch.conv2d(crop, crop.new_full((1, 3, 3, 3), 1 / 27)).mean()
    (gradient,) = torch.autograd.grad(brightness, dc)
    # Half of a middle grey over white.
    if not (abs(brightness.item() - 0.75) < 0.01 and abs(gradient.sum().item() - SH_C0 / 2) < 0.01):
        raise RuntimeError("the trial render is wrong")
