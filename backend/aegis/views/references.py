"""The pictures of the owner that other pictures are compared with."""

from itertools import islice
from pathlib import Path

from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.memory import remembered
from aegis.core.options import StrPath
from aegis.files.images import read_image
from aegis.recognition.detection.detectors import Detector
from aegis.recognition.detection.face_search import find_in_photo
from aegis.recognition.ensemble import Portrait
from aegis.views.sampling import RandomStream, Subject, View

_NEAR_FRONTAL_ANGLE = 0.15  # radians


def read_photo(path: StrPath, detector: Detector) -> Portrait:
    image = read_image(Path(path))
    faces = remembered(find_in_photo)(detector, image)
    if len(faces) != 1:
        found = f"{len(faces)} faces were" if faces else "No face was"
        fix = "A reference photo shows the owner's whole face, and nobody else."
        raise InputError(Code.SEVERAL_FACES if faces else Code.NO_FACE, f"{found} found in {path}.", fix)
    return Portrait(image, faces[0])


def frontal_render(subject: Subject, detector: Detector) -> Portrait:
    portrait = portrait_from(subject.frontal(), detector)
    if portrait is None:
        raise InputError(
            Code.NO_FACE, "The detector does not find this avatar's face from the front, so it cannot be judged."
        )
    return portrait


def near_frontal_renders(subject: Subject, detector: Detector, count: int, seed: int) -> list[Portrait]:
    """Up to `count` renders with varied expressions, which no mask is made on."""
    views = islice(subject.views(RandomStream.REFERENCES.random(seed), _NEAR_FRONTAL_ANGLE), 3 * count)
    if found := list(islice(filter(None, (portrait_from(view, detector) for view in views)), count)):
        return found
    raise InputError(
        Code.NO_FACE, "The detector loses this avatar's face in near-frontal views.", "Name reference photos."
    )


def portrait_from(view: View, detector: Detector) -> Portrait | None:
    image = view.render()
    faces = detector.detect_unmasked(image)
    return Portrait(image, faces[0]) if faces else None
