"""MediaPipe's face landmarker, run through OpenCV."""

import threading
import zipfile
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from aegis.core.error_codes import Code
from aegis.core.memory import remembered
from aegis.core.types import Array
from aegis.files.access import parsing
from aegis.recognition.catalogue.store import ModelStore
from aegis.recognition.detection.alignment import rotation_matrix
from aegis.recognition.detection.close_ups import downsample
from aegis.recognition.detection.detectors import Face
from aegis.recognition.network_file import NetworkFile
from aegis.recognition.networks import tflite

POINTS = 468  # the newer network adds ten for the irises

_NETWORK_IN_TASK = "face_landmarks_detector.tflite"
_POINTS_OUTPUT = 0
_PRESENCE_OUTPUT = 1  # a logit
_OUTER_EYE_CORNERS = [33, 263]  # from the image's left
# A crop's side, as a multiple of the longer side of the box around the points. A detector's box is a little taller.
_SIDE_PER_POINTS = 1.5
_SIDE_PER_DETECTED_BOX = 1.35


@dataclass(frozen=True)
class _Square:
    """The part of a picture that the network is shown."""

    centre: Array  # (2,)
    side: float
    roll: float  # radians, clockwise

    @classmethod
    def around_face(cls, face: Face) -> "_Square":
        return cls(face.centre, _SIDE_PER_DETECTED_BOX * face.size, _slope(*face.landmarks[:2]))

    @classmethod
    def around_points(cls, points: Array) -> "_Square":  # (468, 2)
        roll = _slope(*points[_OUTER_EYE_CORNERS])
        turn = rotation_matrix(roll)
        upright = points @ turn
        low = upright.min(axis=0)
        high = upright.max(axis=0)
        return cls(turn @ (low + high) / 2, _SIDE_PER_POINTS * float((high - low).max()), roll)

    def crop(self, image: Array, size: int) -> tuple[Array, Array]:
        """The square upright (size, size, 3), and the map (2, 3) from there to the picture."""
        turn = self.side / size * rotation_matrix(self.roll)
        origin = self.centre - turn @ np.full(2, (size - 1) / 2)
        smaller, factor = downsample(image, self.side / size)
        to_smaller = np.column_stack([turn, origin - (factor - 1) / 2]) / factor
        flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
        crop = cv2.warpAffine(smaller, to_smaller, (size, size), flags=flags, borderMode=cv2.BORDER_REPLICATE)
        return crop, np.column_stack([turn, origin])


class Landmarker:
    def __init__(self, file: NetworkFile) -> None:
        self.file = file
        model = _read_network(file.path)
        self._size = tflite.input_shape(model)[1]
        self._points_network = tflite.open_output(model, _POINTS_OUTPUT)
        self._presence_network = tflite.open_output(model, _PRESENCE_OUTPUT)
        self._lock = threading.Lock()  # a network holds its buffers
        # A wrong model may load, and fail only here.
        blank = np.zeros((self._size, self._size, 3), np.uint8)
        self._points_in(blank)
        self._shows_face(blank)

    @property
    def fingerprint(self) -> object:
        return self.file.sha256

    def find(self, image: Array, face: Face) -> Array | None:
        """The points (468, 2) of a detected face in an RGB picture (H, W, 3), or None if the network sees no face.

        They are in MediaPipe's order, and in pixels whose centres lie at whole numbers.
        """
        # The network is most exact on a crop that is made from its own points, so the first pass only finds that.
        rough, _ = self._look_at(image, _Square.around_face(face))
        points, crop = self._look_at(image, _Square.around_points(rough))
        return points if self._shows_face(crop) else None

    def _look_at(self, image: Array, square: _Square) -> tuple[Array, Array]:
        """The points in the picture's pixels, and the crop that gave them."""
        crop, to_image = square.crop(image, self._size)
        return self._points_in(crop) @ to_image[:, :2].T + to_image[:, 2], crop

    def _points_in(self, crop: Array) -> Array:  # (468, 2)
        values = self._run(self._points_network, crop)[: 3 * POINTS]
        return values.reshape(POINTS, 3)[:, :2] - 0.5  # the network has the pixels' centres at +0.5

    def _shows_face(self, crop: Array) -> bool:
        return bool(self._run(self._presence_network, crop).item() > 0)

    def _run(self, network: cv2.dnn.Net, crop: Array) -> Array:
        with self._lock:
            network.setInput(cv2.dnn.blobFromImage(crop, 1 / 255))
            return np.array(network.forward(), np.float64).ravel()


def load_landmarker(store: ModelStore) -> Landmarker:
    path = store.fetch(*store.chosen_landmarker())
    with parsing(path, "MediaPipe's face landmarker", code=Code.UNUSABLE_MODEL):
        return _open_landmarker(NetworkFile.at(path, "tflite"))


@remembered
def _open_landmarker(file: NetworkFile) -> Landmarker:
    return Landmarker(file)


def _read_network(path: Path) -> bytes:
    """A .task file is a zip of several networks."""
    if path.suffix.lower() != ".task":
        return path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        return archive.read(_NETWORK_IN_TASK)


def _slope(left: Array, right: Array) -> float:
    """The angle of the line between two points (2,), in radians clockwise."""
    across, down = right - left
    return float(np.arctan2(down, across))
