import hashlib
import json
import shutil
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from unittest.mock import Mock
from zipfile import ZipFile

import numpy as np
import pytest
from PIL import Image
from plyfile import PlyData
from skimage import data

from aegis.avatar.mask import Mask
from aegis.core.settings import CheckSettings
from aegis.core.sizes import Sizes
from aegis.formats.avatar_file import FlameFiles
from aegis.formats.registry import encode_as, open_avatar
from aegis.pipeline.known_masks import is_known_mask
from aegis.pipeline.verifying import verify_written
from synthetic import random_gaussians

pytestmark = pytest.mark.slow

QUICK = ("--method", "momentum", "--epsilon", "0.3")


@pytest.fixture(autouse=True)
def _models(test_models, monkeypatch):
    monkeypatch.setenv("AEGIS_MODELS", str(test_models))


@pytest.fixture
def few_views(aegis):
    """Enough to be matched, and too few to be called protected."""
    aegis.sizes = Sizes(pgd_views=5, check_views=3, search_trials=2)


def read(path):
    return open_avatar(path).read(FlameFiles()).gaussians


def rows(path):
    return PlyData.read(path)["vertex"].data


def test_masking_protects_the_sample_head_and_changes_only_its_colours(aegis, sample_ply, tmp_path):
    aegis.sizes = Sizes(pgd_views=10)
    output = tmp_path / "new folder" / "masqué.ply"
    masked = aegis("mask", sample_ply, "-o", output, *QUICK, "--steps", 8, "--json")
    (sface,) = masked.json()["recognizers"]
    assert (masked.status, sface["judged"], sface["matched"]) == (0, 20, 0)
    assert "Masking 20,000 Gaussians on" in masked.err
    before, after = rows(sample_ply), rows(output)
    changed = {name for name in before.dtype.names if not np.array_equal(before[name], after[name])}
    assert changed == {"f_dc_0", "f_dc_1", "f_dc_2"}
    assert max(np.abs(after[name].astype(float) - before[name]).max() for name in changed) <= 0.3

    converted = aegis("convert", output, "-o", tmp_path / "masked.sog")
    assert "Verify the new file" in converted.err
    again = aegis("verify", tmp_path / "masked.sog", "--original", sample_ply, "--seed", 5)
    assert again.status == 0
    assert again.out.splitlines()[-1].startswith("Protected against sface only")


@pytest.mark.parametrize("name", ["out.spz", "out.compressed.ply"])
def test_a_mask_in_a_compact_format_is_known_again_in_any_format(aegis, sample_ply, tmp_path, few_views, name):
    plain, masked, later = tmp_path / f"plain{name}", tmp_path / name, tmp_path / "later.splat"
    assert aegis("convert", sample_ply, "-o", plain).status == 0
    source = plain if name == "out.spz" else sample_ply  # the second is converted as it is masked
    result = aegis("mask", source, "-o", masked, *QUICK, "--steps", 1, "--json")
    assert result.status == 3 and result.json()["colour_step"]
    masked = tmp_path / name.replace("out", "out.unprotected")
    assert np.array_equal(read(masked).means, read(plain).means)
    assert 0.05 < np.abs(read(masked).dc - read(plain).dc).max() <= 0.3 + 1 / 255 / 0.15
    assert aegis("convert", masked, "-o", later).status == 0
    assert [is_known_mask(read(path).dc) for path in (plain, masked, later)] == [False, True, True]


def test_the_verdict_is_on_the_files_written_and_not_on_an_older_avatar_beside_them(tmp_path):
    gaussians = random_gaussians(20, 0)
    ZipFile(BytesIO(encode_as(gaussians, Path("a.sog")))).extractall(tmp_path / "in")
    (tmp_path / "out").mkdir()
    (tmp_path / "out/point_cloud.ply").write_bytes(encode_as(gaussians, Path("a.ply")))
    file, session = open_avatar(tmp_path / "in"), Mock(settings=CheckSettings())
    session.subject.avatar = file.read(FlameFiles())
    session.harmonics_extras.return_value = []
    session.views_of_mask.side_effect = KeyboardInterrupt
    white = Mask.from_colours(file.read(FlameFiles()), np.ones((20, 3), np.float32))
    with pytest.raises(KeyboardInterrupt):
        file.write(white, tmp_path / "out")
        verify_written(session, file, tmp_path / "out")
    assert np.array_equal(session.views_of_mask.call_args.args[1].colours, white.colours)


