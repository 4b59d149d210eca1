import json

import numpy as np
import pytest
from markupsafe import escape
from PIL import Image
from skimage import data

from aegis.files.video import encode_mp4

OWNER = np.ascontiguousarray(data.astronaut()[:256, 100:356])
BLANK = np.full_like(OWNER, 255)


@pytest.fixture(autouse=True)
def _workplace(test_models, tmp_path, monkeypatch):
    monkeypatch.setenv("AEGIS_MODELS", str(test_models))
    monkeypatch.chdir(tmp_path)
    Image.fromarray(OWNER).save("owner.png")


@pytest.fixture
def frames(tmp_path):
    def write(name, *images):
        (tmp_path / name).mkdir()
        for number, image in enumerate(images, start=9):  # 9 comes before 10
            Image.fromarray(image).save(tmp_path / name / f"{number}.png")
        return tmp_path / name

    return write


def test_one_leaking_frame_of_a_folder_or_a_video_is_found(aegis, frames, tmp_path):
    (tmp_path / "shot.mp4").write_bytes(encode_mp4([BLANK, OWNER, BLANK], 24))
    for footage, label in ((frames("shot", BLANK, OWNER, BLANK), "10.png"), ("shot.mp4", "frame 1")):
        result = aegis("verify", footage, "--reference", "owner.png", "--json")
        assert (result.status, result.json()["status"]) == (3, "not_protected")
        assert [view["outcome"] for view in result.json()["view_results"]] == ["no_face", "matched", "no_face"]
        assert result.json()["worst_view"]["label"] == label


def test_the_report_stands_alone_and_shows_the_owner_only_on_request(aegis, frames, tmp_path):
    shot = frames("Zoë", OWNER, BLANK)
    (shot / "9.png").rename(shot / "1 Zoë.png")
    (shot / "Zoë.txt").write_text("Notes")
    check = ("verify", shot, "--unmasked", shot, "--reference", "owner.png")
    assert aegis(*check, "--report", "full.html", "--unmasked-pictures").status == 3
    page, document = ((tmp_path / name).read_text(encoding="utf-8") for name in ("full.html", "full.json"))
    assert "Zoë" not in page and "Zo\\u00eb" not in document
    assert page.count(" src=") == page.count(' src="data:image/png') == 4  # three pictures and the charts
    assert str(tmp_path) not in page + document
    report = json.loads(document)
    assert report["status"] == "no_verdict"  # one recognizer cannot tell an unchanged face from a stranger's
    assert [
        text for text in (report["verdict"], *report["warnings"], *report["not_checked"]) if escape(text) not in page
    ] == []
    assert report["models"][1]["sha256"] in page

    # The frame that stands for the masked one is the owner's face.
    for options in ((), ("--unmasked-pictures", "--no-unmasked-pictures")):
        aegis(*check, "--report", "full.html", *options)
        assert (tmp_path / "full.html").read_text(encoding="utf-8").count(" src=") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("shot", "Say who must not be recognised"),
        ("shot --original shot", "Name unmasked frames with --unmasked"),
        ("shot --reference owner.png --unmasked owner.png", "2 masked frames and 1 unmasked"),
        ("shot --reference owner.png --report owner.png", "must end in .html"),
        ("mixed --reference owner.png", "Cannot check"),
        ("shot --reference owner.png --unmasked shot/9.png", "lie in shot"),
        ("list.mp4 --reference owner.png", "a video"),
        ("shot --reference owner.png --masked-avatar a.ply", "masked from with --original"),
        ("shot --original a.ply --masked-avatar b.ply --unmasked shot", "either --masked-avatar or --unmasked"),
        ("gone.mp4 --reference owner.png", "does not exist"),
    ],
)
def test_bad_footage_is_named(aegis, frames, tmp_path, arguments, message):
    frames("shot", OWNER, OWNER)
    (frames("mixed", OWNER) / "10.dpx").touch()
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile owner.png\n")
    result = aegis("verify", *arguments.split())
    assert (result.status, result.out) == (2, "")
    assert message in result.err
