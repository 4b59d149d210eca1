"""The picture of a verdict's worst view, where no camera of the scene shows it. It is made anew, and never stored."""

from itertools import chain

import cv2

from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Array, Progress
from aegis.files.footage.reading import Footage
from aegis.pipeline.scene.edited_avatar import EditedAvatar
from aegis.pipeline.scene.verifying import check_new_angles
from aegis.views.sampling import View

_LONGEST_SIDE = 960  # px


def worst_new_angle(avatar: EditedAvatar, progress: Progress) -> Array:  # (H, W, 3)
    """Its expression is drawn at random, so the check is repeated unless the worker still has it."""
    worst = check_new_angles(avatar.open_session(progress), avatar, may_reuse=True).worst_pair
    assert worst
    return worst.masked


def view_from_angle(avatar: EditedAvatar, yaw: float, pitch: float, progress: Progress) -> Array:  # (H, W, 3)
    """Of the avatar as Blender has posed it."""
    subject = avatar.open_session(progress).subject
    posed = avatar.in_original_shape(avatar.pose)
    camera = subject.head.posed(subject.avatar.gaussians, posed).camera(yaw, pitch)
    _, masked = View(posed, camera, yaw, pitch).render_pair(avatar.mask)
    return masked


def frame_named(footage: Footage, name: str) -> Array:  # (H, W, 3)
    for frame in chain(footage, footage.asides()):
        if frame.name == name:
            scale = min(_LONGEST_SIDE / max(frame.image.shape), 1)
            return cv2.resize(frame.image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    raise InputError(Code.NOT_FOUND, f"{footage.path.name} no longer has {name}.", "Check it again.")
