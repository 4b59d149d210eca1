"""Finds a trial's change with the paper's loop."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from aegis.avatar.gaussians import SH_C0, Gaussians
from aegis.common import Array
from aegis.errors import InputError
from aegis.jobs.settings import MaskSettings
from aegis.jobs.workbench import AvatarSession
from aegis.masking.inputs import MaskInputs
from aegis.masking.pgd import POOL_SIZE, VIEWS_PER_STEP, Rule, ascend, pgd, sign_rule
from aegis.masking.selection import select_regions
from aegis.render.camera import Camera
from aegis.render.crops import CropRenderer
from aegis.render.warp import Warp
from aegis.research import rules
from aegis.research.components import FIELDS
from aegis.research.full_crops import ComponentCrops, FrameCrops
from aegis.research.trials import REGIONS, Trial
from aegis.views.references import Portrait
from aegis.views.sampling import RandomStream, View

_RULES: dict[str, Callable[[float], Rule]] = {
    "pgd": sign_rule,
    "fgsm": rules.fgsm,
    "l2-pgd": rules.l2_pgd,
    "l2-fgsm": rules.l2_fgsm,
    "ddn": lambda _: rules.Ddn(),
}
_LANDMARK_NOISE = 1.5  # px

Sighted = tuple[Gaussians, Camera, Portrait]


@dataclass(frozen=True)
class _PooledProblem(MaskInputs):
    """A inputs whose views are ready, since every trial of an avatar uses the same."""

    ready: Sequence[Sighted] = ()

    def fill_pool(
        self,
        renderer: CropRenderer,
        views: Iterator[View],
        size: int,
        warps: Callable[[Portrait], Mapping[Hashable, Warp]],
        stage: str = "",
    ) -> list[Portrait]:
        for gaussians, camera, portrait in self.ready[:size]:
            renderer.add_view(gaussians, camera, warps(portrait))
        return [portrait for *_, portrait in self.ready[:size]]


class _ViewList(FrameCrops):
    def __init__(self) -> None:
        self.views: list[tuple[Gaussians, Camera]] = []

    def add_view(self, gaussians: Gaussians, camera: Camera, warps: Mapping[Hashable, Warp]) -> None:
        self.views.append((gaussians, camera))


class Changes:
    def __init__(self, bench: AvatarSession, steps: int, device: str, flame_masks: Path | None) -> None:
        self._problem = bench.mask_inputs(MaskSettings(method="pgd", steps=steps, device=device))
        self._flame_masks = flame_masks
        self.device = self._problem.device.description

    @cached_property
    def _pool(self) -> list[Sighted]:
        inputs, listed = self._problem, _ViewList()
        views = inputs.subject.views(RandomStream.POOL.random(inputs.seed), posed=False)
        portraits = inputs.fill_pool(listed, views, min(POOL_SIZE, VIEWS_PER_STEP * inputs.steps), lambda _: {})
        return [(*view, portrait) for view, portrait in zip(listed.views, portraits, strict=True)]

    def find(self, trial: Trial) -> Array:
        """The change of the DC coefficients (N, 3), of a component (N, ...), or of the frontal render (H, W, 3)."""
        epsilon = trial.epsilon or math.inf
        inputs = _PooledProblem(**{field.name: getattr(self._problem, field.name) for field in fields(MaskInputs)})
        inputs = replace(inputs, recognizers=[each for each in inputs.recognizers if each.name == trial.recognizer])
        if trial.method == "cloak":
            return _cloak(inputs, SH_C0 * epsilon)
        inputs = replace(inputs, ready=self._pool)
        if trial.method in FIELDS:
            return _component_change(inputs, trial.method, epsilon)
        allowed = select_regions(inputs.subject, [REGIONS[initial] for initial in trial.regions], self._flame_masks)
        if not allowed.any():
            raise InputError(f"The regions {trial.regions} hold none of this avatar's Gaussians.")
        inputs = replace(
            inputs,
            allowed=allowed,
            epsilon=math.inf if trial.method.startswith("l2") else epsilon,
            steps=1 if trial.method.endswith("fgsm") else inputs.steps,
        )
        return pgd(inputs, _RULES[trial.method](epsilon))


def _component_change(inputs: MaskInputs, component: str, epsilon: float) -> Array:
    avatar, device = inputs.subject.avatar, inputs.device
    none = torch.zeros(getattr(avatar.gaussians, FIELDS[component]).shape, device=device.torch_device)
    renderer = ComponentCrops(avatar, component, device.torch_device, device.gsplat)
    return ascend(inputs, renderer, none, (none - epsilon, none + epsilon), sign_rule(epsilon))


def _cloak(inputs: _PooledProblem, epsilon: float) -> Array:
    """PGD on the frontal render's pixels. Its views differ only in their landmarks, which a cloak will shift."""
    view, frontal, random = inputs.subject.frontal(), inputs.frontal, RandomStream.POOL.random(inputs.seed)
    shifts = random.normal(0, _LANDMARK_NOISE, (POOL_SIZE, 5, 2))
    faces = [replace(frontal.face, landmarks=frontal.face.landmarks + shift) for shift in shifts]
    inputs = replace(inputs, ready=[(view.gaussians, view.camera, Portrait(frontal.image, face)) for face in faces])
    image = inputs.tensor(frontal.image / np.float32(255))  # (H, W, 3)
    bounds = (-image).clamp(min=-epsilon), (1 - image).clamp(max=epsilon)
    return ascend(inputs, FrameCrops(image.device), image, bounds, sign_rule(epsilon))
