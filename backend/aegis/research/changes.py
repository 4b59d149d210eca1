"""Finds a trial's change with the paper's loop."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import torch

from aegis.avatar.gaussians import SH_C0
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.settings import MaskSettings
from aegis.core.types import Array
from aegis.masking.gpu.gpu_fallback import run_with_fallback
from aegis.masking.inputs import MaskInputs
from aegis.masking.pgd import Rule, ascend, pgd, pool_size, rest_pose_pool, sign_rule
from aegis.masking.selection import select_regions
from aegis.masking.view_pool import Pool, PoolView
from aegis.pipeline.session import AvatarSession
from aegis.recognition.ensemble import Ensemble, Portrait
from aegis.research import rules
from aegis.research.components import FIELDS
from aegis.research.full_crops import ComponentCrops, FrameCrops
from aegis.research.trials import REGIONS, Trial
from aegis.views.sampling import RandomStream

_RULES: dict[str, Callable[[float], Rule]] = {
    "pgd": sign_rule,
    "fgsm": rules.fgsm,
    "l2-pgd": rules.l2_pgd,
    "l2-fgsm": rules.l2_fgsm,
    "ddn": lambda _: rules.Ddn(),
}
_LANDMARK_NOISE = 1.5  # px


class ChangeFinder:
    def __init__(self, session: AvatarSession, settings: MaskSettings) -> None:
        self._inputs = session.mask_inputs(settings)

    @cached_property
    def _pool(self) -> list[PoolView]:
        """Every trial of an avatar uses the same views, so they are prepared once."""
        return list(rest_pose_pool(self._inputs))

    def find(self, trial: Trial) -> tuple[Array, str]:
        """The trial's change, and the device that found it."""
        pool = [] if trial.method == "cloak" else self._pool
        change, device = run_with_fallback(partial(self._change, trial, pool), self._inputs)
        self._inputs = replace(self._inputs, device=device)  # a GPU that has failed gets no further trial
        return change, device.description

    @staticmethod
    def _change(trial: Trial, pool: list[PoolView], inputs: MaskInputs) -> Array:
        """The change of the DC coefficients (N, 3), of a component (N, ...), or of the frontal render (H, W, 3)."""
        epsilon = trial.epsilon or math.inf
        recognizer = Ensemble(each for each in inputs.recognizers if each.name == trial.recognizer)
        inputs = replace(inputs, recognizers=recognizer)
        if trial.method == "cloak":
            return _cloak(inputs, SH_C0 * epsilon)
        if trial.method in FIELDS:
            return _component_change(inputs, pool, trial.method, epsilon)
        regions = [REGIONS[initial] for initial in trial.regions]
        allowed = select_regions(inputs.subject, regions, inputs.settings.flame_masks)
        if not allowed.any():
            raise InputError(Code.NOTHING_TO_MASK, f"The regions {trial.regions} hold none of this avatar's Gaussians.")
        inputs = replace(
            inputs,
            allowed=allowed,
            epsilon=math.inf if trial.method.startswith("l2") else epsilon,
            steps=1 if trial.method.endswith("fgsm") else inputs.steps,
        )
        return pgd(inputs, _RULES[trial.method](epsilon), pool[: pool_size(inputs)])


def _component_change(inputs: MaskInputs, pool: Pool, component: str, epsilon: float) -> Array:
    avatar, device = inputs.subject.avatar, inputs.device
    zeros = torch.zeros(getattr(avatar.gaussians, FIELDS[component]).shape, device=device.torch_device)
    renderer = ComponentCrops(avatar, component, device.torch_device, device.gsplat)
    return ascend(inputs, renderer, pool, zeros, (zeros - epsilon, zeros + epsilon), sign_rule(epsilon))


def _cloak(inputs: MaskInputs, epsilon: float) -> Array:
    """PGD on the frontal render's pixels. Its views differ only in their landmarks, which a cloak will shift."""
    view, frontal, random = inputs.subject.frontal(), inputs.frontal, RandomStream.POOL.random(inputs.seed)
    shifts = random.normal(0, _LANDMARK_NOISE, (pool_size(inputs), 5, 2))
    faces = [replace(frontal.face, landmarks=frontal.face.landmarks + shift) for shift in shifts]
    pool = [PoolView(view, view.raster(), Portrait(frontal.image, face)) for face in faces]
    image = inputs.tensor(frontal.image / np.float32(255))  # (H, W, 3)
    bounds = (-image).clamp(min=-epsilon), (1 - image).clamp(max=epsilon)
    return ascend(inputs, FrameCrops(image.device), pool, image, bounds, sign_rule(epsilon))
