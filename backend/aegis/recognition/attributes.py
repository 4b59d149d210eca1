"""Estimates of age, race, gender and emotion. They serve to compare two pictures, never to describe anyone."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import get_args

import cv2
import numpy as np
from scipy.special import softmax

from aegis.core.error_codes import Code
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
        self.spec = spec
        self.path = path
        self._session = open_session(load_model(path))
        names = [spec.output] if spec.output else [output.name for output in self._session.get_outputs()]
        self.outputs = {trait: names[position] for trait, position in outputs.items()}

    def read(self, image: Array, face: Face) -> dict[Trait, float]:
        """Estimates the age in years, and every other trait as the number of its class."""
        margin = self.spec.margin * (face.box[2:] - face.box[:2])  # (2,) px
        widened = replace(face, box=face.box + np.concatenate([-margin, margin]))
        return self.read_crop(face_warp(widened, self.spec.crop, self.spec.size).apply(image))

    def read_crop(self, crop: Array) -> dict[Trait, float]:  # (size, size, 3) RGB uint8
        if self.spec.channels != "rgb":
            crop = cv2.cvtColor(crop, _CONVERSIONS[self.spec.channels])
        pixels = (np.atleast_3d(crop) - np.array(self.spec.mean)) / self.spec.std  # (size, size, C)
        batch = pixels.transpose(2, 0, 1)[None].astype(np.float32, order="C")  # (1, C, size, size)
        input_name = self._session.get_inputs()[0].name
        outputs = self._session.run(list(self.outputs.values()), {input_name: batch})
        return {
            trait: self._age(scores.ravel()) if trait == "age" else self._class_number(scores.ravel())
            for trait, scores in zip(self.outputs, outputs)
        }

    def _age(self, scores: Array) -> float:
        """The years that a single output gives, or the expected age over several classes."""
        if len(scores) == 1:
            return float(scores[0])
        probabilities = softmax(scores) if self.spec.logits else scores
        ages = self.spec.ages or np.arange(len(scores))
        return float(probabilities @ ages)

    def _class_number(self, scores: Array) -> float:
        if len(scores) == 1:  # the second class's score
            even_odds = 0 if self.spec.logits else 0.5
            return float(scores[0] > even_odds)
        return float(scores.argmax())


def load_attribute_models(store: ModelStore) -> list[AttributeModel]:
    """Loads at most one model for each trait, preferring the user's. With a model folder, nothing is downloaded."""
    models: list[AttributeModel] = []
    own_first = sorted(store.models.attributes.items(), key=lambda entry: not store.is_own(entry[1]))
    for name, spec in own_first:
        traits = spec.traits or [trait for trait in TRAITS if trait == name]
        if not traits:
            log.warning(f"The attribute model {name} is left out: give it `traits`, from {', '.join(TRAITS)}.")
        covered = {trait for model in models for trait in model.outputs}
        outputs = {trait: position for position, trait in enumerate(traits) if trait not in covered}
        if not outputs:
            continue
        needs_download = not store.is_own(spec) and not store.is_present(spec)
        if store.folder and needs_download:
            continue
        try:
            path = store.fetch(name, spec)
        except InputError:
            raise
        except AegisError as error:  # the privacy figures do not need it
            log.warning(error.message.followed_by(f"Going on without {name}."))
            continue
        with parsing(path, f"the attribute model that models.toml describes as {name}", code=Code.UNUSABLE_MODEL):
            loaded = AttributeModel(spec, path, outputs)
            loaded.read_crop(np.zeros((spec.size, spec.size, 3), np.uint8))  # a wrong size fails only here
        models.append(loaded)
    return models
