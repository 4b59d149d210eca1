"""Estimates of age, race, gender and emotion. They serve to compare two pictures, never to describe anyone."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import get_args

import cv2
import numpy as np
from scipy.special import softmax

from aegis.core.errors import AegisError, InputError
from aegis.core.types import Array
from aegis.files.access import parsing
from aegis.recognition.catalogue.specs import AttributeSpec, Trait
from aegis.recognition.catalogue.store import ModelStore
from aegis.recognition.detection.alignment import face_warp
from aegis.recognition.detection.detectors import Face
from aegis.recognition.networks.onnx_files import load_model, open_session

log = logging.getLogger(__name__)

TRAITS: tuple[Trait, ...] = get_args(Trait)

_CONVERSIONS = {"bgr": cv2.COLOR_RGB2BGR, "gray": cv2.COLOR_RGB2GRAY}


class AttributeModel:
    def __init__(self, spec: AttributeSpec, path: Path, outputs: dict[Trait, int]) -> None:
        """`outputs` gives the position of each trait that this model is to estimate."""
        self.spec, self.path = spec, path
        self._session = open_session(load_model(path))
        names = [spec.output] if spec.output else [output.name for output in self._session.get_outputs()]
        self.outputs = {trait: names[position] for trait, position in outputs.items()}

    def read(self, image: Array, face: Face) -> dict[Trait, float]:
        """Age in years, and every other trait as the number of its class."""
        spec, room = self.spec, self.spec.margin * (face.box[2:] - face.box[:2])
        widened = replace(face, box=face.box + np.concatenate([-room, room]))
        return self.read_crop(face_warp(widened, spec.crop, spec.size).apply(image))

    def read_crop(self, crop: Array) -> dict[Trait, float]:  # (size, size, 3) RGB uint8
        spec = self.spec
        pixels = np.atleast_3d(crop if spec.channels == "rgb" else cv2.cvtColor(crop, _CONVERSIONS[spec.channels]))
        batch = ((pixels - np.array(spec.mean)) / spec.std).transpose(2, 0, 1)[None].astype(np.float32, order="C")
        outputs = self._session.run(list(self.outputs.values()), {self._session.get_inputs()[0].name: batch})
        return {trait: self._value(trait, output.ravel()) for trait, output in zip(self.outputs, outputs)}

    def _value(self, trait: Trait, scores: Array) -> float:
        if len(scores) == 1:  # years, or the second class's probability
            return float(scores[0] if trait == "age" else scores[0] > (0 if self.spec.logits else 0.5))
        if trait != "age":
            return float(scores.argmax())
        return float((softmax(scores) if self.spec.logits else scores) @ (self.spec.ages or np.arange(len(scores))))


def load_attribute_models(store: ModelStore) -> list[AttributeModel]:
    """Loads at most one model for each trait, preferring the user's. With a model folder, nothing is downloaded."""
    models: list[AttributeModel] = []
    for name, spec in sorted(store.models.attributes.items(), key=lambda entry: not store.is_own(entry[1])):
        traits = spec.traits or [trait for trait in TRAITS if trait == name]
        if not traits:
            log.warning(f"The attribute model {name} is left out: give it `traits`, from {', '.join(TRAITS)}.")
        covered = {trait for model in models for trait in model.outputs}
        outputs = {trait: position for position, trait in enumerate(traits) if trait not in covered}
        if not outputs or (store.folder and not store.is_own(spec) and not store.is_present(spec)):
            continue
        try:
            path = store.fetch(name, spec)
        except InputError:
            raise
        except AegisError as error:  # the privacy figures do not need it
            log.warning(error.message.followed_by(f"Going on without {name}."))
            continue
        with parsing(path, f"the attribute model that models.toml describes as {name}"):
            models.append(AttributeModel(spec, path, outputs))
            models[-1].read_crop(np.zeros((spec.size, spec.size, 3), np.uint8))  # a wrong size fails only here
    return models
