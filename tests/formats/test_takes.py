"""Facial performances as clips of a rig."""

import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import synthetic
from aegis.batch.fingerprints import job_fingerprint
from aegis.core.error_codes import Code
from aegis.core.settings import CommonSettings, MaskSettings
from aegis.formats.avatar_file import FlameFiles
from aegis.formats.registry import open_avatar
from aegis.formats.takes.clips import take_clip
from aegis.formats.takes.reading import read_take
from aegis.pipeline import avatar_io
from refusals import refused_input

GAZE = [f"eyeLook{way}{side}" for side in ("Left", "Right") for way in ("In", "Out", "Up", "Down")]
CLEAN = "Timecode,BlendShapeCount,JawOpen,EyeBlinkLeft\n10:00:00:58.5,2,0.25,1.1\n10:00:01:00.5,2,0.5,0\n"


def live_link(stamps, rows=None, names="JawOpen"):
    """By default the jaw opens by 0.1 a row. A row of None has lost the face."""
    rows = rows or [number / 10 for number in range(len(stamps))]
    lines = [f"{stamp},0" if row is None else f"{stamp},61,{row}" for stamp, row in zip(stamps, rows)]
    return "\n".join([f"Timecode,BlendshapeCount,{names}", *lines])


def stamps(*frames):
    return [f"12:00:{frame // 60:02}:{frame % 60:02}.250" for frame in frames]


def lam(times, **more):
    frames = [{"weights": [number / 10], "time": time} for number, time in enumerate(times)]
    return json.dumps({"names": ["jawOpen"], "frames": frames, **more})


def audio2face(**weights):
    return json.dumps({"exportFps": 60, "facsNames": list(weights), "weightMat": [list(weights.values())] * 2})


@pytest.fixture(scope="module")
def rig(synthetic_files):
    return open_avatar(synthetic_files / "lam.zip").read(FlameFiles()).rigging.rig


@pytest.fixture(scope="module")
def gazing(rig):
    return replace(rig, shape_names=tuple(GAZE))


@pytest.fixture
def clip_of(rig, tmp_path):
    def read(text, rig=rig, mirror=False):
        path = tmp_path / ("take.json" if text.startswith(("{", "[")) else "take.csv")
        path.write_bytes(text.encode())
        clip, warnings = take_clip(read_take(path), rig, mirror)
        return clip, " ".join(warnings)

    return read


@pytest.mark.parametrize(
    ("text", "fps", "jaw", "warning"),
    [
        (live_link(stamps(56, 58, 60, 62)), 30, [0, 1, 2, 3], ""),
        (live_link(stamps(58, 59, 60)), 60, [0, 1, 2], ""),
        (live_link(stamps(7), [0.3]), 30, [3], ""),
        (live_link(["1:00:00:23", "1:00:00:24", "1:00:01:00"]), 25, [0, 1, 2], ""),
        (live_link(["23:59:59:56", "23:59:59:58", "00:00:00:00"]), 30, [0, 1, 2], ""),
        (live_link(["01:00:59;56", "01:00:59;58", "01:01:00;04"]), 30 / 1.001, [0, 1, 2], ""),
        (live_link(["01:00:59;28", "01:00:59;29", "01:01:00;02"]), 30 / 1.001, [0, 1, 2], ""),
        (live_link(["01:09:59;58", "01:09:59;59", "01:10:00;00"]), 60 / 1.001, [0, 1, 2], ""),
        (live_link(stamps(0, 2, 6, 8)), 30, [0, 1, 1.5, 2, 3], "rows are missing for 1 frame."),
        (live_link(stamps(0, 2, 2, 4)), 30, [0, 1, 3], "left out 1 row whose time repeats"),
        (live_link(stamps(0, 2, 900, 6, 8)), 30, [0, 1, 2, 3, 4], "out of order"),
        (live_link(stamps(100, 102, 0, 2)), 30, [0, 1, 2, 3], "clock jumps in 1 place, first at 0.1 s"),
        (live_link([*stamps(0, 2), "19:00:00:00", "19:00:00:02"]), 30, [0, 1, 2, 3], "clock jumps"),
        (live_link(stamps(*range(0, 12, 2)), [None, 0.3, None, None, 0.6, None]), 30, [3, 3, 4, 5, 6, 6], "lost in 4"),
        (live_link(stamps(0, 2, 4), names="JawOpen") + "\n12:00:0", 30, [0, 1, 2], ""),
        (live_link(stamps(0, 2), ["0.1,good", "0.2,"], "JawOpen,Notes"), 30, [1, 2], "holds no numbers: Notes"),
        (",timeCode,blendShapes.JawOpen\n0,5.0,0\n1,5.04,0.1\n2,5.12,0.3\n", 25, [0, 1, 2, 3], "missing"),
        (lam([0, 0.02, 0.06, 0.08]), 50, [0, 1, 1.5, 2, 3], "missing"),
        (audio2face(JAWOPEN=0.4), 60, [4, 4], ""),
        (audio2face(jawDrop=0.4), 60, [4, 4], "Audio2Face's own shapes"),
        (audio2face(jawOpen=0.4, tongueOut=0.5), 60, [4, 4], "no shape for tongueout"),
    ],
)
def test_rows_play_at_their_times(clip_of, text, fps, jaw, warning):
    clip, warnings = clip_of(text)
    assert clip.fps == pytest.approx(fps)
    assert_allclose(10 * clip.shape_weights[:, 0], jaw, atol=1e-6)
    assert warning in warnings if warning else not warnings
    assert not clip.rotations.any()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n") + "\r\n,,,\r\n",
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        "Take 3, scene 2\n\n" + CLEAN.upper().replace(",", "\t"),
        CLEAN.replace("0.25", '"0,25"').replace(",2,", ", 2, ").replace("EyeBlinkLeft", "eyeBlink_L"),
    ],
)
def test_a_take_survives_a_spreadsheet(clip_of, text):
    clip, warnings = clip_of(text)
    assert (clip.fps, warnings) == (30, "")
    assert_allclose(clip.shape_weights, [[0.25, 0, 0, 1.1], [0.5, 0, 0, 0]], atol=1e-6)


