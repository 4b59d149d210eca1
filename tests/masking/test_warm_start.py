"""When Blender's Mask starts from the mask that the avatar has."""

from dataclasses import replace
from unittest.mock import Mock

import pytest

from aegis.core.settings import MaskSettings
from aegis.core.types import no_progress
from aegis.pipeline.recipe import Recipe
from aegis.pipeline.scene import masking

EARLIER = Recipe({"method": "perceptual", "preset": "balanced", "aegis": "0.4.0"}, ["sface"], seed=0)


class MaskingBegins(Exception):
    pass


@pytest.mark.parametrize(
    ("recipe", "settings", "is_reshaped", "keep_rest", "expected"),
    [
        ({}, {}, False, False, True),
        ({}, {}, True, True, True),
        ({}, {}, True, False, False),
        ({}, {"reshape": 8}, False, False, False),
        ({}, {"seed": 1}, False, False, False),
        ({}, {"preset": "strong"}, False, False, False),
        ({}, {"steps": 50}, False, False, False),
        ({}, {"method": "pgd"}, False, False, False),
        ({"settings": {"method": "pgd"}}, {}, False, False, False),
        ({"recognizers": ["sface", "now held out"]}, {}, False, False, False),
        ({"settings": {"method": "perceptual"}, "hashes": {"sface": ""}}, {}, False, False, False),  # made by 0.3.0
        ({"seed": None}, {}, False, False, False),  # made by 0.2.0
    ],
)
def test_only_a_like_mask_is_a_start(session, monkeypatch, recipe, settings, is_reshaped, keep_rest, expected):
    avatar = Mock(mask=Mock(reshaping=is_reshaped), recipe=replace(EARLIER, **recipe))
    mask = Mock(side_effect=MaskingBegins)
    monkeypatch.setattr(masking, "_load_models", lambda *_: session.models)
    avatar.open_session.return_value = session
    monkeypatch.setattr(masking, "mask_and_verify", mask)
    with pytest.raises(MaskingBegins):
        masking.mask_edited(avatar, MaskSettings(**settings), masking.MaskOrder(keep_rest), no_progress)
    assert mask.call_args.kwargs["guidance"].warm_start is (avatar.mask if expected else None)
