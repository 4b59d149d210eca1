"""The loss that lowers the recognizers' similarity to the owner, on views varied as an attacker's will be."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor
from torch.nn import functional

from aegis.common import Array
from aegis.masking.gain_jitter import GainJitter
from aegis.masking.inputs import MaskInputs, optimiser_threshold
from aegis.masking.view_pool import add_views, training_pool
from aegis.recognition.alignment import TEMPLATE_SIZE, face_warp, landmark_warp
from aegis.recognition.cuda_graphs import as_cuda_graph
from aegis.recognition.differentiable import DifferentiableRecognizer
from aegis.recognition.ensemble import Portrait
from aegis.recognition.recognizers import Recognizer
from aegis.recognition.thresholds import match_margin
from aegis.render.raster import THREADS, WHITE
from aegis.render.sparse_crops import CPU
from aegis.render.warp import Warp
from aegis.views.sampling import STANDARD_ANGLE, WIDE_ANGLE, RandomStream

POOL_SIZE = 64
VIEWS_PER_STEP = 3

_FRONTAL_ANGLE = 0.2  # views this near the front are the most recognisable, so they get a quarter of the pool
_ANGLE_RESERVE = 0.05  # radians beyond those at which masks are judged
_BORDER = 12  # pixels around the aligned crop, from which jittered crops and box crops are cut
_JITTER = 0.03  # of the crop's half-width
_DARK_SHARE = 0.25  # of the steps
_TONE_MAPPED_SHARE = 0.25
_VIEW_PREFERENCE = 2.0  # how strongly views that still leak, and those that show the owner best, are preferred
_FEATURE_WEIGHT = 2.0  # recognizers share their features more than their embeddings
_REFERENCE_BATCH = 8


class RecognizerLoss:
    """One recognizer's similarity to the owner, in its embedding and in its late features."""

    def __init__(
        self, inputs: MaskInputs, portraits: list[Portrait], random: np.random.Generator, recognizer: Recognizer
    ) -> None:
        self._random, self._size, self._threshold = random, recognizer.spec.size, optimiser_threshold(recognizer)
        self._crop_to_patch = np.stack([_crop_to_patch(each, *recognizer.crop) for each in portraits])  # (views, 3, 3)

        def crops_of(group: Sequence[Portrait]) -> Tensor:  # (portraits, 3, size, size)
            crops = [face_warp(each.face, *recognizer.crop).apply(each.image) for each in group]
            return inputs.tensor(np.stack(crops) / 255).permute(0, 3, 1, 2)

        network = DifferentiableRecognizer(recognizer, inputs.device.recognizer_device, inputs.allow_bf16)
        momentum = network.add_feature_momentum()
        self._jittered = GainJitter(network, random, crops_of([inputs.frontal]))
        passes = [self._jittered(batch, jittered=False) for batch in crops_of(portraits).split(_REFERENCE_BATCH)]
        embeddings, features = (torch.cat(parts) for parts in zip(*passes))  # (views, D), (views, F)
        # The frontal render, the other views and the owner's photos count equally.
        groups = [embeddings, *(network(crops_of(group)) for group in ([inputs.frontal], inputs.photos) if group)]
        self._embedding = _unit(torch.stack([_unit(group.sum(0)) for group in groups]).sum(0))  # (D,)
        self._features = features.mean(0, keepdim=True)  # (1, F)
        self.unmasked_margins = match_margin(embeddings @ self._embedding, self._threshold).cpu().numpy()  # (views,)
        self._jittered_pass = as_cuda_graph(self._jittered, crops_of(portraits[:VIEWS_PER_STEP]))
        momentum.reset()  # recording ran it on dummy gradients

    def resample(self, views: Array) -> Array:  # (views, 2, 3) from crop to patch
        """Draws the next pass's channel gains, and returns its jittered alignments."""
        # An attacker's detector finds other landmarks, all the more on a masked face.
        jitter = np.eye(3) + np.pad(self._random.normal(0, _JITTER, (len(views), 2, 3)), ((0, 0), (0, 1), (0, 0)))
        self._jittered.resample()
        return (self._crop_to_patch[views] @ jitter)[:, :2]

    def __call__(self, patches: Tensor, affine: Array) -> tuple[Tensor, Tensor]:
        """The match margins (views,), and the late features' mean cosine similarity to the owner's ()."""
        shape = [len(affine), 3, self._size, self._size]
        grid = functional.affine_grid(patches.new_tensor(affine), shape, align_corners=False)
        embeddings, features = self._jittered_pass(functional.grid_sample(patches, grid, "bilinear", "border", False))
        feature_similarity = functional.cosine_similarity(features, self._features).mean()
        return match_margin(embeddings @ self._embedding, self._threshold), feature_similarity


