import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plyfile import PlyData

import synthetic
from aegis.core.error_codes import Code
from aegis.core.settings import CommonSettings
from aegis.formats.avatar_file import FlameFiles
from aegis.formats.registry import open_avatar
from aegis.pipeline import avatar_io
from egg_head import egg_head
from refusals import refused_input
from synthetic import mask_of

COUNT = 300


@pytest.fixture(scope="module")
def original(flame_model, tmp_path_factory):
    return synthetic.write_flame_avatar(tmp_path_factory.mktemp("avatar"), flame_model, COUNT)


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run" / "point_cloud" / "iteration_10000")


@pytest.fixture
def read(flame_model):
    return lambda path, motion=None: avatar_io.load(path, CommonSettings(flame=flame_model, motion=motion))[1]


def test_the_rig_puts_the_gaussians_on_the_head(folder, read):
    avatar, head = read(folder), egg_head(COUNT)
    assert (avatar.gaussians.sh_degree, len(avatar.clip())) == (3, synthetic.FLAME_FRAMES)
    assert_allclose(avatar.gaussians.means[:COUNT], head.means - synthetic.HEAD_CENTRE, atol=1e-6)
    assert_allclose(avatar.gaussians.scales[:COUNT], head.scales, rtol=1e-5)


@pytest.mark.parametrize("name", [".", "point_cloud.ply", "flame_param.npz", "..", "../.."])
def test_it_is_named_by_its_folder_either_file_or_its_run(folder, name):
    shutil.copytree(folder, folder.with_name("iteration_9000"))  # later in the alphabet, earlier in training
    inputs = open_avatar((folder / name).resolve()).inputs
    assert inputs == (folder / "point_cloud.ply", folder / "flame_param.npz")


def test_a_missing_model_says_which_file_to_get_and_where(folder):
    with refused_input(Code.NEEDS_FLAME, r"flame2023\.pkl from https://flame\.is\.tue\.mpg\.de .* `flame`"):
        open_avatar(folder).read(FlameFiles())


def test_missing_parameters_are_asked_for(folder):
    (folder / "flame_param.npz").unlink()
    with refused_input(Code.MISSING_PART, r"Put the flame_param\.npz"):
        open_avatar(folder)


def test_a_motion_file_gives_its_poses_but_not_its_identity(folder, read, tmp_path):
    motion = synthetic.flame_parameters(frames=3, seed=1)
    np.savez(tmp_path / "take.npz", **motion)
    driven = read(folder, tmp_path / "take.npz")
    assert [(clip.name, len(clip)) for clip in driven.rigging.clips] == [("take.npz", 3), ("motion", 6)]

    own = synthetic.flame_parameters()
    np.savez(folder / "flame_param.npz", **motion | {key: own[key] for key in ("shape", "static_offset")})
    assert_array_equal(driven.at_frame(2).means, read(folder).at_frame(2).means)
    assert not np.allclose(driven.at_frame(2).means, driven.at_frame(2, "motion").means, atol=1e-3)


@pytest.mark.parametrize(
    ("key", "value", "code", "message"),
    [
        ("shape", None, Code.DAMAGED, "it has no shape"),
        ("jaw_pose", np.zeros((2, 3)), Code.INVALID_MOTION, "expr has 6 frames"),
        ("expr", np.zeros((6, 101)), Code.INVALID_MOTION, "expr has shape"),
        ("rotation", np.full((6, 3), np.nan), Code.INVALID_MOTION, "not finite"),
        ("shape", np.zeros(301), Code.DAMAGED, "shape has 301"),
        ("static_offset", np.zeros((1, 70, 3)), Code.DAMAGED, "70 vertices"),
        ("shape", np.array([{}]), Code.INVALID_MOTION, "shape as Python objects"),
    ],
)
def test_bad_parameters_are_named(folder, read, key, value, code, message):
    parameters = synthetic.flame_parameters() | {key: value}
    np.savez(folder / "flame_param.npz", **{key: value for key, value in parameters.items() if value is not None})
    with refused_input(code, message):
        read(folder)


@pytest.mark.parametrize("triangle", [-1, 0.5, 10144])
def test_a_binding_to_another_mesh_is_refused(folder, read, triangle):
    ply = PlyData.read(folder / "point_cloud.ply", mmap=False)
    ply["vertex"]["binding_0"][0] = triangle
    ply.write(folder / "point_cloud.ply")
    with refused_input(Code.PARTS_DO_NOT_FIT):
        read(folder)


@pytest.mark.parametrize(("output", "splats"), [("out", "out/point_cloud.ply"), ("out/masked.ply", "out/masked.ply")])
def test_the_output_is_the_same_rigged_avatar_in_other_colours(folder, read, tmp_path, output, splats):
    colours = read(folder).colours + np.float32(0.5)
    open_avatar(folder).write(mask_of(colours), tmp_path / output)
    assert_array_equal(read(tmp_path / output).colours, colours)
    assert (tmp_path / "out" / "flame_param.npz").read_bytes() == (folder / "flame_param.npz").read_bytes()
    before, after = (PlyData.read(path)["vertex"].data for path in (folder / "point_cloud.ply", tmp_path / splats))
    assert before.dtype == after.dtype
    changed = [column for column in before.dtype.names if (before[column] != after[column]).any()]
    assert changed == ["f_dc_0", "f_dc_1", "f_dc_2"]


@pytest.mark.parametrize(
    ("output", "code", "message"),
    [
        (".", Code.WOULD_OVERWRITE, "own folder"),
        ("masked.ply", Code.WOULD_OVERWRITE, "own folder"),
        ("../a.zip", Code.WRONG_SUFFIX, None),
        ("../a.ply", Code.WOULD_OVERWRITE, "another avatar"),
    ],
)
def test_no_avatars_files_are_lost_to_an_output(folder, output, code, message):
    (folder.parent / "flame_param.npz").write_bytes(b"another avatar's")
    with refused_input(code, message):
        open_avatar(folder).check_output(folder / output)
