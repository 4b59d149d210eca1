"""One mask by the default method, through the command, on two real recognizers and the CPU."""

import io
import json
import shutil
import tomllib
from contextlib import redirect_stderr, redirect_stdout
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest

from aegis.avatar.mask import Mask
from aegis.cli.main import main
from aegis.core.presets import PRESETS
from aegis.core.settings import CheckSettings, CommonSettings, MaskSettings
from aegis.core.sizes import Sizes
from aegis.masking.stand_in.choice import stand_in_masks
from aegis.pipeline import avatar_io
from aegis.pipeline.scene.finishing import share_left
from aegis.pipeline.session import AvatarSession
from aegis.recognition.catalogue.store import ModelStore
from aegis.recognition.detection.detectors import load_detector
from aegis.views.fidelity import psnr_in_box
from aegis.views.head_search import find_head
from aegis.views.sampling import RandomStream

BALANCED = PRESETS["balanced"]


@pytest.fixture(scope="module")
def run(shared, test_models, synthetic_files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("default")
    second = tomllib.loads((shared / "models/models.toml").read_text())["recognizers"]["mobilefacenet"]
    second["file"] = str(shared / "models" / second["file"])
    listed = (test_models / "models.toml").read_text().replace('file = "', f'file = "{test_models.as_posix()}/')
    entry = "\n".join(f"{key} = {json.dumps(value)}" for key, value in second.items())
    (folder / "models.toml").write_text(f"{listed}\n[recognizers.mobilefacenet]\n{entry}")
    shutil.copy(test_models / "face_landmark.tflite", folder)
    original, masked = synthetic_files / "lam.zip", folder / "masked.zip"
    options = ["--recognizer", "sface", "--recognizer", "mobilefacenet", "--steps", "40", "--device", "cpu", "--json"]
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = main(
            ["mask", str(original), "-o", str(masked), "--models", str(folder), *options], Sizes(pool_views=16)
        )
    verdict = json.loads(out.getvalue())
    return SimpleNamespace(
        status=status, verdict=verdict, err=err.getvalue(), original=original, masked=masked, models=folder
    )


def test_it_protects_against_both_recognizers(run):
    assert (run.status, run.verdict["method"]) == (0, "perceptual"), run.verdict["verdict"]
    assert run.verdict["verdict"].startswith("Protected against sface and mobilefacenet only")
    for each in run.verdict["recognizers"]:
        assert each["judged"] >= 20 and each["similarity_after"] < each["threshold"] - 0.1
    assert run.verdict["foreign_colours"] < 0.025
    assert run.verdict["psnr"] > 23  # the stand-in and the push together


def test_it_stays_within_its_fidelity_limit_of_the_stand_in(run):
    settings = CheckSettings(models=run.models, recognizers=["sface", "mobilefacenet"])
    original, masked = (avatar_io.load(path, settings)[1] for path in (run.original, run.masked))
    session = AvatarSession(original, settings)
    (stand_in,) = stand_in_masks(session.mask_inputs(MaskSettings(device="cpu")), [run.verdict["stand_in"]])
    from_stand_in, from_original = [], []
    for view in islice(session.subject.views(RandomStream.CHECK.random(0)), 4):
        unmasked, picture = view.render_pair(Mask.of(masked))
        box = session.models.detector.detect(unmasked)[0].box
        from_stand_in.append(psnr_in_box(view.render_pair(stand_in)[1], picture, box))
        from_original.append(psnr_in_box(unmasked, picture, box))
    assert np.mean(from_stand_in) > BALANCED.psnr - 0.5 > np.mean(from_original)


@pytest.mark.parametrize("preset", ["strong", pytest.param("subtle", marks=pytest.mark.repeat)])
def test_masks_of_two_presets_cannot_be_combined_into_the_original(run, aegis, tmp_path, preset):
    aegis.sizes = Sizes(pool_views=4, visibility_views=2, fidelity_views=1, check_views=1, search_trials=0)
    options = "--models", run.models, "--preset", preset, "--steps", 8, "--json"
    other = aegis("mask", run.original, "-o", tmp_path / "other.zip", *options).json()["output"]
    original, first, second = (
        avatar_io.load(path, CommonSettings())[1].gaussians for path in (run.original, run.masked, other)
    )
    assert share_left(original.dc, first.dc, second.dc, original.opacities) > 0.7


def test_a_stage_gets_one_bar_in_each_try(run):
    assert run.err.count("Checking fidelity:   0%") == 1


def warm_start(aegis, run, tmp_path, start, *options):
    output = tmp_path / "again.zip"
    return aegis("mask", run.original, "-o", output, "--models", run.models, "--start-from", start, *options), output


def test_a_mask_starts_from_an_earlier_one(run, aegis, tmp_path):
    aegis.sizes = Sizes(check_views=1, fidelity_views=1)
    both = "--recognizer", "sface", "--recognizer", "mobilefacenet"
    _, output = warm_start(aegis, run, tmp_path, run.masked, *both, "--steps", 1)
    output = output.with_suffix(".unprotected.zip")  # one view is too few for a pass
    original, first, second = (
        avatar_io.load(path, CommonSettings())[1].colours.ravel() for path in (run.original, run.masked, output)
    )
    assert np.corrcoef(first - original, second - original)[0, 1] > 0.8


@pytest.mark.parametrize(
    ("start", "options", "cause"),
    [
        ("masked", ("--held-out", "mobilefacenet"), "made on these recognizers alone"),
        ("original", (), "has no mark"),
        ("other", (), "not this avatar"),
        ("masked", ("--method", "pgd"), "Only the default method"),
        ("masked", ("--reshape", 8), "without reshaping"),
    ],
)
def test_a_start_that_does_not_fit_or_would_spoil_a_judge_is_refused(
    run, aegis, tmp_path, sample_ply, start, options, cause
):
    result, output = warm_start(aegis, run, tmp_path, getattr(run, start, sample_ply), *options)
    assert (result.status, output.exists()) == (2, False)
    assert cause in result.err and "Leave out --start-from." in result.err


def test_it_spares_the_back_of_the_head(run, test_models):
    before, after = (avatar_io.load(path, CommonSettings())[1] for path in (run.original, run.masked))
    head = find_head(before.gaussians, load_detector(ModelStore(test_models), "yunet"))
    far = np.linalg.norm(before.gaussians.means - head.landmarks.mean(axis=0), axis=1) > 0.95 * head.size
    assert far.any()
    assert np.array_equal(before.colours[far], after.colours[far])


def test_the_mask_taken_for_an_original_gets_no_verdict(run, aegis, test_models):
    # Undoing the mask moves far from this "original", and straight back to the owner.
    aegis.sizes = Sizes(check_views=3)
    undone = aegis("verify", run.original, "--original", run.masked, "--models", test_models)
    assert undone.status == 3
    assert undone.out.splitlines()[-1].startswith("No verdict: the avatar taken for the original is itself a mask")
    assert "Start from the unmasked avatar." in undone.err
