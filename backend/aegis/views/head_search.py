"""Finds the face on an avatar, whatever its axes, units and surroundings."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from aegis.avatar.gaussians import Gaussians
from aegis.common import Array
from aegis.errors import InputError
from aegis.recognition.alignment import TEMPLATE, TEMPLATE_SIZE
from aegis.recognition.detectors import Detector, Face
from aegis.render.camera import FRAME_SIZE, Camera, overview_camera
from aegis.render.raster import WHITE, Raster, to_8_bit
from aegis.render.sh import view_colours
from aegis.views.head import Head, similarity, spread
from aegis.views.head_candidates import head_candidates, thinned, within

log = logging.getLogger(__name__)

# Landmarks are too rough to correct a smaller tilt than this, so such a head keeps the file's axes. In radians.
_TILT_TO_CORRECT = np.array([0.3, 0.3, 0.15])
_SHARES_OF_TILT = (1, 1, 0.8, 0.6, 0.4, 0.3)

# In the template's pixels: a typical face's nose stands out this far, and its mouth this far, from its eyes.
_TYPICAL = np.column_stack([TEMPLATE * [1, -1], [0, 0, 16, 1, 1]])

# Detectors also fire on a face that is upside down, and on hair, with nearly the same score. But there the landmarks
# do not follow when the picture is rolled: most are off by over 0.09 head sizes, and true ones by up to 0.07.
_TEST_ROLL_DEGREES = 25
_SURE, _STEADY, _DOUBTFUL = 0.06, 0.075, 0.1

_SCORE_NOISE = 0.02
_CANDIDATES = 4
_SMALL_FACE = FRAME_SIZE / 5
_SURROUNDINGS = 3.0  # head sizes; a close look leaves out what is further off

_AXES = np.array([(0, 0, 1), (0, 0, -1), (0, -1, 0), (0, 1, 0), (1, 0, 0), (-1, 0, 0)], float)  # the likeliest first
_DIAGONALS = np.array([(x, y, z) for z in (1, -1) for y in (1, -1) for x in (1, -1)], float)
_QUARTER_ROLL = np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]])  # of a camera whose picture turns anticlockwise


@dataclass(frozen=True)
class _Look:
    """A picture, and the head in it."""

    head: Head
    face: Face
    image: Array  # (H, W, 3)
    has_company: bool


def find_head(
    gaussians: Gaussians, detector: Detector, front: Sequence[float] | None = None, up: Sequence[float] | None = None
) -> Head:
    """`front` points from the face to the viewer. With it, or with `up`, the other sides are not searched."""
    search, sides = _Search(gaussians, detector), _sides(_AXES, front, up)
    for part in head_candidates(gaussians):
        if head := search.among(part, sides):
            return head
        diagonals = _sides(_DIAGONALS, None, up) if part is gaussians and front is None else []
        if diagonals and (head := search.among(part, diagonals, keep_axes=False)):
            return head
    # Were there a likelier face that could not be used, this one would be judged in its place.
    if (look := search.best()[1]) and look.face.score > search.top_score - _SCORE_NOISE:
        log.warning("This avatar's face is hard to make out. Check that the report shows it upright, from the front.")
        return _announced(look)
    if front is not None or up is not None:
        raise InputError("No face was found from the front that was named. Name another, or let AEGIS find it.")
    raise InputError(
        "No face was found on this avatar from any side. If it has a human head, crop away the surroundings in a "
        "splat editor, or name its front (--front, or from the view in Blender)."
    )


def _sides(directions: Array, front: Sequence[float] | None, up: Sequence[float] | None) -> list[Array]:
    """Camera axes (3, 3) for each direction that the user's choices leave."""
    sides = []
    for back in directions if front is None else np.array([front], float):
        back = back / np.linalg.norm(back)
        upwards = np.array(up if up is not None else (0, 1, 0) if abs(back[1]) < 0.9 else (0, 0, 1), float)
        right = np.cross(upwards / np.linalg.norm(upwards), back)
        if np.linalg.norm(right) > 0.1:
            right /= np.linalg.norm(right)
            sides.append(np.column_stack([right, np.cross(back, right), back]))
    return sides


