"""The amount, the brushes, masking part of a face again, and kept versions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from addon.blender_helpers import (
    active_avatar,
    addon,
    bpy,
    export,
    headless,
    import_avatar,
    paint,
    posed,
    set_mask,
    shown_colours,
    verdict_changes,
)
from addon.marks import once_is_enough


def change_of(avatar):
    original, colours = avatar.colours()
    return colours - original


def versions(avatar):
    return [
        (name, used, verdict and verdict.status)
        for name, used, verdict in addon().scene.retouch.versions.listed(avatar)
    ]


def stroke(brush, weight_at):
    bpy.ops.aegis.retouch(brush=brush)
    paint(weight_at)
    bpy.ops.aegis.retouch()


@pytest.fixture
def speckled(warm_backend, sample_ply):
    """A mask that is 0.1 on average, and varies by as much from one Gaussian to the next."""
    avatar = import_avatar(sample_ply)
    original = avatar.colours()[0]
    set_mask(avatar, original + np.random.default_rng(0).normal(0.1, 0.1, original.shape).astype(np.float32))
    return avatar


def test_every_edit_makes_the_verdict_stale_and_taking_it_back_restores_it(speckled, scripted_backend):
    root, full, x = speckled.root, change_of(speckled), posed(speckled)["means"][:, 0]
    scripted_backend()
    bpy.ops.aegis.verify()
    root.aegis_amount = 0.25
    assert_allclose(change_of(speckled), full / 4, atol=1e-6)
    assert root.aegis_verdict["status"] == "stale"
    root.aegis_amount = 0
    assert not speckled.is_masked()
    root.aegis_amount = 1
    assert root.aegis_verdict["protected"]

    bpy.ops.aegis.retouch(brush="ERASE")
    paint(lambda place: 0.75 if place.x > 0 else None)
    while_painting = addon().scene.retouch.painting.preview(speckled)
    bpy.ops.aegis.retouch()
    assert_allclose(while_painting, shown_colours(speckled), atol=1e-6)
    assert_allclose(change_of(speckled)[x > 0.02], full[x > 0.02] / 4, atol=1e-6)
    assert_array_equal(change_of(speckled)[x < -0.02], full[x < -0.02])
    assert root.aegis_verdict["status"] == "stale"

    stroke("SOFTEN", lambda place: 1 if place.x < 0 else None)
    softened = change_of(speckled)[x < -0.02]
    assert softened.mean() == pytest.approx(0.1, abs=0.005) and softened.std() < 0.05
    assert_allclose(change_of(speckled)[x > 0.02], full[x > 0.02] / 4, atol=1e-6)
    bpy.ops.aegis.clear_retouching()
    assert root.aegis_verdict["protected"]


def test_versions_keep_their_verdicts_and_discarding_removes_them(speckled, scripted_backend, tmp_path):
    full, path = speckled.colours()[1], tmp_path / "shot.blend"
    bpy.ops.aegis.keep_version(name="Full")
    scripted_backend()
    bpy.ops.aegis.verify()
    speckled.root.aegis_amount = 0.5
    half = speckled.colours()[1]
    scripted_backend(0)
    bpy.ops.aegis.verify()
    bpy.ops.aegis.use_version(name="Full")
    assert versions(speckled) == [("Full", True, "protected"), ("Previous", False, "not_protected")]
    assert (speckled.root.aegis_verdict["protected"], speckled.root.aegis_amount) == (True, 1)
    speckled.root.aegis_amount = 0.5
    assert speckled.root.aegis_verdict["status"] == "not_protected"
    speckled.root.aegis_amount = 1
    with pytest.raises(RuntimeError, match="already kept, as Full"):
        bpy.ops.aegis.keep_version()

    def saved(*arrays):
        bpy.ops.wm.save_as_mainfile(filepath=str(path), compress=False)
        return [array[100:104].tobytes() in path.read_bytes() for array in arrays]

    assert saved(full, half) == [True, True]
    bpy.ops.wm.open_mainfile(filepath=str(path))
    avatar = active_avatar()
    bpy.ops.aegis.use_version(name="Previous")
    assert (avatar.root.aegis_verdict["status"], avatar.root.aegis_amount) == ("not_protected", 0.5)
    assert_array_equal(avatar.colours()[1], half)
    evaluated = avatar.root.evaluated_get(bpy.context.evaluated_depsgraph_get()).data  # as exporters get it
    vectors = (attribute.name for attribute in evaluated.attributes if attribute.data_type == "FLOAT_VECTOR")
    assert not any(np.array_equal(addon().scene.data.attributes.read(evaluated, name), full) for name in vectors)

    twin = avatar.root.copy()
    twin.data = avatar.mesh.copy()
    bpy.context.scene.collection.objects.link(twin)
    twin.aegis_amount = 0.8
    with pytest.raises(RuntimeError, match="one mask at two strengths"):
        bpy.ops.aegis.discard_original()
    addon().scene.discarding.originals.discard_original_colours(addon().scene.avatar.avatar.Avatar(twin))
    with pytest.raises(RuntimeError, match="one mask at two strengths"):
        bpy.ops.aegis.discard_original()
    bpy.data.objects.remove(twin)
    bpy.ops.aegis.use_version(name="Full")
    bpy.ops.aegis.discard_original()
    assert (saved(full, half), versions(avatar), len(bpy.data.texts)) == ([True, False], [], 1)


def test_no_amount_tells_the_original_of_a_rounding_format_or_marks_it_as_masked(warm_backend, sample_ply, tmp_path):
    import_avatar(sample_ply)
    unmasked = export(tmp_path / "head.splat")
    headless.empty_scene()
    avatar = import_avatar(unmasked)
    levels = np.unique(original := avatar.colours()[0])
    masked = levels[(np.searchsorted(levels, original) + 7).clip(max=len(levels) - 1)]
    set_mask(avatar, masked, {"settings": {}, "recognizers": ["sface"]})
    avatar.root.aegis_amount = 0
    without_mask = export(tmp_path / "none.ply")
    avatar.root.aegis_amount = 0.6
    assert avatar.is_masked() and np.isin(avatar.colours()[1], levels).all()
    assert without_mask.name == "none.unmasked.ply"
    assert not any(import_avatar(path).already_masked for path in (without_mask, unmasked))


@once_is_enough
def test_a_flame_mask_is_made_again_in_its_region_but_not_where_it_is_erased(synthetic, quick_mask):
    avatar = import_avatar(synthetic / "flame_avatar")
    x = (means := posed(avatar)["means"])[:, 0]
    set_mask(avatar, avatar.colours()[0] + np.float32(0.2))
    stroke("ERASE", lambda place: 1 if place.x > 0.01 else None)
    avatar.root.aegis_amount, quick_mask.regions = 0.5, {"nose"}
    before = change_of(avatar)
    bpy.ops.aegis.mask(keep_rest=True)
    after = change_of(avatar)
    is_new = (after != before).any(axis=1)
    assert np.ptp(means[is_new], axis=0).max() < 0.4 * np.ptp(means, axis=0).max()
    assert np.abs(after[is_new]).max() < 0.011  # one step, from the original
    assert not after[x > 0.02].any()
    assert (avatar.root.aegis_amount, verdict_changes(avatar)[0][1]) == (1, [])
    assert addon().scene.retouch.retouching.needs_finishing(avatar)  # outside the nose, it is still the half
    bpy.ops.aegis.clear_retouching()
    assert_allclose(change_of(avatar)[x > 0.02], 0.1, atol=1e-6)
    assert_allclose(change_of(avatar)[x < 0], after[x < 0], atol=1e-6)
