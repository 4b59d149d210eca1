"""The standard check of a masked avatar."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from aegis.avatar.avatar import Avatar
from aegis.common import Array
from aegis.errors import InputError
from aegis.render.raster import WHITE, render_variants
from aegis.verification.scoring import ViewScores
from aegis.verification.verdict import Verification
from aegis.verification.verifier import Verifier, tally_all
from aegis.verification.view_sets import MIN_JUDGED, STANDARD, PicturePair, ViewLabel, angle_label
from aegis.views.sampling import RandomStream, Subject, View

MAX_VIEWS = 100


def check_same_avatar(original: Avatar, masked: Avatar) -> None:
    """Refuses a pair that differs in more than base colours. Anyone else's avatar would look protected."""
    first, second = original.gaussians, masked.gaussians
    problem = "The masked avatar is not a recoloured copy of the original: {}. Name the file that it was masked from."
    if len(first) != len(second):
        raise InputError(problem.format(f"it has {len(second)} Gaussians, and the original {len(first)}"))
    tolerance = 1e-4 * float(np.ptp(first.means, axis=0).max())
    agreement = {
        "positions": np.allclose(first.means, second.means, rtol=0, atol=tolerance),
        "sizes": np.allclose(first.scales, second.scales, rtol=1e-3, atol=tolerance / 100),
        "rotations": (np.abs((first.quats * second.quats).sum(axis=1)) > 0.9999).all(),
        "opacities": np.allclose(first.opacities, second.opacities, atol=1e-4),
        "view-dependent colours": first.sh_degree == second.sh_degree
        and np.allclose(first.sh_rest, second.sh_rest, atol=1e-4),
    }
    if differing := [name for name, agrees in agreement.items() if not agrees]:
        raise InputError(problem.format(f"its Gaussians have other {', '.join(differing)}"))


def render_pair(view: View, masked_dc: Array, background: float = WHITE) -> list[Array]:
    """The original and the masked picture (H, W, 3) of a view."""
    return render_variants([view.gaussians, view.gaussians.with_dc(masked_dc)], view.camera, background)


def standard_check(subject: Subject, masked_dc: Array, examiner: Verifier, seed: int) -> Verification:
    """Takes the frontal view, then random ones until every recognizer has judged enough.

    When to stop depends on the unmasked pictures alone, so a mask cannot influence which views it is judged on.
    """
    views: Iterator[View] = chain([subject.frontal()], subject.views(RandomStream.CHECK.random(seed)))
    pairs = (
        PicturePair(
            ViewLabel(angle_label(view.yaw, view.pitch), yaw=view.yaw, pitch=view.pitch), *render_pair(view, masked_dc)
        )
        for view in islice(views, MAX_VIEWS)
    )
    frontal = next(pairs)
    assert frontal.original is not None

    def enough(sightings: Sequence[ViewScores]) -> bool:
        tallies = tally_all(examiner.judge, examiner.held_out, sightings)
        judged = min((each.judged for each in tallies if each.threshold is not None), default=len(sightings))
        examiner.progress("Verifying", judged, MIN_JUDGED)
        return judged >= MIN_JUDGED

    verification = examiner.check_until(STANDARD, chain([frontal], pairs), enough)
    return replace(verification, pictures=(frontal.original, frontal.masked))
