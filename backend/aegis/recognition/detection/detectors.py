"""Face detectors: SCRFD through insightface, YuNet through OpenCV."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import onnx

from aegis.core import parallel
from aegis.core.error_codes import Code
from aegis.core.memory import remembered
from aegis.core.types import Array
from aegis.files.access import parsing
from aegis.recognition.catalogue.store import ModelStore
from aegis.recognition.network_file import NetworkFile
from aegis.recognition.networks.onnx_files import load_model, open_session

_SHEET_COLUMNS = 3
DETECTION_BATCH = _SHEET_COLUMNS**2  # pictures that `detect_batch` takes at once

_EXACT_FROM_HEIGHT = 64  # px; the landmarks of a smaller face are too rough to align on

CLOSE_UP_SIZE = 192
_PROPOSAL_SHARE = 0.4  # of the score that makes a face


@dataclass(frozen=True)
class Face:
    box: Array  # (4,) left, top, right, bottom
    landmarks: Array  # (5, 2) eyes, nose, mouth corners, each pair from the image's left
    score: float
    roll: float = 0.0  # radians by which the box is turned clockwise about its centre

    @property
    def centre(self) -> Array:  # (2,)
        return (self.box[:2] + self.box[2:]) / 2

    @property
    def size(self) -> float:
        """The box's longer side."""
        return float((self.box[2:] - self.box[:2]).max())

    @property
    def landmark_roll(self) -> float:
        """The roll that the landmarks show, from the line between the eyes and the mouth, which a turn leaves alone."""
        right, down = self.landmarks[3:].mean(axis=0) - self.landmarks[:2].mean(axis=0)
        return float(np.arctan2(-right, down))

    def mapped(self, similarity: Array) -> "Face":  # (2, 3)
        """This face in another picture's pixels."""
        turn, shift = similarity[:, :2], similarity[:, 2]
        centre = turn @ self.centre + shift
        half = (self.box[2:] - self.box[:2]) / 2 * np.hypot(*turn[:, 0])
        roll = self.roll + float(np.arctan2(turn[1, 0], turn[0, 0]))
        return Face(np.concatenate([centre - half, centre + half]), self.landmarks @ turn.T + shift, self.score, roll)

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
    smallest_face: int  # px high, that it proposes reliably
    min_score: float  # of a face
    sure_score: float  # of a clear, upright one

    def __init__(self, file: NetworkFile) -> None:
        self.file = file

    @property
    def fingerprint(self) -> object:
        return self.file

    def detect(self, image: Array) -> list[Face]:
        """The faces in an RGB image (H, W, 3), in order of falling score."""
        # On a thin strip, YuNet reports faces that are not there and SCRFD fails.
        below, right = (max(0, 64 - side, max(image.shape) // 4 - side) for side in image.shape[:2])
        padded = cv2.copyMakeBorder(image, 0, below, 0, right, cv2.BORDER_CONSTANT)
        faces = self._detect(cv2.cvtColor(padded, cv2.COLOR_RGB2BGR))
        return sorted(faces, key=lambda face: -face.score)

    @remembered
    def detect_unmasked(self, image: Array) -> list[Face]:
        """As `detect`, for a picture that the next job on this avatar will have again."""
        return self.detect(image)

    @remembered
    def detect_unmasked_batch(self, images: Sequence[Array]) -> list[Face | None]:
        """Likewise for `detect_batch`."""
        return self.detect_batch(images)

    def detect_batch(self, images: Sequence[Array]) -> list[Face | None]:
        """The main face in each of up to DETECTION_BATCH pictures. It may be less exact, so verdicts use `detect`."""
        return [next(iter(faces), None) for faces in parallel.each(self.detect, images)]

    def may_show_face(self, image: Array) -> bool:
        """A glance that spares `detect` on most pictures without a face, where that is slow."""
        return True

    def propose(self, image: Array) -> list[Face]:
        """Places that are worth a closer look, from one pass over the picture at its own size."""
        # Few distinct sizes, since the networks prepare for each.
        below, right = (-side % 64 for side in image.shape[:2])
        padded = cv2.copyMakeBorder(np.ascontiguousarray(image), 0, below, 0, right, cv2.BORDER_CONSTANT)
        return self._detect_unscaled(cv2.cvtColor(padded, cv2.COLOR_RGB2BGR), self.min_score * _PROPOSAL_SHARE)

    @abstractmethod
    def _detect(self, bgr: Array) -> list[Face]: ...

    @abstractmethod
    def _detect_unscaled(self, bgr: Array, min_score: float) -> list[Face]: ...


class Scrfd(Detector):
    smallest_face = 13
    min_score = 0.5
    sure_score = 0.75
    _SIDE = 640
    _GLANCE_SIDE = 256

    def __init__(self, file: NetworkFile) -> None:
        from insightface.model_zoo.scrfd import SCRFD  # takes a second, and YuNet does not need it

        super().__init__(file)
        self._model = SCRFD(session=open_session(_for_any_size(load_model(file.path))), static_shape_sessions=False)
        if not self._model.use_kps:
            raise ValueError("it gives no landmarks")

    def _detect(self, bgr: Array) -> list[Face]:
        return self._run(bgr, (self._SIDE, self._SIDE), self.min_score)

    def _detect_unscaled(self, bgr: Array, min_score: float) -> list[Face]:
        return self._run(bgr, bgr.shape[1::-1], min_score)

    def may_show_face(self, image: Array) -> bool:
        scale = self._GLANCE_SIDE / max(image.shape)
        return bool(self.propose(cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)))

    def _run(self, bgr: Array, size: Sequence[int], min_score: float) -> list[Face]:
        boxes, landmarks = self._model.detect(bgr, input_size=tuple(size), det_thresh=min_score)
        return [Face(box[:4], points, float(box[4])) for box, points in zip(boxes, landmarks)]

    def detect_batch(self, images: Sequence[Array]) -> list[Face | None]:
        """Tiles the pictures into one. `detect` scales all to one size, so that costs no more than one picture."""
        side = self._SIDE // _SHEET_COLUMNS
        sheet = np.zeros((self._SIDE, self._SIDE, 3), np.uint8)
        cells = []  # each picture's corner and size on the sheet, and its scale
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
            middle = corner + small / 2
            in_cell = (face for face in large if (np.abs(face.landmarks - middle) < small / 2).all())
            face = next(in_cell, None)
            if face is None:
                faces += super().detect_batch([image])
            else:
                box = (face.box.reshape(2, 2) - corner) * scale
                faces.append(Face(box.ravel(), (face.landmarks - corner) * scale, face.score))
        return faces


def _for_any_size(model: onnx.ModelProto) -> onnx.ModelProto:
    """Frees an export of SCRFD from a fixed input size, which is then built into its two upsamplings as well."""
    graph = model.graph
    constants = {tensor.name for tensor in graph.initializer}
    fixed = [node for node in graph.node if node.op_type == "Resize" and constants.intersection(node.input[3:])]
    for node in fixed:
        node.input[2:] = ["doubling"]
    if fixed:
        graph.initializer.append(onnx.numpy_helper.from_array(np.array([1, 1, 2, 2], np.float32), "doubling"))
    for dimension, name in zip(graph.input[0].type.tensor_type.shape.dim[2:], ("height", "width")):
        dimension.dim_param = name
    for output in graph.output:
        for dimension in output.type.tensor_type.shape.dim[-2:-1]:
            dimension.dim_param = f"{output.name} anchors"
    del graph.value_info[:]
    return model


class YuNet(Detector):
    smallest_face = 22
    min_score = 0.6
    sure_score = 0.9
    # It finds faces of 10 to 300 px, so a head shot is scaled down; larger sizes are tried for smaller faces.
    _LONG_SIDES = (320, 640, 1280)

    def __init__(self, file: NetworkFile) -> None:
        super().__init__(file)
        # From bytes, because OpenCV cannot open paths with accents on Windows.
        self._weights = np.fromfile(file.path, np.uint8)
        self._networks = threading.local()  # a network holds its buffers, so threads cannot share one

    def _detect_unscaled(self, bgr: Array, min_score: float) -> list[Face]:
        return [self._face(row[:14].reshape(7, 2), float(row[14])) for row in self._run(bgr, min_score)]

    def _run(self, bgr: Array, min_score: float) -> Array:  # (faces, 15)
        # A change of size takes longer than a close-up, so those have a network of their own.
        purpose = "close-ups" if bgr.shape[:2] == (CLOSE_UP_SIZE, CLOSE_UP_SIZE) else "frames"
        networks = vars(self._networks)  # this thread's
        if purpose not in networks:
            networks[purpose] = cv2.FaceDetectorYN.create("onnx", self._weights, np.empty(0, np.uint8), (320, 320))
        model = networks[purpose]
        model.setInputSize(bgr.shape[1::-1])
        model.setScoreThreshold(min_score)
        rows = model.detect(bgr)[1]
        return np.empty((0, 15)) if rows is None else rows[np.isfinite(rows).all(axis=1)]

    def _detect(self, bgr: Array) -> list[Face]:
        size = np.array(bgr.shape[1::-1])
        faces: list[Face] = []
        for long_side in self._LONG_SIDES:
            scaled = np.maximum(np.rint(size * min(1, long_side / size.max())), 1).astype(int)
            rows = self._run(cv2.resize(bgr, scaled.tolist(), interpolation=cv2.INTER_AREA), self.min_score)
            if len(rows):
                faces = [self._face(row[:14].reshape(7, 2) * size / scaled, float(row[14])) for row in rows]
            if long_side >= size.max() or (rows[:, 3] >= _EXACT_FROM_HEIGHT).any():
                break
        return faces

    @staticmethod
    def _face(pairs: Array, score: float) -> Face:  # (7, 2): corner, size, five landmarks
        return Face(np.concatenate([pairs[0], pairs[0] + pairs[1]]), pairs[2:], score)


def load_detector(store: ModelStore, name: str) -> Detector:
    spec = store.detector_spec(name)
    path = store.fetch(name, spec)
    with parsing(path, f"a {spec.kind} detector", code=Code.UNUSABLE_MODEL):
        return _open_detector(spec.kind, NetworkFile.at(path, spec.kind))


def load_listed_detector(store: ModelStore) -> Detector:
    """The one that the store's model list names."""
    return load_detector(store, str(store.models.detector))


@remembered
def _open_detector(kind: str, file: NetworkFile) -> Detector:
    detector = Scrfd(file) if kind == "scrfd" else YuNet(file)
    detector.detect(np.zeros((64, 64, 3), np.uint8))  # a wrong model loads, and fails only here
    return detector
