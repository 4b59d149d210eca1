"""Makes sure that an avatar which is marked as consenting is not the owner of one that must be protected."""

from collections.abc import Iterable

import numpy as np

from aegis.core.types import Progress
from aegis.pipeline.scene.edited_avatar import EditedAvatar


def shows_a_protected_owner(consenting: EditedAvatar, protected: Iterable[EditedAvatar], progress: Progress) -> bool:
    """Whether most recognizers match its face from the front to any of those owners."""
    face = consenting.open_session(progress).frontal
    for avatar in protected:
        if avatar.has_original or avatar.settings.references:
            if avatar.open_session(progress).is_owner(face):
                return True
        # Once the original is discarded, only the shape is left to know it by.
        elif np.array_equal(avatar.original.gaussians.scales, consenting.original.gaussians.scales):
            return True
    return False
