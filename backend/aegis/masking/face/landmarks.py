"""Finds a face's shape in a picture, more exactly than the landmarker alone does."""

import cv2
import numpy as np

from aegis.core.types import Array
from aegis.masking.face import mesh
from aegis.masking.face.picture import blur, places_in, sample
from aegis.masking.face.shading import Shading
from aegis.recognition.detection.detectors import Face
from aegis.recognition.detection.landmarker import Landmarker

_MOST_CORRECTION = 4.0  # px
_PATCH = 16  # px, of the optical flow
_FLOW_WIDTH = 2.0  # mm
_CONTRAST_WIDTH = 8.0


def find_shape(landmarker: Landmarker, image: Array, face: Face) -> Array | None:  # (H, W, 3) -> (points, 2)
    """The mean of the landmarks in the picture and in its mirror image. None if the landmarker sees no face."""
    right_edge = image.shape[1] - 1
    mirror = np.array([[-1.0, 0, right_edge], [0, 1, 0]])
    five_mirrored = (face.landmarks * [-1, 1] + mirror[:, 2])[[1, 0, 2, 4, 3]]
    left, top, right, bottom = face.box
    mirrored_face = Face(np.array([right_edge - right, top, right_edge - left, bottom]), five_mirrored, face.score)
    points = landmarker.find(image, face)
    mirrored = landmarker.find(np.ascontiguousarray(image[:, ::-1]), mirrored_face)
    if points is None or mirrored is None:
        return None
    return (points[mesh.POINTS] + mirrored[mesh.POINTS][mesh.TWINS] * [-1, 1] + mirror[:, 2]) / 2


def refined_shape(picture: Array, shape: Array, mean_shape: Array, mean_shading: Array) -> Array:
    """Corrects the landmarks, which lean towards the average face, by the optical flow from that face to this one."""
    shading = Shading.of(picture, shape)
    places = places_in(shape, mean_shape)
    skin = sample(shading.skin, places).clip(0, 1)
    matcher = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    matcher.setFinestScale(0)
    matcher.setPatchSize(_PATCH)
    own = _even_contrast(sample(shading.values, places) * skin)
    flow = matcher.calc(_even_contrast(mean_shading * skin), own, np.zeros_like(places))
    flow = blur(flow, _FLOW_WIDTH) * blur(skin, _FLOW_WIDTH)[..., None]
    corrections = sample(flow, mean_shape[None])[0]  # (points, 2)
    corrections /= np.hypot(1, np.linalg.norm(corrections, axis=1, keepdims=True) / _MOST_CORRECTION)
    corrections[mesh.both_sides([*mesh.OUTLINE, *mesh.EYE, *mesh.INNER_LIPS])] = 0  # the flow sees only skin
    return shape + corrections


def _even_contrast(values: Array) -> Array:  # (SIZE, SIZE) -> uint8
    values = blur(values, 0.6)
    contrast = np.sqrt(blur(values**2, _CONTRAST_WIDTH))
    return (128 + 50 * values / (contrast + contrast.mean() + 1e-6)).clip(0, 255).astype(np.uint8)
