"""How recognisable the owner is, under the variations that an attacker's pictures will have."""

from itertools import chain

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from aegis.common import Array
from aegis.faces.alignment import TEMPLATE_SIZE, face_warp, landmark_warp
from aegis.faces.differentiable import DifferentiableRecognizer
from aegis.faces.recognizers import Recognizer
from aegis.masking.problem import Problem
from aegis.masking.reference import Portrait, embed_portraits
from aegis.masking.views import STANDARD_ANGLE, WIDE_ANGLE, Stream
from aegis.render.raster import WHITE
from aegis.render.warp import Warp

POOL_SIZE = 64
VIEWS_PER_STEP = 3

_FRONTAL_ANGLE = 0.2  # views this near the front are the most recognisable, so they get a quarter of the pool
_ANGLE_RESERVE = 0.05  # radians beyond those at which masks are judged
_BORDER = 12  # pixels around the aligned crop, from which jittered crops and box crops are cut
_JITTER = 0.03  # of the crop's half-width
_DARK_SHARE = 0.25
_ATTENTION = 2.0  # how strongly views that still leak, and those that show the owner best, are preferred
_REFERENCE_VIEWS = 24

# Only a scale for the optimiser where a model has no threshold. It never judges.
_NOMINAL_THRESHOLD = 0.3


def aiming_threshold(recognizer: Recognizer) -> float:
    return _NOMINAL_THRESHOLD if recognizer.spec.threshold is None else recognizer.spec.threshold


def leak_score(similarity: Tensor, threshold: float) -> Tensor:
    """Puts all recognizers on one scale: 1 for the same picture, 0 at the threshold."""
    return (similarity - threshold) / (1 - threshold)


class IdentityLoss:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._random = problem, Stream.OPTIMISER.random(problem.seed)
        self._renderer = problem.device.new_renderer()
        portraits = self._fill_pool()
        device = problem.device.torch_device
        self._networks = [DifferentiableRecognizer(each, device, allow_bf16=True) for each in problem.recognizers]
        for network in self._networks:
            network.steady_gradients()
        self._thresholds = [aiming_threshold(each) for each in problem.recognizers]
        self._references = [problem.tensor(self._owner(each, portraits)) for each in problem.recognizers]  # (D,) each
        self._crop_to_patch = {
            each.crop: np.stack([_crop_to_patch(portrait, *each.crop) for portrait in portraits])  # (views, 3, 3)
            for each in problem.recognizers
        }
        with torch.no_grad():
            original = problem.tensor(problem.subject.avatar.gaussians.dc)
            batches = np.array_split(np.arange(len(portraits)), max(1, len(portraits) // VIEWS_PER_STEP))
            self._clean = np.concatenate([self._scores(original, views).mean(0).cpu().numpy() for views in batches])
        self._latest = self._clean.copy()  # (views,) the worst recognizer's score when each was last seen
        self.scores = np.ones(len(self._networks))  # a running mean for each recognizer

    def _fill_pool(self) -> list[Portrait]:
        problem, subject = self._problem, self._problem.subject
        frontal = subject.views(Stream.FRONTAL_POOL.random(problem.seed), _FRONTAL_ANGLE)
        standard = subject.views(Stream.POOL.random(problem.seed), STANDARD_ANGLE + _ANGLE_RESERVE)
        wide = subject.views(Stream.WIDE_POOL.random(problem.seed), WIDE_ANGLE + _ANGLE_RESERVE)
        views = chain.from_iterable(zip(standard, frontal, standard, wide))
        pool = problem.with_shots(views, min(POOL_SIZE, VIEWS_PER_STEP * problem.steps))
        return problem.fill_pool(self._renderer, *pool, lambda portrait: {"patch": _patch_warp(portrait)})

    def _owner(self, recognizer: Recognizer, portraits: list[Portrait]) -> Array:  # (D,) unit
        """Equal parts of the frontal render, the other views and the owner's photos."""
        groups = [[self._problem.frontal], portraits[-_REFERENCE_VIEWS:], self._problem.photos]
        return _unit(np.sum([_unit(embed_portraits(recognizer, group).sum(0)) for group in groups if group], axis=0))

    def __call__(self, dc: Tensor) -> Tensor:  # (N, 3) -> ()
        attention = np.exp(_ATTENTION * (self._latest + self._clean), dtype=np.float64)
        count = min(VIEWS_PER_STEP, len(attention))
        views = self._random.choice(len(attention), count, replace=False, p=attention / attention.sum())
        background = self._random.uniform(0, 0.3) if self._random.random() < _DARK_SHARE else WHITE
        scores = self._scores(dc, views, background)
        seen = scores.detach().cpu().numpy()
        self._latest[views] = seen.max(axis=0)
        self.scores += 0.2 * (seen.mean(axis=1) - self.scores)
        return self._problem.tensor(self.scores).softmax(0) @ scores.mean(dim=1)

    def _scores(self, dc: Tensor, views: Array, background: float = WHITE) -> Tensor:  # (recognizers, views)
        patches = self._renderer.crops(dc, views.tolist(), background)["patch"]
        scores = []
        for network, reference, threshold in zip(self._networks, self._references, self._thresholds):
            # An attacker's detector finds other landmarks, all the more on a masked face.
            jitter = np.eye(3) + np.pad(self._random.normal(0, _JITTER, (len(views), 2, 3)), ((0, 0), (0, 1), (0, 0)))
            affine = self._problem.tensor((self._crop_to_patch[network.crop][views] @ jitter)[:, :2])
            size = network.crop[1]
            grid = functional.affine_grid(affine, [len(views), 3, size, size], align_corners=False)
            crops = functional.grid_sample(patches, grid, padding_mode="border", align_corners=False)
            scores.append(leak_score(network(crops) @ reference, threshold))
        return torch.stack(scores)


def _patch_warp(portrait: Portrait) -> Warp:
    frame_to_patch = landmark_warp(portrait.face.landmarks).frame_to_crop + np.array([0, 0, _BORDER])
    return Warp(frame_to_patch, TEMPLATE_SIZE + 2 * _BORDER)


def _crop_to_patch(portrait: Portrait, kind: str, size: int) -> Array:  # (3, 3), both sides from -1 to 1
    def from_frame(warp: Warp) -> Array:
        to_unit = np.array([[2, 0, 1 - warp.size], [0, 2, 1 - warp.size], [0, 0, warp.size]]) / warp.size
        return to_unit @ np.vstack([warp.frame_to_crop, [0, 0, 1]])

    return from_frame(_patch_warp(portrait)) @ np.linalg.inv(from_frame(face_warp(portrait.face, kind, size)))


def _unit(vector: Array) -> Array:
    return vector / np.linalg.norm(vector)