class IdentityLoss:
    """Each step takes a few views from a fixed pool, and weights most the recognizer that is nearest to a match."""

    def __init__(self, inputs: MaskInputs) -> None:
        self._inputs, self._random = inputs, RandomStream.OPTIMISER.random(inputs.seed)
        self._renderer = inputs.device.new_renderer()
        # A small network on three crops cannot keep several cores busy, so on a CPU they all run at once.
        self._map: Callable[..., Iterator[Any]] = THREADS.map if inputs.device.recognizer_device == CPU else map
        portraits = self._fill_pool()
        self._losses: list[RecognizerLoss] = []
        inputs.progress("Preparing recognizers", 0, len(inputs.recognizers))
        for loss in self._map(partial(RecognizerLoss, inputs, portraits, self._random), inputs.recognizers):
            self._losses.append(loss)
            inputs.progress("Preparing recognizers", len(self._losses), len(inputs.recognizers))
        self._unmasked = np.mean([each.unmasked_margins for each in self._losses], axis=0)  # (views,)
        self._latest = self._unmasked.copy()  # the worst recognizer's margin when each view was last seen
        self.margins = np.ones(len(self._losses))  # a running mean for each recognizer

    def _fill_pool(self) -> list[Portrait]:
        inputs, subject = self._inputs, self._inputs.subject
        frontal = subject.views(RandomStream.FRONTAL_POOL.random(inputs.seed), _FRONTAL_ANGLE)
        standard = subject.views(RandomStream.POOL.random(inputs.seed), STANDARD_ANGLE + _ANGLE_RESERVE)
        wide = subject.views(RandomStream.WIDE_POOL.random(inputs.seed), WIDE_ANGLE + _ANGLE_RESERVE)
        views = chain.from_iterable(zip(standard, frontal, standard, wide))
        pool = training_pool(inputs, views, min(POOL_SIZE, VIEWS_PER_STEP * inputs.steps))
        return add_views(self._renderer, pool, lambda portrait: {"patch": _patch_warp(portrait)})

    def gradient(self, dc: Tensor) -> Tensor:  # (N, 3) -> (N, 3)
        dc = dc.detach().requires_grad_()
        preference = np.exp(_VIEW_PREFERENCE * (self._latest + self._unmasked), dtype=np.float64)
        count = min(VIEWS_PER_STEP, len(preference))
        views = self._random.choice(len(preference), count, replace=False, p=preference / preference.sum())
        background = self._random.uniform(0, 0.3) if self._random.random() < _DARK_SHARE else WHITE
        patches = self._renderer.crops(dc, views.tolist(), background)["patch"]
        if self._random.random() < _TONE_MAPPED_SHARE:
            patches = _tone_mapped(patches)
        copies = [patches.detach().requires_grad_() for _ in self._losses]
        affines = [each.resample(views) for each in self._losses]
        passes = list(self._map(RecognizerLoss.__call__, self._losses, copies, affines))
        seen = torch.stack([margins.detach() for margins, _ in passes]).cpu().numpy()  # (recognizers, views)
        self._latest[views] = seen.max(axis=0)
        self.margins += 0.2 * (seen.mean(axis=1) - self.margins)
        losses = [
            weight * margins.mean() + _FEATURE_WEIGHT / len(passes) * feature_similarity
            for weight, (margins, feature_similarity) in zip(softmax(self.margins).tolist(), passes)
        ]
        gradients = [gradient for (gradient,) in self._map(torch.autograd.grad, losses, copies)]
        return torch.autograd.grad(patches, dc, torch.stack(gradients).sum(dim=0))[0]


def _tone_mapped(images: Tensor) -> Tensor:  # (B, 3, H, W)
    """Roughly Blender's default view transform, AgX, which flattens the highlights and so weakens a mask there."""
    paler = torch.lerp(images, images.mean(dim=1, keepdim=True), 0.2)
    return paler * (1.25 - 0.48 * paler)


def _patch_warp(portrait: Portrait) -> Warp:
    """The aligned crop with a border. It is rendered once, and each recognizer's crop is cut from it."""
    frame_to_patch = landmark_warp(portrait.face.landmarks).frame_to_crop + np.array([0, 0, _BORDER])
    return Warp(frame_to_patch, TEMPLATE_SIZE + 2 * _BORDER)


def _crop_to_patch(portrait: Portrait, kind: str, size: int) -> Array:  # (3, 3), both sides from -1 to 1
    def from_frame(warp: Warp) -> Array:
        to_unit = np.array([[2, 0, 1 - warp.size], [0, 2, 1 - warp.size], [0, 0, warp.size]]) / warp.size
        return to_unit @ np.vstack([warp.frame_to_crop, [0, 0, 1]])

    return from_frame(_patch_warp(portrait)) @ np.linalg.inv(from_frame(face_warp(portrait.face, kind, size)))


def _unit(vector: Tensor) -> Tensor:
    return vector / vector.norm()
