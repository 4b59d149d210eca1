"""A check as one web page that needs no other file and runs no script."""

import io
from typing import Any

from PIL import Image

from aegis.core.types import Array
from aegis.files.pages import data_url, fill_template
from aegis.verification.check import Check
from aegis.verification.reporting.comparison import AMPLIFICATION, amplified_difference
from aegis.verification.reporting.plots import recognizer_charts
from aegis.verification.view_sets import STANDARD

_PICTURE_SIZE = 720


def render_page(data: dict[str, Any], check: Check, unmasked_pictures: bool) -> str:
    """Fills the page's template from the report's JSON and the check's pictures."""
    worst = check.worst_pair
    pairs = [(f"Closest to a match: {worst.label.in_words}", worst.unmasked, worst.masked)] if worst else []
    if check.scope == STANDARD and check.first_pair:
        pairs.insert(0, ("From the front", check.first_pair.unmasked, check.first_pair.masked))
    if not (unmasked_pictures or data["protected"]):  # a mask that fails, or a frame that lacks one, shows the owner
        pairs = []
    galleries = [
        (title, _gallery(original if unmasked_pictures else None, masked)) for title, original, masked in pairs
    ]
    charts = {
        name: data_url(recognizer_charts(data["view_results"], name, threshold), "png")
        for name, threshold in check.thresholds.items()
    }
    shows_unmasked = unmasked_pictures and any(
        original is not None or not data["protected"] for _, original, _ in pairs
    )
    return fill_template(
        "verification/reporting/report.html", data, galleries=galleries, charts=charts, shows_unmasked=shows_unmasked
    )


def _gallery(original: Array | None, masked: Array) -> dict[str, str]:
    """Each picture's data URL by its caption."""
    if original is None:
        # No difference either, since subtracting it from the masked picture would give the original back.
        pictures = {"Masked": masked}
    else:
        pictures = {
            "Unmasked": original,
            "Masked": masked,
            f"Difference, {AMPLIFICATION} times as strong": amplified_difference(original, masked),
        }
    return {caption: data_url(_thumbnail(picture), "png") for caption, picture in pictures.items()}


def _thumbnail(picture: Array) -> bytes:
    image = Image.fromarray(picture)
    image.thumbnail((_PICTURE_SIZE, _PICTURE_SIZE))
    buffer = io.BytesIO()
    image.save(buffer, format="PNG")
    return buffer.getvalue()
