"""Finds the face on an avatar, whatever its axes, units and surroundings."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from aegis.avatar.gaussians import Gaussians
from aegis.core import parallel
from aegis.core.error_codes import Code
from aegis.core.errors import InputError, Option
from aegis.core.types import Array
from aegis.recognition.detection.alignment import TEMPLATE, TEMPLATE_SIZE
from aegis.recognition.detection.detectors import Detector, Face
from aegis.recognition.detection.face_search import Reach, find_faces
from aegis.render.camera import FRAME_SIZE, Camera, overview_camera
from aegis.render.raster import WHITE, Raster, to_8_bit
from aegis.render.sh import view_colours
from aegis.views.head import Head, fit_similarity, spread
from aegis.views.head_candidates import head_candidates, thinned, within

DOUBTFUL_HEAD = "This avatar's face is hard to make out. Check that the report shows it upright, from the front."

# Landmarks are too rough to correct a smaller tilt than this, so such a head keeps the file's axes. In radians.
_TILT_TO_CORRECT = np.array([0.3, 0.3, 0.15])
_MAX_TILT = 1.5 * _TILT_TO_CORRECT  # of a true face, once it is levelled
_SHARES_OF_TILT = (1, 1, 0.8, 0.6, 0.4, 0.3)  # one for each round of levelling

# In the template's pixels: a typical face's nose stands out this far, and its mouth this far, from its eyes.
_TYPICAL_LANDMARKS = np.column_stack([TEMPLATE * [1, -1], [0, 0, 16, 1, 1]])

# Detectors also fire on a face that is upside down, and on hair, with nearly the same score. But there the landmarks
# do not follow when the picture is rolled: most are off by over 0.09 head sizes, and true ones by up to 0.07.
_TEST_ROLL_DEGREES = 25
_ROLL_ERROR_CERTAIN = 0.06
_ROLL_ERROR_ACCEPTED = 0.075
_ROLL_ERROR_LAST_RESORT = 0.1

_SCORE_NOISE = 0.02
_CANDIDATES = 4
_OVERVIEW_SIZE = 256  # px
_OVERVIEW_REACH = Reach(36, 36)
_SMALL_FACE = FRAME_SIZE / 5
_SURROUNDINGS = 3.0  # head sizes; a close-up leaves out what is further off
_FAINT = 0.02  # an opacity
_FEWEST_TO_DETECT = 2000  # Gaussians
# Among fewer Gaussians, a head with any detail is a large part, which the search crops to by itself.
_FEWEST_WITH_SURROUNDINGS = 50_000

_VERTICAL_COSINE = 0.9  # a camera that looks more nearly along y takes z for up
_LEAST_SINE_TO_UP = 0.1  # a direction that is nearer to the named up cannot be the front

_AXES = np.array([(0, 0, 1), (0, 0, -1), (0, -1, 0), (0, 1, 0), (1, 0, 0), (-1, 0, 0)], float)  # the likeliest first
_DIAGONALS = np.array([(x, y, z) for z in (1, -1) for y in (1, -1) for x in (1, -1)], float)
_QUARTER_ROLL = np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]])  # of a camera whose picture turns anticlockwise


@dataclass(frozen=True)
class _Detection:
    """A rendered picture, the face detected in it, and that face lifted onto the avatar."""

    head: Head
    face: Face
    image: Array  # (H, W, 3)


def find_head(
    gaussians: Gaussians, detector: Detector, front: Sequence[float] | None = None, up: Sequence[float] | None = None
) -> Head:
    """Renders the avatar from all sides until a face is detected. Naming `front` or `up` narrows the search."""
    return HeadSearch(gaussians, detector).find(front, up)


def _no_face_error(gaussians: Gaussians) -> InputError:
    cause = "No face was found on this avatar from any side."
    visible = int((gaussians.opacities > _FAINT).sum())
    if visible < _FEWEST_TO_DETECT:
        return InputError(
            Code.NO_FACE, f"{cause} Only {visible:,} of its Gaussians are visible.", "Use the whole, trained avatar."
        )
    crop = "crop away its surroundings in a splat editor, or " if visible >= _FEWEST_WITH_SURROUNDINGS else ""
    return InputError(Code.NO_FACE, cause, f"If it has a human head, {crop}name its front with ", Option("front"), ".")


def find_any_head(
    gaussians: Gaussians, detector: Detector, axes: Array, is_wanted: Callable[[Head], bool]
) -> Head | None:
    """A quicker search, from 14 sides around `axes` (3, 3), for Gaussians that mostly hold no head."""
    part = thinned(gaussians)

    def places_from(side: Array) -> list[tuple[float, Head]]:
        """The wanted heads that one side shows, each with the detector's score."""
        camera = overview_camera(part, axes @ side, _OVERVIEW_SIZE)
        image, depths = render_with_depth(part, camera)
        places = []
        for face in find_faces(detector, image, _OVERVIEW_REACH):
            upright = axes @ side @ Rotation.from_euler("z", -face.landmark_roll).as_matrix()
            head = _lift_onto_avatar(face, depths, camera, upright)
            if head and is_wanted(head):
                places.append((face.score, head))
        return places

    sides = _camera_axes(np.vstack([_AXES, _DIAGONALS]), None, None)
    places = chain.from_iterable(parallel.each(places_from, sides))
    search = HeadSearch(gaussians, detector)
    for _, rough in sorted(places, key=lambda place: -place[0])[:_CANDIDATES]:
        head = search.confirm(rough)
        if head and is_wanted(head):
            return head
    return None


