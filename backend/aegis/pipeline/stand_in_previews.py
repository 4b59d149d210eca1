"""Close-ups of the stand-ins that an avatar can take, for choosing one. No optimiser runs, and nothing is verified."""

import math
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from aegis.avatar.mask import Mask
from aegis.core.error_codes import Code
from aegis.core.errors import InputError, Option
from aegis.core.memory import remembering
from aegis.core.presets import Preset
from aegis.core.settings import PreviewSettings
from aegis.core.types import Array
from aegis.pipeline.session import AvatarSession
from aegis.render.camera import facing_camera
from aegis.render.raster import render_image
from aegis.views.head import CAMERA_DISTANCE
from aegis.views.sampling import Subject

SHEET_CLOSE_UP = 512  # px
NOT_PROTECTED_YET = "These are previews, and not protected yet. Keep them private."

_STAGE = "Making previews"
_FRAMED = 1.15  # head sizes

_SHEET_COLUMNS = 3
_LABEL_HEIGHT = 44  # px
_LABEL_MARGIN = 12


def close_ups(session: AvatarSession, settings: PreviewSettings, pixels: int, area: Array | None = None) -> list[Array]:
    """The first stand-ins from the front, (pixels, pixels, 3) each. Only the Gaussians in `area` (N,) bool change."""
    from aegis.masking.stand_in.choice import stand_in_masks, takes_stand_in  # loads torch

    inputs = session.mask_inputs(replace(settings, device="cpu"), area)
    if not takes_stand_in(inputs):
        raise no_stand_in_error(settings.chosen_preset)
    session.progress(_STAGE, 0, settings.count)
    pictures: list[Array] = []

    def keep_stage(stage: str, done: int, total: int) -> object:
        return session.progress(_STAGE, len(pictures), settings.count)

    with remembering():
        for mask in stand_in_masks(replace(inputs, progress=keep_stage), range(1, settings.count + 1)):
            pictures.append(_close_up(session.subject, mask, pixels))
            session.progress(_STAGE, len(pictures), settings.count)
    return pictures


def no_stand_in_error(preset: Preset) -> InputError:
    if not preset.stand_in:
        cause = f"The {preset.name} preset takes no stand-in, so there is no face to choose."
        return InputError(Code.NO_STAND_IN, cause, "Use ", Option("preset", "balanced"), ".")
    cause = "This avatar takes no stand-in, as a drawing or a statue may not, so there is no face to choose."
    return InputError(Code.NO_STAND_IN, cause, "Mask it without choosing one.")


def contact_sheet(pictures: Sequence[Array]) -> Array:  # (H, W, 3) each
    """The pictures in rows, each above its number, under a warning."""
    width = pictures[0].shape[1]
    tiles = [np.vstack([picture, _label(f"Stand-in {number}", width)]) for number, picture in enumerate(pictures, 1)]
    columns = min(len(tiles), _SHEET_COLUMNS)
    tiles += [np.full_like(tiles[0], 255)] * (-len(tiles) % columns)
    rows = [np.hstack(tiles[first : first + columns]) for first in range(0, len(tiles), columns)]
    return np.vstack([_label(NOT_PROTECTED_YET, columns * width), *rows])


def _close_up(subject: Subject, mask: Mask, pixels: int) -> Array:
    head = subject.head
    field_of_view = 2 * math.atan(_FRAMED / 2 / CAMERA_DISTANCE)
    camera = facing_camera(head.centre, head.axes, CAMERA_DISTANCE * head.size, field_of_view, pixels)
    shape = subject.frontal().reshaped(mask.reshaping).gaussians
    return render_image(shape.with_dc(mask.dc), camera)


def _label(text: str, width: int) -> Array:  # (_LABEL_HEIGHT, width, 3)
    """Black on white, in the middle, and smaller where it would not fit."""
    font = cv2.FONT_HERSHEY_SIMPLEX
    (full_width, full_height), _ = cv2.getTextSize(text, font, 1, 1)
    scale = min(1, (width - 2 * _LABEL_MARGIN) / full_width)
    corner = round((width - scale * full_width) / 2), round((_LABEL_HEIGHT + scale * full_height) / 2) - 2
    label = np.full((_LABEL_HEIGHT, width, 3), 255, np.uint8)
    cv2.putText(label, text, corner, font, scale, (0, 0, 0), 1, cv2.LINE_AA)
    return label
