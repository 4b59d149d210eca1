"""The worker's life, and what happens to the scene when something goes wrong."""

import json
import os
import select
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from addon.blender_helpers import (
    active_avatar,
    addon,
    bpy,
    import_avatar,
    leading_verdict,
    on_event,
    recipe_of,
    recolour,
    worker,
)

posix_only = pytest.mark.skipif(os.name != "posix", reason="uses a shell script and signals")


def datablocks():
    return [len(getattr(bpy.data, kind)) for kind in ("objects", "meshes", "texts", "armatures", "actions")]


def run_job(kind="import_avatar", **options):
    client = addon().client
    request = client.job.Request(kind, options)
    with closing(client.job.Job(Path(os.environ["AEGIS_PYTHON"]), request, addon().settings.name_option)) as job:
        return client.steps.Stepper(job.run()).wait()


def while_the_job_runs(monkeypatch, interference):
    """Does to the scene what an artist could do between a click and the job's end."""
    on_event(monkeypatch, lambda event: event["event"] == "started", interference)


def test_the_extension_passes_blenders_validation(extension):
    script = Path(bpy.utils.system_resource("SCRIPTS")) / "addons_core/bl_pkg/cli/blender_ext.py"
    assert subprocess.run([sys.executable, script, "validate", extension]).returncode == 0


def test_the_extension_can_be_disabled_and_enabled():
    handlers = len(bpy.app.handlers.depsgraph_update_post)
    bpy.ops.preferences.addon_disable(module=addon().__name__)
    assert not hasattr(bpy.context.scene, "aegis")
    bpy.ops.preferences.addon_enable(module=addon().__name__)
    assert len(bpy.app.handlers.depsgraph_update_post) == handlers
    assert bpy.context.scene.aegis.preset == "balanced"


def test_the_panels_controls_are_the_backends_options_choices_and_formats():
    script = (
        "import json; from aegis.core.settings import MaskSettings; from aegis.formats.registry import suffixes;"
        "print(json.dumps([{spec.name: spec.choices for spec in MaskSettings.specs()}, suffixes()]))"
    )
    options, suffixes = json.loads(subprocess.check_output([os.environ["AEGIS_PYTHON"], "-c", script]))
    panel = bpy.context.scene.aegis
    assert (panel.check_settings() | panel.mask_settings()).keys() <= options.keys()
    for name in ("regions", "preset", "method", "device"):
        assert set(panel.bl_rna.properties[name].enum_items.keys()) == set(options[name])
    assert set(suffixes) <= set(addon().operators.files.AVATAR_SUFFIXES)


def test_the_panel_words_a_fix_with_its_own_controls():
    fix = ["Use ", {"name": "device", "value": "cuda-sparse"}, " or ", {"name": "regions", "value": None}, "."]
    event = {"event": "error", "cause": "--front.ply is {odd}.", "fix": [*fix, {"shell": " Run `aegis doctor`."}]}
    worded = addon().client.job.worded(event, addon().settings.name_option)
    assert worded == "--front.ply is {odd}. Use Device: CUDA without Toolkit, under Advanced or Regions."


@pytest.mark.parametrize(("python", "message"), [("", "needs its backend"), ("/no/such/python", "no Python at")])
def test_a_missing_backend_says_how_to_get_one(python, message, sample_ply, tmp_path, monkeypatch):
    monkeypatch.setenv("AEGIS_PYTHON", python)
    monkeypatch.setenv("AEGIS_INSTALL_FOLDER", str(tmp_path))
    with pytest.raises(RuntimeError, match=f"{message}.*Install Backend"):
        bpy.ops.aegis.import_avatar(filepath=str(sample_ply))