@pytest.mark.parametrize(
    ("text", "code", "message"),
    [
        ("", Code.INVALID_MOTION, "neither a Timecode column"),
        ("[1]", Code.INVALID_MOTION, "neither facsNames"),
        (live_link([]), Code.EMPTY, "no frames"),
        (CLEAN.replace("0.25", "nan"), Code.DAMAGED, "in line 2, JawOpen is 'nan'"),
        (live_link(stamps(0), ["0.5,(0.1)"], "JawOpen,HeadYaw"), Code.DAMAGED, "in line 2, HeadYaw is"),
        (CLEAN.replace("0.25", ""), Code.DAMAGED, "in line 2, JawOpen is ''"),
        (CLEAN.replace("0.25", "0,25"), Code.DAMAGED, "line 2 has 5 cells for 4 columns"),
        (CLEAN.replace("0.25", "25"), Code.INVALID_MOTION, "jawopen reaches 25"),
        (CLEAN.replace("10:00:01:00.5", "10:00"), Code.DAMAGED, "in line 3, the timecode '10:00'"),
        (CLEAN.replace("EyeBlinkLeft", "jawopen"), Code.INVALID_MOTION, "two columns named JawOpen"),
        (live_link(stamps(0), ["5"], "HeadYaw"), Code.INVALID_MOTION, "in radians"),
        (live_link(stamps(0, 2), [None, None]), Code.EMPTY, "never tracked"),
        (live_link(stamps(4, 4)), Code.UNCLEAR_RATE, "frame_rate"),
        (lam([0, 33, 67]), Code.UNCLEAR_RATE, "frame_rate"),
        (
            lam(
                [0, 0.002, 0.004, 0.006, 50, 100, 150, 200, 250, 300, 350, 400, 450]
                + [450 + 0.002 * step for step in range(1, 20)]
            ),
            Code.TOO_LARGE,
            "more than 200,000 frames",
        ),
        (lam([0, 0.1], head_pose=[[0, 0, 0]]), Code.INVALID_MOTION, "head_pose"),
        (audio2face(viseme_aa=0.5), Code.MOTION_DOES_NOT_FIT, "moves none of the avatar's shapes: it has viseme_aa"),
    ],
)
def test_a_bad_take_is_refused_with_its_cause(clip_of, text, code, message):
    with refused_input(code, message):
        clip_of(text)


def clock(count, rate, write):
    """A take whose jaw counts its rows. `write` gives the end of a timecode from the row's number and its time."""
    times = [58 + row / rate for row in range(count)]
    codes = [f"00:{int(time) // 60:02}:{int(time) % 60:02}{write(row, time % 1)}" for row, time in enumerate(times)]
    return live_link(codes, [row / count for row in range(count)])


def drop_frame(count, base, step=1):
    numbers = [
        number + base // 15 * (number >= 60 * base) for number in range(58 * base, 58 * base + step * count, step)
    ]
    codes = [f"00:{number // base // 60:02}:{number // base % 60:02}:{number % base:02}.000" for number in numbers]
    return live_link(codes, [row / count for row in range(count)])


