"""An avatar's face as seen from the front, with its landmarks."""

from dataclasses import dataclass

import cv2
import numpy as np

from aegis.avatar.gaussians import Gaussians
from aegis.core.memory import remembered
from aegis.core.types import Array
from aegis.masking.face.landmarks import find_shape, refined_shape
from aegis.masking.face.model import face_model
from aegis.masking.face.picture import SIZE, cut_out, in_window, values_at, window_on, window_on_eyes
from aegis.recognition.detection.detectors import Face
from aegis.recognition.detection.landmarker import Landmarker
from aegis.recognition.ensemble import Portrait
from aegis.render.camera import Camera
from aegis.render.raster import Raster
from aegis.render.warp import Warp


@dataclass(frozen=True)
class FrontalFace:
    picture: Array  # (SIZE, SIZE, 3) in 0..1
    shape: Array  # (points, 2) in that picture
    has_landmarks: bool  # otherwise the shape is the mean face's
    detected: Face  # in that picture
    camera: Camera
    window: Warp  # from the camera's frame to the picture

    def places_of(self, points: Array) -> Array:  # (P, 3) -> (P, 2)
        """Where points of the resting avatar lie in the picture. Those behind the camera lie outside it."""
        return np.nan_to_num(in_window(self.window, self.camera.project(points) - 0.5), nan=-SIZE).clip(-SIZE, 2 * SIZE)


@remembered
def frontal_face(landmarker: Landmarker, portrait: Portrait, camera: Camera) -> FrontalFace:
    model = face_model()
    found = find_shape(landmarker, portrait.image, portrait.face)
    window = window_on_eyes(*portrait.face.landmarks[:2]) if found is None else window_on(found)
    picture = cut_out(window, portrait.image)
    if found is None:
        shape = model.mean_shape
    else:
        shape = refined_shape(picture, in_window(window, found), model.mean_shape, model.mean_shading)
    return FrontalFace(picture, shape, found is not None, portrait.face.mapped(window.frame_to_crop), camera, window)


def surface_points(gaussians: Gaussians, face: FrontalFace, places: Array) -> Array:  # (P, 2) -> (P, 3)
    """What the frontal picture shows at these places. Where it shows nothing, the point is level with the head."""
    depths = face.camera.depths(gaussians.means)
    blended, transmittance = Raster(gaussians, face.camera).blend(depths[:, None])
    depth_map = (blended[..., 0] + 1e-3 * np.median(depths)) / (1 - transmittance + 1e-3)
    to_frame = cv2.invertAffineTransform(face.window.frame_to_crop)
    pixels = places @ to_frame[:, :2].T + to_frame[:, 2]
    return face.camera.unproject(pixels + 0.5, values_at(depth_map, pixels))