def test_a_python_without_the_backend_is_named(sample_ply, tmp_path, monkeypatch):
    subprocess.run([os.environ["AEGIS_PYTHON"], "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    monkeypatch.setenv("AEGIS_PYTHON", str(tmp_path / "bare"))
    with pytest.raises(RuntimeError, match=r"bare.* with the AEGIS backend"):
        bpy.ops.aegis.import_avatar(filepath=str(sample_ply))


@posix_only
@pytest.mark.parametrize(
    ("last_act", "message"),
    [
        ("kill -9 $$", "killed .signal 9"),
        ("echo out of luck >&2; exit 7", "status 7.*out of luck"),
        ("echo {", "status 0"),
    ],
)
def test_a_worker_that_dies_leaves_the_scene_as_it_was(last_act, message, sample_ply, tmp_path, monkeypatch):
    avatar, before = import_avatar(sample_ply), datablocks()
    script = tmp_path / "python"
    script.write_text(f"#!/bin/sh\n{last_act}\n")
    script.chmod(0o755)
    monkeypatch.setenv("AEGIS_PYTHON", str(script))
    with pytest.raises(RuntimeError, match=message):
        bpy.ops.aegis.mask()
    assert (datablocks(), avatar.is_masked(), leading_verdict(avatar)) == (before, False, None)


def test_bad_files_get_the_backends_message(synthetic, tmp_path, monkeypatch):
    (tmp_path / "Zoë's.ply").write_text("not a PLY")
    monkeypatch.delenv("AEGIS_FLAME")
    advice = "flame2023.* name it with FLAME Model in the add-on's preferences"
    for path, message in [
        (tmp_path / "Zoë's.ply", "Zoë's.ply is damaged"),
        (synthetic / "flame_avatar", advice),
    ]:
        with pytest.raises(RuntimeError, match=message):
            bpy.ops.aegis.import_avatar(filepath=str(path))
    assert not any([*datablocks(), *bpy.data.node_groups, *bpy.data.materials])


def test_a_worker_of_another_version_says_so(monkeypatch):
    monkeypatch.setattr(addon().client.job, "PROTOCOL_VERSION", 99)
    with pytest.raises(addon().errors.AddonError) as raised:
        run_job()
    assert raised.value.code == "wrong_version"


@posix_only
def test_importing_a_ply_loads_no_heavy_library(sample_ply, tmp_path, monkeypatch):
    script = tmp_path / "python"
    script.write_text(f'#!/bin/sh\nexec "{os.environ["AEGIS_PYTHON"]}" -X importtime "$@" 2> "{tmp_path}/imports"\n')
    script.chmod(0o755)
    monkeypatch.setenv("AEGIS_PYTHON", str(script))
    run_job(path=str(sample_ply))
    imports = (tmp_path / "imports").read_text()
    assert "plyfile" in imports
    assert [name for name in ("torch", "onnx", "scipy", "pydantic", "PIL") if name in imports] == []


@posix_only
@pytest.mark.parametrize("ending", ["closed", "crashed"])
def test_what_a_worker_has_started_ends_with_it(ending, tmp_path, monkeypatch):
    os.mkfifo(pipe := tmp_path / "pipe")
    script = tmp_path / "python"
    script.write_text(f'#!/bin/sh\nsleep 20 > "{pipe}" &\nwait\n')
    script.chmod(0o755)
    client = addon().client.job
    with closing(client.Job(script, client.Request("models", {}), str)) as job, pipe.open("rb") as child:
        if ending == "closed":
            job.close()
        else:
            worker().process.kill()
        assert select.select([child], [], [], 5)[0], "the child still holds the pipe"
    with pytest.raises(ProcessLookupError):
        os.kill(worker().process.pid, 0)


def test_a_mask_does_not_land_on_the_avatar_that_took_its_place(sample_ply, scripted_backend, monkeypatch):
    root = import_avatar(sample_ply).root
    scripted_backend()

    def replace_it():
        name, twin = root.name, root.copy()
        bpy.context.scene.collection.objects.link(twin)
        bpy.data.objects.remove(root)
        twin.name, bpy.context.view_layer.objects.active = name, twin

    while_the_job_runs(monkeypatch, replace_it)
    with pytest.raises(RuntimeError, match="deleted or replaced"):
        bpy.ops.aegis.mask()
    assert (recipe_of(active_avatar()), leading_verdict(active_avatar())) == (None, None)


def test_cancelling_changes_nothing(masked_head, monkeypatch):
    while_the_job_runs(monkeypatch, bpy.ops.aegis.cancel)
    assert bpy.ops.aegis.mask() == {"CANCELLED"}
    assert recipe_of(masked_head) is None


@pytest.mark.parametrize("interruption", ["undo", "cancel"])
def test_an_import_that_is_interrupted_between_its_steps_leaves_no_half(interruption, synthetic):
    steps = addon().scene.avatar.building.add_avatar(run_job(path=str(synthetic / "lam.zip")))
    bpy.ops.ed.undo_push(message="Empty")
    while not bpy.data.shape_keys:
        next(steps)
    assert not bpy.context.scene.objects
    bpy.ops.mesh.primitive_cube_add()  # the artist works on
    if interruption == "cancel":
        steps.close()
        assert (datablocks(), len(bpy.data.node_groups)) == ([1, 1, 0, 0, 0], 0)
    else:
        bpy.ops.ed.undo_push(message="Cube")
        bpy.ops.ed.undo()
        addon().client.steps.Stepper(steps).wait()
        active_avatar().check_intact()
        assert datablocks()[:4] == [3, 2, 1, 1]


def test_colours_that_change_during_a_check_get_no_verdict(sample_ply, scripted_backend, monkeypatch):
    avatar = import_avatar(sample_ply)
    scripted_backend()
    while_the_job_runs(monkeypatch, lambda: recolour(avatar))
    with pytest.raises(RuntimeError, match="colours changed"):
        bpy.ops.aegis.verify()
    assert leading_verdict(avatar) is None


@pytest.mark.parametrize("edit", ["add", "copy"])
def test_new_points_are_refused(edit, sample_ply):
    avatar = import_avatar(sample_ply)
    if edit == "add":
        avatar.mesh.vertices.add(1)
    else:
        bpy.ops.object.mode_set(mode="EDIT")
        bpy.ops.mesh.select_all(action="SELECT")
        bpy.ops.mesh.duplicate()
        bpy.ops.object.mode_set(mode="OBJECT")
    with pytest.raises(RuntimeError, match="added or copied"):
        bpy.ops.aegis.mask()