@pytest.mark.parametrize(
    ("text", "fps"),
    [
        pytest.param(
            clock(200, 60, lambda _, part: f":{int(60 * part):02}.{int(1000 * part):03}"), 60, id="milliseconds"
        ),
        pytest.param(clock(200, 25, lambda _, part: f":{int(60 * part):02}.{round(1000 * part):03}"), 25, id="at 25"),
        pytest.param(clock(200, 60, lambda row, _: f":{row % 60 // 2:02}.{17 * (row % 2):03}"), 60, id="two a frame"),
        pytest.param(clock(200, 60, lambda row, _: f":{row % 60 // 2:02}.{500 * (row % 2):03}"), 60, id="halves"),
        pytest.param(clock(200, 60, lambda row, _: f":{row % 60 // 2:02}"), 60, id="repeats"),
        pytest.param(clock(200, 30, lambda row, _: f":{row % 30:02}.{row:03}"), 30, id="a count"),
        pytest.param(
            clock(1200, 30, lambda row, _: f":{row % 30:02}.{(row + 7) % 1000:03}"), 30, id="a count that wraps"
        ),
        pytest.param(clock(200, 15, lambda row, _: f":{row % 15:02}"), 15, id="a clock of 15"),
        pytest.param(clock(200, 50, lambda _, part: f":{round(1000 * part):03}"), 50, id="a clock of 1000"),
        pytest.param(clock(200, 50, lambda _, part: f".{round(1000 * part):03}"), 50, id="no frames"),
        pytest.param(drop_frame(120, 30), 30 / 1.001, id="drop-frame with colons"),
        pytest.param(drop_frame(120, 60, 2), 30 / 1.001, id="drop-frame on a clock of 60"),
        pytest.param(
            clock(90, 30, lambda row, _: f":{row % 30:02}").replace("Timecode", "Timestamp"), 30, id="Timestamp"
        ),
    ],
)
def test_other_writers_timecodes_give_each_row_a_frame(clip_of, text, fps):
    clip, warnings = clip_of(text)
    rows = text.count("\n")
    assert (len(clip), clip.fps, warnings) == (rows, pytest.approx(fps), "")
    assert_allclose(rows * clip.shape_weights[:, 0], np.arange(rows), atol=0.1)


@pytest.mark.parametrize(
    "text",
    [
        "JawOpen,EyeBlinkLeft\n0,0\n0.1,0\n0.2,0",
        "Frame,JawOpen\n1,0\n2,0.1\n3,0.2",
        live_link(["0", "1", "2"]),
        live_link(["1700000000000", "1700000000033", "1700000000067"]),
        live_link(["00:00:00:00.000"] * 3),
        json.dumps({"facsNames": ["jawOpen"], "weightMat": [[0], [0.1], [0.2]]}),
    ],
)
def test_a_rate_that_is_unclear_is_asked_for(aegis, synthetic_files, tmp_path, text):
    path = tmp_path / ("take.json" if text.startswith("{") else "take.csv")
    path.write_text(text)
    asked = aegis("info", synthetic_files / "lam.zip", "--motion", path)
    assert (asked.status, "--frame-rate" in asked.err, "damaged" in asked.err) == (2, True, False)
    told = aegis("info", synthetic_files / "lam.zip", "--motion", path, "--frame-rate", 29.97)
    assert (f"Clip {path.name}: 3 frames at 29.97 fps" in told.out, told.err) == (True, "")


@pytest.mark.parametrize(
    ("header", "is_swapped"),
    [
        ("Timecode,BlendShapeCount,JawRight,JawLeft,MouthRight,MouthLeft", True),
        ("Timecode,BlendShapeCount,JawLeft,JawRight,MouthLeft,MouthRight", False),
        ("Timecode,Index,JawRight,JawLeft,MouthRight,MouthLeft", False),
    ],
)
def test_only_live_link_faces_header_has_its_sides_swapped(tmp_path, header, is_swapped):
    (tmp_path / "take.csv").write_text(f"{header}\n10:00:00:00.5,61,0.1,0.2,0.3,0.4")
    channels = read_take(tmp_path / "take.csv").channels
    values = [channels[name][0] for name in header.split(",")[2:]]
    assert values == ([0.2, 0.1, 0.4, 0.3] if is_swapped else [0.1, 0.2, 0.3, 0.4])