class _Search:
    def __init__(self, gaussians: Gaussians, detector: Detector) -> None:
        self._gaussians, self._detector = gaussians, detector
        self._tested: list[tuple[float, _Look]] = []
        self.top_score = 0.0

    def among(self, part: Gaussians, sides: Sequence[Array], keep_axes: bool = True) -> Head | None:
        """A head that faces one of the sides is taken at once. One that has to be turned waits for all of them."""
        part, waiting = thinned(part), []
        for axes in sides:
            sightings = sorted(self._each_way_up(part, axes), key=lambda look: -look.face.score)
            look = self._approach(sightings[0]) if sightings and keep_axes else None
            if look and (np.abs(_tilt(look.head)) < _TILT_TO_CORRECT).all() and self._wobble(look) < _STEADY:
                return _announced(look)
            waiting += sightings
        for sighting in sorted(waiting, key=lambda look: -look.face.score)[:_CANDIDATES]:
            if look := self._approach(sighting):
                look = self._straightened(look)
                if self._wobble(look) < _SURE:
                    break
        wobble, look = self.best()
        return _announced(look) if look and wobble < _STEADY else None

    def best(self) -> tuple[float, _Look | None]:
        """Of the faces tested so far, with its wobble."""
        return min(self._tested, key=lambda entry: entry[0] - entry[1].face.score, default=(np.inf, None))

    def _each_way_up(self, part: Gaussians, axes: Array) -> Iterator[_Look]:
        camera = overview_camera(part, axes)
        image, depths = _draw(part, camera)
        for quarters in range(4):
            if look := self._examine(np.rot90(image, quarters), np.rot90(depths, quarters), camera, axes):
                yield look
            axes, camera = axes @ _QUARTER_ROLL, _rolled(camera)

    def _examine(self, image: Array, depths: Array, camera: Camera, axes: Array) -> _Look | None:
        """The head whose landmarks lie where the detected ones meet the avatar's surface."""
        image = np.ascontiguousarray(image)
        faces = self._detector.detect(image)
        if not faces or not _is_upright(faces[0]):
            return None
        face, *others = faces
        self.top_score = max(self.top_score, face.score)
        columns, rows = np.clip(np.rint(face.landmarks), 0, camera.width - 1).astype(int).T
        if np.isnan(depths[rows, columns]).any():
            return None
        landmarks = camera.unproject(face.landmarks + 0.5, depths[rows, columns])
        head = Head(landmarks, axes, _size((landmarks @ axes)[:, :2]))
        has_company = any(other.score > face.score - 0.1 and not other.overlap(face) for other in others)
        return _Look(head, face, image, has_company)

    def _look_at(self, head: Head) -> _Look | None:
        near = within(self._gaussians, head.landmarks.mean(axis=0), _SURROUNDINGS * head.size)
        camera = head.camera()
        return self._examine(*_draw(thinned(near), camera), camera, head.axes) if len(near) else None

    def _approach(self, sighting: _Look) -> _Look | None:
        look = self._look_at(sighting.head)
        if look and _size(sighting.face.landmarks) < _SMALL_FACE:  # so the first close look was roughly aimed
            look = self._look_at(look.head)
        return look and replace(look, has_company=look.has_company or sighting.has_company)

    def _straightened(self, look: _Look) -> _Look:
        """Detectors understate a tilt and scatter around it, so it takes several looks and shrinking steps."""
        for share in _SHARES_OF_TILT:
            tilt = share * _tilt(look.head)
            if abs(tilt[2]) > 2 * _TILT_TO_CORRECT[2]:
                tilt[:2] /= 2  # on a rolled face, the nose's landmark feigns a turn
            turned = self._look_at(replace(look.head, axes=look.head.axes @ Rotation.from_rotvec(tilt).as_matrix()))
            if turned is None:
                break
            look = replace(turned, has_company=look.has_company)
        return look

    def _wobble(self, look: _Look) -> float:
        """How far, in head sizes, the landmarks fail to follow a roll of the picture. Infinite for what is no face."""
        # From behind, a hollow mask shows a face too, but its nose points away.
        nose = (look.head.landmarks[2] - look.head.landmarks[:2].mean(axis=0)) @ look.head.axes[:, 2]
        if nose <= 0 or (np.abs(_tilt(look.head)) > 1.5 * _TILT_TO_CORRECT).any():
            return np.inf
        errors = []
        for degrees in (-_TEST_ROLL_DEGREES, _TEST_ROLL_DEGREES):
            roll = cv2.getRotationMatrix2D((FRAME_SIZE / 2, FRAME_SIZE / 2), degrees, 1)
            rolled = cv2.warpAffine(look.image, roll, (FRAME_SIZE, FRAME_SIZE), borderValue=(255, 255, 255))
            expected = look.face.landmarks @ roll[:, :2].T + roll[:, 2]
            faces = self._detector.detect(rolled)
            errors.append(min((np.linalg.norm(face.landmarks - expected) for face in faces), default=np.inf))
        wobble = float(np.mean(np.array(errors))) / np.sqrt(len(TEMPLATE)) / _size(look.face.landmarks)
        if wobble < _DOUBTFUL:
            self._tested.append((wobble, look))
        return wobble


def _draw(gaussians: Gaussians, camera: Camera) -> tuple[Array, Array]:
    """The picture (H, W, 3), and the depth (H, W) of the surface, which is NaN where there is none."""
    values = np.column_stack([view_colours(gaussians, camera), camera.depths(gaussians.means)])
    painted, transmittance = Raster(gaussians, camera).paint(values)
    depths = painted[..., 3] / np.where(transmittance <= 0.5, 1 - transmittance, np.nan)
    return to_8_bit(painted[..., :3] + WHITE * transmittance[..., None]), depths


def _rolled(camera: Camera) -> Camera:
    world_to_camera = camera.world_to_camera.copy()
    world_to_camera[:3] = _QUARTER_ROLL @ world_to_camera[:3]
    return replace(camera, world_to_camera=world_to_camera)


def _announced(look: _Look) -> Head:
    if look.has_company:
        log.warning("This avatar shows several faces, and only one is masked and verified. Give each its own file.")
    return look.head


def _size(landmarks: Array) -> float:  # (5, 2) -> the side of a recognizer's crop
    return float(TEMPLATE_SIZE * spread(landmarks) / spread(TEMPLATE))


def _is_upright(face: Face) -> bool:
    across, down = face.landmarks[1] - face.landmarks[0], face.landmarks[3:].mean(0) - face.landmarks[:2].mean(0)
    return bool(across[0] > abs(across[1]) and down[1] > abs(down[0]))


def _tilt(head: Head) -> Array:  # (3,) about the head's axes
    return Rotation.from_matrix(head.axes.T @ similarity(_TYPICAL, head.landmarks)[0]).as_rotvec()
