"""The loss that lowers the recognizers' similarity to the owner, on views varied as an attacker's will be."""

from collections import deque
from collections.abc import Hashable, Sequence
from concurrent.futures import Executor, Future
from dataclasses import replace
from functools import partial
from itertools import chain, starmap

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor
from torch.nn import functional

from aegis.avatar.reshaping import Reshaping
from aegis.core import parallel
from aegis.core.types import Array
from aegis.masking.inputs import MaskInputs, optimiser_threshold
from aegis.masking.perceptual.gain_jitter import GainJitter
from aegis.masking.perceptual.margin import Margins
from aegis.masking.view_pool import Pool, add_views, reshaped_pool, training_pool
from aegis.recognition.detection.alignment import TEMPLATE_SIZE, face_warp, landmark_warp
from aegis.recognition.detection.detectors import Face
from aegis.recognition.differentiable import DifferentiableRecognizer
from aegis.recognition.ensemble import Portrait
from aegis.recognition.recognizers import Recognizer
from aegis.recognition.thresholds import match_margin
from aegis.render.crops import CropRenderer
from aegis.render.raster import WHITE
from aegis.render.view_transforms import AGX, RAW, STANDARD
from aegis.render.warp import Warp
from aegis.views.sampling import STANDARD_ANGLE, WIDE_ANGLE, RandomStream, View

POOL_SIZE = 48
VIEWS_PER_STEP = 2

_FRONTAL_ANGLE = 0.2  # views this near the front are the most recognisable, so they get a quarter of the pool
_ANGLE_RESERVE = 0.05  # radians beyond those at which masks are judged
_BORDER = 12  # pixels around the aligned crop, from which jittered crops and box crops are cut
PATCH_SIZE = TEMPLATE_SIZE + 2 * _BORDER
_JITTER = 0.02  # of the crop's half-width
# These take turns, which gives steadier steps than drawing them.
_STEPS_PER_DARK_BACKGROUND = 7
_TRANSFORMS = (RAW, AGX, RAW, STANDARD, RAW, AGX, RAW, STANDARD, RAW, AGX)
_VIEW_PREFERENCE = 1.5  # how strongly views that still leak, and those that show the owner best, are preferred
_RECOGNIZER_PREFERENCE = 0.15  # for each standard deviation that a recognizer lags
_MARGIN_VIEWS = 8


