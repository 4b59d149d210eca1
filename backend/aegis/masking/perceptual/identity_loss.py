"""The loss that lowers the recognizers' similarity to the owner, on views varied as an attacker's will be."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import ExitStack, contextmanager
from functools import partial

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
from aegis.masking.perceptual.margin import EVEN_PREFERENCE, Margins
from aegis.masking.perceptual.patches import VIEWS_PER_STEP, Patches, crop_to_patch
from aegis.masking.view_pool import Pool
from aegis.recognition.differentiable import differentiable
from aegis.recognition.ensemble import Portrait
from aegis.recognition.recognizers import Recognizer
from aegis.recognition.thresholds import match_score
from aegis.render.raster import WHITE
from aegis.render.view_transforms import AGX, RAW, STANDARD
from aegis.views.sampling import RandomStream

_JITTER = 0.02  # of the crop's half-width
# These take turns, which gives steadier steps than drawing them.
_STEPS_PER_DARK_BACKGROUND = 7
_TRANSFORMS = (RAW, AGX, RAW, STANDARD, RAW, AGX, RAW, STANDARD, RAW, AGX)
_LIGHTEST_DARK_BACKGROUND = 0.3
_VIEW_PREFERENCE = 1.5  # how strongly views that still leak, and those that show the owner best, are preferred
_MILD_PREFERENCE = 0.15  # in place of EVEN_PREFERENCE, for a mask that may go beyond all strangers
_MARGIN_VIEWS = 8


class RecognizerLoss:
    """One recognizer's similarity to the owner."""

    def __init__(self, inputs: MaskInputs, recognizer: Recognizer, random: np.random.Generator) -> None:
        self._recognizer = recognizer
        self._random = random
        self._threshold = optimiser_threshold(recognizer)
        reference_crops = self._crops_of(inputs.references)
        self._references = recognizer.embed_unmasked(reference_crops)  # (1 + photos, D)
        self._unmasked = self._references[:0]  # (views, D)
        self._crop_to_patch = np.empty((0, 3, 3))  # (views, 3, 3)
        self.network = differentiable(recognizer, inputs.device.recognizer_device, inputs.allow_bf16)
        face = inputs.tensor(reference_crops[0] / 255).permute(2, 0, 1)[None]  # (1, 3, size, size)
        self._jittered = GainJitter(self.network, random, face)

    def add_views(self, portraits: Sequence[Portrait]) -> Array:
        """Returns the match scores (views,) of all views so far, without the mask."""
        self._crop_to_patch = np.concatenate([self._crop_to_patch, self._alignments(portraits)])
        self._unmasked = np.vstack([self._unmasked, self._recognizer.embed_unmasked(self._crops_of(portraits))])
        # The other views, the frontal render and the owner's photos count equally.
        groups = [group for group in (self._unmasked, self._references[:1], self._references[1:]) if len(group)]
        self._owner = _unit(np.sum([_unit(group.sum(axis=0)) for group in groups], axis=0))  # (D,)
        return match_score(self._unmasked @ self._owner, self._threshold)

    def align_on(self, portraits: Sequence[Portrait]) -> None:
        self._crop_to_patch = self._alignments(portraits)

    def __call__(self, patches: Tensor, views: Array) -> Tensor:  # (views, 3, side, side) -> (views,)
        """The match scores under new channel gains and alignments, half of which are mirrored."""
        # An attacker's detector finds other landmarks, all the more on a masked face.
        noise = self._random.normal(0, _JITTER, (len(views), 2, 3))
        jitter = np.eye(3) + np.pad(noise, ((0, 0), (0, 1), (0, 0)))  # (views, 3, 3)
        mirroring = (-1) ** np.arange(len(views)) * self._random.choice([-1, 1])  # (views,)
        jitter[:, :, 0] *= mirroring[:, None]
        self._jittered.resample()
        embeddings = self._jittered(self._cut_crops(patches, self._crop_to_patch[views] @ jitter))
        return match_score(embeddings @ embeddings.new_tensor(self._owner), self._threshold)

    def similarity(self, patch: Tensor, view: int) -> float:  # (1, 3, side, side)
        """To the nearest reference, without any jitter, as a verdict measures it."""
        crop = 255 * self._cut_crops(patch, self._crop_to_patch[[view]]).permute(0, 2, 3, 1).numpy()
        return float((self._recognizer.embed(crop) @ self._references.T).max())

    def _alignments(self, portraits: Sequence[Portrait]) -> Array:  # (portraits, 3, 3)
        return np.stack([crop_to_patch(portrait, *self._recognizer.crop) for portrait in portraits])

    def _crops_of(self, portraits: Sequence[Portrait]) -> list[Array]:  # (size, size, 3) each
        return [portrait.crop(*self._recognizer.crop) for portrait in portraits]

    def _cut_crops(self, patches: Tensor, alignments: Array) -> Tensor:  # -> (views, 3, size, size)
        size = self._recognizer.spec.size
        affine = patches.new_tensor(alignments[:, :2])  # (views, 2, 3)
        grid = functional.affine_grid(affine, [len(patches), 3, size, size], align_corners=False)
        return functional.grid_sample(patches, grid, "bilinear", "border", align_corners=False)


