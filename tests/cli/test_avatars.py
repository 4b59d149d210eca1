import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from aegis.formats.avatar_file import FlameFiles
from aegis.formats.registry import open_avatar
from synthetic import FACE_FRAMES, GAUSSIAN_COUNT


def test_info_describes_the_rig(aegis, synthetic_files):
    result = aegis("info", synthetic_files / "lam.zip", "--json").json()
    assert (result["format"], result["gaussians"]) == ("LAM zip", GAUSSIAN_COUNT)
    assert result["rig"]["clips"][0]["frames"] == FACE_FRAMES


@pytest.mark.parametrize("name", ["lam.zip", "flame_avatar"])
def test_convert_bakes_a_frame(aegis, synthetic_files, tmp_path, name):
    output, flame = tmp_path / "baked.ply", synthetic_files / "flame.pkl"
    assert aegis("convert", synthetic_files / name, "-o", output, "--frame", 3, "--flame", flame).status == 0
    avatar, baked = open_avatar(synthetic_files / name).read(FlameFiles(flame)), open_avatar(output).read(FlameFiles())
    assert baked.rigging is None
    assert np.array_equal(baked.gaussians.means, avatar.at_frame(3).means)
    assert not np.allclose(baked.gaussians.means, avatar.gaussians.means)
    assert np.array_equal(baked.gaussians.dc, avatar.gaussians.dc)


def test_render_follows_angles_and_frames(aegis, synthetic_files, tmp_path):
    def picture(*options):
        assert (
            aegis("render", synthetic_files / "lam.zip", "-o", tmp_path / "a.png", "--size", 96, *options).status == 0
        )
        return np.asarray(Image.open(tmp_path / "a.png")).astype(int)

    front = picture()
    assert front.shape == (96, 96, 3)
    assert (front[0, 0] == 255).all() and front[48, 48].min() < 250
    for options in (("--yaw", 0.5), ("--pitch", 0.5), ("--clip", "turn", "--frame", 20)):
        assert np.abs(picture(*options) - front).mean() > 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("render", "lam.zip", "-o", "a.png", "--frame", 99), "no frame 99"),
        (("render", "lam.zip", "-o", "a.jpg"), "must end in .png"),
        (("render", "lam.zip", "-o", "a.png", "--yaw", "nan"), "radians"),
        (("convert", "flame_avatar", "-o", "a.ply"), "flame2023.pkl"),
        (("info", "lam.zip", "--motion", "flame_avatar/flame_param.npz"), "drives only FLAME rigs"),
        (("convert", "lam.zip", "-o", "a.obj"), "must end in .compressed.ply, .ply, .glb, .gltf, .sog"),
        (("mask", "lam.zip", "-o", "a.spz"), "must end in .zip"),
        (("info", "missing.ply"), "does not exist"),
    ],
)
def test_bad_input_gets_a_message(aegis, synthetic_files, monkeypatch, arguments, message):
    monkeypatch.chdir(synthetic_files)
    result = aegis(*arguments)
    assert (result.status, result.out) == (2, "")
    assert message in result.err


def test_help_imports_no_numpy_and_converting_no_torch(sample_ply, tmp_path):
    script = (
        "import sys; from aegis.cli.main import build_parser, main; build_parser(); assert 'numpy' not in sys.modules;"
        "sys.exit(main(sys.argv[1:]) or 'torch' in sys.modules)"
    )
    command = [sys.executable, "-c", script, "convert", sample_ply, "-o", tmp_path / "copy.splat"]
    assert subprocess.run(command).returncode == 0
