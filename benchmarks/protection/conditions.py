"""Judges a mask on new views as a verdict does, also on a dark background and from wide angles."""

from itertools import islice
from typing import Any

from aegis.avatar.mask import Mask
from aegis.pipeline import verifying
from aegis.pipeline.session import AvatarSession
from aegis.verification.movement import Movement
from aegis.verification.view_sets import STANDARD, PicturePair, ViewLabel, ViewSet
from aegis.views.sampling import STANDARD_ANGLE, WIDE_ANGLE, RandomStream

VIEWS = 50
VIEW_SEED = 1000  # not the masks' seed, so these views are new even to `aegis mask`'s own check
DARK = 0.1


def judge_conditions(session: AvatarSession, mask: Mask, robustness: bool) -> dict[str, Any]:
    """The verdict's JSON for each condition. Each includes the counts after JPEG and the other degradations."""

    def pairs(angle: float, background: float = 1.0) -> list[PicturePair]:
        views = islice(session.subject.views(RandomStream.CHECK.random(VIEW_SEED), angle), VIEWS)
        return [PicturePair.render(ViewLabel.by_angles(it.yaw, it.pitch), it, mask, True, background) for it in views]

    conditions = {"0.5 rad": pairs(STANDARD_ANGLE)}
    if robustness:
        conditions |= {"dark background": pairs(STANDARD_ANGLE, DARK), "0.8 rad": pairs(WIDE_ANGLE)}
    movement = Movement.of(mask, session.subject.head)
    return {
        name: verifying.verify(session.verifier, ViewSet(STANDARD, pictures, VIEWS, movement=movement)).to_json()
        for name, pictures in conditions.items()
    }
