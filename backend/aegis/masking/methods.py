"""Runs the masking method that the settings name."""

from collections.abc import Callable
from dataclasses import replace

from aegis.avatar.mask import Mask
from aegis.core.types import Array
from aegis.masking.gpu.gpu_fallback import run_with_fallback
from aegis.masking.inputs import MaskInputs
from aegis.masking.perceptual.loop import perceptual
from aegis.masking.pgd import momentum, pgd

_PAPERS_METHODS: dict[str, Callable[[MaskInputs], Array]] = {"pgd": pgd, "momentum": momentum}


def find_mask(inputs: MaskInputs) -> Mask:
    mask, _ = run_with_fallback(_optimise, inputs)
    return mask


def _optimise(inputs: MaskInputs) -> Mask:
    reshaping = None
    if inputs.settings.is_default_method:
        change, reshaping = perceptual(inputs)
    else:
        change = _PAPERS_METHODS[inputs.settings.method](inputs)
    # Epsilon in float32 may be slightly above the one asked for.
    change = change.astype(float).clip(-inputs.epsilon, inputs.epsilon)
    return replace(inputs.mask_of(change), reshaping=reshaping)