def test_an_unmasked_avatar_is_matched_in_every_view_in_any_order_of_rows(aegis, sample_ply, tmp_path, few_views):
    shuffled = read(sample_ply).subset(np.random.default_rng(0).permutation(20_000))
    (tmp_path / "a.spz").write_bytes(encode_as(shuffled, tmp_path / "a.spz"))
    result = aegis("verify", tmp_path / "a.spz", "--original", sample_ply, "--front", "+Z", "--up", "0,2,0", "--json")
    assert (result.status, result.json()["status"]) == (3, "not_protected")
    assert result.json()["recognizers"][0]["matched"] == 3


def test_another_shape_is_not_taken_for_a_converted_copy(aegis, sample_ply, tmp_path):
    wider = replace(head := read(sample_ply), means=head.means * np.float32([1.05, 1, 1]))
    (tmp_path / "a.splat").write_bytes(encode_as(wider, tmp_path / "a.splat"))
    result = aegis("verify", tmp_path / "a.splat", "--original", sample_ply)
    assert result.status == 2
    assert "not a recoloured copy" in result.err


def test_an_orbit_reaches_the_papers_widest_angles(aegis, sample_ply):
    result = aegis("verify", sample_ply, "--original", sample_ply, "--orbit", "--json")
    views = result.json()["view_results"]
    assert (result.status, len(views)) == (3, 25)
    assert max(view["yaw"] for view in views) == pytest.approx(0.8)
    assert min(view["pitch"] for view in views) == pytest.approx(-0.8)


def test_a_mask_that_fails_is_written_beside_the_output_in_the_inputs_form(aegis, synthetic_files, tmp_path, few_views):
    flame = ("--flame", synthetic_files / "flame.pkl", "--flame-masks", synthetic_files / "flame_masks.pkl")
    weak = ("--method", "pgd", "--steps", 1, "--region", "nose", "--report", tmp_path / "report.html")
    result = aegis("mask", synthetic_files / "flame_avatar", "-o", tmp_path / "out", *flame, *weak)
    assert result.status == 3
    assert "Not protected" in result.out and not (tmp_path / "out").exists()
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["settings"]["regions"], report["scope"], report["status"]) == ("nose", "standard", "not_protected")
    before, after = (
        rows(folder / "point_cloud.ply") for folder in (synthetic_files / "flame_avatar", tmp_path / "out.unprotected")
    )
    assert 0 < (before != after).mean() < 0.1
    assert (tmp_path / "out.unprotected/flame_param.npz").read_bytes() == (
        synthetic_files / "flame_avatar/flame_param.npz"
    ).read_bytes()


def test_the_owners_photo_joins_the_frontal_render(aegis, sample_ply, tmp_path, few_views):
    Image.fromarray(data.astronaut()[:256, 100:356]).save(tmp_path / "owner.jpg")
    result = aegis("verify", sample_ply, "--original", sample_ply, "--reference", tmp_path / "owner.jpg", "--json")
    assert result.json()["reference"] == "its unmasked frontal render and the photos"
    assert result.json()["view_results"][0]["recognizers"]["sface"]["after"] == pytest.approx(1, abs=1e-4)


def test_a_strangers_photo_is_refused_before_masking_also_beside_a_right_one(aegis, sample_ply, shared, tmp_path):
    Image.fromarray(data.astronaut()[:256, 100:356]).save(tmp_path / "owner.jpg")
    photos = ("--reference", tmp_path / "owner.jpg", "--reference", min((shared / "faces").glob("*/neutral.jpg")))
    result = aegis("mask", sample_ply, "-o", tmp_path / "out.ply", *photos)
    assert (result.status, "neutral.jpg is not of this avatar" in result.err) == (2, True)
    assert "Masking" not in result.err


