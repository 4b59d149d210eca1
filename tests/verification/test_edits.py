"""Footage as it is broadcast: edited, interlaced, with bars, and with other people. The recognizers are real ones."""

import json

import av
import cv2
import numpy as np
import pytest
from PIL import Image

import aegis
from aegis.core.error_codes import Code
from aegis.files.footage.reading import Footage
from aegis.files.video import encode_mp4
from aegis.pipeline.verifying import verify
from aegis.verification.footage_views import edit_views, footage_views
from aegis.verification.scoring.fields import fields_of, woven_height
from aegis.verification.view_sets import PicturePair, ViewLabel
from refusals import refused_input
from verification.studio import placed

pytestmark = pytest.mark.slow

LEFT, RIGHT = (0.25, 0.5), (0.75, 0.5)
TITLE = cv2.putText(np.zeros((270, 480, 3), np.uint8), "Title", (99, 150), cv2.FONT_HERSHEY_SIMPLEX, 3, (255,) * 3, 5)


def shot(picture, at=LEFT, level=255, height=100):
    """A head shot's white ground takes the level too, so that another level is another set."""
    frame = placed(picture, height, frame=np.full((270, 480, 3), 255, np.uint8), at=at)
    return np.where(frame.min(axis=2, keepdims=True) > 240, np.uint8(level), frame)


def write(folder, *frames):
    folder.mkdir()
    for number, frame in enumerate(frames):
        Image.fromarray(frame).save(folder / f"{number}.png", compress_level=1)
    return Footage(folder)


def check_edit(studio, footage, verifier=None):
    views = edit_views(footage, studio.session.subject, studio.mask)
    return verify(verifier or studio.session.verifier, views).to_json()


def leaks(found):
    return [view["frame"] for view in found["view_results"] if view["leaks"]]


def test_an_edit_passes_and_fails_at_the_timecode_of_one_unmasked_frame(studio, tmp_path):
    witness, host = shot(studio.masked), shot(studio.stranger(1), RIGHT, 90)
    graded = (witness * np.float32([1, 0.9, 0.8])).astype(np.uint8)
    graded[:30] = graded[-30:] = 0
    frames = [TITLE, TITLE, witness, host, host, graded, np.hstack([witness[:, :240], host[:, 240:]])]
    (tmp_path / "edit.mp4").write_bytes(encode_mp4(frames, 5))
    avatars = {
        "original": studio.shared / "avatars/james.ply",
        "masked_avatar": studio.shared / "cases/verdict/james_masked.ply",
    }
    passed = aegis.verify(tmp_path / "edit.mp4", models=studio.settings.models, report=tmp_path / "a.html", **avatars)
    stretches = ["00:00:00:00 to 00:00:00:01", "00:00:00:03 to 00:00:00:04"]
    assert (passed.status, passed.to_json()["views_unjudged"]) == ("protected", 4)
    assert f"No judged face: {'; '.join(stretches)}" in passed.figures
    assert "faces that the mask hides from the detector" in passed.to_json()["not_checked"]
    assert [
        entry["label"] for entry in json.loads((tmp_path / "a.json").read_text())["unjudged_stretches"]
    ] == stretches

    frames.insert(6, shot(studio.unmasked, RIGHT, 90))
    (tmp_path / "edit.mp4").write_bytes(encode_mp4(frames, 5))
    failed = check_edit(studio, Footage(tmp_path / "edit.mp4"))
    assert (failed["status"], leaks(failed), failed["worst_view"]["timecode"]) == ("not_protected", [6], "00:00:01:01")
    assert "at 00:00:01:01" in failed["verdict"]


def test_an_edit_without_the_avatar_has_no_pass_even_with_it_on_the_cover(studio, tmp_path):
    Image.fromarray(studio.masked).save(tmp_path / "cover.jpg", quality=95)
    video = encode_mp4([TITLE, shot(studio.stranger(1))], 5)
    (tmp_path / "edit.mp4").write_bytes(video + (tmp_path / "cover.jpg").read_bytes())
    found = check_edit(studio, Footage(tmp_path / "edit.mp4"))
    assert (found["status"], found["criteria"]["avatar_was_found"]) == ("no_verdict", False)
    assert found["view_results"][-1]["judged"]


