"""Runs an optimiser on its device, and again on the CPU if the GPU fails and the `device` option allows that."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from aegis.core.device_policy import DEVICE_POLICIES
from aegis.core.parallel import GPU_HAS_FAILED
from aegis.masking.gpu.gpu_watch import GpuFault, GpuWatch
from aegis.masking.inputs import MaskInputs
from aegis.render.devices import ON_CPU, Device

log = logging.getLogger(__name__)

Result = TypeVar("Result")


def run_with_fallback(optimise: Callable[[MaskInputs], Result], inputs: MaskInputs) -> tuple[Result, Device]:
    """The result, and the device that found it. The CPU starts afresh, since a faulty GPU's steps may be wrong."""
    if inputs.device.is_gpu:
        watch = GpuWatch()
        preview = watch.relayed(inputs.preview) if inputs.preview else None
        watched = replace(inputs, progress=watch.relayed(inputs.progress), preview=preview)
        try:
            try:
                return watch.run(partial(optimise, watched)), inputs.device
            finally:
                if not GPU_HAS_FAILED.is_set():
                    GpuWatch().run(inputs.device.free_memory)
        except GpuFault as fault:
            if not DEVICE_POLICIES[inputs.settings.device].cpu:
                raise fault.as_error() from fault
            log.warning(fault.as_warning())
    return optimise(replace(inputs, device=ON_CPU)), ON_CPU
