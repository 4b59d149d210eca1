"""The loss that lowers the recognizers' similarity to the owner, on views varied as an attacker's will be."""

from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, cycle, starmap
from typing import Any

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor
from torch.nn import functional

from aegis.avatar.reshaping import Reshaping
from aegis.common import Array
from aegis.masking.inputs import MaskInputs, optimiser_threshold
from aegis.masking.margin import Margins
from aegis.masking.varied_network import VariedNetwork
from aegis.masking.view_pool import add_views, reshaped_pool, training_pool
from aegis.recognition.alignment import TEMPLATE_SIZE, face_warp, landmark_warp
from aegis.recognition.detectors import Face
from aegis.recognition.differentiable import DifferentiableRecognizer
from aegis.recognition.ensemble import Portrait
from aegis.recognition.recognizers import Recognizer
from aegis.recognition.thresholds import match_margin
from aegis.render.crops import CropRenderer
from aegis.render.raster import THREADS, WHITE
from aegis.render.sparse_crops import CPU
from aegis.render.view_transforms import AGX, RAW, STANDARD
from aegis.render.warp import Warp
from aegis.views.sampling import STANDARD_ANGLE, WIDE_ANGLE, RandomStream, View

POOL_SIZE = 64
VIEWS_PER_STEP = 2

_FRONTAL_ANGLE = 0.2  # views this near the front are the most recognisable, so they get a quarter of the pool
_ANGLE_RESERVE = 0.05  # radians beyond those at which masks are judged
_BORDER = 12  # pixels around the aligned crop, from which jittered crops and box crops are cut
PATCH_SIZE = TEMPLATE_SIZE + 2 * _BORDER
_JITTER = 0.02  # of the crop's half-width
_DARK_SHARE = 0.15  # of the steps
_TRANSFORMS, _TRANSFORM_SHARES = (RAW, STANDARD, AGX), (0.5, 0.2, 0.3)
_VIEW_PREFERENCE = 1.5  # how strongly views that still leak, and those that show the owner best, are preferred
_RECOGNIZER_PREFERENCE = 0.15  # for each standard deviation that a recognizer lags
_MARGIN_VIEWS = 12
_REFERENCE_BATCH = 8


class RecognizerLoss:
    """One recognizer's similarity to the owner."""

    def __init__(
        self, inputs: MaskInputs, portraits: list[Portrait], recognizer: Recognizer, random: np.random.Generator
    ) -> None:
        self._random, self._size, self._threshold = random, recognizer.spec.size, optimiser_threshold(recognizer)
        self._crop = recognizer.crop
        self.align_on(portraits)

        def crops_of(group: Sequence[Portrait]) -> Tensor:  # (portraits, 3, size, size)
            crops = [face_warp(each.face, *recognizer.crop).apply(each.image) for each in group]
            return inputs.tensor(np.stack(crops) / 255).permute(0, 3, 1, 2)

        self._network = network = DifferentiableRecognizer(
            recognizer, inputs.device.recognizer_device, inputs.allow_bf16
        )
        embeddings = torch.cat([network(batch) for batch in crops_of(portraits).split(_REFERENCE_BATCH)])  # (views, D)
        self._references = network(crops_of(inputs.references))  # (1 + photos, D)
        # The other views, the frontal render and the owner's photos count equally.
        groups = [group for group in (embeddings, self._references[:1], self._references[1:]) if len(group)]
        self._embedding = _unit(torch.stack([_unit(group.sum(0)) for group in groups]).sum(0))  # (D,)
        self.unmasked_margins = match_margin(embeddings @ self._embedding, self._threshold).cpu().numpy()  # (views,)
        self._varied = VariedNetwork(network, random, crops_of([inputs.frontal]), crops_of(portraits[:VIEWS_PER_STEP]))

    def align_on(self, portraits: Sequence[Portrait]) -> None:
        self._crop_to_patch = np.stack([_crop_to_patch(each, *self._crop) for each in portraits])  # (views, 3, 3)

    def __call__(self, patches: Tensor, views: Array) -> Tensor:  # (views, 3, side, side) -> (views,)
        """The match margins under new channel gains and alignments, half of which are mirrored."""
        # An attacker's detector finds other landmarks, all the more on a masked face.
        jitter = np.eye(3) + np.pad(self._random.normal(0, _JITTER, (len(views), 2, 3)), ((0, 0), (0, 1), (0, 0)))
        jitter[:, :, 0] *= self._random.choice([-1, 1], (len(views), 1))
        embeddings = self._varied(self._crops(patches, self._crop_to_patch[views] @ jitter))
        return match_margin(embeddings @ self._embedding, self._threshold)

    def similarity(self, patch: Tensor, view: int) -> float:  # (1, 3, side, side)
        """To the nearest reference, without any jitter, as a verdict measures it."""
        return float((self._network(self._crops(patch, self._crop_to_patch[[view]])) @ self._references.T).max())

    def _crops(self, patches: Tensor, crop_to_patch: Array) -> Tensor:
        shape = [len(patches), 3, self._size, self._size]
        grid = functional.affine_grid(patches.new_tensor(crop_to_patch[:, :2]), shape, align_corners=False)
        return functional.grid_sample(patches, grid, "bilinear", "border", False)


