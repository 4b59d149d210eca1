"""What each value of the `device` option allows. This is the only place that says what `auto` means."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DevicePolicy:
    """render/devices.py turns this into the devices that the computer has."""

    gsplat: bool = False  # on CUDA; tried first
    compiles_gsplat: bool = False  # which takes minutes
    cuda_sparse: bool = False
    mps: bool = False
    cpu: bool = False  # tried last, also after a GPU has failed; whoever names a GPU wants to know if it fails

    @property
    def uses_cuda(self) -> bool:
        return self.gsplat or self.cuda_sparse

    @property
    def uses_gpu(self) -> bool:
        return self.uses_cuda or self.mps


DEFAULT_DEVICE = "auto"
DEVICE_POLICIES = {
    "auto": DevicePolicy(gsplat=True, cuda_sparse=True, cpu=True),  # without Apple's GPU, which has not been tested
    "cpu": DevicePolicy(cpu=True),
    "cuda": DevicePolicy(gsplat=True, compiles_gsplat=True, cuda_sparse=True),
    "cuda-sparse": DevicePolicy(cuda_sparse=True),
    "mps": DevicePolicy(mps=True),
}