def _camera_axes(directions: Array, front: Sequence[float] | None, up: Sequence[float] | None) -> list[Array]:
    """Camera axes (3, 3) for each direction that the user's choices leave."""
    if front is not None:
        directions = np.array([front], float)
    sides = []
    for direction in directions:
        back = direction / np.linalg.norm(direction)
        usual_up = (0, 1, 0) if abs(back[1]) < _VERTICAL_COSINE else (0, 0, 1)
        upwards = np.array(usual_up if up is None else up, float)
        right = np.cross(upwards / np.linalg.norm(upwards), back)
        if np.linalg.norm(right) > _LEAST_SINE_TO_UP:
            right /= np.linalg.norm(right)
            sides.append(np.column_stack([right, np.cross(back, right), back]))
    return sides


class HeadSearch:
    """One search of an avatar, which remembers the faces that it has tested.

    A face whose landmarks miss a roll of the picture by `accepted_roll_error` head sizes is only a last resort.
    """

    def __init__(
        self, gaussians: Gaussians, detector: Detector, accepted_roll_error: float = _ROLL_ERROR_ACCEPTED
    ) -> None:
        self._gaussians = gaussians
        self._detector = detector
        self._accepted_roll_error = accepted_roll_error
        self._tested: list[tuple[float, _Detection]] = []  # with their roll errors
        self._top_score = 0.0

    def find(self, front: Sequence[float] | None = None, up: Sequence[float] | None = None) -> Head:
        """Searches the whole avatar, and then ever smaller parts of it."""
        sides = _camera_axes(_AXES, front, up)
        for part in head_candidates(self._gaussians):
            head = self._search_part(part, sides)
            if head is None and part is self._gaussians and front is None:
                head = self._search_part(part, _camera_axes(_DIAGONALS, None, up), keep_axes=False)
            if head:
                return head
        # Only the detector's best face may be a last resort: another might be judged in the owner's place.
        _, found = self._best()
        if found and found.face.score > self._top_score - _SCORE_NOISE:
            return replace(found.head, is_doubtful=True)
        if front is not None or up is not None:
            raise InputError(
                Code.NO_FACE, "No face was found from the front that was named.", "Name another, or let AEGIS find it."
            )
        raise _no_face_error(self._gaussians)

    def _search_part(self, part: Gaussians, sides: Sequence[Array], keep_axes: bool = True) -> Head | None:
        """Returns at once a head that squarely faces one of the sides. Tilted ones are tried after all the sides."""
        part = thinned(part)
        waiting = []
        for axes in sides:
            rough_ones = _best_first(self._detect_at_each_roll(part, axes))
            if rough_ones and keep_axes:
                found = self._close_up(rough_ones[0])
                if found and _faces_squarely(found.head) and self._test_roll(found) < self._accepted_roll_error:
                    return found.head
            waiting += rough_ones
        for rough in _best_first(waiting)[:_CANDIDATES]:
            found = self._close_up(rough)
            if found and self._test_roll(self._levelled(found)) < _ROLL_ERROR_CERTAIN:
                break
        roll_error, found = self._best()
        return found.head if found and roll_error < self._accepted_roll_error else None

    def _best(self) -> tuple[float, _Detection | None]:
        """The most convincing face tested so far, with its roll error."""
        return min(self._tested, key=lambda entry: entry[0] - entry[1].face.score, default=(np.inf, None))

    def _detect_at_each_roll(self, part: Gaussians, axes: Array) -> Iterator[_Detection]:
        camera = overview_camera(part, axes)
        image, depths = render_with_depth(part, camera)
        for quarters in range(4):
            turned = np.ascontiguousarray(np.rot90(image, quarters))
            if self._detector.may_show_face(turned):
                found = self._detect(turned, np.rot90(depths, quarters), camera, axes)
                if found:
                    yield found
            axes = axes @ _QUARTER_ROLL
            camera = _rolled(camera)

    def _detect(self, image: Array, depths: Array, camera: Camera, axes: Array) -> _Detection | None:
        """Detects an upright face, and lifts its landmarks onto the avatar by the depth map."""
        faces = self._detector.detect(image)
        if not faces or not _is_upright(faces[0]):
            return None
        face = faces[0]
        self._top_score = max(self._top_score, face.score)
        head = _lift_onto_avatar(face, depths, camera, axes)
        return _Detection(head, face, image) if head else None

    def confirm(self, rough: Head) -> Head | None:
        """The head, if a close-up shows that it is one."""
        found = self._detect_from_front(rough)
        if found is None:
            return None
        found = self._levelled(found)
        is_sure = found.face.score >= self._detector.sure_score
        allowed_error = _ROLL_ERROR_LAST_RESORT if is_sure else self._accepted_roll_error
        return found.head if self._test_roll(found) < allowed_error else None

    def _detect_from_front(self, head: Head) -> _Detection | None:
        near = within(self._gaussians, head.landmarks.mean(axis=0), _SURROUNDINGS * head.size)
        if not len(near):
            return None
        camera = head.camera()
        image, depths = render_with_depth(thinned(near), camera)
        return self._detect(image, depths, camera, head.axes)

    def _close_up(self, rough: _Detection) -> _Detection | None:
        found = self._detect_from_front(rough.head)
        if found and _head_size(rough.face.landmarks) < _SMALL_FACE:  # so the first close-up was roughly aimed
            found = self._detect_from_front(found.head)
        return found

    def _levelled(self, found: _Detection) -> _Detection:
        """Turns the axes to face the head squarely, in shrinking steps, since detected tilts are too low and noisy."""
        for share in _SHARES_OF_TILT:
            tilt = share * _tilt(found.head)
            if abs(tilt[2]) > 2 * _TILT_TO_CORRECT[2]:
                tilt[:2] /= 2  # on a rolled face, the nose's landmark suggests a turn that is not there
            axes = found.head.axes @ Rotation.from_rotvec(tilt).as_matrix()
            turned = self._detect_from_front(replace(found.head, axes=axes))
            if turned is None:
                break
            found = turned
        return found

    def _test_roll(self, found: _Detection) -> float:
        """Measures and records how far, in head sizes, the landmarks fail to follow a roll of the picture.

        The error is infinite for a false face.
        """
        # From behind, a hollow mask shows a face too, but its nose points away.
        eyes_to_nose = found.head.landmarks[2] - found.head.landmarks[:2].mean(axis=0)
        if eyes_to_nose @ found.head.axes[:, 2] <= 0 or (np.abs(_tilt(found.head)) > _MAX_TILT).any():
            return np.inf
        errors = []
        for degrees in (-_TEST_ROLL_DEGREES, _TEST_ROLL_DEGREES):
            roll = cv2.getRotationMatrix2D((FRAME_SIZE / 2, FRAME_SIZE / 2), degrees, 1)
            rolled = cv2.warpAffine(found.image, roll, (FRAME_SIZE, FRAME_SIZE), borderValue=(255, 255, 255))
            expected = found.face.landmarks @ roll[:, :2].T + roll[:, 2]
            faces = self._detector.detect(rolled)
            errors.append(min((np.linalg.norm(face.landmarks - expected) for face in faces), default=np.inf))
        roll_error = float(np.mean(np.array(errors))) / np.sqrt(len(TEMPLATE)) / _head_size(found.face.landmarks)
        if roll_error < _ROLL_ERROR_LAST_RESORT:
            self._tested.append((roll_error, found))
        return roll_error


