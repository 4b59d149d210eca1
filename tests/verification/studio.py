"""Frames of a real avatar, for real recognizers."""

from dataclasses import replace

import cv2
import numpy as np

from aegis.avatar.mask import Mask
from aegis.core.settings import CheckSettings
from aegis.files.images import read_image
from aegis.pipeline import avatar_io
from aegis.pipeline.session import AvatarSession
from aegis.pipeline.verifying import verify
from aegis.recognition.ensemble import Ensemble
from aegis.recognition.models import load_models
from aegis.verification.view_sets import FRAMES, PicturePair, ViewLabel, ViewSet
from aegis.views.sampling import View

FACE_HEIGHT = 210  # in a head shot


class Studio:
    """James, with and without a good mask."""

    def __init__(self, shared, folder):
        self.shared, self.settings = shared, CheckSettings(models=folder)
        original = avatar_io.load(shared / "avatars/james.ply", self.settings)[1]
        self.session = AvatarSession(original, self.settings, models=load_models(self.settings))
        self.mask = Mask.of(avatar_io.load(shared / "cases/verdict/james_masked.ply", self.settings)[1])
        self.unmasked, self.masked = self.render()

    def render(self, yaw=0.0, pitch=0.0):
        subject = self.session.subject
        return View(subject.avatar.gaussians, subject.head.camera(yaw, pitch), yaw, pitch).render_pair(self.mask)

    def stranger(self, number):
        return read_image(self.shared / f"faces/{number:03}/neutral.jpg")

    def verify(self, *pairs, verifier=None, **more):
        """After a first frame that passes."""
        pairs = [
            PicturePair(ViewLabel(f"frame {number}", number), *pair, from_user=True, **(more if number else {}))
            for number, pair in enumerate([(self.unmasked, self.masked), *pairs])
        ]
        return verify(verifier or self.session.verifier, ViewSet(FRAMES, pairs, len(pairs))).to_json()


def placed(picture, height, degrees=0, frame=None, at=(0.75, 0.5)):
    """A head shot in a frame, with its face at that height."""
    frame = np.full((540, 960, 3), 255, np.uint8) if frame is None else frame.copy()
    small = cv2.resize(picture, None, fx=height / FACE_HEIGHT, fy=height / FACE_HEIGHT, interpolation=cv2.INTER_AREA)
    turn = cv2.getRotationMatrix2D((len(small) / 2, len(small) / 2), degrees, 1)
    turn[:, 2] += np.multiply(at, frame.shape[1::-1]) - len(small) / 2
    return cv2.warpAffine(small, turn, frame.shape[1::-1], frame, borderMode=cv2.BORDER_TRANSPARENT)


def with_threshold(models, name, threshold):
    recognizers = {recognizer.name: recognizer for recognizer in models.optimised}
    spec = recognizers[name].spec.model_copy(update={"threshold": threshold})
    recognizers[name] = recognizers[name].with_spec(spec)
    return replace(models, optimised=Ensemble(recognizers.values()))
