"""Decides whether an avatar takes a stand-in, and makes the one of a given number."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from torch import Tensor

from aegis.avatar.mask import Mask
from aegis.avatar.reshaping import Reshaping
from aegis.core.memory import Slot
from aegis.core.presets import for_stand_in
from aegis.core.types import Array
from aegis.masking.face.frontal import FrontalFace, frontal_face
from aegis.masking.face.picture import blur, ramp
from aegis.masking.inputs import MaskInputs
from aegis.masking.shape.field_fit import fit_field
from aegis.masking.shape.field_layout import NO_PART, FieldLayout
from aegis.masking.shape.shape_field import ShapeField
from aegis.masking.stand_in.candidates import Candidates, split
from aegis.masking.stand_in.gaussian_fit import GaussianFit
from aegis.masking.stand_in.own_face import OwnFace, read_face
from aegis.masking.stand_in.painter import Painter
from aegis.masking.stand_in.proportions import Proportions, as_tensor, sample_tensor
from aegis.masking.stand_in.steering import Draw, FrontalMargin, steer
from aegis.masking.view_pool import reshaped_pool

_SHAPE_REACH = 3.5  # in standard deviations of real faces
_PAINTED_WHEN_RESHAPED = 0.4  # the share of the proportions that paint adds to a new shape
_AREA_BLUR = 3.0  # mm over which a stand-in fades in from the edge of the allowed Gaussians
_AREA_SHARES = (0.5, 0.95)


def takes_stand_in(inputs: MaskInputs) -> bool:
    """False for a preset or a method without them, and for a face that is too unlike a real one."""
    if not (inputs.settings.is_default_method and inputs.settings.chosen_preset.stand_in):
        return False
    return read_face(inputs.face).is_lifelike


def stand_in_masks(inputs: MaskInputs, numbers: Sequence[int]) -> Iterator[Mask]:
    """The avatar with each of these stand-ins, without the optimiser."""
    for number in numbers:
        stand_in = StandIn(replace(inputs, stand_in=number))
        reshaping = None
        if inputs.settings.reshape:
            field = ShapeField(inputs)
            stand_in.shape_field(field)
            reshaping = field.reshaping()
        yield replace(inputs.mask_of(stand_in.change(reshaping)), reshaping=reshaping)


class StandIn:
    """The one that `inputs.stand_in` numbers. It is made on the CPU, so it is the same on every device."""

    def __init__(self, inputs: MaskInputs) -> None:
        strength = inputs.settings.chosen_preset.stand_in
        assert strength
        self._inputs = inputs
        self._strength = strength
        self._own = read_face(inputs.face)
        self._owner = inputs.recognizers.embed_unmasked([inputs.frontal])
        self._shape: Tensor | None = None  # the coefficients of its shape, once the avatar has been given that

    def shape_field(self, field: ShapeField) -> None:
        """Sets the field to give the avatar this stand-in's proportions, as far as the field's limit allows."""
        face = self._own.frontal
        proportions = Proportions(self._own)
        picture = as_tensor(face.picture).permute(2, 0, 1)
        limit = self._inputs.settings.reshape

        def shifts(coefficients: Tensor) -> Tensor:
            return proportions.moved(proportions.shifts(split(coefficients)[0]), limit)

        def draw(coefficients: Tensor) -> Tensor:
            return sample_tensor(picture, proportions.sources(proportions.aligned(shifts(coefficients))))

        candidates = Candidates.suiting(self._own)
        start = candidates.draw(self._random())
        # The shape goes its whole reach, since it is all that is left if someone paints the avatar anew.
        coefficients = self._steer(draw, face, start, candidates.axes, np.inf, _SHAPE_REACH)
        self._shape = split(coefficients)[0]
        fit_field(self._inputs, field, shifts(coefficients).numpy())

    def change(self, reshaping: Reshaping | None) -> Array:  # (N, 3)
        """The change of the DC coefficients that paints it onto the avatar in this shape, within the inputs' limits."""
        inputs = self._inputs
        shape = None if self._shape is None else self._shape.numpy()
        depends_on = inputs.subject, inputs.landmarker, inputs.detector, inputs.recognizers, inputs.allow_bf16
        chosen_by = inputs.settings.chosen_preset, inputs.seed, inputs.stand_in
        slot = Slot("stand-in", depends_on, chosen_by, inputs.allowed, reshaping, shape)
        change, shares = slot.recall() or self._paint(reshaping)
        slot.keep((change, shares))
        kept = inputs.kept.dc - inputs.subject.avatar.gaussians.dc if inputs.kept else 0
        return inputs.within_limits(shares[:, None] * change + (1 - shares[:, None]) * kept)

    def _paint(self, reshaping: Reshaping | None) -> tuple[Array, Array]:
        """The change (N, 3) of the whole face, and the share (N,) of it that each Gaussian may take."""
        inputs = self._inputs
        subject = inputs.subject
        own = self._reshaped_face(reshaping) if reshaping else self._own
        gaussians = subject.frontal().reshaped(reshaping).gaussians
        if not own.is_lifelike:  # the old shape is painted instead, and its Gaussians take their colours along
            own = self._own
            gaussians = subject.avatar.gaussians
        share = self._strength.share
        tones = for_stand_in(inputs.stand_in, self._strength.tones)
        painter = Painter(own, share, share * _PAINTED_WHEN_RESHAPED if reshaping else share, tones)
        candidates = Candidates.suiting(own)
        start = candidates.draw(self._random())
        if self._shape is not None:
            start[: len(self._shape)] = self._shape
        goal, reach = self._strength.margin, self._strength.reach
        coefficients = self._steer(painter.sketch, own.frontal, start, candidates.axes, goal, reach)

        is_skin = FieldLayout(subject.avatar, subject.head, inputs.allowed).parts == NO_PART
        fit = GaussianFit(gaussians, subject.head, own.frontal, is_skin)
        change = fit.change_for(painter.paint(coefficients).numpy())
        barred = blur(fit.seen_from_front(~inputs.allowed), _AREA_BLUR)
        return change, ramp(1 - fit.at_gaussians(barred), *_AREA_SHARES)

    def _reshaped_face(self, reshaping: Reshaping) -> OwnFace:
        inputs = self._inputs
        assert inputs.landmarker
        (frontal,) = reshaped_pool(inputs, [(inputs.subject.frontal(), inputs.frontal.face)], reshaping)
        own = read_face(frontal_face(inputs.landmarker, frontal.portrait, frontal.view.camera))
        return replace(own, traits=self._own.traits)

    def _steer(self, draw: Draw, face: FrontalFace, start: Tensor, axes: Tensor, goal: float, reach: float) -> Tensor:
        inputs = self._inputs
        margin = FrontalMargin(inputs.recognizers, self._owner, face, inputs.allow_bf16)
        return steer(draw, margin, start, axes, goal, reach, inputs.progress)

    def _random(self) -> np.random.Generator:
        """Nobody can draw these numbers without the original colours, which a masked file does not hold."""
        inputs = self._inputs
        secret = hashlib.sha256(np.ascontiguousarray(inputs.subject.avatar.gaussians.dc, "<f4").tobytes())
        secret.update(f"{inputs.settings.chosen_preset.name} {inputs.seed} {inputs.stand_in}".encode())
        return np.random.default_rng(list(secret.digest()))
