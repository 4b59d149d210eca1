"""Which Gaussians a mask may change."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from aegis.avatar.regions import flame_region, landmark_regions
from aegis.core.errors import Message, Option
from aegis.core.options import StrPath
from aegis.core.types import Array
from aegis.formats.flame.pickles import read_flame_masks
from aegis.views.sampling import Subject

log = logging.getLogger(__name__)


def select_regions(subject: Subject, names: Sequence[str], flame_masks: StrPath | None) -> Array:  # (N,) bool
    avatar, head = subject.avatar, subject.head
    if not names:
        return np.ones(len(avatar.gaussians), bool)
    if avatar.rigging and avatar.is_bound_to_flame:
        if flame_masks:
            masks = read_flame_masks(Path(flame_masks))
            corners = avatar.rigging.rig.triangles[avatar.rigging.binding.index]  # (N, 3)
            return np.any([flame_region(name, masks, corners) for name in names], axis=0)
        fix = "For FLAME's own, name FLAME_masks.pkl with ", Option("flame_masks"), "."
        log.warning(Message("Regions are estimated from face landmarks.", *fix))
    return landmark_regions(names, avatar.gaussians.means @ head.axes, head.landmarks @ head.axes)
