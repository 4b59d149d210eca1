"""The playblast, which also shows what the viewport draws."""

import wave

import numpy as np
import pytest

from addon.blender_helpers import addon, bpy, headless, import_avatar


@pytest.fixture
def head(warm_backend, sample_ply):
    import gpu

    root = import_avatar(sample_ply).root
    headless.add_camera(root).data.clip_end = 100
    headless.set_up_render(65, 48, "BLENDER_WORKBENCH")
    if hasattr(gpu, "init"):
        gpu.init()
    else:
        headless.render()  # which starts the GPU
    yield root
    addon().scene.drawing.viewport.release()


@pytest.mark.skipif(not bpy.app.build_options.audaspace, reason="this build of Blender has no sound")
def test_it_shows_an_instance_behind_other_objects_and_has_the_sound(head, tmp_path):
    scene, output = bpy.context.scene, tmp_path / "out.mp4"
    scene.collection.objects.unlink(head)
    scene.collection.objects.link(guest := bpy.data.objects.new("Guest", None))
    guest.instance_type, guest.instance_collection = "COLLECTION", bpy.data.collections.new("Cast")
    guest.instance_collection.objects.link(head)
    guest.location.x = 0.08
    bpy.ops.mesh.primitive_cube_add(size=0.2, location=(0.08, -0.25, 1.5))
    with wave.open(str(tmp_path / "voice.wav"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(8000))
    editor = scene.sequence_editor_create()
    (editor.strips if hasattr(editor, "strips") else editor.sequences).new_sound(
        "Voice", str(tmp_path / "voice.wav"), 1, 1
    )
    scene.frame_end = 3
    bpy.ops.aegis.save_playblast(filepath=str(output))

    assert "shows sample in Guest unmasked" in addon().operators.jobs.notices[0][1]
    assert (bpy.data.movieclips.load(str(output)).frame_duration, b"mp4a" in output.read_bytes()) == (3, True)
    picture = headless.read_picture(output)
    redness = picture[..., 0] - picture[..., 2]
    assert picture.shape == (48, 64, 3)
    assert redness[16:22, 46:52].mean() > 0.15
    assert np.abs([redness[16:22, 26:32].mean(), redness[30:36, 46:52].mean()]).max() < 0.04