def test_a_faint_mask_in_an_edit_is_the_avatar_and_leaks(studio, tmp_path):
    faint = (0.6 * studio.unmasked + 0.4 * studio.masked).astype(np.uint8)
    assert leaks(check_edit(studio, write(tmp_path / "a", shot(studio.masked), shot(faint, RIGHT, 90)))) == [1]


def test_the_mask_of_another_avatar_is_refused(studio):
    options = {"original": studio.shared / "avatars/nyx.ply", "models": studio.settings.models}
    with refused_input(Code.ANOTHER_AVATAR, "."):
        aegis.verify(
            studio.shared / "avatars/nyx_photo.jpg",
            masked_avatar=studio.shared / "cases/verdict/james_masked.ply",
            **options,
        )


# The strict verifier matches the face with one recognizer, as it might the owner's seen badly.
PLACES = {
    "after the avatar": (lambda avatar, face: [avatar, TITLE, shot(face)], [2]),
    "before the avatar": (lambda avatar, face: [shot(face), TITLE, avatar], [0]),
    "small, in another set": (lambda avatar, face: [avatar, shot(face, level=90, height=60)], [1]),
    "clear, in another set": (lambda avatar, face: [avatar, shot(face, level=90)], []),
    "elsewhere": (lambda avatar, face: [avatar, TITLE, shot(face, RIGHT)], []),
}


@pytest.mark.parametrize("is_edit", [True, False])
@pytest.mark.parametrize("place", PLACES)
def test_a_lone_match_in_the_avatars_place_is_no_strangers(studio, strict_verifier, tmp_path, place, is_edit):
    make, leaking = PLACES[place]
    masked = write(tmp_path / "masked", *make(shot(studio.masked, height=75), studio.stranger(4)))
    unmasked = write(tmp_path / "unmasked", *make(shot(studio.unmasked, height=75), studio.stranger(4)))
    views = edit_views(masked, studio.session.subject, studio.mask) if is_edit else footage_views(masked, unmasked)
    found = verify(strict_verifier, views).to_json()
    assert leaks(found) == leaking
    assert any("A possible stranger" in warning for warning in found["warnings"]) == (not leaking)


def test_a_lone_match_that_continues_the_avatars_track_is_no_strangers(studio, strict_verifier, tmp_path):
    wide = np.full((540, 960, 3), 255, np.uint8)
    walk = [placed(studio.stranger(4), 100, frame=wide, at=(0.25 + 0.04 * step, 0.5)) for step in range(1, 5)]
    footage = write(tmp_path / "a", placed(studio.masked, 100, frame=wide, at=LEFT), *walk)
    assert 4 in leaks(check_edit(studio, footage, strict_verifier))


def woven(picture):
    frame = shot(picture, height=130, at=(0.4, 0.5))
    frame[1::2] = np.roll(frame, 28, axis=1)[1::2]
    return frame


def test_woven_fields_are_checked_apart_although_no_flag_says_so(studio, tmp_path):
    assert woven_height(studio.unmasked) is woven_height(TITLE) is None
    found = check_edit(studio, write(tmp_path / "a", woven(studio.masked), woven(studio.unmasked)))
    assert ([view["judged"] for view in found["view_results"]], leaks(found)) == ([True, False], [1])
    assert found["view_results"][1]["recognizers"]["sface"]["after"] > 0.75


@pytest.mark.parametrize("how", ["scaled up", "sideways"])
def test_fields_are_found_where_they_are_no_longer_rows(how):
    frame = np.zeros((360, 360, 3), np.uint8)
    frame[1::2] = 200
    shown = cv2.resize(frame, (540, 540)) if how == "scaled up" else np.rot90(frame).copy()
    pair = PicturePair(ViewLabel("a"), None, shown, from_user=True, is_sideways=how == "sideways")
    darker, lighter = sorted(field.masked.mean() for field in fields_of(pair))
    assert lighter - darker > 80


