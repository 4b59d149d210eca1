"""Draws faces from the model that stand-ins come from, and measures how like its donors they are."""

import argparse
import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from aegis.core import parallel
from aegis.core.settings import ModelSettings
from aegis.core.types import Array
from aegis.masking.face.model import TRAITS, face_model
from aegis.masking.face.picture import SIZE, places_in, sample
from aegis.masking.face.shading import BLACK_LEVEL, Shading
from aegis.recognition.ensemble import Embeddings, Portrait
from aegis.recognition.models import Models, load_models
from aegis.recognition.thresholds import Thresholds
from aegis.render.raster import to_8_bit
from tools.face_model import SHARED, Donor, read_donors

_GROUPS = ("white", "black", "east_asian", "west_asian")
_BORDER = SIZE // 4  # px, without which the detector misses so large a face


def drawn_faces(donors: list[Donor], random: np.random.Generator) -> Iterator[Array]:  # (SIZE, SIZE, 3) in 0..1
    """Each has a whole shape and shading from the model. Its colours, eyes and hair are the mean of all donors."""
    model = face_model()
    mean = np.mean([sample(donor.picture, places_in(donor.shape, model.mean_shape)) for donor in donors], axis=0)
    mean_shading = Shading.of(mean, model.mean_shape)
    while True:
        values = {"male": random.integers(2), _GROUPS[random.integers(len(_GROUPS))]: 1, "age": random.uniform(-0.4, 1)}
        traits = np.array([values.get(trait, 0) for trait in TRAITS])
        shape, shading = (
            variation.of_traits(traits) + np.tensordot(random.normal(size=len(variation.modes)), variation.modes, 1)
            for variation in (model.shape, model.shading)
        )
        gain = np.exp(mean_shading.skin * (shading - mean_shading.values))[..., None]
        yield sample(((mean + BLACK_LEVEL) * gain - BLACK_LEVEL).astype(np.float32), places_in(model.mean_shape, shape))


def embed(pictures: Iterator[Array], models: Models) -> Embeddings:
    def portrait(picture: Array) -> Portrait:
        image = cv2.copyMakeBorder(to_8_bit(picture), _BORDER, _BORDER, _BORDER, _BORDER, cv2.BORDER_REPLICATE)
        return Portrait(image, models.detector.detect(image)[0])

    return models.recognizers.embed(parallel.each(portrait, pictures))


def matched_by_most(similarities: dict[str, Array], limits: Thresholds) -> Array:  # (faces, donors) each -> (faces,)
    """Whether most recognizers put each face above their limits for one and the same donor."""
    votes = np.sum([values > limits[name] for name, values in similarities.items()], axis=0)
    return 2 * votes.max(axis=1) > len(similarities)


def compare(faces: Embeddings, donors: Embeddings, thresholds: Thresholds) -> dict[str, tuple[int, int]]:
    """How many faces are matched to a donor, of how many. Real strangers show how many of those are chance."""
    drawn = {name: faces[name] @ donors[name].T for name in donors}
    strangers = {name: rows @ rows.T - 2 * np.eye(len(rows)) for name, rows in donors.items()}
    closest_strangers = {name: float(values.max()) for name, values in strangers.items()}
    matched = {
        "Drawn faces, at the thresholds": matched_by_most(drawn, thresholds),
        "Donors against the other donors, likewise": matched_by_most(strangers, thresholds),
        "Drawn faces, above the similarity of any two donors": matched_by_most(drawn, closest_strangers),
    }
    return {label: (int(flags.sum()), len(flags)) for label, flags in matched.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faces", type=int, default=1000)
    parser.add_argument("--donors", type=Path, default=SHARED / "donors")
    parser.add_argument("--models", type=Path, default=os.environ.get("AEGIS_MODELS", SHARED / "recognizers"))
    options = parser.parse_args()
    models = load_models(ModelSettings(models=options.models))
    people = [donor for donor in read_donors(options.donors, options.models) if not donor.is_composite]
    faces = embed(islice(drawn_faces(people, np.random.default_rng(0)), options.faces), models)
    donors = embed((person.picture for person in people), models)
    print("| Matched to one donor by most recognizers | Faces |\n| --- | --- |")
    for label, (matched, count) in compare(faces, donors, models.recognizers.thresholds).items():
        print(f"| {label} | {matched} of {count} |")


if __name__ == "__main__":
    main()
