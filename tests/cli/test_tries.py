"""Masking tries further stand-ins until one passes. The optimiser and the recognizers' scores are scripted."""

import json
import logging
import os
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import aegis as api
from aegis.avatar.extras import Extra
from aegis.avatar.mask import Mask
from aegis.core import parallel
from aegis.core.error_codes import Code
from aegis.core.memory import Memory
from aegis.core.settings import MaskSettings
from aegis.formats.avatar_file import FlameFiles
from aegis.formats.registry import open_avatar
from aegis.masking import methods
from aegis.masking.stand_in import choice
from aegis.pipeline import masking
from aegis.pipeline.known_masks import is_known_mask
from aegis.pipeline.tries import another_stand_in_may_pass, best_try
from aegis.render.devices import ON_CPU, ON_CUDA_SPARSE
from aegis.verification.check import Check, RecognizerInfo
from aegis.verification.scoring.picture_scoring import ViewScores
from aegis.verification.verifier import Verifier
from aegis.verification.view_sets import MIN_JUDGED, STANDARD, PicturePair, ViewLabel
from refusals import refused_input

PASS, NEAR_MISS, LEAK, LEAST_ALIKE = 0.0, 0.35, 0.6, -0.4
CHANGE_PER_NUMBER = 0.01
JUDGE = RecognizerInfo("sface", held_out=False, threshold=0.3, least_alike=-0.1)


def check_with(similarity, views=MIN_JUDGED, recognizers=(JUDGE,), reference="render", **fields):
    names = [recognizer.name for recognizer in recognizers]
    scores = ViewScores(dict.fromkeys(names, np.array([0.9])), dict.fromkeys(names, np.array([similarity])))
    labels = [ViewLabel.by_angles(number / 100, 0) for number in range(views)]
    return Check(STANDARD, labels, [scores] * views, recognizers, reference, **fields)


class Script:
    """Each stand-in changes all colours by its number, so a file tells which one it holds."""

    def __init__(self, original, folder):
        self.original = original
        self.output = folder / "out" / "masked.ply"
        self.unprotected = folder / "out" / "masked.unprotected.ply"
        self.while_verifying = lambda: None
        self.similarities = {}  # by stand-in; an exception is raised in its check
        self.inputs = []
        self.at_output = []  # while each optimiser ran
        self.takes_stand_in = True

    @property
    def tried(self):
        return [inputs.stand_in for inputs in self.inputs]

    def find_mask(self, inputs):
        self.inputs.append(inputs)
        self.at_output.append(self.output.read_bytes() if self.output.exists() else None)
        inputs.progress("Masking", 1, 1)
        logging.getLogger("aegis.masking.perceptual").warning(f"About stand-in {inputs.stand_in}.")
        avatar = inputs.subject.avatar
        return Mask.from_dc_change(avatar, np.full_like(avatar.gaussians.dc, CHANGE_PER_NUMBER * inputs.stand_in))

    def check(self, origin, views):
        _, mask, *_ = views.drawn_from  # as it was read back from the draft
        similarity = self.similarities[self.stand_in_of(mask.dc)]
        self.while_verifying()
        if isinstance(similarity, BaseException):
            raise similarity
        picture = np.zeros((8, 8, 3), np.uint8)  # for a report
        return check_with(similarity, origin=origin, worst_pair=PicturePair(ViewLabel("worst"), picture, picture))

    def stand_in_of(self, dc):
        return round(float((dc - dc_of(self.original)).mean()) / CHANGE_PER_NUMBER)

    def stand_in_written(self, path=None):
        return self.stand_in_of(dc_of(path or self.output))


def dc_of(path):
    return open_avatar(path).read(FlameFiles()).gaussians.dc


@pytest.fixture(autouse=True)
def _models(test_models, monkeypatch):
    monkeypatch.setenv("AEGIS_MODELS", str(test_models))


@pytest.fixture(scope="module", autouse=True)
def _remembering():
    """Finds the head once for all these tests."""
    with Memory(1 << 30).for_job("tests"):
        yield


