"""Runs a masking method by name."""

from aegis.common import Array
from aegis.masking.inputs import MaskInputs
from aegis.masking.perceptual import perceptual
from aegis.masking.pgd import Momentum, pgd
from aegis.presets import PRESETS
from aegis.render.devices import reporting_gpu_faults


def find_change(inputs: MaskInputs, method: str, preset: str) -> Array:  # (N, 3) of the DC coefficients
    with reporting_gpu_faults():
        if method == "perceptual":
            return perceptual(inputs, PRESETS[preset])
        return pgd(inputs) if method == "pgd" else pgd(inputs, Momentum(inputs.epsilon), in_turn=True)
