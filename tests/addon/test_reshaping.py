"""A reshaped avatar in Blender, with the real backend."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from addon.blender_helpers import (
    active_avatar,
    addon,
    bpy,
    current_verdicts,
    discard,
    export,
    headless,
    import_avatar,
    leading_verdict,
    pose_error,
    posed,
    recolour,
    reference,
    shown_colours,
    stale_verdicts,
    stored_verdicts,
    verdict_changes,
)
from addon.marks import once_is_enough

pytestmark = pytest.mark.slow


@pytest.fixture
def reshaping(quick_mask):
    quick_mask.method, quick_mask.steps, quick_mask.reshape = "perceptual", 2, True
    return quick_mask


def blocks_of(values):
    """Pieces of an array's bytes, by which a file that holds it is known. Any file holds zeros."""
    blocks = (values[start : start + 4] for start in range(0, len(values) - 4, 97))
    return [block.astype("<f4").tobytes() for block in blocks if block.any()]


@pytest.mark.parametrize("name", [pytest.param("lam.zip", marks=once_is_enough), "flame_avatar"])
def test_it_follows_the_rig_and_the_switch_and_discarding_leaves_no_trace(synthetic, reshaping, tmp_path, name):
    copy = import_avatar(synthetic / name)
    recolour(copy)
    avatar, read, output = (
        import_avatar(synthetic / name),
        addon().scene.data.attributes.read,
        tmp_path / f"out-{name}",
    )
    root, before, source = avatar.root, posed(avatar, 1)["means"], avatar.source().tobytes()
    old = [read(avatar.mesh, "position"), read(avatar.mesh, "aegis_offset"), read(avatar.skin.data, "position")]
    avatar.armature.hide_set(True)
    root.aegis_crop = True  # which keeps a copy of the centres
    root.aegis_crop = False
    assert bpy.ops.aegis.mask() == {"FINISHED"}
    assert_allclose(read(avatar.mesh, "aegis_rest"), read(avatar.mesh, "position"), atol=1e-6)
    moved = np.linalg.norm(posed(avatar)["means"] - before, axis=1)
    assert 0.0003 < moved.max() < 0.008
    assert root.aegis_verdict["movement"]["max_mm"] == pytest.approx(1000 * moved.max(), rel=0.2)

    root.aegis_show = "ORIGINAL"
    assert_allclose(posed(avatar)["means"], before, atol=1e-5)
    root.aegis_show = "DIFFERENCE"
    red, _, blue = shown_colours(avatar).T
    assert (blue - red)[moved > 0.0003].mean() > 0.02
    root.aegis_show = "MASKED"
    addon().scene.data.objects.select(bpy.context, root)  # Blender's exporter crashes on meshes with unlike attributes
    bpy.ops.wm.ply_export(filepath=str(tmp_path / "points.ply"), export_selected_objects=True)
    header = (tmp_path / "points.ply").read_bytes().partition(b"end_header")[0]
    assert b"aegis_opacity" in header and b"aegis_original" not in header and b"aegis_movement" not in header

    new = [read(avatar.mesh, "position"), read(avatar.mesh, "aegis_offset"), read(avatar.skin.data, "position")]
    traces = [block for was, now in zip(old, new) for block in set(blocks_of(was)) - set(blocks_of(now))]
    verdict = leading_verdict(avatar)
    for parts in ([copy.root], [copy.skin, copy.armature]):
        with pytest.raises(RuntimeError, match="original shape is still in"):
            bpy.ops.aegis.discard_original()
        bpy.data.batch_remove(parts)
    discard()
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shared.blend"), compress=False)
    saved = (tmp_path / "shared.blend").read_bytes()
    assert len(traces) > 60 and blocks_of(new[0])[0] in saved
    assert not any(trace in saved for trace in [*traces, source[100:4096]])

    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "shared.blend"))
    avatar = active_avatar()
    avatar.root.aegis_original_file = str(synthetic / name)
    output = export(output)
    assert avatar.root.aegis_verdict["movement"] == pytest.approx(verdict.figures["movement"], rel=1e-3)
    assert pose_error(avatar, output, [0, 3, 5]) < 5e-5


@once_is_enough
def test_shots_are_checked_on_the_new_shape_and_masking_again_starts_from_the_original(synthetic, reshaping, tmp_path):
    avatar = import_avatar(synthetic / "flame_avatar")
    before, source = posed(avatar, 5)["means"], avatar.source().copy()
    headless.add_camera(avatar.root)
    headless.set_up_render(256, 256)
    bpy.ops.aegis.mask(use_shots=True)
    current, stale = current_verdicts(avatar), stale_verdicts(avatar)
    assert ([verdict.scope for verdict in current], stale) == (["standard", "cameras"], [])
    assert "made on 1 of these views" in current[1].sentence

    reshaped, reshaped_source = posed(avatar)["means"], avatar.source()
    avatar.root.aegis_show = "ORIGINAL"  # which must not decide what is judged
    bpy.ops.aegis.verify_again(repeat=1)
    again, first = (
        verdict.figures["recognizers"][0]["highest_after"] for verdict in (stored_verdicts(avatar)[-1], current[1])
    )
    assert again == pytest.approx(first, abs=0.01)  # rounding the pose gives 0.003, and the old shape 0.09

    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
    discard()
    assert avatar.root.aegis_verdict["protected"]
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "shot.blend"))
    avatar, reshaping = active_avatar(), bpy.context.scene.aegis
    reshaping.reshape, reshaping.method = False, "pgd"
    bpy.ops.aegis.mask()
    assert_allclose(posed(avatar)["means"], before, atol=1e-5)
    assert_array_equal(avatar.source(), source)
    assert (avatar.file["version"], avatar.root.aegis_verdict["movement"]) == (1, None)

    bpy.ops.aegis.use_version(name="Previous")
    assert_allclose(posed(avatar)["means"], reshaped, atol=1e-6)
    assert_array_equal(avatar.source(), reshaped_source)
    assert verdict_changes(avatar)[0][1] == [] and avatar.root.aegis_verdict["movement"]
    bpy.ops.aegis.use_version(name="Previous")
    bpy.ops.aegis.remove_version(name="Previous")
    assert_allclose(posed(avatar)["means"], before, atol=1e-5)
    assert len(bpy.data.texts) == 1


@once_is_enough
def test_a_static_avatar_is_exported_as_it_is_shown(sample_ply, reshaping, tmp_path):
    avatar = import_avatar(sample_ply)
    bpy.ops.aegis.mask()
    assert_array_equal(reference(export(tmp_path / "out.ply"))["means"][0], posed(avatar)["means"])
    assert avatar.root.aegis_verdict["movement"]["max_mm"] > 0.3


def test_a_rig_that_another_avatar_uses_is_not_moved(synthetic, reshaping):
    avatar = import_avatar(synthetic / "lam.zip")
    copy = avatar.root.copy()
    copy.data = avatar.mesh.copy()
    bpy.context.scene.collection.objects.link(copy)
    with pytest.raises(RuntimeError, match="Duplicate with Rig"):
        bpy.ops.aegis.mask()