def test_video_that_says_it_is_interlaced_is_split_although_it_shows_no_stripes(tmp_path):
    frame = np.full((64, 64, 3), 100, np.uint8)
    frame[1::2] = 106
    with av.open(str(tmp_path / "a.mov"), "w") as video:
        stream = video.add_stream("libx264", 25, width=64, height=64, options={"crf": "1", "x264-params": "tff=1"})
        video.mux([*stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")), *stream.encode()])
    (pair,) = footage_views(Footage(tmp_path / "a.mov"), None).pairs
    assert woven_height(pair.masked) is None
    assert [field.masked.mean() for field in fields_of(pair)] == pytest.approx([100, 106], abs=2)


FRAMINGS = {
    "a letterbox": lambda frame: np.pad(frame, ((45, 45), (0, 0), (0, 0))),
    "a larger pillarbox": lambda frame: np.pad(cv2.resize(frame, (720, 405)), ((0, 0), (90, 90), (0, 0))),
    "a thin grey matte": lambda frame: np.pad(frame[10:-10], ((10, 10), (0, 0), (0, 0)), constant_values=16),
    "bars all round": lambda frame: np.pad(frame, ((10, 44), (48, 48), (0, 0))),
    "a matte": lambda frame: np.pad(frame[35:-35], ((35, 35), (0, 0), (0, 0))),
}


@pytest.mark.parametrize("framed", FRAMINGS.values(), ids=FRAMINGS)
def test_bars_are_no_reason_to_refuse_a_pair(studio, tmp_path, framed):
    masked = write(tmp_path / "masked", framed(shot(studio.masked)), framed(shot(studio.unmasked)))
    unmasked = write(tmp_path / "unmasked", *[shot(studio.unmasked)] * 2)
    found = verify(studio.session.verifier, footage_views(masked, unmasked)).to_json()
    assert [view["outcome"] for view in found["view_results"]] == ["not_matched", "matched"]


def test_unknown_data_withholds_the_pass_and_a_sequence_is_named(studio, tmp_path):
    write(tmp_path / "a", shot(studio.masked), TITLE)
    with (tmp_path / "a/0.png").open("ab") as file:
        file.write(np.random.default_rng(0).bytes(2000))
    found = check_edit(studio, Footage(tmp_path / "a/0.png"))
    assert (found["status"], "unknown data in 0.png" in found["verdict"]) == ("no_verdict", True)
    assert any("choose their folder" in phrase for phrase in found["not_checked"])


CASES = [
    ("interlaced/masked.mp4", "interlaced/unmasked.mp4", [1]),
    ("previews/motion_photo.jpg", "previews/unmasked.jpg", [None, None]),
    ("previews/xmp_thumbnail.jpg", "previews/unmasked.jpg", [None]),
    ("previews/xmp_thumbnail.mp4", "previews/unmasked.mp4", [None]),
    *(
        (f"delivery/{name}", "stills/unmasked", [])
        for name in ("master.mxf", "broadcast.ts", "cover.mp4", "trimmed.mp4", "letterbox.mp4")
    ),
]


@pytest.mark.parametrize(("masked", "unmasked", "leaking"), CASES)
def test_the_known_cases(studio, masked, unmasked, leaking):
    footage = (Footage(studio.shared / "cases/footage" / name) for name in (masked, unmasked))
    found = verify(studio.session.verifier, footage_views(*footage)).to_json()
    assert (leaks(found), found["protected"]) == (leaking, not leaking)


def test_a_steep_unmasked_face_is_known_by_the_originals_other_angles(shared, tmp_path):
    """Only one recognizer matches it, and it stands nowhere near the avatar's place."""
    for side in ("masked", "unmasked"):
        front, steep = (np.array(Image.open(shared / f"cases/footage/minority/{side}/0{n}.png")) for n in (0, 1))
        write(tmp_path / side, front[..., :3], np.pad(steep[..., :3], ((0, 0), (2 * steep.shape[1], 0), (0, 0))))
    options = {"original": shared / "avatars/nyx.ply", "models": shared / "recognizers"}
    found = aegis.verify(tmp_path / "masked", unmasked=tmp_path / "unmasked", **options).to_json()
    assert (leaks(found), sum(entry["leaks"] for entry in found["recognizers"]) < 3) == ([1], True)
