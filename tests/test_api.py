"""The public Python API."""

import inspect
import json
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import aegis as api
from aegis.avatar.gaussians import SH_C0
from aegis.cli.main import build_parser
from aegis.core.error_codes import Code
from aegis.core.sizes import Sizes
from refusals import refused, refused_input
from released import surface
from synthetic import GAUSSIAN_COUNT

PAGE = (Path(__file__).parents[1] / "docs/api.md").read_text(encoding="utf-8")


@pytest.fixture(autouse=True)
def _models_and_folder(test_models, monkeypatch, tmp_path):
    monkeypatch.setenv("AEGIS_MODELS", str(test_models))
    monkeypatch.chdir(tmp_path)


def test_importing_loads_no_numpy_and_loading_no_torch_or_face_model(sample_ply):
    script = (
        "import sys, aegis; assert 'numpy' not in sys.modules; aegis.mask, aegis.verify, aegis.Verdict;"
        "assert len(aegis.load(sys.argv[1])) == 20_000; assert not {'torch', 'onnx', 'numba'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script, sample_ply]).returncode == 0


def test_masking_and_verifying_give_what_the_command_gives(aegis, sample_ply):
    aegis.sizes = Sizes(pgd_views=2, check_views=2)
    stages, flags = [], ("--recognizer", "sface", "--front", "z", "--seed", 4, "--json")
    options = {"recognizers": ["sface"], "front": "z", "seed": 4, "sizes": aegis.sizes}
    verdict = api.mask(
        str(sample_ply),
        "a.ply",
        method="pgd",
        steps=1,
        regions=["nose"],
        progress=lambda *step: stages.append(step),
        **options,
    )
    assert verdict.output == Path("a.unprotected.ply")
    written = verdict.output.read_bytes()
    command = aegis("mask", sample_ply, "-o", "a.ply", "--method", "pgd", "--steps", 1, "--region", "nose", *flags)
    assert (verdict.status, verdict.protected, verdict.to_json()) == ("not_protected", False, command.json())
    assert verdict.output.read_bytes() == written
    assert ("Masking", 1, 1) in stages

    again = api.verify(verdict.output, original=sample_ply, **options)
    assert again.to_json() == aegis("verify", verdict.output, "--original", sample_ply, *flags).json()
    advice = {"verdict": None, "next_step": None}  # only masking knows what was tried
    assert (again.to_json() | advice).items() < (verdict.to_json() | advice).items()
    assert pickle.loads(pickle.dumps(again)).to_json() == json.loads(json.dumps(again.to_json()))


@pytest.mark.parametrize(
    ("function", "command"),
    [
        ("mask", "mask"),
        ("verify", "verify"),
        ("convert", "convert"),
        ("load", "info"),
        ("stand_ins", "stand-ins"),
        ("preview", "preview"),
    ],
)
def test_the_keywords_are_the_commands_options_and_are_documented(function, command):
    plurals = {"recognizer": "recognizers", "reference": "references", "region": "regions"}
    flags = {flag[2:].replace("-", "_") for flag in surface.flags(build_parser())[command] if flag.startswith("--")}
    keywords = set(inspect.signature(getattr(api, function)).parameters)
    assert keywords - {"avatar", "masked", "progress"} == {plurals.get(name, name) for name in flags - {"help", "json"}}
    assert [name for name in keywords if f"`{name}`" not in PAGE] == []


@pytest.mark.parametrize("function", [api.mask, api.verify, api.convert, api.load])
def test_what_only_a_program_sets_is_not_in_the_signature(function):
    assert not {"sizes", "offline"} & set(inspect.signature(function).parameters)


def test_every_public_name_is_documented():
    assert [name for name in api.__all__ if getattr(api, name) is None or f"aegis.{name}" not in PAGE] == []


@pytest.mark.slow
def test_the_documented_example_runs_as_written(sample_ply):
    Path("head.ply").write_bytes(sample_ply.read_bytes())
    Path("example.py").write_text(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1])
    lines = subprocess.check_output([sys.executable, "example.py"], text=True).splitlines()
    assert lines[0].startswith("20000 Gaussians") and lines[-1].startswith("protected Protected against sface")


def test_a_loaded_avatar_is_plain_arrays_and_a_frame_converts(synthetic_files):
    avatar = api.load(synthetic_files / "flame_avatar", flame=synthetic_files / "flame.pkl")
    shapes = [getattr(avatar, name).shape[1:] for name in ("means", "quats", "scales", "opacities", "colours", "sh")]
    assert (len(avatar), shapes) == (len(avatar.sh), [(3,), (4,), (3,), (), (3,), (16, 3)])

    rest = api.load(synthetic_files / "lam.zip")  # which stores RGB, where a PLY stores SH coefficients
    api.convert(synthetic_files / "lam.zip", output="frame.ply", frame=20, clip="turn")
    posed = api.load("frame.ply")
    assert (len(rest), rest.format, posed.format, posed.colours.dtype) == (
        GAUSSIAN_COUNT,
        "LAM zip",
        "3DGS PLY",
        np.float32,
    )
    assert np.abs(posed.means - rest.means).max() > 0.01
    np.testing.assert_allclose(posed.colours, rest.colours, atol=1e-6)
    np.testing.assert_allclose(rest.colours, SH_C0 * rest.sh[:, 0] + 0.5, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "code", "named"),
    [
        ({"preset": "mighty"}, Code.UNKNOWN_NAME, "preset 'mighty'"),
        ({"steps": 2.5}, Code.INVALID_VALUE, "`steps` must be a whole number"),
        ({"epsilon": "much"}, Code.INVALID_VALUE, "must be a number"),
        ({"front": (1, 0)}, Code.INVALID_VALUE, "three numbers"),
        ({"recognizers": "nobody"}, Code.UNKNOWN_NAME, "recognizer 'nobody'"),
        ({"references": [7]}, Code.INVALID_VALUE, "must be a path"),
        ({"no_unmasked_pictures": "no"}, Code.INVALID_VALUE, "True or False"),
        ({"method": "pgd", "preset": "strong"}, Code.CONFLICTING_OPTIONS, "choose `epsilon` and `steps`"),
    ],
)
def test_a_bad_value_is_an_input_error_and_nothing_is_written(sample_ply, options, code, named):
    with refused_input(code, match=named):
        api.mask(sample_ply, "out.ply", **options)
    assert not Path("out.ply").exists()


def test_a_misspelt_keyword_is_refused(sample_ply):
    with pytest.raises(TypeError, match="'reference'"):
        api.mask(sample_ply, "out.ply", reference="owner.jpg")


def test_an_error_has_its_cause_and_fix_in_each_interfaces_words(aegis, synthetic_files):
    with refused(Code.NEEDS_FLAME) as caught:
        api.load(synthetic_files / "flame_avatar")
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.cause == "This avatar is bound to the FLAME model, which may not be redistributed."
    assert error.fix.endswith("name it with `flame`.") and str(error) == f"{error.cause} {error.fix}"
    assert aegis("info", synthetic_files / "flame_avatar").err.endswith("name it with --flame or AEGIS_FLAME.\n")


@pytest.mark.parametrize("kind", [api.AegisError, api.InputError])
def test_an_errors_code_and_kind_survive_pickling(kind):
    error = pickle.loads(pickle.dumps(kind(Code.NO_FACE, "There is no face.", "Name its front.")))
    assert error.code is Code.NO_FACE
    assert type(error) is kind


def test_a_refusal_by_the_system_is_an_input_error():
    with refused_input(Code.SYSTEM, match="too long"):
        api.load("a" * 5000)
