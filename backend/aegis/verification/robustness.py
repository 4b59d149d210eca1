"""Whether a mask survives what happens to pictures on the web."""

from collections.abc import Callable

import cv2
import numpy as np

from aegis.common import Array
from aegis.verification.check import Check
from aegis.verification.verifier import Verifier
from aegis.verification.view_sets import ViewSet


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


def check_robustness(verifier: Verifier, check: Check) -> dict[str, Check]:
    """Scores the views that came closest to a match again, after each degradation."""
    results = {}
    for name, degrade in DEGRADATIONS.items():
        pairs = [pair.degraded(degrade) for pair in check.closest_pairs]
        results[name] = verifier.check(ViewSet(check.scope, pairs, len(pairs), f"Trying {name}"))
    return results
