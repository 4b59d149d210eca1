"""When Blender's Mask starts from the mask that the avatar has."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from aegis.core.settings import MaskSettings
from aegis.jobs.worker.avatar_jobs import _can_go_on
from aegis.jobs.worker.blender_avatar import Recipe

EARLIER = Recipe({"method": "perceptual", "preset": "subtle"}, ["sface"], seed=0)


@pytest.mark.parametrize(
    ("recipe", "settings", "is_reshaped", "keep_rest", "expected"),
    [
        ({}, {}, False, False, True),
        ({}, {}, True, True, True),
        ({}, {}, True, False, False),
        ({}, {"reshape": 8}, False, False, False),
        ({}, {"seed": 1}, False, False, False),
        ({}, {"steps": 50}, False, False, False),
        ({}, {"method": "pgd"}, False, False, False),
        ({"settings": {"method": "pgd"}}, {}, False, False, False),
        ({"recognizers": ["sface", "now held out"]}, {}, False, False, False),
        ({"seed": None}, {}, False, False, False),  # made by 0.2.0
    ],
)
def test_only_a_like_mask_is_a_start(session, recipe, settings, is_reshaped, keep_rest, expected):
    request, mask = SimpleNamespace(options={"keep_rest": keep_rest}), SimpleNamespace(reshaping=is_reshaped)
    avatar = SimpleNamespace(request=request, mask=mask)
    assert _can_go_on(avatar, replace(EARLIER, **recipe), MaskSettings(**settings), session.models) == expected
