"""Close-ups of the stand-ins that an avatar can take, for choosing one. No optimiser runs, and nothing is verified."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from aegis.avatar.mask import Mask
from aegis.core.error_codes import Code
from aegis.core.errors import InputError, Option
from aegis.core.memory import remembering
from aegis.core.presets import Preset
from aegis.core.settings import PreviewSettings
from aegis.core.types import Array
from aegis.files.sheets import caption, grid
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
    tiles = [np.vstack([picture, caption(f"Stand-in {number}", width)]) for number, picture in enumerate(pictures, 1)]
    rows = grid(tiles, _SHEET_COLUMNS)
    return np.vstack([caption(NOT_PROTECTED_YET, rows.shape[1]), rows])


def _close_up(subject: Subject, mask: Mask, pixels: int) -> Array:
    head = subject.head
    field_of_view = 2 * math.atan(_FRAMED / 2 / CAMERA_DISTANCE)
    camera = facing_camera(head.centre, head.axes, CAMERA_DISTANCE * head.size, field_of_view, pixels)
    shape = subject.frontal().reshaped(mask.reshaping).gaussians
    return render_image(shape.with_dc(mask.dc), camera)