class IdentityLoss:
    """Each step takes a few views from a fixed pool, and weights most the recognizer that is nearest to a match."""

    def __init__(self, inputs: MaskInputs, renderer: CropRenderer) -> None:
        self._inputs, self._random = inputs, RandomStream.OPTIMISER.random(inputs.seed)
        self._renderer, self._margins = renderer, Margins(inputs.recognizers)
        self._pool: list[tuple[View, Face]] = []
        # A small network on two crops cannot keep several cores busy, so on a CPU they all run at once.
        self._map: Callable[..., Iterator[Any]] = THREADS.map if inputs.device.recognizer_device == CPU else map
        portraits, randoms = self._fill_pool(), self._random.spawn(len(inputs.recognizers))
        self._losses: list[RecognizerLoss] = []
        inputs.progress("Preparing recognizers", 0, len(inputs.recognizers))
        for loss in self._map(partial(RecognizerLoss, inputs, portraits), inputs.recognizers, randoms):
            self._losses.append(loss)
            inputs.progress("Preparing recognizers", len(self._losses), len(inputs.recognizers))
        self._unmasked = np.mean([each.unmasked_margins for each in self._losses], axis=0)  # (views,)
        self._latest = self._unmasked.copy()  # the worst recognizer's match margin when each view was last seen
        # The margin is measured on some of the standard views, one in each step.
        standard = np.arange(min(len(inputs.shots), len(portraits) - 1), len(portraits), 2)[:_MARGIN_VIEWS]
        self._margin_views = cycle(standard.tolist())
        self._similarities = deque([np.ones(len(self._losses))], maxlen=len(standard))  # (recognizers,) each

    @property
    def margin(self) -> float:
        """The recognizers' joint margin in the last few steps."""
        return self._margins.joint(np.mean(self._similarities, axis=0))

    def render_again(self, reshaping: Reshaping) -> None:
        """Draws the same views in a new shape from now on, and aligns on that. The owner's embedding stays."""
        self._renderer = self._inputs.device.new_renderer()
        portraits = add_views(self._renderer, reshaped_pool(self._inputs, self._pool, reshaping), _patch)
        for loss in self._losses:
            loss.align_on(portraits)

    def _fill_pool(self) -> list[Portrait]:
        inputs, subject = self._inputs, self._inputs.subject
        frontal = subject.views(RandomStream.FRONTAL_POOL.random(inputs.seed), _FRONTAL_ANGLE)
        standard = subject.views(RandomStream.POOL.random(inputs.seed), STANDARD_ANGLE + _ANGLE_RESERVE)
        wide = subject.views(RandomStream.WIDE_POOL.random(inputs.seed), WIDE_ANGLE + _ANGLE_RESERVE)
        views = chain.from_iterable(zip(standard, chain([subject.frontal()], frontal), standard, wide))
        pool = training_pool(inputs, views, min(POOL_SIZE, VIEWS_PER_STEP * inputs.steps))
        return add_views(self._renderer, starmap(self._remembered, pool), _patch)

    def _remembered(self, view: View, portrait: Portrait) -> tuple[View, Portrait]:
        # A pose takes far less memory than its Gaussians.
        rest = self._inputs.subject.avatar.gaussians
        self._pool.append((replace(view, gaussians=rest) if view.pose else view, portrait.face))
        return view, portrait

    def gradient(self, dc: Tensor) -> Tensor:  # (N, 3) -> (N, 3)
        self._measure(dc.detach())
        dc = dc.detach().requires_grad_()
        preference = np.exp(_VIEW_PREFERENCE * (self._latest + self._unmasked), dtype=np.float64)
        count = min(VIEWS_PER_STEP, len(preference))
        views = self._random.choice(len(preference), count, replace=False, p=preference / preference.sum())
        background = self._random.uniform(0, 0.3) if self._random.random() < _DARK_SHARE else WHITE
        transform = _TRANSFORMS[self._random.choice(len(_TRANSFORMS), p=_TRANSFORM_SHARES)]
        patches = self._renderer.crops(dc, views.tolist(), background, transform)["patch"]

        def descend(loss: RecognizerLoss, weight: float) -> tuple[Tensor, Tensor]:
            copy = patches.detach().requires_grad_()
            margins = loss(copy, views)
            return margins.detach(), torch.autograd.grad(weight * margins.mean(), copy)[0]

        weights = softmax(-_RECOGNIZER_PREFERENCE * self._margins.of_each(np.mean(self._similarities, axis=0)))
        seen, gradients = map(torch.stack, zip(*self._map(descend, self._losses, weights.tolist())))
        self._latest[views] = seen.amax(dim=0).cpu().numpy()
        patches.backward(gradients.sum(dim=0))  # which also reaches the shape's field, while the renderer has one
        assert dc.grad is not None
        return dc.grad

    def _measure(self, dc: Tensor) -> None:
        view = next(self._margin_views)
        with torch.no_grad():
            patch = self._renderer.crops(dc, [view])["patch"]
        self._similarities.append(np.array(list(self._map(lambda loss: loss.similarity(patch, view), self._losses))))


def _patch(portrait: Portrait) -> dict[Hashable, Warp]:
    return {"patch": _patch_warp(portrait)}


def _patch_warp(portrait: Portrait) -> Warp:
    """The aligned crop with a border. It is rendered once, and each recognizer's crop is cut from it."""
    frame_to_patch = landmark_warp(portrait.face.landmarks).frame_to_crop + np.array([0, 0, _BORDER])
    return Warp(frame_to_patch, PATCH_SIZE)


def _crop_to_patch(portrait: Portrait, kind: str, size: int) -> Array:  # (3, 3), both sides from -1 to 1
    def from_frame(warp: Warp) -> Array:
        to_unit = np.array([[2, 0, 1 - warp.size], [0, 2, 1 - warp.size], [0, 0, warp.size]]) / warp.size
        return to_unit @ np.vstack([warp.frame_to_crop, [0, 0, 1]])

    return from_frame(_patch_warp(portrait)) @ np.linalg.inv(from_frame(face_warp(portrait.face, kind, size)))


def _unit(vector: Tensor) -> Tensor:
    return vector / vector.norm()