@pytest.mark.parametrize("name", ["live_link_face.csv", "live_link_face_gaps.csv", "audio2face_3d.csv"])
def test_in_real_takes_the_mouth_slides_towards_the_dimple_and_the_jaw_with_it(shared, name):
    channels = {
        key.removeprefix("blendShapes."): values for key, values in read_take(shared / "takes" / name).channels.items()
    }
    mouth, dimple, jaw = (
        channels[f"{part}Left"] - channels[f"{part}Right"] for part in ("Mouth", "MouthDimple", "Jaw")
    )
    assert (np.corrcoef(mouth, dimple)[0, 1] > 0.4, np.corrcoef(mouth, jaw)[0, 1] > 0.15) == (True, True)


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize(
    ("text", "axis", "way"),  # where the face's forward (2) or upward (1) axis goes; +X is the avatar's left
    [
        (live_link(stamps(0), [0.3], "HeadYaw"), 2, (-1, 0, 0)),
        (live_link(stamps(0), [0.3], "HeadPitch"), 2, (0, 1, 0)),
        (live_link(stamps(0), [0.3], "HeadRoll"), 1, (-1, 0, 0)),
        (lam([0], head_pose=[[0, 0.3, 0]]), 2, (1, 0, 0)),
    ],
)
def test_the_head_and_the_neck_share_the_rotation(clip_of, rig, text, axis, way, mirror):
    clip, _ = clip_of(text, mirror=mirror)
    assert_allclose(np.linalg.norm(clip.rotations[0], axis=1), [0.1, 0.2])
    turn = rig.skin(clip.pose(0))[1][rig.vertices[:, 1].argmax()]
    way = np.multiply(way, (-1 if mirror else 1, 1, 1))
    assert_allclose(turn[:, axis], np.cos(0.3) * np.eye(3)[axis] + np.sin(0.3) * way, atol=1e-6)


def test_a_mirror_swaps_the_sides(clip_of):
    clip, _ = clip_of(audio2face(jawOpen=0.1, mouthSmileLeft=0.2, eyeBlinkRight=0.3), mirror=True)
    assert_allclose(clip.shape_weights[0], [0.1, 0, 0.2, 0.3])


def test_eye_angles_count_only_where_the_weights_are_missing(clip_of, gazing):
    clip, _ = clip_of(live_link(stamps(0), ["0.2,0.5,0.305"], "EyeLookInLeft,LeftEyeYaw,RightEyePitch"), gazing)
    assert_allclose(clip.shape_weights[0], [0.2, 0, 0, 0, 0, 0, 0, 0.5])


@pytest.mark.parametrize("name", ["live_link_face.csv", "live_link_face_gaps.csv"])
def test_real_eye_angles_give_the_recorded_gaze(shared, gazing, name):
    take = read_take(shared / "takes" / name)
    angles = {key: values for key, values in take.channels.items() if "Look" not in key}
    recorded, derived = (take_clip(each, gazing)[0].shape_weights for each in (take, replace(take, channels=angles)))
    assert recorded.max() > 0.4
    assert np.abs(derived - recorded).max() < 0.1


def test_real_takes_are_read_whole(shared, rig):
    lengths = {"audio2face.json": (10, 60), "audio2face_3d.csv": (10, 30), "audio2face_46.json": (10, 30)}
    lengths |= {"lam_expression.json": (120, 30), "live_link_face.csv": (300, 30), "live_link_face_gaps.csv": (601, 30)}
    for name, expected in lengths.items():
        clip, warnings = take_clip(read_take(shared / "takes" / name), rig)
        assert (len(clip), clip.fps, clip.rotations.any()) == (*expected, name == "lam_expression.json")
        assert clip.shape_weights.any(axis=1).all()
    assert "lost in 24 frames, and rows are missing for 1 frame" in warnings[0]


def test_a_motion_is_the_default_clip_of_its_own_kind_of_avatar(synthetic_files, sample_ply, tmp_path, caplog):
    take, motion = tmp_path / "take.CSV", synthetic_files / "flame_avatar/flame_param.npz"
    take.write_text(live_link(stamps(0, 2, 4), [0.2, None, 0.4]))
    file, avatar = avatar_io.load(synthetic_files / "lam.zip", CommonSettings(motion=take))
    assert [clip.name for clip in avatar.rigging.clips] == ["take.CSV", "face", *synthetic.LAM_CLIPS]
    assert_allclose(avatar.at_frame(1).means - avatar.gaussians.means, 0.3 * avatar.rigging.rig.shapes[0], atol=1e-6)
    assert caplog.text.count("the face was lost") == 1
    for name, wrong, code, message in (
        (sample_ply, take, Code.MOTION_DOES_NOT_FIT, "has no rig"),
        ("lam.zip", motion, Code.MOTION_DOES_NOT_FIT, "drives only FLAME rigs"),
        ("lam.zip", "take.fbx", Code.INVALID_MOTION, "take.fbx is not a take"),
    ):
        with refused_input(code, message):
            avatar_io.load(synthetic_files / name, CommonSettings(motion=wrong))

    def fingerprint(motion):
        return job_fingerprint(file, MaskSettings(motion=motion), "")

    before = fingerprint(take)
    take.write_text(CLEAN)
    assert len({before, fingerprint(take), fingerprint(None)}) == 3
    assert fingerprint(motion) == fingerprint(None)  # in a batch, a FLAME motion passes a LAM avatar by
