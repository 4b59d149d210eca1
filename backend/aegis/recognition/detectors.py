"""Face detectors: SCRFD through insightface, YuNet through OpenCV."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from aegis.common import Array
from aegis.files.access import parsing
from aegis.recognition.onnx_files import load_model, open_session
from aegis.recognition.store import ModelStore

_SHEET_COLUMNS = 3
DETECTION_BATCH = _SHEET_COLUMNS**2  # pictures that `detect_batch` takes at once

_EXACT_FROM_HEIGHT = 64  # px; the landmarks of a smaller face are too rough to align on


@dataclass(frozen=True)
class Face:
    box: Array  # (4,) left, top, right, bottom
    landmarks: Array  # (5, 2) eyes, nose, mouth corners, each pair from the image's left
    score: float

    def overlap(self, other: "Face") -> float:
        """Intersection over union of the boxes."""
        sides = np.minimum(self.box[2:], other.box[2:]) - np.maximum(self.box[:2], other.box[:2])
        shared = np.prod(sides.clip(min=0))
        return float(shared / (sum(np.prod(face.box[2:] - face.box[:2]) for face in (self, other)) - shared))


def central_face(faces: Sequence[Face], image: Array) -> Face:
    """The face nearest the middle. In a photo of one person, the others are bystanders."""
    middle = np.array(image.shape[1::-1])
    return min(faces, key=lambda face: float(np.linalg.norm(face.box[:2] + face.box[2:] - middle)))


class Detector(ABC):
    def detect(self, image: Array) -> list[Face]:
        """The faces in an RGB image (H, W, 3), in order of falling score."""
        # On a thin strip, YuNet reports faces that are not there and SCRFD fails.
        below, right = (max(0, 64 - side, max(image.shape) // 4 - side) for side in image.shape[:2])
        padded = cv2.copyMakeBorder(image, 0, below, 0, right, cv2.BORDER_CONSTANT)
        faces = self._detect(cv2.cvtColor(padded, cv2.COLOR_RGB2BGR))
        return sorted(faces, key=lambda face: -face.score)

    def detect_batch(self, images: Sequence[Array]) -> list[Face | None]:
        """The main face in each of up to DETECTION_BATCH pictures. It may be less exact, so verdicts use `detect`."""
        return [next(iter(self.detect(image)), None) for image in images]

    @abstractmethod
    def _detect(self, bgr: Array) -> list[Face]: ...


class Scrfd(Detector):
    _SIDE = 640

    def __init__(self, path: Path) -> None:
        from insightface.model_zoo.scrfd import SCRFD  # takes a second, and YuNet does not need it

        self._model = SCRFD(str(path), session=open_session(load_model(path)), static_shape_sessions=False)
        if not self._model.use_kps:
            raise ValueError("it gives no landmarks")

    def _detect(self, bgr: Array) -> list[Face]:
        boxes, landmarks = self._model.detect(bgr, input_size=(self._SIDE, self._SIDE))
        return [Face(box[:4], points, float(box[4])) for box, points in zip(boxes, landmarks)]

    def detect_batch(self, images: Sequence[Array]) -> list[Face | None]:
        """Tiles the pictures into one. The network's input has a fixed size, so that costs no more than one picture."""
        side = self._SIDE // _SHEET_COLUMNS
        sheet, cells = np.zeros((self._SIDE, self._SIDE, 3), np.uint8), []
        for number, image in enumerate(images):
            top, left = side * np.array(divmod(number, _SHEET_COLUMNS))
            size = np.array(image.shape[1::-1])
            width, height = small = np.maximum(size * side // size.max(), 1)
            sheet[top : top + height, left : left + width] = cv2.resize(
                image, small.tolist(), interpolation=cv2.INTER_AREA
            )
            cells.append((np.array([left, top]), small, size / small))
        large = [face for face in self.detect(sheet) if face.box[3] - face.box[1] >= _EXACT_FROM_HEIGHT]
        faces: list[Face | None] = []
        for image, (corner, small, scale) in zip(images, cells):
            face = next(
                (each for each in large if (np.abs(each.landmarks - corner - small / 2) < small / 2).all()), None
            )
            if face is None:
                faces += super().detect_batch([image])
            else:
                box = (face.box.reshape(2, 2) - corner) * scale
                faces.append(Face(box.ravel(), (face.landmarks - corner) * scale, face.score))
        return faces


class YuNet(Detector):
    # It finds faces of 10 to 300 px, so a head shot is scaled down; larger sizes are tried for smaller faces.
    _LONG_SIDES = (320, 640, 1280)
    _MIN_SCORE = 0.6

    def __init__(self, path: Path) -> None:
        # From bytes, because OpenCV cannot open paths with accents on Windows.
        weights, no_config = np.fromfile(path, np.uint8), np.empty(0, np.uint8)
        self._model = cv2.FaceDetectorYN.create("onnx", weights, no_config, (320, 320), self._MIN_SCORE)

    def _detect(self, bgr: Array) -> list[Face]:
        size = np.array(bgr.shape[1::-1])
        faces: list[Face] = []
        for long_side in self._LONG_SIDES:
            scaled = np.maximum(np.rint(size * min(1, long_side / size.max())), 1).astype(int)
            self._model.setInputSize(scaled.tolist())
            _, rows = self._model.detect(cv2.resize(bgr, scaled.tolist(), interpolation=cv2.INTER_AREA))
            if rows is not None:
                faces = [self._face(row[:14].reshape(7, 2) * size / scaled, float(row[14])) for row in rows]
            if long_side >= size.max() or (rows is not None and rows[:, 3].max() >= _EXACT_FROM_HEIGHT):
                break
        return faces

    @staticmethod
    def _face(pairs: Array, score: float) -> Face:  # (7, 2): corner, size, five landmarks
        return Face(np.concatenate([pairs[0], pairs[0] + pairs[1]]), pairs[2:], score)


def load_detector(store: ModelStore, name: str) -> Detector:
    spec = store.detector_spec(name)
    path = store.fetch(name, spec)
    with parsing(path, f"a {spec.kind} detector"):
        detector = Scrfd(path) if spec.kind == "scrfd" else YuNet(path)
        detector.detect(np.zeros((64, 64, 3), np.uint8))  # a wrong model loads, and fails only here
    return detector
