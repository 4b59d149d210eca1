"""Views that the user chooses: their own cameras, an orbit, and frames rendered elsewhere."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from aegis.avatar.gaussians import Gaussians
from aegis.common import Array
from aegis.errors import InputError
from aegis.files.footage import Footage
from aegis.render.camera import Camera
from aegis.verification.verification import render_pair
from aegis.verification.view_sets import PicturePair, ViewLabel, angle_label
from aegis.views.sampling import WIDE_ANGLE, Subject, View

ORBIT_ANGLES = list(product(np.linspace(-WIDE_ANGLE, WIDE_ANGLE, 5).tolist(), repeat=2))


@dataclass(frozen=True)
class Shot:
    view: View
    place: ViewLabel

    def pair(self, masked_dc: Array, has_original: bool = True) -> PicturePair:
        original, masked = render_pair(self.view, masked_dc)
        return PicturePair(self.place, original if has_original else None, masked)


def camera_view(subject: Subject, posed: Gaussians, camera: Camera) -> View:
    """The view with the angles from which the camera sees the posed head."""
    head = subject.head.following(subject.avatar.gaussians, posed)
    right, up, front = -camera.rays(head.landmarks.mean(axis=0, keepdims=True))[0] @ head.axes
    return View(posed, camera, float(np.arctan2(right, front)), float(np.arcsin(np.clip(up, -1, 1))))


def orbit(subject: Subject, posed: Gaussians, frame: int | None = None) -> Iterator[Shot]:
    head = subject.head.following(subject.avatar.gaussians, posed)
    for yaw, pitch in ORBIT_ANGLES:
        label = angle_label(yaw, pitch, frame)
        yield Shot(View(posed, head.camera(yaw, pitch), yaw, pitch), ViewLabel(label, frame, yaw=yaw, pitch=pitch))


def footage_pairs(masked: Footage, unmasked: Footage | None) -> Iterator[PicturePair]:
    if unmasked and unmasked.count != masked.count:
        raise InputError(
            f"There are {masked.count} masked frames and {unmasked.count} unmasked ones. Render the same frames twice."
        )
    twins = iter(unmasked or ())
    for frame in masked:
        twin = next(twins, None)
        if twin and twin.image.shape != frame.image.shape:
            raise InputError(f"The masked {frame.name} and its unmasked twin differ in size. Render both alike.")
        yield PicturePair(ViewLabel(frame.name, frame.number), twin.image if twin else None, frame.image)