@pytest.fixture
def script(sample_ply, tmp_path, monkeypatch):
    script = Script(sample_ply, tmp_path)

    monkeypatch.setattr(methods, "find_mask", script.find_mask)
    monkeypatch.setattr(choice, "takes_stand_in", lambda inputs: script.takes_stand_in)
    monkeypatch.setattr(Verifier, "check", lambda verifier, views: script.check(verifier._origin, views))
    return script


@pytest.fixture
def mask(aegis, script):
    def run(similarities, *options):
        script.similarities = dict(enumerate(similarities, 1))
        return aegis("mask", script.original, "-o", script.output, "--device", "cpu", *options)

    return run


def test_it_stops_at_the_first_pass_and_says_how_many_tries_that_took(mask, script):
    result = mask([LEAK, PASS, PASS])
    assert (result.status, script.tried, script.stand_in_written()) == (0, [1, 2], 2)
    assert "took 2 tries" in result.out
    assert "Masking, try 2 of 3" in result.err


def test_without_a_pass_the_file_the_verdict_the_report_and_the_warnings_are_the_best_trys(mask, script, tmp_path):
    result = mask([LEAK, NEAR_MISS, LEAST_ALIKE], "--json", "--report", tmp_path / "report.html")
    assert (result.status, script.tried, script.stand_in_written(script.unprotected)) == (3, [1, 2, 3], 2)
    assert (result.json()["output"], script.output.exists()) == (str(script.unprotected), False)
    for document in (result.json(), json.loads((tmp_path / "report.json").read_text())):
        assert (document["tries"], document["stand_in"]) == (3, 2)
        assert document["recognizers"][0]["highest_after"] == NEAR_MISS
    assert "took 3 tries" in (tmp_path / "report.html").read_text()
    assert [line for line in result.err.splitlines() if "About stand-in" in line] == ["About stand-in 2."]
    assert open_avatar(script.unprotected).mark.names == ["sface"]
    assert is_known_mask(dc_of(script.unprotected))


def test_a_try_that_only_a_search_fails_is_better_than_one_that_fails_in_every_view():
    below, found = check_with(PASS), check_with(LEAK)
    labels, views = [*below.labels, ViewLabel("found", searched=True)], [*below.views, found.views[0]]
    checks = [check_with(NEAR_MISS), replace(below, labels=labels, views=views)]
    best, taken = best_try(lambda index: (None, checks[index]), 2, [])
    assert (best.index, taken) == (1, 2)


def test_the_option_limits_the_tries(mask, script):
    assert mask([LEAK, LEAK, PASS], "--tries", 2).status == 3
    assert script.tried == [1, 2]


def test_a_waived_criterion_asks_for_no_retry(mask, script):
    assert mask([LEAST_ALIKE, PASS], "--allow-least-alike").status == 0
    assert script.tried == [1]


def test_a_chosen_face_is_never_replaced_and_leaves_no_trace_of_the_choice(mask, script):
    mask([LEAK, PASS])
    automatic = script.output.read_bytes()
    script.inputs.clear()
    document = mask([PASS, LEAK, PASS], "--stand-in", 2, "--json").json()
    assert (document["status"], document["tries"], document["stand_in"]) == ("not_protected", 1, 2)
    assert document["next_step"]["options"] == {"stand_in": None}
    assert (script.tried, script.unprotected.read_bytes()) == ([2], automatic)


def test_a_face_that_was_chosen_on_another_format_comes_with_a_warning(mask, script, monkeypatch):
    monkeypatch.setattr(script, "stand_in_of", lambda dc: 1)
    assert "another face than its preview" not in mask([PASS], "--stand-in", 1).err
    script.output = script.output.with_suffix(".spz")
    assert "another face than its preview" in mask([PASS], "--stand-in", 1).err


