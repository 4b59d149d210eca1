"""Builds the statistical model of faces from the donors' photos: backend/aegis/masking/face/model.npz.

The donors are people of the Face Research Lab London Set (DeBruine and Jones 2017, CC BY 4.0), and its composites.
"""

import argparse
import csv
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from aegis.core.types import Array
from aegis.files.images import read_image
from aegis.masking.face import mesh
from aegis.masking.face.landmarks import find_shape, refined_shape
from aegis.masking.face.model import MODEL_FILE, TRAITS, FaceModel, Variation
from aegis.masking.face.picture import (
    MILLIMETRE,
    blur,
    cut_out,
    in_window,
    pixel_grid,
    ramp,
    symmetric_shape,
    window_on,
)
from aegis.masking.face.shading import Shading, beard_area, distance_from_features
from aegis.recognition.catalogue.store import ModelStore
from aegis.recognition.detection.detectors import load_listed_detector
from aegis.recognition.detection.landmarker import load_landmarker

SHARED = Path(__file__).resolve().parents[2] / "shared"

# Far fewer than the donors, so that the model cannot hold any one of them.
_SHAPE_MODES = 20
_SHADING_MODES = 32
_HAIR_WEIGHT = 0.15  # of the donors' beards and fringes in the modes, where they would be stains
_PLAIN_SKIN_WIDTH = 3.0  # mm; finer marks there are one donor's own
_COMPOSITE_WEIGHT = 2.5  # for the traits; each is the mean of four people
_TRAIT_SHRINKAGE = (1, 1, 1, 2, 1)  # in donors, since some traits have only a few
_COMPOSITE_GROUPS = {"african": "black", "easian": "east_asian", "wasian": "west_asian", "white": "white"}


@dataclass(frozen=True)
class Donor:
    picture: Array  # (SIZE, SIZE, 3)
    shape: Array  # (points, 2)
    traits: Array  # (traits,)
    is_composite: bool


def read_donors(folder: Path, models: Path) -> list[Donor]:
    store = ModelStore(models)
    detector = load_listed_detector(store)
    landmarker = load_landmarker(store)
    with (folder / "people.csv").open(encoding="utf-8-sig") as lines:
        people = {row["id"]: row for row in csv.DictReader(lines)}
    donors = []
    for path in sorted(folder.glob("*.jpg")):
        image = read_image(path)
        shape = find_shape(landmarker, image, detector.detect(image)[0])
        if shape is None:
            raise SystemExit(f"The landmarker sees no face in {path}.")
        window = window_on(shape)
        person = people.get(path.stem) or _composite(path.stem)
        donors.append(Donor(cut_out(window, image), in_window(window, shape), _traits(person), path.stem not in people))
    return donors


def build_model(donors: list[Donor]) -> FaceModel:
    mean_shape, shadings = _on_mean_face(donors)
    rough_mean = _mean_shading(shadings)
    donors = [
        replace(donor, shape=refined_shape(donor.picture, donor.shape, mean_shape, rough_mean)) for donor in donors
    ]

    mean_shape, shadings = _on_mean_face(donors)
    mean_shading = _mean_shading(shadings)
    skin = np.quantile([shading.skin for shading in shadings], 0.8, axis=0)
    # What hair or a beard hides of a donor counts as the mean face's.
    shading_offsets = [(it.values - mean_shading) * (it.skin / skin).clip(0, 1) * skin**0.5 for it in shadings]
    is_plain = ramp(distance_from_features(mean_shape), -1, 4)
    shading_offsets = [is_plain * blur(it, _PLAIN_SKIN_WIDTH) + (1 - is_plain) * it for it in shading_offsets]
    shape_offsets = [symmetric_shape(donor.shape) - mean_shape for donor in donors]
    weights = 1 - (1 - _HAIR_WEIGHT) * np.maximum(beard_area(mean_shape), _forehead(mean_shape))
    mean_shading = np.where(skin > 0.01, mean_shading, 0)
    return FaceModel(
        shape=_variation(donors, mean_shape, np.array(shape_offsets), _SHAPE_MODES),
        shading=_variation(donors, mean_shading, np.array(shading_offsets), _SHADING_MODES, weights),
        mean_shape=mean_shape,
        mean_shading=mean_shading,
        skin=skin,
    )


def _composite(name: str) -> dict[str, str]:
    """The labels that a file name such as f_african gives. A `multi` is made of all four groups."""
    gender, group = name.split("_")
    ethnicity = _COMPOSITE_GROUPS.get(group) or "/".join(_COMPOSITE_GROUPS.values())
    return {"gender": "male" if gender == "m" else "female", "ethnicity": ethnicity, "age": "NA"}


def _traits(person: dict[str, str]) -> Array:
    groups = person["ethnicity"].split("/")
    values = {group: 1 / len(groups) for group in groups}
    values["male"] = person["gender"] == "male"
    values["age"] = 0 if person["age"] == "NA" else (int(person["age"]) - 27) / 20
    return np.array([values.get(trait, 0) for trait in TRAITS], float)


def _on_mean_face(donors: list[Donor]) -> tuple[Array, list[Shading]]:
    """The mean shape, and each donor's shading on it."""
    mean_shape = symmetric_shape(np.mean([donor.shape for donor in donors], axis=0))
    return mean_shape, [Shading.of(it.picture, it.shape).on_mean_face(it.shape, mean_shape) for it in donors]


def _forehead(shape: Array) -> Array:  # -> (SIZE, SIZE)
    return ramp((mesh.height_of(shape, mesh.TOP_OF_BROW) - pixel_grid()[..., 1]) / MILLIMETRE, 3, 12)


def _mean_shading(shadings: list[Shading]) -> Array:
    return np.average([it.values for it in shadings], axis=0, weights=[it.skin for it in shadings])


def _variation(donors: list[Donor], mean: Array, offsets: Array, modes: int, weights: Array | float = 1) -> Variation:
    """Fits the offsets (donors, ...) from the mean to the traits, and finds the principal components of the rest."""
    design = np.array([[1, *donor.traits] for donor in donors])
    is_composite = np.array([donor.is_composite for donor in donors])
    weighted = design.T * np.where(is_composite, _COMPOSITE_WEIGHT, 1)
    effects = np.tensordot(np.linalg.solve(weighted @ design + np.diag([0, *_TRAIT_SHRINKAGE]), weighted), offsets, 1)
    residuals = ((offsets - np.tensordot(design, effects, 1)) * weights)[~is_composite]
    _, lengths, directions = np.linalg.svd(residuals.reshape(len(residuals), -1), full_matrices=False)
    components = directions[:modes] * lengths[:modes, None] / np.sqrt(len(residuals))
    return Variation(mean + effects[0], effects[1:], components.reshape(modes, *mean.shape))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--donors", type=Path, default=SHARED / "donors")
    parser.add_argument(
        "--models", type=Path, default=SHARED / "recognizers", help="with a detector and the landmarker"
    )
    parser.add_argument("--out", type=Path, default=MODEL_FILE)
    options = parser.parse_args()
    build_model(read_donors(options.donors, options.models)).save(options.out)
    print(f"Wrote {options.out}, of {options.out.stat().st_size // 1000} kB.")


if __name__ == "__main__":
    main()