def render_with_depth(gaussians: Gaussians, camera: Camera) -> tuple[Array, Array]:
    """The picture (H, W, 3), and the depth (H, W) of the surface, which is NaN where there is none."""
    values = np.column_stack([view_colours(gaussians, camera), camera.depths(gaussians.means)])
    painted, transmittance = Raster(gaussians, camera).blend(values)
    depths = painted[..., 3] / np.where(transmittance <= 0.5, 1 - transmittance, np.nan)
    return to_8_bit(painted[..., :3] + WHITE * transmittance[..., None]), depths


def _rolled(camera: Camera) -> Camera:
    world_to_camera = camera.world_to_camera.copy()
    world_to_camera[:3] = _QUARTER_ROLL @ world_to_camera[:3]
    return replace(camera, world_to_camera=world_to_camera)


def _best_first(detections: Iterable[_Detection]) -> list[_Detection]:
    return sorted(detections, key=lambda found: -found.face.score)


def _lift_onto_avatar(face: Face, depths: Array, camera: Camera, axes: Array) -> Head | None:
    """The head whose landmarks lie on the surface under the face's. None if any is on the background."""
    columns, rows = np.clip(np.rint(face.landmarks), 0, camera.width - 1).astype(int).T
    if np.isnan(depths[rows, columns]).any():
        return None
    landmarks = camera.unproject(face.landmarks + 0.5, depths[rows, columns])
    return Head(landmarks, axes, _head_size((landmarks @ axes)[:, :2]))


def _head_size(landmarks: Array) -> float:  # (5, 2) -> the side of a recognizer's crop
    return float(TEMPLATE_SIZE * spread(landmarks) / spread(TEMPLATE))


def _is_upright(face: Face) -> bool:
    across = face.landmarks[1] - face.landmarks[0]  # from eye to eye
    down = face.landmarks[3:].mean(0) - face.landmarks[:2].mean(0)  # from the eyes to the mouth
    return bool(across[0] > abs(across[1]) and down[1] > abs(down[0]))


def _faces_squarely(head: Head) -> bool:
    return bool((np.abs(_tilt(head)) < _TILT_TO_CORRECT).all())


def _tilt(head: Head) -> Array:  # (3,) about the head's axes
    """The rotation from the head's axes to those that its landmarks suggest."""
    suggested_axes = fit_similarity(_TYPICAL_LANDMARKS, head.landmarks)[0]
    return Rotation.from_matrix(head.axes.T @ suggested_axes).as_rotvec()
