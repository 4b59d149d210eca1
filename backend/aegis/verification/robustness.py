"""Whether a mask survives what happens to pictures on the web."""

from collections.abc import Callable

import cv2
import numpy as np

from aegis.common import Array
from aegis.verification.verdict import Verification
from aegis.verification.verifier import Verifier
from aegis.verification.view_sets import PicturePair


def _jpeg(image: Array) -> Array:
    encoded = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 75])[1]
    return np.ascontiguousarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR)[..., ::-1])


def _halved(image: Array) -> Array:
    height, width = ((side + 1) // 2 for side in image.shape[:2])
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)


DEGRADATIONS: dict[str, Callable[[Array], Array]] = {
    "JPEG 75": _jpeg,
    "half size": _halved,
    "1 px blur": lambda image: cv2.GaussianBlur(image, (0, 0), 1.0),
}


def check_robustness(examiner: Verifier, verification: Verification) -> dict[str, Verification]:
    """Judges the views that came closest to a match again, after each degradation."""
    results = {}
    for name, degrade in DEGRADATIONS.items():
        pairs = [
            PicturePair(pair.place, None if pair.original is None else degrade(pair.original), degrade(pair.masked))
            for pair in verification.closest
        ]
        results[name] = examiner.check(verification.scope, pairs, len(pairs), f"Trying {name}")
    return results
