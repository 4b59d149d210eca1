"""The default method: Adam against the recognizers, with a penalty on what people would see."""

from aegis.common import Array
from aegis.errors import InputError
from aegis.masking.presets import Preset
from aegis.masking.problem import Problem


def perceptual(problem: Problem, preset: Preset) -> Array:
    raise InputError("The perceptual method is not available yet. Use --method pgd.")
