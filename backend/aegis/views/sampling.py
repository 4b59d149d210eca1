"""Cameras and poses of a head, for optimising and for judging."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import count, product
from math import ceil, log2

import numpy as np

from aegis.avatar.avatar import Avatar, Rigging
from aegis.avatar.gaussians import Gaussians
from aegis.avatar.mask import Mask
from aegis.avatar.reshaping import Reshaping
from aegis.avatar.rig import Pose
from aegis.core.memory import remembered
from aegis.core.types import Array
from aegis.render.camera import Camera
from aegis.render.raster import WHITE, Raster
from aegis.views.head import Head

STANDARD_ANGLE = 0.5  # radians of yaw and of pitch
WIDE_ANGLE = 0.8
ORBIT_ANGLES = list(product(np.linspace(-WIDE_ANGLE, WIDE_ANGLE, 5).tolist(), repeat=2))  # yaw and pitch

_FLOAT_BITS = 54
_MAX_ARKIT_WEIGHT = 0.7
_LARGEST_TURN = 0.2  # radians; the spread of a nearby view's angles

render_unmasked = remembered(Raster.picture)


class RandomStream(IntEnum):
    """One seed gives each purpose its own random numbers, so that no view is both optimised on and judged."""

    POOL = 0
    WIDE_POOL = 1
    OPTIMISER = 3
    FIDELITY_LIMIT = 4
    CHECK = 5
    FRONTAL_POOL = 6
    SEARCH = 7
    SHAPE = 8
    REFERENCES = 100

    def random(self, seed: int) -> np.random.Generator:
        return np.random.default_rng([seed, self.value])


@dataclass(frozen=True)
class View:
    gaussians: Gaussians  # posed, with the original colours
    camera: Camera
    yaw: float
    pitch: float
    pose: Pose | None = None  # where it was drawn at random, so that it can be varied
    frame: int | None = None  # of the scene that gave the pose
    is_standard: bool = False  # in an optimiser's pool: drawn as the standard check's views are

    def raster(self) -> Raster:
        return Raster(self.gaussians, self.camera)

    def render(self) -> Array:  # (H, W, 3) uint8
        return render_unmasked(self.raster(), WHITE)

    def reshaped(self, reshaping: Reshaping | None) -> "View":
        return replace(self, gaussians=reshaping.apply_to_pose(self.gaussians, self.pose)) if reshaping else self

    def render_pair(self, mask: Mask, background: float = WHITE) -> list[Array]:
        """The unmasked and the masked picture (H, W, 3)."""
        return self.render_stages(mask, background)[::2]

    def render_stages(self, mask: Mask, background: float = WHITE) -> list[Array]:
        """The unmasked picture (H, W, 3), that of the mask's shape in the original colours, and the masked one."""
        plain, masked = self.reshaped(mask.reshaping).raster().pictures([self.gaussians.dc, mask.dc], background)
        unmasked = render_unmasked(self.raster(), background) if mask.reshaping else plain
        return [unmasked, plain, masked]


