"""Soft outlines of the parts of a face that a mask must leave whole, from its landmarks."""

from dataclasses import dataclass, fields

import numpy as np

from aegis.core.types import Array
from aegis.masking.face import mesh
from aegis.masking.face.picture import distance_from, ramp, values_at
from aegis.masking.face.shading import beard_area, uncovered

# Each part fades out between these distances from its outline, in millimetres.
_EYE_EDGE = (1.0, 6.0)
_LID_EDGE = (4.0, 11.0)
_NOSE_EDGE = (0.0, 7.0)
_LIP_EDGE = (0.0, 6.0)
_JAW_EDGE = (-4.0, 0.0)
_BROW_EDGE = (2.0, 7.0)  # wide enough for where a stand-in has them


@dataclass(frozen=True)
class FaceParts:
    """Each is 1 on the part and 0 away from it."""

    eyes: Array  # (...)
    nostrils: Array  # with the wings and the tip of the nose
    lips: Array
    brows: Array
    beard: Array  # nowhere on a shaven face
    openings: Array  # the eyes with their lids, the nostrils and the lips

    @classmethod
    def of(cls, picture: Array, shape: Array) -> "FaceParts":  # (SIZE, SIZE, 3), (points, 2) -> (SIZE, SIZE) each
        def part(outline: list[int], edge: tuple[float, float]) -> Array:
            return 1 - ramp(distance_from(shape, outline), *edge)

        nostrils = part(mesh.NOSE_WING, _NOSE_EDGE)
        lips = part(mesh.OUTER_LIPS, _LIP_EDGE)
        return cls(
            eyes=part(mesh.EYE, _EYE_EDGE),
            nostrils=nostrils,
            lips=lips,
            brows=part(mesh.BROW, _BROW_EDGE),
            beard=beard_area(shape) * part(mesh.OUTLINE, _JAW_EDGE) * (1 - uncovered(picture, shape)),
            openings=np.max([part(mesh.EYE, _LID_EDGE), nostrils, lips], axis=0),
        )

    def at(self, places: Array) -> "FaceParts":  # (..., 2) in the frontal picture -> (...) each
        return FaceParts(*(values_at(getattr(self, field.name), places) for field in fields(self)))

    @property
    def skin(self) -> Array:
        """All but the eyes and lips, so brows and hair too."""
        return (1 - self.eyes) * (1 - self.lips)
