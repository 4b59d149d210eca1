from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from aegis.avatar.avatar import Avatar
from aegis.avatar.gaussians import SH_CODING
from aegis.avatar.reshaping import Reshaping
from aegis.core.settings import CommonSettings
from aegis.pipeline import avatar_io
from synthetic import covariances, random_gaussians, waves


def test_gaussians_turn_and_stretch_with_the_field_and_a_flat_one_stays_flat_in_its_column():
    cloud = random_gaussians(500)
    cloud = replace(cloud, scales=cloud.scales * np.float32([1, 0, 1]))
    jacobians = np.eye(3) + np.random.default_rng(0).normal(0, 0.1, (500, 3, 3))
    jacobians[:100] = np.eye(3)
    after = Reshaping.of(Avatar(cloud, cloud.dc, SH_CODING), np.zeros((500, 3)), jacobians).after
    assert_allclose(covariances(after), jacobians @ covariances(cloud) @ jacobians.transpose(0, 2, 1), atol=1e-7)
    assert after.scales[:, 1].max() < 1e-9
    assert_array_equal(after.quats[:100], cloud.quats[:100])


@pytest.mark.parametrize("name", ["lam.zip", "flame_avatar"])
def test_a_reshaped_rig_rests_in_the_new_shape_and_a_pose_converts_both_ways(synthetic_files, name):
    avatar = avatar_io.load(synthetic_files / name, CommonSettings(flame=synthetic_files / "flame.pkl"))[1]
    reshaping, unrigged = waves(avatar), waves(replace(avatar, rigging=None))
    assert_allclose(reshaping.after.means, unrigged.after.means, atol=1e-6)
    assert_allclose(covariances(reshaping.after), covariances(unrigged.after), atol=1e-9)

    pose = avatar.clip().pose(len(avatar.clip()) - 1)
    exact = reshaping.apply(avatar).posed(pose)
    assert_array_equal(reshaping.apply_to_pose(avatar.posed(pose), pose).means, exact.means)
    undone = Reshaping(reshaping.after, reshaping.before).apply_to_pose(exact)
    assert_allclose(undone.means, avatar.posed(pose).means, atol=2e-3 if avatar.is_bound_to_flame else 1e-6)
    again = reshaping.apply_to_pose(undone)
    assert_allclose(again.means, exact.means, atol=1e-6)
    assert_allclose(covariances(again), covariances(exact), atol=1e-9)