@dataclass(frozen=True)
class Subject:
    """An unmasked avatar with its head found, which gives the views of it."""

    avatar: Avatar  # with the original colours
    head: Head
    extra_poses: Sequence[Gaussians] = ()  # as the user posed it

    @property
    def fingerprint(self) -> object:
        return self.avatar.gaussians, self.avatar.rigging, self.head, list(self.extra_poses)

    def without_harmonics(self) -> "Subject":
        poses = [posed.without_harmonics() for posed in self.extra_poses]
        return Subject(self.avatar.without_harmonics(), self.head, poses)

    def with_avatar(self, avatar: Avatar) -> "Subject":
        """The same head in a file's own rows, which lack those that are cut."""
        trim = self.avatar.trim
        if trim is None or len(avatar.gaussians) == len(trim):
            return replace(self, avatar=avatar)
        return Subject(avatar, self.head, [posed.subset(trim > 0) for posed in self.extra_poses])

    def frontal(self) -> View:
        rigging = self.avatar.rigging
        return View(self.avatar.gaussians, self.head.camera(), 0.0, 0.0, rigging.rig.rest_pose() if rigging else None)

    def views(self, random: np.random.Generator, angle: float = STANDARD_ANGLE, posed: bool = True) -> Iterator[View]:
        """An endless sequence whose every start covers the angles evenly. They are relative to the posed head."""
        rest = self.avatar.gaussians
        for number, point in enumerate(halton_points(random)):
            yaw, pitch = (2 * point - 1) * angle
            gaussians, pose = self._pose(random, number) if posed else (rest, None)
            yield self._facing(gaussians, yaw, pitch, pose)

    def near(self, view: View, step: float, angle: float, random: np.random.Generator) -> Callable[[], View]:
        """Chooses a view from a nearby angle, with part of another expression. `step` is 1 for the widest change.

        Returns what makes that view. Posing takes time, and uses no random numbers, so any thread may do it.
        """
        yaw, pitch = np.clip(random.normal((view.yaw, view.pitch), step * _LARGEST_TURN), -angle, angle)
        rigging = self.avatar.rigging
        pose = _nearby_pose(view.pose, rigging, step, random) if rigging and view.pose else None

        def make() -> View:
            gaussians = self.avatar.posed(pose) if pose else view.gaussians
            return replace(self._facing(gaussians, yaw, pitch, pose), frame=view.frame)

        return make

    def _facing(self, gaussians: Gaussians, yaw: float, pitch: float, pose: Pose | None) -> View:
        rest = self.avatar.gaussians
        head = self.head if gaussians is rest else self.head.posed(rest, gaussians)
        return View(gaussians, head.camera(yaw, pitch), float(yaw), float(pitch), pose)

    def orbit(self, posed: Gaussians) -> list[View]:
        """One pose from each of ORBIT_ANGLES."""
        head = self.head.posed(self.avatar.gaussians, posed)
        return [View(posed, head.camera(yaw, pitch), yaw, pitch) for yaw, pitch in ORBIT_ANGLES]

    def through(self, camera: Camera, posed: Gaussians) -> View:
        """A given camera's view, with the angles from which it sees the posed head."""
        head = self.head.posed(self.avatar.gaussians, posed)
        right, up, front = -camera.rays(head.landmarks.mean(axis=0, keepdims=True))[0] @ head.axes
        return View(posed, camera, float(np.arctan2(right, front)), float(np.arcsin(np.clip(up, -1, 1))))

    def _pose(self, random: np.random.Generator, number: int) -> tuple[Gaussians, Pose | None]:
        # Five shares no factor with the Halton bases, so the user's poses are seen from every side.
        if self.extra_poses and number % 5 in (0, 2):
            posed = self.extra_poses[int(random.integers(len(self.extra_poses)))]
            return posed.with_dc(self.avatar.gaussians.dc), None
        if self.avatar.rigging is None:
            return self.avatar.gaussians, None
        pose = _random_pose(self.avatar.rigging, random)
        return self.avatar.posed(pose), pose


def halton_points(random: np.random.Generator) -> Iterator[Array]:  # (2,) each, in 0..1
    """A Halton sequence with scrambled digits. It is SciPy's, whose module takes half a second to load."""
    (own,) = random.spawn(1)
    scramblings = {
        base: [own.permutation(base).tolist() for _ in range(ceil(_FLOAT_BITS / log2(base)) - 1)] for base in (2, 3)
    }

    def mirrored(number: int, base: int) -> float:
        """Its scrambled digits, written backwards behind the point."""
        places = enumerate(scramblings[base])
        return sum(digits[number // base**place % base] / base ** (place + 1) for place, digits in places)

    for number in count():
        yield np.array([mirrored(number, base) for base in scramblings])


def _nearby_pose(pose: Pose, rigging: Rigging, step: float, random: np.random.Generator) -> Pose:
    """Takes some of the shapes, and perhaps the joints, from a random pose."""
    other = _random_pose(rigging, random)
    taken = random.random(len(pose.shape_weights)) < step / 2
    joints = other if random.random() < step / 2 else pose
    return replace(joints, shape_weights=np.where(taken, other.shape_weights, pose.shape_weights))


def _random_pose(rigging: Rigging, random: np.random.Generator) -> Pose:
    """A frame of one of the avatar's clips, or a random expression."""
    is_flame = rigging.rig.is_flame
    if rigging.clips and random.random() < (0.7 if is_flame else 0.3):
        # The first clip is the face's, or the motion that the user named.
        clip = rigging.clips[0 if random.random() < 0.7 else random.integers(len(rigging.clips))]
        return clip.pose(int(random.integers(len(clip))))
    pose = rigging.rig.rest_pose()
    shapes = len(pose.shape_weights)
    if is_flame:
        pose.shape_weights[:] = random.normal(size=shapes) * random.uniform(0, 0.7)
        jaw = rigging.rig.flame_joint("jaw")
        if jaw is not None:
            pose.rotations[jaw, 0] = random.uniform(0, 0.2)
    else:
        active = random.random(shapes) < random.uniform(0, 0.6)
        pose.shape_weights[:] = active * random.uniform(0, _MAX_ARKIT_WEIGHT, shapes)
    return pose
