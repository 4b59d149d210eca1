"""Which faces Blender's Mask tries on an avatar that has a mask, and what it notes for the next time."""

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest

from aegis.core.settings import MaskSettings
from aegis.core.types import no_progress
from aegis.pipeline.recipe import Recipe, describe
from aegis.pipeline.scene import masking

# Three were tried, and the second was the best.
EARLIER = Recipe(describe(MaskSettings(), is_painted=False), ["sface"], seed=0).with_tries(2, 3, 3)
RETOUCHED = replace(EARLIER, settings=EARLIER.settings | {"retouched": "yes"})


@pytest.fixture
def mask_again(session, monkeypatch):
    """Every try fails, and the last is the best. Gives the faces, whether it was a warm start, and the new recipe."""

    def run(recipe, settings=None, painted=False, **order):
        def mask_and_verify(*_, guidance):
            run.guidance = guidance
            verdict = Mock(stand_in=guidance.stand_ins[-1], tries=len(guidance.stand_ins))
            return avatar.mask, verdict

        original = session.subject.avatar
        avatar = Mock(mask=masking.Mask.of(original), recipe=recipe, open_session=lambda *_: session)
        monkeypatch.setattr(masking, "_load_models", lambda *_: session.models)
        monkeypatch.setattr(masking, "mask_and_verify", mask_and_verify)
        area = np.ones(len(original.gaussians), bool) if painted else None
        new = masking.mask_edited(
            avatar, MaskSettings(**settings or {}), masking.MaskOrder(painted=area, **order), no_progress
        )
        return list(run.guidance.stand_ins), run.guidance.warm_start is not None, new.recipe

    return run


@pytest.mark.parametrize(
    ("recipe", "settings", "order", "faces", "is_warm"),
    [
        (Recipe(), {}, {}, [1, 2, 3], False),
        (Recipe(), {}, {"painted": True}, [1, 2, 3], False),
        (EARLIER, {}, {}, [2, 4, 5], True),
        (EARLIER, {"tries": 1}, {}, [2], True),
        (EARLIER, {"reshape": 8}, {}, [2, 4, 5], False),
        (EARLIER, {"seed": 1}, {}, [1, 2, 3], False),
        (EARLIER, {"preset": "strong"}, {}, [1, 2, 3], False),
        (EARLIER, {"stand_in": 2}, {}, [2], True),
        (EARLIER, {"stand_in": 6}, {}, [6], False),
        (RETOUCHED, {}, {}, [2], True),
        (EARLIER, {}, {"is_kept_version": True}, [2], True),
        (EARLIER, {}, {"painted": True}, [2], True),
        (EARLIER, {}, {"keep_rest": True}, [2], True),
        (Recipe(), {}, {"keep_rest": True}, [1], False),
    ],
)
def test_the_faces_that_it_may_try(mask_again, recipe, settings, order, faces, is_warm):
    assert mask_again(recipe, settings, **order)[:2] == (faces, is_warm)


def test_each_failure_moves_on_to_faces_that_were_not_tried(mask_again):
    recipe = Recipe()
    for expected in ([1, 2, 3], [3, 4, 5], [5, 6, 7]):
        faces, _, recipe = mask_again(recipe)
        assert faces == expected
    _, _, recipe = mask_again(recipe, {"seed": 1})
    assert mask_again(recipe, {"seed": 1})[0] == [3, 4, 5]


def test_a_face_that_was_chosen_skips_no_others(mask_again):
    _, _, recipe = mask_again(Recipe(), {"stand_in": 2})
    faces, _, recipe = mask_again(recipe)
    assert faces == [2, 1, 3]
    assert mask_again(recipe)[0] == [3, 4, 5]


def test_an_area_keeps_the_masks_face_and_warns_if_it_cannot(mask_again, caplog):
    _, _, recipe = mask_again(EARLIER, keep_rest=True)
    assert recipe.stand_in == 2
    assert "may not match" not in caplog.text
    mask_again(EARLIER, {"seed": 1}, keep_rest=True)
    assert "may not match" in caplog.text
