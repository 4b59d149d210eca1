"""What an avatar's rig plays in Blender, as a clip of its file."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from aegis.avatar import arkit
from aegis.avatar.rig import Clip, Rig
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Array

log = logging.getLogger(__name__)

_SLIGHT_MOVE = 0.005  # metres. An expression moves FLAME's joints by less


@dataclass(frozen=True)
class ScenePerformance:
    """Shape keys and bones in the file's order."""

    fps: float
    shape_weights: Array  # (T, S)
    slider_weights: Array  # (T, 51), or (T, 0) for a rig without the named sliders
    quats: Array  # (T, J, 4) wxyz
    locations: Array  # (T, J, 3) for bones whose pivots stay at rest

    def clip(self, rig: Rig) -> Clip:
        from scipy.spatial.transform import Rotation  # slow to load

        arrays = (self.shape_weights, self.slider_weights, self.quats, self.locations)
        fits = self.shape_weights.shape[1] == len(rig.shapes) and self.quats.shape[1] == len(rig.joints)
        if not (fits and all(np.isfinite(values).all() for values in arrays)):
            cause = "The avatar's rig in Blender no longer fits the file that it came from."
            raise InputError(Code.PARTS_DO_NOT_FIT, cause, "Import it again, or export it without the performance.")
        turns = (
            Rotation.from_quat(self.quats.reshape(-1, 4), scalar_first=True).as_rotvec().reshape(self.locations.shape)
        )
        weights = self.shape_weights.astype(np.float64)
        clip = Clip("performance", self.fps, weights, turns, np.zeros(turns.shape))
        # Takes out what importing adds for the joints that FLAME's expressions move.
        drift = (
            [rig.pivot_translations(clip.pose(frame)) for frame in range(len(clip))] if rig.joint_shapes.any() else 0
        )
        clip = replace(clip, translations=self.locations - np.array(drift))
        if rig.is_flame and np.abs(self.locations[:, 1:]).max(initial=0) > _SLIGHT_MOVE:
            log.warning("FLAME stores only the root's place, so the moves of the other bones are not in the file.")
        if not self.slider_weights.any():
            return clip
        sliders = arkit.sliders(rig)
        return replace(
            clip,
            shape_weights=weights + self.slider_weights @ sliders.shape_weights,
            rotations=turns + np.tensordot(self.slider_weights, sliders.rotations, axes=1),
        )
