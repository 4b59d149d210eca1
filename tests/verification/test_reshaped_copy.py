"""A reshaped copy is accepted, and someone else's avatar is not, however near it lies."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from aegis.avatar.avatar import Avatar
from aegis.avatar.gaussians import SH_CODING
from aegis.avatar.mask import Mask
from aegis.core.error_codes import Code
from aegis.core.settings import CommonSettings
from aegis.formats.avatar_file import FlameFiles
from aegis.formats.registry import encode_as, open_contents
from aegis.pipeline import avatar_io
from aegis.verification.matching.same_avatar import separate_mask
from egg_head import egg_head
from refusals import refused_input
from synthetic import waves

FORMATS = ["a.ply", "a.splat", "a.spz", "a.compressed.ply", "a.sog"]


@pytest.fixture(scope="module")
def avatars(shared):
    return {
        name: avatar_io.load(shared / f"avatars/{name}.zip", CommonSettings())[1] for name in ("james", "ink", "statue")
    }


def reshaped(avatar, seed=0):
    return replace(Mask.from_dc_change(avatar, -0.1 * avatar.gaussians.dc), reshaping=waves(avatar, seed=seed))


def converted(gaussians, path):
    return open_contents(path, encode_as(gaussians, path)).read(FlameFiles())


def test_a_face_that_was_reshaped_twice_is_measured_from_the_original(avatars):
    james = avatars["james"]
    once = reshaped(james).apply(james)
    twice = reshaped(once, seed=1).apply(once)
    unmasked, mask = separate_mask(james, twice)
    assert_allclose(
        mask.reshaping.distances, np.linalg.norm(twice.gaussians.means - james.gaussians.means, axis=1), 1e-3
    )
    pose = james.clip().pose(40)
    assert_allclose(unmasked.posed(pose).means, james.posed(pose).means, atol=1e-6)
    assert_array_equal(mask.apply(unmasked).posed(pose).means, twice.posed(pose).means)


@pytest.mark.parametrize("other", ["ink", "statue"])
def test_a_neighbour_on_the_same_skin_is_refused(avatars, other, tmp_path):
    james, other = avatars["james"], avatars[other]
    # Only its positions tell this one from james.
    disguised = replace(james, gaussians=replace(james.gaussians, means=other.gaussians.means))
    lookalikes = [other, disguised, reshaped(other).apply(other), converted(other.gaussians, tmp_path / "a.spz")]
    for lookalike in lookalikes:
        # A mix-up of RGB and SH has this code too, and the converted lookalike has the other coding.
        with refused_input(Code.ANOTHER_AVATAR, match="nor a reshaped one"):
            separate_mask(james, lookalike)


@pytest.mark.parametrize("name", FORMATS)
def test_a_converted_copy_is_told_from_a_reshaped_one_even_with_its_rows_reordered(avatars, name, tmp_path):
    james = avatars["james"]
    mask = reshaped(james)
    assert separate_mask(james, converted(james.gaussians, tmp_path / name))[1].reshaping is None
    rows = np.random.default_rng(0).permutation(20018) if name in FORMATS[3:] else np.arange(20018)
    written = converted(mask.apply(james).gaussians.subset(rows), tmp_path / name)
    unmasked, found = separate_mask(james, written)
    assert_array_equal(found.apply(unmasked).gaussians.means, written.gaussians.means)
    assert found.reshaping.distances.mean() == pytest.approx(mask.reshaping.distances.mean(), rel=0.1)
    assert found.reshaping.distances.max() < mask.reshaping.distances.max() + 0.001


@pytest.mark.parametrize("shuffled", [False, True])
def test_another_cloud_on_a_nearby_surface_is_refused_though_all_opacities_agree(tmp_path, shuffled):
    head = egg_head(8000)
    original = Avatar(head, head.dc, SH_CODING)
    other = egg_head(8800)
    other = waves(Avatar(other, other.dc, SH_CODING)).after
    rows = np.random.default_rng(0).permutation(8800)[:8000]
    with refused_input(Code.ANOTHER_AVATAR):
        separate_mask(original, converted(other.subset(rows if shuffled else np.sort(rows)), tmp_path / "a.spz"))


@pytest.mark.parametrize("change", ["shifted", "scaled", "one Gaussian"])
def test_other_changes_of_position_are_no_reshaping(avatars, change):
    james, means = avatars["james"], avatars["james"].gaussians.means
    moved = {"shifted": means + 0.004, "scaled": means * 1.01, "one Gaussian": means + 0.02 * np.eye(20018, 3, -500)}
    with refused_input(Code.ANOTHER_AVATAR):
        separate_mask(james, replace(james, gaussians=replace(james.gaussians, means=moved[change].astype("f4"))))