class RecognizerLoss:
    """One recognizer's similarity to the owner."""

    def __init__(self, inputs: MaskInputs, recognizer: Recognizer, random: np.random.Generator) -> None:
        self._recognizer, self._random = recognizer, random
        self._threshold = optimiser_threshold(recognizer)
        self._references = recognizer.embed(references := self._crops_of(inputs.references))  # (1 + photos, D)
        self._unmasked, self._crop_to_patch = self._references[:0], np.empty((0, 3, 3))  # (views, D), (views, 3, 3)
        network = DifferentiableRecognizer(recognizer, inputs.device.recognizer_device, inputs.allow_bf16)
        face = inputs.tensor(references[0] / 255).permute(2, 0, 1)[None]
        network.add_feature_momentum()
        self._jittered = GainJitter(network, random, face)

    def add_views(self, portraits: Sequence[Portrait]) -> Array:
        """Returns the match margins (views,) of all views so far, without the mask."""
        self._crop_to_patch = np.concatenate([self._crop_to_patch, self._alignments(portraits)])
        self._unmasked = np.vstack([self._unmasked, self._recognizer.embed(self._crops_of(portraits))])
        # The other views, the frontal render and the owner's photos count equally.
        groups = [group for group in (self._unmasked, self._references[:1], self._references[1:]) if len(group)]
        self._owner = _unit(np.sum([_unit(group.sum(axis=0)) for group in groups], axis=0))  # (D,)
        return match_margin(self._unmasked @ self._owner, self._threshold)

    def align_on(self, portraits: Sequence[Portrait]) -> None:
        self._crop_to_patch = self._alignments(portraits)

    def _alignments(self, portraits: Sequence[Portrait]) -> Array:  # (portraits, 3, 3)
        return np.stack([_crop_to_patch(each, *self._recognizer.crop) for each in portraits])

    def _crops_of(self, portraits: Sequence[Portrait]) -> list[Array]:  # (size, size, 3) each
        return [face_warp(each.face, *self._recognizer.crop).apply(each.image) for each in portraits]

    def __call__(self, patches: Tensor, views: Array) -> Tensor:  # (views, 3, side, side) -> (views,)
        """The match margins under new channel gains and alignments, half of which are mirrored."""
        # An attacker's detector finds other landmarks, all the more on a masked face.
        jitter = np.eye(3) + np.pad(self._random.normal(0, _JITTER, (len(views), 2, 3)), ((0, 0), (0, 1), (0, 0)))
        jitter[:, :, 0] *= (-1) ** np.arange(len(views))[:, None] * self._random.choice([-1, 1])
        self._jittered.resample()
        embeddings = self._jittered(self._crops(patches, self._crop_to_patch[views] @ jitter))
        return match_margin(embeddings @ embeddings.new_tensor(self._owner), self._threshold)

    def similarity(self, patch: Tensor, view: int) -> float:  # (1, 3, side, side)
        """To the nearest reference, without any jitter, as a verdict measures it."""
        crop = 255 * self._crops(patch, self._crop_to_patch[[view]]).permute(0, 2, 3, 1).numpy()
        return float((self._recognizer.embed(crop) @ self._references.T).max())

    def _crops(self, patches: Tensor, crop_to_patch: Array) -> Tensor:
        shape = [len(patches), 3, *[self._recognizer.spec.size] * 2]
        grid = functional.affine_grid(patches.new_tensor(crop_to_patch[:, :2]), shape, align_corners=False)
        return functional.grid_sample(patches, grid, "bilinear", "border", False)


