"""The pictures of the owner that other pictures are compared with."""

from itertools import islice
from pathlib import Path

from aegis.errors import InputError
from aegis.files.images import read_image
from aegis.options import StrPath
from aegis.recognition.detectors import Detector
from aegis.recognition.ensemble import Portrait
from aegis.recognition.face_search import find_in_photo
from aegis.views.sampling import RandomStream, Subject, View

_NEAR_FRONTAL_ANGLE = 0.15  # radians


def read_photo(path: StrPath, detector: Detector) -> Portrait:
    image = read_image(Path(path))
    faces = find_in_photo(detector, image)
    if len(faces) != 1:
        found = f"{len(faces)} faces were" if faces else "No face was"
        fix = "A reference photo shows the owner's whole face, and nobody else."
        raise InputError(f"{found} found in {path}.", fix)
    return Portrait(image, faces[0])


def frontal_render(subject: Subject, detector: Detector) -> Portrait:
    portrait = _portrait(subject.frontal(), detector)
    if portrait is None:
        raise InputError("The detector does not find this avatar's face from the front, so it cannot be judged.")
    return portrait


def near_frontal_renders(subject: Subject, detector: Detector, count: int, seed: int) -> list[Portrait]:
    """Up to `count` renders with varied expressions, which no mask is made on."""
    views = islice(subject.views(RandomStream.REFERENCES.random(seed), _NEAR_FRONTAL_ANGLE), 3 * count)
    if found := list(islice(filter(None, (_portrait(view, detector) for view in views)), count)):
        return found
    raise InputError("The detector loses this avatar's face in near-frontal views.", "Name reference photos.")


def _portrait(view: View, detector: Detector) -> Portrait | None:
    image = view.render()
    faces = detector.detect(image)
    return Portrait(image, faces[0]) if faces else None
