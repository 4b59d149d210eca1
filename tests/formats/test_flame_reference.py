"""Agreement with what GaussianAvatars itself computes for an avatar on a stand-in FLAME model."""

from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from aegis.avatar.regions import flame_region
from aegis.avatar.rig import Rig
from aegis.formats.avatar_file import FlameFiles
from aegis.formats.flame.pickles import read_flame_masks
from aegis.formats.registry import open_avatar


@pytest.fixture(scope="module")
def expected(shared):
    with np.load(shared / "flame" / "expected.npz") as arrays:
        return dict(arrays)


@pytest.fixture(scope="module")
def avatar(shared):
    return open_avatar(shared / "flame" / "avatar").read(FlameFiles(shared / "flame" / "standin_flame.pkl"))


def quaternion_errors(actual, expected):  # (N,), whichever sign each has
    return np.minimum(np.abs(actual - expected).max(axis=1), np.abs(actual + expected).max(axis=1))


def test_triangles_with_teeth(avatar, expected):
    assert_array_equal(avatar.rigging.rig.triangles, expected["faces"])


@pytest.mark.parametrize("sample", range(3))
def test_vertices_means_and_scales(avatar, expected, sample):
    pose = avatar.clip().pose(expected["frames"][sample])
    posed = avatar.posed(pose)
    assert_allclose(avatar.rigging.rig.skin(pose)[0], expected["vertices"][sample], rtol=0, atol=1e-7)
    assert_allclose(posed.means, expected["means"][sample], rtol=0, atol=1e-5)
    assert_allclose(posed.scales, expected["scales"][sample], rtol=0, atol=1e-6)


@pytest.mark.parametrize("sample", range(3))
def test_rotations_from_the_references_own_vertices(avatar, expected, sample):
    with patch.object(Rig, "skin", return_value=(expected["vertices"][sample].astype(np.float64), None)):
        quats = avatar.at_frame(0).quats
    assert quaternion_errors(quats, expected["quats_wxyz"][sample]).max() < 1e-6


@pytest.mark.parametrize("sample", range(3))
def test_rotations_from_the_parameters(avatar, expected, sample):
    # The reference skins in float32, and its 4e-8 m of rounding tilts the smallest triangles by more than 1e-5.
    errors = quaternion_errors(avatar.at_frame(expected["frames"][sample]).quats, expected["quats_wxyz"][sample])
    assert errors.max() < 5e-5
    assert np.mean(errors < 1e-5) > 0.99


@pytest.mark.parametrize("name", ["eyes", "forehead", "nose", "lips"])
def test_regions(avatar, expected, shared, name):
    corners = avatar.rigging.rig.triangles[avatar.rigging.binding.index]
    masks = read_flame_masks(shared / "flame" / "standin_masks.pkl")
    assert_array_equal(flame_region(name, masks, corners), expected[f"region_{name}"])
