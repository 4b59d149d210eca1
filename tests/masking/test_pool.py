"""Which views of the default method's pool count as standard. The margin and the visibility loss use only those."""

from dataclasses import replace
from itertools import count, islice
from unittest.mock import Mock

import pytest

from aegis.core.settings import MaskSettings
from aegis.core.sizes import Sizes
from aegis.masking.perceptual.patches import Patches, varied_pool
from aegis.views.sampling import RandomStream


@pytest.fixture(scope="module")
def inputs(session):
    return session.mask_inputs(MaskSettings(device="cpu", sizes=Sizes(pool_views=4)))


@pytest.fixture(scope="module")
def standard_angles(inputs):
    """Of the first views that are drawn as standard ones."""
    views = [it.view for it in pool_of(replace(inputs, settings=MaskSettings(sizes=Sizes(pool_views=8))))]
    assert [view.is_standard for view in views] == 4 * [True, False]
    return [(view.yaw, view.pitch) for view in views[::2]]


def pool_of(inputs, faceless=()):
    """The pool, if the detector misses the face in the pictures with these numbers."""
    numbers = count()

    def detect(images):
        return [None if next(numbers) in faceless else inputs.frontal.face for _ in images]

    return list(varied_pool(replace(inputs, detector=Mock(detect_unmasked_batch=detect))))


@pytest.mark.parametrize(
    ("shot_count", "faceless", "expected"),
    [
        (0, [0], [1, 3]),
        (0, [1], [0, 1, 3]),
        (1, [], [1, 3]),
        (1, [0], [0, 2, 4]),
        (2, [1], [1, 3, 5]),
    ],
    ids=["a standard view", "another view", "a shot with a face", "the only shot", "one of two shots"],
)
def test_a_picture_without_a_face_does_not_shift_the_standard_views(
    inputs, standard_angles, shot_count, faceless, expected
):
    shots = list(islice(inputs.subject.views(RandomStream.CHECK.random(9)), shot_count))
    pool = pool_of(replace(inputs, shots=shots), faceless)
    for view in (it.view for it in pool):
        assert view.is_standard == ((view.yaw, view.pitch) in standard_angles)

    patches = Patches(inputs, renderer=Mock())
    patches.add(pool)
    assert patches.standard_numbers == expected