def test_an_earlier_mask_is_never_replaced_by_another_face(mask, script, tmp_path):
    mask([LEAK], "--tries", 1)
    earlier = script.unprotected.rename(tmp_path / "earlier.ply")
    document = mask([LEAK, PASS], "--start-from", earlier, "--json").json()
    assert (document["status"], document["tries"], document["stand_in"]) == ("not_protected", 1, None)


def test_an_avatar_that_takes_no_stand_in_gets_one_try_and_no_choice(mask, script):
    script.takes_stand_in = False
    document = mask([LEAK, PASS], "--json").json()
    assert (document["tries"], document["stand_in"]) == (1, None)
    with refused_input(Code.NO_STAND_IN):
        api.mask(script.original, script.output, stand_in=2)
    with refused_input(Code.NO_STAND_IN):
        api.stand_ins(script.original, script.output.with_suffix(".png"))


def test_cancelling_a_later_try_leaves_no_file(mask, script):
    assert mask([LEAK, KeyboardInterrupt()]).status == 130
    assert script.at_output == [None, None]
    assert not script.output.parent.exists()


def test_cancelling_a_later_try_leaves_the_file_that_was_there(mask, script):
    script.output.parent.mkdir()
    script.output.write_bytes(b"earlier")
    os.utime(script.output, (1e9, 1e9))
    assert mask([LEAK, KeyboardInterrupt()]).status == 130
    assert script.at_output == [b"earlier"] * 2
    assert (script.output.read_bytes(), script.output.stat().st_mtime) == (b"earlier", 1e9)


def test_nothing_is_at_the_output_before_its_verdict(mask, script):
    seen = []
    script.while_verifying = lambda: seen.append(script.output.parent.exists())
    assert (mask([LEAK, PASS]).status, seen) == (0, [False, False])


def test_a_leak_never_replaces_the_mask_that_it_starts_from_and_a_pass_may(mask, script):
    mask([LEAK, PASS])
    assert mask([LEAK], "--start-from", script.output).status == 3
    assert (script.stand_in_written(), script.stand_in_written(script.unprotected)) == (2, 1)
    again = mask([LEAK], "--start-from", script.unprotected, "--json").json()
    assert again["output"] == str(script.output.with_name("masked.2.unprotected.ply"))
    assert (mask([PASS], "--start-from", script.output).status, script.stand_in_written()) == (0, 1)


def test_a_run_judges_its_own_file_whatever_another_writes_to_the_output(mask, script):
    def other_run():
        script.output.parent.mkdir(exist_ok=True)
        script.output.write_bytes(script.original.read_bytes())

    script.while_verifying = other_run
    assert (mask([PASS]).status, script.stand_in_written()) == (0, 1)


def test_a_failure_replaces_only_an_earlier_mask_of_its_avatar(mask, script):
    script.output.parent.mkdir()
    script.unprotected.write_bytes(script.original.read_bytes())
    for _ in range(2):
        mask([LEAK], "--tries", 1)
    assert sorted(path.name for path in script.output.parent.iterdir()) == [
        "masked.2.unprotected.ply",
        script.unprotected.name,
    ]
    assert script.unprotected.read_bytes() == script.original.read_bytes()


@pytest.mark.parametrize("name", ["notes.json", "notes.html"])
def test_a_report_replaces_only_a_report(mask, script, tmp_path, name):
    (tmp_path / name).write_text("{}")
    result = mask([PASS], "--report", tmp_path / "notes.html")
    assert (result.status, script.tried, (tmp_path / name).read_text()) == (2, [], "{}")


def test_names_are_left_out_unless_they_are_to_be_kept(mask, script, tmp_path):
    named = script.original.read_bytes().replace(b"element vertex", b"comment Jane Doe\nelement vertex", 1)
    script.original = tmp_path / "Jane Doe.ply"
    script.original.write_bytes(named)
    mask([PASS])
    assert b"Jane Doe" not in script.output.read_bytes()
    mask([PASS], "--keep-names")
    assert b"comment Jane Doe" in script.output.read_bytes()


