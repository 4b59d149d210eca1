"""The pictures that stand for the owner."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from aegis.core.error_codes import Code
from aegis.core.errors import InputError, Option
from aegis.core.options import StrPath
from aegis.recognition.ensemble import Ensemble, Portrait
from aegis.recognition.thresholds import is_majority, matching

# A "masked_render" is of an original that is itself a mask. Nothing has yet shown that "photos" are of the owner.
Reference = Literal["render", "render_and_photos", "photos", "masked_render"]


@dataclass(frozen=True)
class Owner:
    kind: Reference
    portraits: Sequence[Portrait]

    @classmethod
    def of_avatar(
        cls, frontal: Portrait, photos: Sequence[Portrait], paths: Sequence[StrPath], recognizers: Ensemble
    ) -> "Owner":
        """Refuses a photo of someone else, whom any mask would hide."""
        thresholds = recognizers.thresholds
        embeddings = recognizers.embed_unmasked([frontal, *photos] if photos else [])
        judges = sum(threshold is not None for threshold in thresholds.values())
        for row, path in enumerate(paths if judges else (), 1):
            matches = matching({name: rows[0] @ rows[row] for name, rows in embeddings.items()}, thresholds)
            if not is_majority(matches, thresholds):
                cause = (
                    f"The photo {Path(path).name} is not of this avatar: {len(matches)} of {judges} recognizers match "
                    "it to the unmasked face from the front."
                )
                raise InputError(
                    Code.PHOTO_OF_ANOTHER_PERSON,
                    cause,
                    "Name a clear photo of the owner with ",
                    Option("references"),
                    ", or none.",
                )
        return cls("render_and_photos" if photos else "render", [frontal, *photos])

    def baselines(self, recognizers: Ensemble) -> dict[str, float]:
        """Each recognizer's similarity for what is not the owner: the owner's own crop on its side and upside down."""
        baselines = {}
        for recognizer in recognizers:
            crop = self.portraits[0].crop(*recognizer.crop)
            upright, *turned = recognizer.embed_unmasked([np.rot90(crop, turns) for turns in range(4)])
            baselines[recognizer.name] = max(float(np.mean(turned @ upright)), 0.0)
        return baselines
