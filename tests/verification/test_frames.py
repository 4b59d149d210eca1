"""Frames in which the owner is hard to find, and frames that must still pass. The recognizers are real ones."""

import io

import cv2
import numpy as np
import pytest
from PIL import Image

import aegis
from aegis.core.error_codes import Code
from aegis.core.settings import CheckSettings
from aegis.core.sizes import FULL_SIZES
from aegis.core.types import no_progress
from aegis.files.footage.reading import Footage
from aegis.files.images import read_image
from aegis.files.video import encode_mp4
from aegis.pipeline.verifying import verify
from aegis.recognition.models import load_models
from aegis.verification.footage_views import footage_views
from aegis.verification.owner import Owner
from aegis.verification.scoring import shot_scoring
from aegis.verification.verifier import Verifier
from aegis.verification.view_sets import FRAMES, ORBIT, Neighbours, PicturePair, ViewLabel, ViewSet
from refusals import refused_input
from verification.studio import Studio, placed, with_threshold

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=[pytest.param("scrfd", marks=pytest.mark.repeat), "yunet"])
def either(request, shared, tmp_path_factory):
    folder, text = tmp_path_factory.mktemp("models"), (shared / "models/models.toml").read_text()
    text = text.replace('detector = "scrfd"', f'detector = "{request.param}"')
    (folder / "models.toml").write_text(text.replace('file = "', f'file = "{shared.as_posix()}/models/'))
    return Studio(shared, folder)


HARD = {
    "small beside a close-up": lambda it: placed(it.unmasked, 30, frame=placed(it.stranger(1), 230, at=(0.3, 0.5))),
    "small in 4K": lambda it: placed(it.unmasked, 30, frame=np.full((2160, 3840, 3), 255, np.uint8)),
    "overflowing the frame": lambda it: placed(it.unmasked, 640, at=(0.5, 0.5)),
    "on its side": lambda it: placed(it.unmasked, 60, 90),
    "upside down": lambda it: placed(it.unmasked, 150, 180),
    "slanted": lambda it: placed(it.unmasked, 100, -50),
    "fading in": lambda it: placed(it.unmasked, 100) // 40,
    "dark in a lit frame": lambda it: placed(it.unmasked // 16, 50),
    "fading to red": lambda it: placed(it.unmasked, 100) // 30 + np.uint8([200, 20, 30]),
    "fading under a title": lambda it: cv2.putText(
        placed(it.unmasked, 150) // 40, "THE END", (80, 300), cv2.FONT_HERSHEY_SIMPLEX, 3, (255, 255, 255), 9
    ),
}


@pytest.mark.parametrize("make", HARD.values(), ids=HARD)
def test_an_unmasked_face_is_found(either, make):
    frame = make(either)
    found = either.verify((frame, frame))
    assert (found["status"], found["worst_view"]["frame"]) == ("not_protected", 1)
    assert "Masking has not changed a face in frame 1" in found["verdict"]


CASES = {"two_shot": 1, "wide_4k": 1, "close_up": 1, "animated": 2}


@pytest.mark.parametrize(("case", "leaks"), CASES.items())
def test_the_known_false_passes(either, case, leaks):
    suffix = ".webp" if case == "animated" else ""
    footage = (Footage(either.shared / f"cases/verdict/{case}/{each}{suffix}") for each in ("masked", "unmasked"))
    found = verify(either.session.verifier, footage_views(*footage)).to_json()
    assert [view["leaks"] for view in found["view_results"]] == [False] + [True] * leaks


def test_a_cutaway_and_the_back_of_the_head_pass_and_are_counted(either):
    blank = np.full_like(either.masked, 90)
    found = either.verify((blank, blank), either.render(yaw=3.1), either.render(yaw=2.4))
    assert (found["status"], found["views_unjudged"]) == ("protected", 3)
    assert "3 had no judged face" in found["verdict"]


def test_the_mask_itself_and_the_avatars_landmarks_lead_to_a_face_that_the_search_misses(studio, monkeypatch):
    monkeypatch.setattr(shot_scoring.face_search, "propose_faces", lambda *_: [])
    weak = (0.9 * studio.unmasked + 0.1 * studio.masked).round().astype(np.uint8)
    assert studio.verify((placed(studio.unmasked, 80, 90), placed(weak, 80, 90)))["worst_view"]["outcome"] == "matched"
    head = studio.session.subject.head
    same = studio.render(yaw=0.3)[0]
    assert studio.verify((same, same), projected=head.seen_through(head.camera(0.3)))["status"] == "not_protected"


def test_a_lone_match_counts_under_a_mask_that_changes_the_hair_as_much(studio, strict_verifier):
    face = studio.stranger(4)
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(size=face.shape), (0, 0), len(face) / 40)
    changed = (face + 3 * noise / noise.std()).round().clip(0, 255).astype(np.uint8)
    face, changed = (np.hstack([np.zeros_like(picture)] * 2 + [picture]) for picture in (face, changed))  # aside
    same = studio.verify((face, face), verifier=strict_verifier)
    assert (same["status"], same["view_results"][1]["possible_stranger"]) == ("protected", ["mobilefacenet"])
    assert studio.verify((face, changed), verifier=strict_verifier)["status"] == "not_protected"