def test_a_mask_is_known_on_another_computer_with_the_roles_it_was_made_with(
    aegis, sample_ply, shared, tmp_path, few_views, monkeypatch
):
    models, masked = ("--models", shared / "recognizers"), tmp_path / "masked.ply"
    made = ("mask", sample_ply, *QUICK, "--steps", 1, "--recognizer", "mfn", *models)
    masked = aegis(*made, "-o", masked, "--json").json()["output"]
    monkeypatch.setenv("AEGIS_CACHE", str(tmp_path / "another computer"))
    found = aegis("verify", masked, "--original", sample_ply, "--held-out", "mfn", *models, "--json").json()
    assert [each["name"] for each in found["recognizers"] if not each["held_out"]] == ["mfn"]
    assert (found["roles"], len(found["recognizers"])) == ("mark", 6)
    assert "The mask was made on mfn, so that is not held out." in found["warnings"]
    elsewhere = aegis("verify", masked, "--original", sample_ply, "--json").json()
    assert "also made on mfn, which is not installed" in elsewhere["warnings"][0]

    twice = aegis("mask", masked, "-o", tmp_path / "twice.spz", *QUICK, "--steps", 1, "--json")
    assert not twice.json()["criteria"]["original_is_unmasked"]
    assert aegis("info", twice.json()["output"], "--json").json()["mark"]["recognizers"] == ["mfn", "sface"]
    assert "no room for the mark" in aegis("convert", masked, "-o", tmp_path / "masked.splat").err
    aegis("convert", masked, "-o", tmp_path / "bare.ply", "--no-mark")
    assert b"aegis" not in (tmp_path / "bare.ply").read_bytes()
    bare = aegis("verify", tmp_path / "bare.ply", "--original", sample_ply, "--json").json()
    assert (bare["roles"], "roles are taken from you" in bare["warnings"][0]) == ("user", True)


@pytest.mark.parametrize("suffix", [".ply", pytest.param(".spz", marks=pytest.mark.repeat)])
def test_a_second_head_fails_the_verdict_until_it_is_stripped(aegis, sample_ply, tmp_path, few_views, suffix):
    head, source, output = read(sample_ply), tmp_path / f"two{suffix}", tmp_path / f"out{suffix}"
    both = head.subset(np.tile(np.arange(len(head)), 2))
    both.means[len(head) :] += np.float32([0.4, 0, -0.2])
    source.write_bytes(encode_as(both, source))
    quick = ("mask", source, "-o", output, *QUICK, "--steps", 1, "--json")
    kept = aegis(*quick)
    assert "There will be no pass: the file holds a second head. Use --strip-extras" in kept.err
    assert "a second head" in kept.json()["verdict"] and "--strip-extras" in kept.json()["verdict"]
    stripped = aegis(*quick, "--strip-extras").json()
    assert stripped["criteria"]["nothing_unmasked_delivered"]
    output = Path(stripped["output"])
    assert len(read(output)) == len(head)
    assert aegis("verify", output, "--original", source, "--json").json()["criteria"]["nothing_unmasked_delivered"]


def test_a_training_runs_other_iterations_count_when_its_folder_is_verified(aegis, sample_ply, tmp_path, few_views):
    for number in (7000, 30000):
        (folder := tmp_path / f"point_cloud/iteration_{number}").mkdir(parents=True)
        shutil.copy(sample_ply, folder / "point_cloud.ply")
    shutil.copy(sample_ply, tmp_path / "scan.old")
    (tmp_path / "cfg_args").write_text("Namespace()")
    found = aegis("verify", tmp_path, "--original", sample_ply, "--json").json()
    assert [(each["name"], each["kind"]) for each in found["extras"]] == [
        ("cfg_args", "listed"),
        ("point_cloud/iteration_7000/point_cloud.ply", "unchecked"),
        ("scan.old", "unchecked"),
    ]


