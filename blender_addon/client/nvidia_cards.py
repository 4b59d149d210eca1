"""A program that prints the driver's version and the compute capability of each NVIDIA card, one card to a line.

It asks NVML, the driver's library behind nvidia-smi, since a Flatpak has the library without that program.
"""

import ctypes
import sys
from collections.abc import Iterator


def cards() -> Iterator[str]:
    """Raises OSError without a working driver."""
    nvml = ctypes.CDLL("nvml.dll" if sys.platform == "win32" else "libnvidia-ml.so.1")
    driver, count, major, minor = ctypes.create_string_buffer(80), ctypes.c_uint(), ctypes.c_int(), ctypes.c_int()
    if status := (
        nvml.nvmlInit_v2()
        or nvml.nvmlSystemGetDriverVersion(driver, len(driver))
        or nvml.nvmlDeviceGetCount_v2(ctypes.byref(count))
    ):
        raise OSError(f"NVML gave error {status}")
    for index in range(count.value):
        card = ctypes.c_void_p()
        # A cluster may keep some of its cards from this user.
        if not (
            nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(card))
            or nvml.nvmlDeviceGetCudaComputeCapability(card, ctypes.byref(major), ctypes.byref(minor))
        ):
            yield f"{driver.value.decode()}, {major.value}.{minor.value}"


if __name__ == "__main__":
    try:
        print(*cards(), sep="\n")
    except OSError as error:
        sys.exit(f"No NVIDIA driver answers: {error}")
