"""Chooses the build of PyTorch that suits this computer."""

import os
import re
from dataclasses import dataclass

from ..errors import AddonError

TORCH_VERSION = "2.13.0"
AUTOMATIC = "auto"
# For each variant, its name and the computers that it suits. Preferences hold the position, so add new ones at the end.
VARIANTS = {
    "cpu": ("CPU", "Any computer. The smallest download, and the slowest masks"),
    "cu126": ("CUDA 12.6", "NVIDIA cards from the GTX 900 to the RTX 40 series, with driver 528 or later"),
    "cu130": ("CUDA 13.0", "NVIDIA's GTX 16, RTX 20 and newer, with driver 580 or later"),
}

_PYTORCH_INDEX = "https://download.pytorch.org/whl"
# What a plain `pip install torch` gives.
_DEFAULT_VARIANTS = {"linux": "cu130", "win32": "cpu", "darwin": "cpu"}
# CUDA 13 needs driver 580 and Turing. CUDA 12.6 needs driver 528, and has kernels from Maxwell up to Hopper.
_CUDA_13_DRIVER, _CUDA_12_DRIVER = 580, 528
_MAXWELL, _TURING, _BLACKWELL = 5.0, 7.5, 10.0


@dataclass(frozen=True)
class TorchBuild:
    variant: str
    system: str  # as sys.platform
    advice: str = ""  # why an NVIDIA card goes unused

    @property
    def has_cuda(self) -> bool:
        return self.variant != "cpu"

    @property
    def name(self) -> str:
        return f"{TORCH_VERSION}+{self.variant}"

    def pip_arguments(self) -> list[str]:
        if self.variant == _DEFAULT_VARIANTS.get(self.system):
            return [f"torch=={TORCH_VERSION}"]
        index = os.environ.get("AEGIS_TORCH_INDEX") or _PYTORCH_INDEX
        return [f"torch=={self.name}", "--index-url", f"{index.rstrip('/')}/{self.variant}"]


def named_torch(system: str, variant: str) -> TorchBuild:
    """The build that the user asked for."""
    if variant not in VARIANTS:
        raise AddonError(f"There is no PyTorch Build named {variant}. Use {', '.join((AUTOMATIC, *VARIANTS))}.")
    build = TorchBuild(variant, system)
    if system == "darwin" and build.has_cuda:
        raise AddonError("Macs have no CUDA. Set PyTorch Build to Automatic in the add-on's preferences.")
    return build


def choose_torch(system: str, driver_report: str) -> TorchBuild:
    """`driver_report` is what nvidia_cards.py prints."""
    cards = re.findall(r"^(\d+)\.[\d.]+, *(\d+\.\d+)\s*$", driver_report, re.MULTILINE)
    if not cards:
        advice = "No NVIDIA card was found. If there is one, choose a PyTorch Build for it and press Reinstall."
        return TorchBuild("cpu", system, "" if system == "darwin" else advice)
    # CUDA's first device is the fastest.
    driver, capability = int(cards[0][0]), max(float(capability) for _, capability in cards)
    if capability < _MAXWELL:
        return TorchBuild("cpu", system, "This NVIDIA card is too old for PyTorch.")
    if driver >= _CUDA_13_DRIVER and capability >= _TURING:
        return TorchBuild("cu130", system)
    if driver >= _CUDA_12_DRIVER and capability < _BLACKWELL:
        return TorchBuild("cu126", system)
    return TorchBuild("cpu", system, "To use the NVIDIA card, update its driver, then install the backend again.")
