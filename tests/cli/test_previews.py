"""Contact sheets and turntables, and trimmed avatars, through the command."""

import av
import numpy as np
import pytest

from aegis.avatar.mask import Mask
from aegis.core.sizes import Sizes
from aegis.files.images import read_image
from aegis.formats.avatar_file import FlameFiles
from aegis.formats.registry import open_avatar

RED, GREEN, GREY = (200, 30, 30), (27, 120, 55), (105, 105, 105)
FEW = Sizes(sheet_rows=2, sheet_yaws=1, turntable_seconds=0.25, check_views=3, search_trials=0, pgd_views=10)


@pytest.fixture(autouse=True)
def _few_views(aegis, test_models, monkeypatch):
    monkeypatch.setenv("AEGIS_MODELS", str(test_models))
    aegis.sizes = FEW


def stamps(sheet, columns):
    """The colour under each picture."""
    width, height = 448 + 8, 448 + 64 + 8
    return [
        tuple(sheet[bottom - 8, 8 + column * width])
        for bottom in range(64 + height, len(sheet) + 1, height)
        for column in range(columns)
    ]


def write_copy(source, output, change=0.01, trim=None):
    file = open_avatar(source)
    avatar = file.read(FlameFiles())
    file.trim = trim and trim(avatar.gaussians.means[:, 1])
    file.write(Mask.from_dc_change(avatar, np.full_like(avatar.colours, change)), output)
    return output


def test_a_sheet_that_passes_takes_its_name_and_without_the_original_none_does(aegis, sample_ply, tmp_path):
    options = ("--method", "pgd", "--epsilon", 0.6, "--steps", 10, "--recognizer", "sface")
    masked = aegis("mask", sample_ply, "-o", tmp_path / "masked.ply", *options, "--json").json()["output"]
    result = aegis("preview", masked, "--original", sample_ply, "-o", tmp_path / "sheet.png", "--json")
    assert (result.status, result.json()["views"]) == (0, 3)
    assert stamps(read_image(tmp_path / "sheet.png"), 1) == [GREEN] * 3

    alone = aegis("preview", masked, "-o", tmp_path / "alone.png")
    assert (alone.status, (tmp_path / "alone.png").exists()) == (3, False)
    assert "--original" in alone.out
    assert stamps(read_image(tmp_path / "alone.unprotected.png"), 1) == [GREY] * 3


def test_a_sheet_with_a_leak_is_labelled_and_named_so(aegis, synthetic_files, tmp_path):
    weak = write_copy(synthetic_files / "lam.zip", tmp_path / "weak.zip")
    common = ("preview", weak, "--original", synthetic_files / "lam.zip", "-o", tmp_path / "sheet.png", "--json")
    result = aegis(*common)
    assert (result.status, result.json()["output"]) == (3, str(tmp_path / "sheet.unprotected.png"))
    labels = [view["label"] for view in result.json()["view_results"]]
    assert (labels[0], labels[4]) == ("Neutral, front", "Smile, 29° above")
    sheet = read_image(tmp_path / "sheet.unprotected.png")
    assert [stamp == RED for stamp in stamps(sheet, 3)] == [view["leaks"] for view in result.json()["view_results"]]
    assert stamps(sheet, 3)[0] == tuple(sheet[2, 2]) == RED
    assert np.abs(sheet[68:516, 4:452].astype(int) - sheet[588:1036, 4:452]).max() > 50  # the smile shows
    assert aegis(*common, "--clip", "nod").json()["view_results"][3]["label"] == "Frame 24, front"
    assert not (tmp_path / "sheet.png").exists()


def test_a_turntable_labels_each_frame(aegis, sample_ply, tmp_path):
    weak = write_copy(sample_ply, tmp_path / "weak.ply")
    assert aegis("preview", weak, "--original", sample_ply, "-o", tmp_path / "turn.mp4").status == 3
    with av.open(str(tmp_path / "turn.unprotected.mp4")) as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    assert len(frames) == 6
    np.testing.assert_allclose([frames[0][-8, 8], frames[3][-8, 8], frames[3][8, 8]], [RED, GREY, RED], atol=12)


@pytest.mark.parametrize(("output", "message"), [("sheet.jpg", "must end in .png"), ("photo.png", "is an input")])
def test_a_bad_output_is_refused(aegis, sample_ply, tmp_path, output, message):
    (tmp_path / "photo.png").write_bytes(b"the owner's photo")
    result = aegis("preview", sample_ply, "--reference", tmp_path / "photo.png", "-o", tmp_path / output)
    assert (result.status, message in result.err) == (2, True)


def test_a_trimmed_copy_is_verified_unless_its_face_is_faded(aegis, sample_ply, tmp_path):
    def verdict(name, trim):
        return aegis(
            "verify", write_copy(sample_ply, tmp_path / name, trim=trim), "--original", sample_ply, "--json"
        ).json()

    trimmed = verdict("neck.ply", lambda heights: ((heights - 1.49) / 0.01).clip(0, 1))
    assert (trimmed["status"], trimmed["extras"]) == ("not_protected", [])
    faded = verdict("face.ply", lambda heights: np.where(np.abs(heights - 1.6) < 0.02, 0.7, 1))
    assert not faded["criteria"]["everything_delivered_was_read"]
