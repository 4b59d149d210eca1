"""Counts the faults that the paired check of footage finds and the check of an edit does not, and its false alarms."""

import argparse
import tempfile
from collections import Counter
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from skimage import data

import aegis
from aegis.avatar.mask import Mask
from aegis.core.errors import InputError
from aegis.core.memory import remembering
from aegis.core.settings import CheckSettings
from aegis.core.types import Array
from aegis.pipeline import avatar_io
from aegis.pipeline.session import AvatarSession
from aegis.verification import criteria
from aegis.verification.view_sets import FRAMES, PicturePair, ViewLabel, ViewSet
from benchmarks.release import SHARED
from benchmarks.scenes import cut_out, paste, photo_cutout, strangers

AVATARS = ("avatars/james.ply", "avatars/nyx.ply", "heads/086.ply")
ANGLES = ((0.0, 0.0), (0.3, 0.1), (-0.5, -0.2))
STEEP_ANGLES = ((1.0, 0.3), (-1.1, 0.0), (0.8, -0.6), (-0.7, 0.7), (1.25, 0.0), (-0.9, -0.5))
HEAD = 400  # px
SEEDS = 5  # that may be tried for a mask that passes
OWN_SET, OTHER_SET = (cv2.resize(photo, (960, 540)) for photo in (data.coffee(), data.rocket()))
# The background and the head's left edge in the frame after the cut. The first is as before the cut.
PLACES = {
    "in its place": (OWN_SET, 60),
    "there in another set": (OTHER_SET, 60),
    "elsewhere": (OTHER_SET, 540),
}


class Witness:
    """An avatar with a mask that has passed. Each case is a frame of that mask, a cut, and a frame to find."""

    def __init__(self, path: Path, models: Path, folder: Path) -> None:
        self._path = path
        self._settings = CheckSettings(models=models)
        self._folder = folder
        self._session = AvatarSession(avatar_io.load(path, self._settings)[1], self._settings)
        self._mask = self._passing_mask()
        self._first = self._frames(self._mask, ANGLES[0], HEAD, "in its place")

    def faults(self) -> Iterator[tuple[str, str, Array, Array]]:
        """Each one's kind and place, and its unmasked and masked frame."""
        avatar = self._session.subject.avatar
        own = Mask.of(avatar)

        def at(amount: float) -> Mask:
            return Mask.from_dc_change(avatar, amount * (self._mask.dc - own.dc))

        kinds = [
            ("Unmasked", own, ANGLES, HEAD),
            ("Unmasked, seen steeply", own, STEEP_ANGLES, HEAD),
            ("Unmasked, in a head shot of 44 px", own, ANGLES, 44),
            *(("20% to 80% of the mask", at(amount), ANGLES, HEAD) for amount in (0.2, 0.4, 0.6, 0.8)),
            ("Another mask, cut short", self._make_mask(seed=SEEDS, steps=4, tries=1)[0], ANGLES, HEAD),
            ("Another mask, cut short", self._make_mask(preset="subtle", steps=12)[0], ANGLES, HEAD),
            ("Colours that lose the face", Mask.from_dc_change(avatar, self._speckles()), ANGLES, HEAD),
        ]
        for kind, mask, angles, pixels in kinds:
            for angle, place in product(angles, PLACES):
                yield kind, place, *self._frames(mask, angle, pixels, place)

    def status(self, unmasked: Array, masked: Array, is_edit: bool) -> str:
        pairs = [
            PicturePair(ViewLabel(f"frame {number}", number), None if is_edit else before, after, from_user=True)
            for number, (before, after) in enumerate([self._first, (unmasked, masked)])
        ]
        views = ViewSet(FRAMES, pairs, len(pairs), subject=self._session.subject, mask=self._mask if is_edit else None)
        try:
            return criteria.status(self._session.verifier.check(views))
        except InputError:  # not the same shot
            return "refused"

    def _passing_mask(self) -> Mask:
        for seed in range(SEEDS):
            mask, passes = self._make_mask(seed=seed)
            if passes:
                return mask
        raise SystemExit(f"No mask of {self._path.name} passes.")

    def _make_mask(self, **options: Any) -> tuple[Mask, bool]:
        """The mask, and whether it passes."""
        verdict = aegis.mask(self._path, self._folder / "masked.ply", models=self._settings.models, **options)
        assert verdict.output
        return Mask.of(avatar_io.load(verdict.output, self._settings)[1]), verdict.protected

    def _speckles(self) -> Array:  # (N, 3)
        """Patches of light and dark, about as large as an eye."""
        subject = self._session.subject
        waves = np.sin(subject.avatar.gaussians.means * (28 / subject.head.size)).prod(axis=1, keepdims=True)
        return np.repeat(2 * np.sign(waves), 3, axis=1)

    def _frames(self, mask: Mask, angle: tuple[float, float], pixels: int, place: str) -> tuple[Array, Array]:
        background, left = PLACES[place]
        inset = (HEAD - pixels) // 2
        unmasked, masked = cut_out(self._session.subject, mask, *angle, pixels)
        return paste(background, unmasked, left + inset, 100 + inset), paste(
            background, masked, left + inset, 100 + inset
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path, default=SHARED / "recognizers")
    options = parser.parse_args()
    counts: dict[tuple[str, str], Counter[str]] = {}
    for number, name in enumerate(AVATARS):
        with tempfile.TemporaryDirectory() as scratch:
            witness = Witness(SHARED / name, options.models, Path(scratch))
            cases = list(witness.faults())
        for path, (place, (background, left)) in product(strangers()[number :: len(AVATARS)], PLACES.items()):
            if path.parent.name != Path(name).stem:
                frame = paste(background, photo_cutout(path, HEAD), left, 100)
                cases.append(("A stranger", place, frame, frame))
        for kind, place, unmasked, masked in cases:
            paired, edit = (witness.status(unmasked, masked, is_edit) != "protected" for is_edit in (False, True))
            found = {"cases": 1, "paired": paired, "edit": edit, "only paired": paired and not edit}
            counts.setdefault((kind, place), Counter()).update(found)
        print(f"{name} is done", flush=True)
    print("Cases, and how many get no pass")
    for (kind, place), count in counts.items():
        print(f"{kind}, {place}: " + ", ".join(f"{key} {int(value)}" for key, value in count.items()))


if __name__ == "__main__":
    with remembering():
        main()
