"""Runs the masking method that the settings name."""

from collections.abc import Callable

from aegis.avatar.mask import Mask
from aegis.common import Array
from aegis.masking.inputs import MaskInputs
from aegis.masking.perceptual import perceptual
from aegis.masking.pgd import momentum, pgd
from aegis.render.devices import reporting_gpu_faults

_METHODS: dict[str, Callable[[MaskInputs], Array]] = {"perceptual": perceptual, "pgd": pgd, "momentum": momentum}


def find_mask(inputs: MaskInputs) -> Mask:
    with reporting_gpu_faults():
        change = _METHODS[inputs.settings.method](inputs)
    # Epsilon in float32 may be slightly above the one asked for.
    return Mask.from_dc_change(inputs.subject.avatar, change.astype(float).clip(-inputs.epsilon, inputs.epsilon))