def test_a_gpus_fault_is_told_whichever_try_is_kept_and_later_ones_take_the_cpu(mask, script, monkeypatch):
    def failing(inputs):
        if inputs.device.is_gpu:
            logging.getLogger("aegis.masking.gpu.gpu_fallback").warning("The GPU has failed.")
            parallel.GPU_HAS_FAILED.set()
        return script.find_mask(inputs)

    on_cpu = masking._inputs
    monkeypatch.setattr(masking, "_inputs", lambda *given: replace(on_cpu(*given), device=ON_CUDA_SPARSE))
    monkeypatch.setattr(methods, "find_mask", failing)
    try:
        assert "The GPU has failed." in mask([LEAK, PASS]).err
    finally:
        parallel.GPU_HAS_FAILED.clear()
    assert [inputs.device for inputs in script.inputs] == [ON_CUDA_SPARSE, ON_CPU]


LOST_FACE = replace(check_with(PASS).views[0], masked={}, face_lost=True)
WITHOUT_THRESHOLD = RecognizerInfo("other", held_out=True, threshold=None)


@pytest.mark.parametrize(
    ("check", "expected"),
    [
        (check_with(PASS), False),
        (check_with(LEAK), True),
        (check_with(LEAST_ALIKE), True),
        (check_with(PASS, mean_similarities={"sface": LEAK}), True),
        (replace(check_with(PASS, views=MIN_JUDGED + 1), views=[*check_with(PASS).views, LOST_FACE]), True),
        (check_with(LEAK, extras=[Extra.nameless("a second head", "unmasked")]), False),
        (check_with(LEAK, reference="masked_render"), False),
        (check_with(LEAK, views=3), False),
        (check_with(LEAK, recognizers=[WITHOUT_THRESHOLD]), False),
    ],
)
def test_it_retries_only_where_another_face_can_bring_a_pass(check, expected):
    assert another_stand_in_may_pass(check) == expected


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ({"tries": 0}, Code.INVALID_VALUE),
        ({"stand_in": 0}, Code.INVALID_VALUE),
        ({"stand_in": 1, "method": "pgd"}, Code.CONFLICTING_OPTIONS),
        ({"stand_in": 1, "start_from": "earlier.ply"}, Code.CONFLICTING_OPTIONS),
    ],
)
def test_options_that_make_no_sense_are_refused(settings, code):
    with refused_input(code):
        MaskSettings(**settings)


def test_the_sheet_shows_each_stand_in_in_its_place_and_runs_no_optimiser(aegis, script, tmp_path, monkeypatch):
    def darker_with_each(inputs, numbers):
        assert (inputs.seed, inputs.epsilon, inputs.allowed.all()) == (5, 0.7, False)
        avatar = inputs.subject.avatar
        return [Mask.from_dc_change(avatar, np.full_like(avatar.gaussians.dc, -0.2 * number)) for number in numbers]

    monkeypatch.setattr(choice, "stand_in_masks", darker_with_each)
    options = "--count", 4, "--seed", 5, "--epsilon", 0.7, "--region", "nose"
    result = aegis("stand-ins", script.original, "-o", tmp_path / "sheet.png", *options)
    assert (result.status, script.tried, "not protected yet" in result.out) == (0, [], True)
    sheet = np.asarray(Image.open(tmp_path / "sheet.png"))
    height, width, _ = sheet.shape
    *faces, gap, _ = [sheet[height * row // 4, width * column // 6].mean() for row in (1, 3) for column in (1, 3, 5)]
    assert faces == sorted(set(faces), reverse=True)
    assert (width, gap) == (3 * 512, 255)


@pytest.mark.parametrize(
    ("name", "keywords", "code"), [("a.jpg", {}, Code.WRONG_SUFFIX), ("a.png", {"count": 0}, Code.INVALID_VALUE)]
)
def test_a_sheet_that_cannot_be_made_is_refused(sample_ply, tmp_path, name, keywords, code):
    with refused_input(code):
        api.stand_ins(sample_ply, tmp_path / name, **keywords)