class IdentityLoss:
    """Each step takes a few views from a fixed pool, and weights most the recognizer that is nearest to a match."""

    def __init__(self, inputs: MaskInputs, renderer: CropRenderer, threads: Executor, first: Pool) -> None:
        self._inputs, self._random = inputs, RandomStream.OPTIMISER.random(inputs.seed)
        self._renderer, self._threads, self._margins = renderer, threads, Margins(inputs.recognizers)
        self._pool: list[tuple[View, Face]] = []
        portraits, count = self._added(first), len(inputs.recognizers)
        self._at_once = min(VIEWS_PER_STEP, len(portraits))
        self._losses: list[RecognizerLoss] = []
        inputs.progress("Preparing recognizers", 0, count)
        for loss in threads.map(partial(RecognizerLoss, inputs), inputs.recognizers, self._random.spawn(count)):
            self._losses.append(loss)
            inputs.progress("Preparing recognizers", len(self._losses), count)
        self._latest = np.empty(0)  # (views,) the worst recognizer's match margin when each was last seen
        self._embed(portraits)
        self._steps = self._measured = 0
        self._measuring: Future[list[float]] | None = None
        self._similarities: deque[Array] = deque(maxlen=_MARGIN_VIEWS)  # (recognizers,) each

    def add_views(self, pool: Pool) -> None:
        if portraits := self._added(pool):
            self._embed(portraits)

    def _added(self, pool: Pool) -> list[Portrait]:
        return add_views(self._renderer, starmap(self._remembered, pool), _patch)

    def _embed(self, portraits: Sequence[Portrait]) -> None:
        self._unmasked = np.mean(parallel.each(lambda loss: loss.add_views(portraits), self._losses), axis=0)
        self._latest = np.concatenate([self._latest, self._unmasked[len(self._latest) :]])

    @property
    def margin(self) -> float:
        """The recognizers' joint margin in the last few steps."""
        return self._margins.joint(np.mean(self._similarities, axis=0))

    def render_again(self, reshaping: Reshaping) -> None:
        """Draws the same views in a new shape from now on, and aligns on that. The owner's embedding stays."""
        self._finish_measuring()
        self._renderer = self._inputs.device.new_renderer()
        portraits = add_views(self._renderer, reshaped_pool(self._inputs, self._pool, reshaping), _patch)
        for loss in self._losses:
            loss.align_on(portraits)

    def _remembered(self, view: View, portrait: Portrait) -> tuple[View, Portrait]:
        # A pose takes far less memory than its Gaussians.
        rest = self._inputs.subject.avatar.gaussians
        self._pool.append((replace(view, gaussians=rest) if view.pose else view, portrait.face))
        return view, portrait

    def gradient(self, dc: Tensor) -> Tensor:  # (N, 3) -> (N, 3)
        dc = dc.detach().requires_grad_()
        preference = np.exp(_VIEW_PREFERENCE * (self._latest + self._unmasked), dtype=np.float64)
        views = self._random.choice(len(preference), self._at_once, replace=False, p=preference / preference.sum())
        transform, self._steps = _TRANSFORMS[self._steps % len(_TRANSFORMS)], self._steps + 1
        background = WHITE if self._steps % _STEPS_PER_DARK_BACKGROUND else self._random.uniform(0, 0.3)
        patches = self._renderer.crops(dc, views.tolist(), background, transform)["patch"]

        def descend(loss: RecognizerLoss, weight: float) -> tuple[Tensor, Tensor]:
            copy = patches.detach().requires_grad_()
            margins = loss(copy, views)
            return margins.detach(), torch.autograd.grad(weight * margins.mean(), copy)[0]

        weights = softmax(-_RECOGNIZER_PREFERENCE * self._margins.of_each(np.mean(self._similarities, axis=0)))
        seen, gradients = map(torch.stack, zip(*self._threads.map(descend, self._losses, weights.tolist())))
        self._latest[views] = seen.amax(dim=0).cpu().numpy()
        # This also reaches the shape's field, if there is one. Given a gradient, `backward` would import SymPy.
        (patches * gradients.sum(dim=0)).sum().backward()
        self._finish_measuring()
        assert dc.grad is not None
        return dc.grad

    def measure(self, dc: Tensor) -> None:  # (N, 3)
        """Measures the margin on one more view, on the CPU. That runs beside the next step, and counts after it."""
        standard = range(min(len(self._inputs.shots), len(self._pool) - 1), len(self._pool), 2)[:_MARGIN_VIEWS]
        view, self._measured = standard[self._measured % len(standard)], self._measured + 1
        with torch.no_grad():
            patch = self._renderer.crops(dc, [view])["patch"].cpu()
        self._measuring = self._threads.submit(lambda: [loss.similarity(patch, view) for loss in self._losses])
        if not self._similarities:
            self._finish_measuring()

    def _finish_measuring(self) -> None:
        if self._measuring:
            self._similarities.append(np.array(self._measuring.result()))
        self._measuring = None


def pool_size(inputs: MaskInputs) -> int:
    return min(POOL_SIZE, VIEWS_PER_STEP * inputs.steps)


def varied_pool(inputs: MaskInputs) -> Pool:
    """The user's shots, and then views of which every second lies within the standard angles, from the first on."""
    subject = inputs.subject
    frontal = subject.views(RandomStream.FRONTAL_POOL.random(inputs.seed), _FRONTAL_ANGLE)
    standard = subject.views(RandomStream.POOL.random(inputs.seed), STANDARD_ANGLE + _ANGLE_RESERVE)
    wide = subject.views(RandomStream.WIDE_POOL.random(inputs.seed), WIDE_ANGLE + _ANGLE_RESERVE)
    views = chain.from_iterable(zip(standard, chain([subject.frontal()], frontal), standard, wide))
    return training_pool(inputs, views, pool_size(inputs))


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


def _unit(vector: Array) -> Array:
    return vector / np.linalg.norm(vector)