def test_an_output_that_cannot_be_written_is_refused_before_any_work(aegis, sample_ply, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.TemporaryFile", Mock(side_effect=OSError(30, "Read-only file system")))
    result = aegis("mask", sample_ply, "-o", tmp_path / "new/out.ply")
    assert (result.status, "Read-only file system" in result.err, "Loading" in result.err) == (2, True, False)


@pytest.mark.parametrize(("copies", "message"), [(0, "No face was found"), (2, "2 faces were found")])
def test_a_photo_must_show_one_face(aegis, sample_ply, tmp_path, copies, message):
    face = data.astronaut()[:256, 100:356]
    Image.fromarray(np.hstack([face] * copies or [face * 0])).save(tmp_path / "photo.png")
    result = aegis("verify", sample_ply, "--original", sample_ply, "--reference", tmp_path / "photo.png")
    assert result.status == 2
    assert message in result.err


def test_another_avatar_is_not_taken_for_a_masked_copy(aegis, sample_ply, synthetic_files):
    result = aegis("verify", synthetic_files / "lam.zip", "--original", sample_ply)
    assert (result.status, result.out) == (2, "")
    assert "not a recoloured copy" in result.err


def test_a_copy_of_an_optimised_recognizer_cannot_be_held_out(aegis, sample_ply, test_models, tmp_path):
    folder = shutil.copytree(test_models, tmp_path / "models")
    text = (folder / "models.toml").read_text()
    (folder / "models.toml").write_text(text + "[recognizers.twin]" + text.split("[recognizers.sface]")[1])
    result = aegis("verify", sample_ply, "--original", sample_ply, "--models", folder, "--held-out", "twin")
    assert result.status == 2
    assert "same file as sface" in result.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--epsilon", "-1"), "Epsilon must be"),
        (("--epsilon", "nan"), "Epsilon must be"),
        (("--steps", "0"), "at least 1 step"),
        (("--seed", "-1"), "seed must be"),
        (("--region", "elbow"), "invalid choice"),
        (("--recognizer", "nobody"), "no recognizer 'nobody'"),
        (("--recognizer", "sface", "--held-out", "sface"), "cannot be both"),
        (("--method", "pgd", "--preset", "subtle"), "Presets belong"),
        (("--front", "north"), "must be an axis"),
        (("--front", "0,0,0"), "not all 0"),
        (("--front", "-z", "--up", "z"), "lie on one line"),
    ],
)
def test_bad_options_are_named_and_nothing_is_written(aegis, sample_ply, tmp_path, options, message):
    result = aegis("mask", sample_ply, "-o", tmp_path / "out.ply", *options)
    assert result.status == 2
    assert message in result.err
    assert not list(tmp_path.iterdir())


def test_the_input_is_refused_as_the_output_before_any_work(aegis, sample_ply):
    result = aegis("mask", sample_ply, "-o", sample_ply)
    assert result.status == 2
    assert "never overwritten" in result.err
    assert "Loading models" not in result.err


def test_the_mark_remembers_the_waiver_and_no_other_check_gets_round_the_criterion(aegis, sample_ply, tmp_path):
    aegis.sizes = Sizes(pgd_views=10, search_trials=0)
    marked, bare = tmp_path / "marked.ply", tmp_path / "bare.ply"
    aegis("mask", sample_ply, "-o", marked, *QUICK, "--steps", 8, "--report", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "<strong>Protected, but a search can find the owner</strong>" in page
    assert 'alt="Masked"' in page and 'alt="Unmasked"' not in page and 'alt="Difference' not in page
    assert hashlib.sha256(marked.read_bytes()).hexdigest() in page
    aegis("convert", marked, "-o", bare, "--no-mark")

    def verify(path, *options):
        return aegis("verify", path, "--original", sample_ply, *options, "--json").json()

    standard = verify(bare)
    assert (standard["status"], standard["criteria"]["not_least_alike"]) == ("not_protected", False)
    for waived in (verify(marked), verify(bare, "--allow-least-alike")):
        assert waived["headline"] == "Protected, but a search can find the owner"

    # An orbit's wide angles raise the mean, so it is held to the standard views' as well.
    orbit = verify(bare, "--orbit")
    assert orbit["recognizers"][0]["similarity_after"] > standard["recognizers"][0]["similarity_after"] + 0.05
    assert orbit["misses"] == standard["misses"]