class IdentityLoss:
    """Each step takes a few of the views, and weights most the recognizer that is nearest to a match."""

    def __init__(self, inputs: MaskInputs, patches: Patches, threads: Executor, first_views: Pool) -> None:
        self._patches = patches
        self._threads = threads
        self._random = RandomStream.OPTIMISER.random(inputs.seed)
        self._margins = Margins(inputs.recognizers)
        self._preference = EVEN_PREFERENCE if inputs.settings.chosen_preset.stand_in else _MILD_PREFERENCE
        portraits = patches.add(first_views)
        self._views_per_step = min(VIEWS_PER_STEP, len(portraits))
        self._losses = self._prepare_recognizers(inputs)
        self._latest_scores = np.empty(0)  # (views,) the worst recognizer's match score when each was last seen
        self._embed(portraits)
        self._steps = 0
        self._measurements = 0
        self._measuring: Future[list[float]] | None = None
        self._similarities: deque[Array] = deque(maxlen=_MARGIN_VIEWS)  # (recognizers,) each

    @contextmanager
    def feature_momentum(self) -> Iterator[None]:
        """For the length of the optimisation. A worker uses the same networks for its next job."""
        with ExitStack() as hooks:
            for loss in self._losses:
                hooks.enter_context(loss.network.feature_momentum())
            yield

    @property
    def margin(self) -> float:
        """The recognizers' joint margin in the last few steps."""
        return self._margins.joint(np.mean(self._similarities, axis=0))

    def add_views(self, pool: Pool) -> None:
        if portraits := self._patches.add(pool):
            self._embed(portraits)

    def reshape(self, reshaping: Reshaping) -> None:
        """Draws the same views in a new shape from now on, and aligns on that. The owner's embedding stays."""
        self._finish_measuring()
        portraits = self._patches.reshape(reshaping)
        for loss in self._losses:
            loss.align_on(portraits)

    def gradient(self, dc: Tensor, deals_views: bool = False) -> Tensor:  # (N, 3) -> (N, 3)
        """With `deals_views`, each of several recognizers looks at only one of the step's views."""
        dc = dc.detach().requires_grad_()
        views = self._choose_views()
        transform = _TRANSFORMS[self._steps % len(_TRANSFORMS)]
        self._steps += 1
        is_dark = self._steps % _STEPS_PER_DARK_BACKGROUND == 0
        background = self._random.uniform(0, _LIGHTEST_DARK_BACKGROUND) if is_dark else WHITE
        patches = self._patches.render(dc, views.tolist(), background, transform)

        def scores_and_gradient(number: int, weight: float) -> tuple[Array, Tensor]:
            own_patches = patches.detach().requires_grad_()
            place = number % len(views)
            own = slice(place, place + 1) if deals_views and len(self._losses) > 1 else slice(None)
            own_scores = self._losses[number](own_patches[own], views[own])
            (gradient,) = torch.autograd.grad(weight * own_scores.mean(), own_patches)
            scores = np.full(len(views), -np.inf)
            scores[own] = own_scores.detach().cpu().numpy()
            return scores, gradient

        lead = self._margins.of_each(np.mean(self._similarities, axis=0))  # (recognizers,)
        weights = softmax(-self._preference * lead).tolist()
        scores, gradients = zip(*self._threads.map(scores_and_gradient, range(len(weights)), weights))
        self._latest_scores[views] = np.max(scores, axis=0)
        # This also reaches the shape's field, if there is one. Given a gradient, `backward` would import SymPy.
        (patches * torch.stack(gradients).sum(dim=0)).sum().backward()
        self._finish_measuring()
        assert dc.grad is not None
        return dc.grad

    def measure(self, dc: Tensor) -> None:  # (N, 3)
        """Measures the margin on one more view, on the CPU. That runs beside the next step, and counts after it."""
        views = self._patches.standard_numbers[:_MARGIN_VIEWS]
        view = views[self._measurements % len(views)]
        self._measurements += 1
        with torch.no_grad():
            patch = self._patches.render(dc, [view]).cpu()
        self._measuring = self._threads.submit(lambda: [loss.similarity(patch, view) for loss in self._losses])
        if not self._similarities:
            self._finish_measuring()

    def _prepare_recognizers(self, inputs: MaskInputs) -> list[RecognizerLoss]:
        count = len(inputs.recognizers)
        losses: list[RecognizerLoss] = []
        inputs.progress("Preparing recognizers", 0, count)
        for loss in self._threads.map(partial(RecognizerLoss, inputs), inputs.recognizers, self._random.spawn(count)):
            losses.append(loss)
            inputs.progress("Preparing recognizers", len(losses), count)
        return losses

    def _embed(self, portraits: Sequence[Portrait]) -> None:
        scores = parallel.each(lambda loss: loss.add_views(portraits), self._losses)  # (recognizers, views)
        self._unmasked_scores = np.mean(scores, axis=0)  # (views,)
        self._latest_scores = np.concatenate([self._latest_scores, self._unmasked_scores[len(self._latest_scores) :]])

    def _choose_views(self) -> Array:  # (views per step,)
        preference = np.exp(_VIEW_PREFERENCE * (self._latest_scores + self._unmasked_scores), dtype=np.float64)
        return self._random.choice(
            len(preference), self._views_per_step, replace=False, p=preference / preference.sum()
        )

    def _finish_measuring(self) -> None:
        if self._measuring:
            self._similarities.append(np.array(self._measuring.result()))
        self._measuring = None


def _unit(vector: Array) -> Array:
    return vector / np.linalg.norm(vector)
