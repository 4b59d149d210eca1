"""What someone who has the masked file can do to it, and whether the owner is then recognised again.

python -m benchmarks.file_attacks ORIGINAL MASKED --donor AVATAR
"""

import argparse
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from aegis.avatar.gaussians import SH_C0, SH_CODING, Gaussians
from aegis.avatar.mask import Mask
from aegis.core.settings import CheckSettings
from aegis.core.types import Array
from aegis.masking.face.palette import RGB_TO_LUMINANCE_AND_CHROMA
from aegis.pipeline import avatar_io
from aegis.pipeline.session import AvatarSession
from aegis.verification.matching.same_avatar import separate_mask
from aegis.verification.scoring.picture_scoring import RESEARCH_PROTOCOL, ViewScorer
from aegis.views.references import frontal_render
from aegis.views.sampling import RandomStream
from benchmarks.protection.conditions import VIEW_SEED

VIEWS = 20
_NEIGHBOURS = (8, 32)


def repainted(masked: Gaussians, donor: Gaussians) -> Array:  # (N, 3)
    """The donor's DC coefficients, row for row."""
    return donor.dc[np.minimum(np.arange(len(masked)), len(donor) - 1)]


def attacks(masked: Gaussians, donor: Gaussians) -> Iterator[tuple[str, Array]]:
    """Each attack's name and DC coefficients (N, 3). The donor's rows must stand for the same places on a face."""
    yield "None", masked.dc
    yield "Repainted", repainted(masked, donor)
    grey = (0.5 + SH_C0 * masked.dc) @ RGB_TO_LUMINANCE_AND_CHROMA[0]
    yield "Grey", np.tile((grey[:, None] - 0.5) / SH_C0, 3)
    for count in _NEIGHBOURS:
        rows = KDTree(masked.means).query(masked.means, count)[1]  # (N, count)
        weights = masked.opacities[rows, None] + 1e-6
        yield f"Smoothed over {count}", (weights * masked.dc[rows]).sum(axis=1) / weights.sum(axis=1)
    yield "Base colours zeroed", np.zeros_like(masked.dc)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("original", type=Path)
    parser.add_argument("masked", type=Path)
    parser.add_argument("--donor", type=Path, required=True, help="another LAM avatar, whose colours are painted on")
    options, settings = parser.parse_args(), CheckSettings().with_environment()
    original, masked, donor = (avatar_io.load(path, settings)[1] for path in vars(options).values())
    session, (_, mask) = AvatarSession(original, settings), separate_mask(original, masked)
    detector, recognizers = session.models.detector, session.models.recognizers
    # A face that the detector loses is aligned by hand, as this attacker would.
    scorer = ViewScorer(detector, recognizers, RESEARCH_PROTOCOL)
    references = recognizers.embed([frontal_render(session.subject, detector)])
    views = list(islice(session.subject.views(RandomStream.CHECK.random(VIEW_SEED)), VIEWS))
    unmasked = [scorer.embed(view.render()) for view in views]
    print(f"| {options.masked.name}: matched of {VIEWS} | Any | {' | '.join(recognizers.names)} |")
    for name, dc in attacks(masked.gaussians, donor.gaussians):
        attacked = Mask(dc.astype(np.float32), SH_CODING, mask.reshaping)
        pictures = (view.render_pair(attacked)[1] for view in views)
        matched = [
            scorer.score(*pair, references).matched_by(recognizers.thresholds) for pair in zip(unmasked, pictures)
        ]
        counts = [sum(map(bool, matched)), *(sum(each in view for view in matched) for each in recognizers.names)]
        print(f"| {name} | {' | '.join(map(str, counts))} |", flush=True)


if __name__ == "__main__":
    main()
