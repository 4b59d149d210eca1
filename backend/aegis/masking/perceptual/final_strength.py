"""Scales the optimiser's push down to what its preset allows and needs, on views that the optimiser has not seen."""

import logging
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from aegis.avatar.reshaping import Reshaping
from aegis.core import parallel
from aegis.core.types import Array
from aegis.masking.inputs import MaskInputs
from aegis.masking.perceptual.margin import Margins
from aegis.recognition.detection.detectors import DETECTION_BATCH
from aegis.recognition.ensemble import Portrait
from aegis.render.raster import WHITE, to_8_bit
from aegis.views.fidelity import psnr_in_box
from aegis.views.sampling import RandomStream, View

log = logging.getLogger(__name__)

_STRENGTHS = np.linspace(1, 0.25, 16).tolist()
_STAGE = "Checking fidelity"
# In strangers' standard deviations.
_MARGIN_TOLERANCE = 1.0  # a smaller shortfall is not worth a warning
_LEAST_ALIKE_RESERVE = 0.3  # for the verdict's other views


@dataclass(frozen=True)
class _Sample:
    portrait: Portrait  # with the look that the push starts from
    clean: Array  # (H, W, 3) the same, in floats
    difference: Array  # (H, W, 3) what the whole push adds
    kept: Array | None = None  # likewise, for an earlier mask

    def masked(self, strength: float) -> Portrait:
        start = self.clean if self.kept is None else self.clean + self.kept
        return Portrait(to_8_bit(start + strength * self.difference), self.portrait.face)

    def psnr(self, strength: float) -> float:
        return psnr_in_box(self.portrait.image, self.masked(strength).image, self.portrait.face.box)


def at_final_strength(
    inputs: MaskInputs, look: Array, change: Array, reshaping: Reshaping | None, margin: float
) -> Array:  # (N, 3) each
    """Takes the change back towards `look`, to within the fidelity limit from there, and to just the margin."""
    push = inputs.allowed[:, None] * (change - look)
    samples = _samples(inputs, look, push, reshaping)
    if not samples:
        return change
    preset = inputs.settings.chosen_preset
    strength = _within_fidelity_limit(inputs, samples)
    similarities = _similarities(inputs, samples, strength)
    reached = Margins(inputs.recognizers).joint(similarities.max(axis=1))
    if reached < margin - _MARGIN_TOLERANCE:
        log.warning(
            f"The {preset.name} preset cannot reach its safety margin on this avatar within its limits: the margin is "
            f"{reached:.1f} and not {margin:g}. Other recognizers are more likely to see through this mask."
        )
    if preset.stand_in:
        strength = _among_strangers(inputs, samples, strength, similarities, margin)
    inputs.progress(_STAGE, _progress_total(inputs), _progress_total(inputs))
    return change - (1 - strength) * push


def _among_strangers(inputs: MaskInputs, samples: list[_Sample], most: float, at_most: Array, margin: float) -> float:
    """The strength up to `most` that goes no further than the margin. Beyond it, the owner would stand out as unlike.

    `at_most` are the similarities at that strength.
    """
    margins = Margins(inputs.recognizers)

    def excess(similarities: Array) -> float:  # (recognizers, references)
        too_unlike = margins.beyond_least_alike(similarities.min(axis=1)) + _LEAST_ALIKE_RESERVE
        if inputs.shots:  # they are not among the samples, and may need more than the margin
            return too_unlike
        return max(too_unlike, margins.joint(similarities.max(axis=1)) - margin)

    if excess(at_most) <= 0:
        return most
    excesses = [excess(_similarities(inputs, samples, weaker)) for weaker in (0, most / 2)] + [excess(at_most)]
    return float(np.interp(0, np.maximum.accumulate(excesses), [0, most / 2, most]))


def _within_fidelity_limit(inputs: MaskInputs, samples: list[_Sample]) -> float:
    limit = inputs.settings.chosen_preset.psnr

    def psnr(strength: float) -> float:
        return float(np.mean(parallel.each(lambda sample: sample.psnr(strength), samples)))

    if inputs.kept:  # its share of the error does not scale
        return next((strength for strength in _STRENGTHS if psnr(strength) >= limit), _STRENGTHS[-1])
    return 10 ** (min(psnr(1) - limit, 0) / 20)


def _similarities(inputs: MaskInputs, samples: list[_Sample], strength: float) -> Array:  # (recognizers, references)
    """Means over the samples."""
    recognizers = inputs.recognizers
    references = recognizers.embed_unmasked(inputs.references)
    embeddings = recognizers.embed(parallel.each(lambda sample: sample.masked(strength), samples))
    inputs.progress(_STAGE, inputs.settings.sizes.fidelity_views, _progress_total(inputs))
    return np.array([(embeddings[name] @ references[name].T).mean(axis=0) for name in recognizers.names])


def _samples(inputs: MaskInputs, look: Array, push: Array, reshaping: Reshaping | None) -> list[_Sample]:
    samples: list[_Sample] = []
    changes = [push, inputs.kept_change - ~inputs.allowed[:, None] * look] if inputs.kept else [push]
    count = inputs.settings.sizes.fidelity_views
    dc = inputs.subject.avatar.gaussians.dc + look
    views = (view.reshaped(reshaping) for view in inputs.subject.views(RandomStream.FIDELITY_LIMIT.random(inputs.seed)))
    views = (replace(view, gaussians=view.gaussians.with_dc(dc)) for view in views)
    for done in range(0, count, DETECTION_BATCH):
        batch = islice(views, min(DETECTION_BATCH, count - done))
        renders = parallel.each(lambda view: _clean_and_differences(view, changes), batch)
        images = [to_8_bit(clean) for clean, *_ in renders]
        faces = inputs.detector.detect_unmasked_batch(images)
        for image, face, parts in zip(images, faces, renders):
            if face:
                samples.append(_Sample(Portrait(image, face), *parts))
        inputs.progress(_STAGE, done + len(images), _progress_total(inputs))
    return samples


def _progress_total(inputs: MaskInputs) -> int:
    """Each view counts once, and judging them all counts once more."""
    return inputs.settings.sizes.fidelity_views + 1


def _clean_and_differences(view: View, changes: list[Array]) -> list[Array]:  # (N, 3) each -> (H, W, 3) each
    raster = view.raster()
    dc = view.gaussians.dc
    painted, transmittance = raster.blend(raster.colours([dc, *(dc + change for change in changes)]))
    clean, *changed = np.split(painted, 1 + len(changes), axis=2)
    return [clean + WHITE * transmittance[..., None], *(picture - clean for picture in changed)]
