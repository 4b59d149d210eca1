"""Scales a finished change down to its preset's PSNR, measured on views that the optimiser has not seen."""

import logging
from dataclasses import dataclass
from itertools import islice

import numpy as np

from aegis.avatar.reshaping import Reshaping
from aegis.core import parallel
from aegis.core.errors import Message, Option
from aegis.core.presets import Preset
from aegis.core.types import Array
from aegis.masking.inputs import MaskInputs
from aegis.masking.perceptual.margin import Margins
from aegis.recognition.detection.detectors import DETECTION_BATCH
from aegis.recognition.ensemble import Portrait
from aegis.render.raster import WHITE, Raster, to_8_bit
from aegis.render.sh import view_colours
from aegis.views.fidelity import psnr_in_box
from aegis.views.sampling import RandomStream, View

log = logging.getLogger(__name__)

_STRENGTHS = np.linspace(1, 0.25, 16).tolist()
_MARGIN_TOLERANCE = 1.0  # in strangers' standard deviations; the presets' margins have this much reserve


@dataclass(frozen=True)
class _Sample:
    portrait: Portrait
    clean: Array  # (H, W, 3) float
    difference: Array  # (H, W, 3) what the whole change adds
    kept: Array | None = None  # likewise, for an earlier mask

    def masked(self, strength: float) -> Portrait:
        start = self.clean if self.kept is None else self.clean + self.kept
        return Portrait(to_8_bit(start + strength * self.difference), self.portrait.face)

    def psnr(self, strength: float) -> float:
        return psnr_in_box(self.portrait.image, self.masked(strength).image, self.portrait.face.box)


def apply_fidelity_limit(
    inputs: MaskInputs, change: Array, reshaping: Reshaping | None = None
) -> Array:  # (N, 3) twice
    """The change, weakened if it exceeds the fidelity limit. Warns if it then falls short of the margin."""
    preset = inputs.settings.chosen_preset
    samples = _samples(inputs, change, reshaping)
    if not samples:
        return change

    def psnr(strength: float) -> float:
        return float(np.mean(parallel.each(lambda sample: sample.psnr(strength), samples)))

    if inputs.kept:  # its share of the error does not scale
        strength = next((strength for strength in _STRENGTHS if psnr(strength) >= preset.psnr), _STRENGTHS[-1])
    else:
        strength = min(1.0, 10 ** ((psnr(1) - preset.psnr) / 20))
    _warn_of_shortfall(inputs, preset, parallel.each(lambda sample: sample.masked(strength), samples))
    return strength * change


def _samples(inputs: MaskInputs, change: Array, reshaping: Reshaping | None) -> list[_Sample]:
    samples: list[_Sample] = []
    changes = [change, inputs.kept_change] if inputs.kept else [change]
    count = inputs.settings.sizes.fidelity_views
    views = (view.reshaped(reshaping) for view in inputs.subject.views(RandomStream.FIDELITY_LIMIT.random(inputs.seed)))
    for done in range(0, count, DETECTION_BATCH):
        batch = islice(views, min(DETECTION_BATCH, count - done))
        renders = parallel.each(lambda view: _clean_and_differences(view, changes), batch)
        images = [to_8_bit(clean) for clean, *_ in renders]
        faces = inputs.detector.detect_unmasked_batch(images)
        for image, face, parts in zip(images, faces, renders):
            if face:
                samples.append(_Sample(Portrait(image, face), *parts))
        inputs.progress("Checking fidelity", done + len(images), count)
    return samples


def _clean_and_differences(view: View, changes: list[Array]) -> list[Array]:  # (N, 3) each -> (H, W, 3) each
    clean = view_colours(view.gaussians, view.camera)
    variants = [view.gaussians.with_dc(view.gaussians.dc + change) for change in changes]
    added = [view_colours(variant, view.camera) - clean for variant in variants]
    painted, transmittance = Raster(view.gaussians, view.camera).blend(np.hstack([clean, *added]))
    picture, *differences = np.split(painted, 1 + len(changes), axis=2)
    return [picture + WHITE * transmittance[..., None], *differences]


def _warn_of_shortfall(inputs: MaskInputs, preset: Preset, masked: list[Portrait]) -> None:
    references = inputs.recognizers.embed_unmasked(inputs.references)
    embeddings = inputs.recognizers.embed(masked)
    similarities = [(embeddings[name] @ references[name].T).max(axis=1).mean() for name in inputs.recognizers.names]
    margin = Margins(inputs.recognizers).joint(np.array(similarities))
    if margin < preset.margin - _MARGIN_TOLERANCE:
        reached = " and ".join(f"{value:.2f} for {name}" for name, value in zip(inputs.recognizers.names, similarities))
        cause = (
            f"The {preset.name} preset cannot reach its safety margin on this avatar within its limits: the similarity "
            f"is {reached}, a margin of {margin:.1f} and not {preset.margin:g}. Other recognizers are more likely to "
            "see through this mask."
        )
        limits = Option("epsilon"), ", ", Option("steps"), " and ", Option("regions")
        log.warning(Message(cause, "A stronger preset may help, or fewer restrictions by ", *limits, "."))