def test_a_crowd_with_a_lone_match_passes_also_through_a_codec(studio, strict_verifier, tmp_path):
    people = sorted((studio.shared / "faces").glob("0*"))[:8]
    crowd = np.full((448, 1344, 3), 255, np.uint8)
    for number, path in enumerate(people):
        crowd = placed(
            read_image(path / "neutral.jpg"), 100, 0, crowd, (5 / 12 + number % 4 / 6, 0.25 + number // 4 / 2)
        )
    shots = [[np.hstack([each, crowd[:, 448:]])] * 2 for each in (studio.unmasked, studio.masked)]
    for name, frames in zip(("unmasked", "masked"), shots):
        (tmp_path / f"{name}.mp4").write_bytes(encode_mp4(frames, 24))
    views = footage_views(*(Footage(tmp_path / f"{name}.mp4") for name in ("masked", "unmasked")))
    found = verify(strict_verifier, views).to_json()
    assert (found["status"], found["view_results"][0]["possible_stranger"]) == ("protected", ["mobilefacenet"])
    assert "A possible stranger" in found["warnings"][0]


OTHER_SHOTS = {
    "a stranger": lambda it: (it.unmasked, it.stranger(1)),
    "a small stranger": lambda it: (placed(it.unmasked, 60), placed(it.stranger(1), 60)),
    "another angle": lambda it: (it.unmasked, it.render(yaw=0.3)[1]),
    "an empty frame": lambda it: (placed(it.unmasked, 60), placed(it.unmasked * 0 + 255, 60)),
}


@pytest.mark.parametrize("make", OTHER_SHOTS.values(), ids=OTHER_SHOTS)
def test_another_shot_is_refused(studio, make):
    with refused_input(Code.FRAMES_DO_NOT_FIT, match="frame 1 .* not the same shot"):
        studio.verify(make(studio))


def test_frames_pass_only_beside_their_unmasked_counterparts_and_with_the_right_photo(studio, tmp_path):
    for name, picture in {
        "masked": studio.masked,
        "unmasked": studio.unmasked,
        "stranger": studio.stranger(17),
    }.items():
        Image.fromarray(picture).save(tmp_path / f"{name}.png")

    def status(*photos, **options):
        photos = [tmp_path / f"{name}.png" for name in photos]
        return aegis.verify(tmp_path / "masked.png", references=photos, models=studio.settings.models, **options).status

    assert status("unmasked") == "no_verdict"
    assert status("unmasked", unmasked=tmp_path / "unmasked.png") == "protected"
    assert status("unmasked", "stranger", unmasked=tmp_path / "unmasked.png") == "no_verdict"


def test_a_stale_thumbnail_is_checked_and_a_report_among_the_frames_shows_no_unmasked_face(studio, tmp_path):
    Image.fromarray(studio.unmasked).save(tmp_path / "unmasked.png")
    Image.fromarray(studio.unmasked).resize((160, 160)).save(thumbnail := io.BytesIO(), "JPEG")
    (folder := tmp_path / "delivery").mkdir()
    Image.fromarray(studio.masked).save(
        folder / "1.jpg", quality=95, exif=Image.Exif().tobytes() + thumbnail.getvalue()
    )
    options = {"unmasked": tmp_path / "unmasked.png", "references": [tmp_path / "unmasked.png"]}
    found = aegis.verify(folder, models=studio.settings.models, report=folder / "a.html", **options).to_json()
    assert [view["label"] for view in found["view_results"] if view["leaks"]] == ["embedded picture 1 in 1.jpg"]
    assert 'alt="Unmasked"' not in (folder / "a.html").read_text(encoding="utf-8")


def test_the_advice_names_swapped_frames_and_an_unmasked_inset(studio):
    assert "may be swapped" in studio.verify((studio.masked, studio.unmasked))["verdict"]
    inset = (placed(studio.unmasked, 40, frame=each, at=(0.88, 0.12)) for each in (studio.unmasked, studio.masked))
    assert "Masking has not changed a face in frame 1" in studio.verify(tuple(inset))["verdict"]


def test_a_mask_that_blur_removes_fails(studio):
    """Stripes that are finer than a crop's pixels hide the face only until they are smoothed away."""
    stripes = (110 * (np.indices((448, 448)).sum(axis=0) % 3 - 1))[..., None]
    pair = PicturePair(
        ViewLabel("a"), studio.unmasked, (studio.unmasked // 2 + 64 + stripes).clip(0, 255).astype(np.uint8)
    )
    check = studio.session.verifier.check(ViewSet(FRAMES, [pair], 1))
    assert check.views[0].after("sface", "1 px blur") > max(0.363, check.views[0].after("sface") + 0.1)


def test_the_search_finds_a_leak_between_views_that_pass(studio):
    models, subject = load_models(studio.settings), studio.session.subject
    views = subject.orbit(subject.avatar.gaussians)[11:14]

    def check(search):
        pairs = [PicturePair.render(ViewLabel.by_angles(each.yaw, each.pitch), each, studio.mask) for each in views]
        neighbours = (
            Neighbours(subject, studio.mask, 0.5, np.random.default_rng(0), FULL_SIZES.search_trials)
            if search
            else None
        )
        verifier = Verifier(models, Owner("render", [studio.session.frontal]), no_progress)
        return verifier.check(ViewSet(ORBIT, pairs, 3, neighbours=neighbours))

    highest = max(view.highest("sface") for view in check(False).views)
    models = with_threshold(models, "sface", highest + 0.02)
    assert not check(False).tallies[0].leaks
    searched = check(True)
    assert searched.labels[searched.worst_view].searched and searched.match_score_of(searched.worst_view) >= 0


def test_a_gallery_gives_the_owners_rank(studio, tmp_path):
    for number in range(1, 9):
        Image.fromarray(studio.stranger(number)).save(tmp_path / f"{number}.png")
    Image.fromarray(studio.render(yaw=0.2)[0]).save(tmp_path / "the owner.png")
    owner = Owner("render", [studio.session.frontal])
    verifier = Verifier(studio.session.models, owner, no_progress, tmp_path)
    ranks = studio.verify((studio.unmasked, studio.unmasked), verifier=verifier)["recognizers"][1]["rank"]
    assert ranks | {"of_mean": 0} == {"people": 9, "views": 2, "first": 1, "last": 1, "median": 5, "of_mean": 0}


def test_a_renamed_copy_of_a_catalogued_network_cannot_be_given_a_loose_threshold(studio, tmp_path):
    (tmp_path / "net.onnx").symlink_to(studio.session.models.optimised[0].path)
    listing = f"""[detectors.a]\nkind = "scrfd"\nfile = "{studio.session.models.detector.file.path.as_posix()}"
        [recognizers.mine]\nfile = "net.onnx"\nchannels = "rgb"\nmean = 0\nstd = 1\nthreshold = 0.5\n"""
    for more, status in (("", "no_verdict"), ("allow_higher = true", "protected")):
        (tmp_path / "models.toml").write_text(listing + more)
        models = load_models(CheckSettings(models=tmp_path))
        assert studio.verify(verifier=Verifier(models, studio.session._owner, no_progress))["status"] == status
