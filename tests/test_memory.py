"""What a worker keeps between jobs, and that keeping it changes no result."""

import copy
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import onnx
import pytest

import aegis
from aegis.core.digest import digest
from aegis.core.memory import Memory, Slot, remembered
from aegis.core.settings import ModelSettings
from aegis.core.sizes import Sizes
from aegis.jobs.protocol import Cancelled
from aegis.recognition import differentiable
from aegis.recognition.catalogue.store import ModelStore
from aegis.recognition.models import load_models
from aegis.recognition.recognizers import load_recognizer
from aegis.recognition.thresholds import SavedThreshold, save_threshold, threshold_path

BLOCK_BYTES = 100
LARGE = 1 << 20  # float32 values, in an array whose hash is kept


@dataclass(frozen=True)
class Point:
    x: object
    y: object


class Extent(Point):
    """Another type with the same fields."""


@pytest.fixture
def memory():
    return Memory(most_bytes=1 << 30)


def different_values():
    grid = np.arange(6, dtype=np.int32).reshape(2, 3)
    zeros = np.zeros(4, np.int32)
    scalars = [None, 0, False, 0.0, -0.0, 1e-300, np.float32(0), "", "0", b"0", Path("0"), "None"]
    arrays = [zeros, zeros.view(np.float32), zeros.view(np.int64), zeros.reshape(2, 2), zeros[:3], zeros[:0]]
    layouts = [grid, grid.T, grid.reshape(3, 2), grid[:, ::-1]]
    nestings = [(), [], ((),), (1, 2), (2, 1), [1, 2], (12,), ((1,), 2), (1, (2,)), ((1, 2),), ("a", "b"), ("ab", "")]
    mappings = [{}, {"x": 1}, {"y": 1}, {"x": 2}, {"x": {"x": 1}}, [("x", 1)]]
    records = [Point(1, 2), Point(0, 2), Point(1, 0), Point(2, 1), Extent(1, 2), Point(grid, 2), Point(grid + 1, 2)]
    models = [SavedThreshold(threshold=threshold, source=source) for threshold in (0.1, 0.2) for source in "ab"]
    objects = [SimpleNamespace(fingerprint=1), SimpleNamespace(fingerprint=2)]
    return [*scalars, *arrays, *layouts, *nestings, *mappings, *records, *models, *objects]


def test_different_values_have_different_digests():
    seen = {}
    for value in different_values():
        assert digest(value) not in seen, f"{value!r} is taken for {seen[digest(value)]!r}"
        seen[digest(value)] = value


def test_equal_copies_have_the_same_digest():
    for value in different_values():
        assert digest(copy.deepcopy(value)) == digest(value), value
    grid = np.arange(6).reshape(2, 3)
    assert digest(np.asfortranarray(grid)) == digest(grid)


@pytest.mark.parametrize("length", [5, LARGE])
def test_every_element_of_an_array_counts(length):
    def digest_with_one_at(place):  # each array is freed, so the next may get its id
        values = np.zeros(length, np.float32)
        values[place] = 1
        return digest(values)

    assert len({digest_with_one_at(place) for place in (0, 1, length // 2, -2, -1)}) == 5
    assert digest_with_one_at(1) == digest_with_one_at(1)


@pytest.mark.parametrize("value", [object(), print, {1}, [Point(1, object())], np.array([None])])
def test_an_object_without_a_fingerprint_is_refused(value):
    with pytest.raises(TypeError, match="no fingerprint"):
        digest(value)


def run_job(memory, kind, names, is_cancelled=False):
    """A job that needs a block of bytes for each name. Returns the names of those that it had to make."""
    made = []

    @remembered
    def block(name):
        made.append(name)
        return Point({"values": [np.zeros(BLOCK_BYTES, np.uint8)]}, name)

    with suppress(Cancelled), memory.for_job(kind):
        assert [block(name).y for name in names] == list(names)
        if is_cancelled:
            raise Cancelled
    return "".join(made)


def test_outside_a_job_nothing_is_kept_or_hashed(memory):
    @remembered
    def in_a_list(value):
        return [value]

    with memory.for_job("mask"):
        kept = in_a_list(1)
        assert in_a_list(1) is kept
    assert in_a_list(1) is not kept
    assert in_a_list(1) is not in_a_list(1)
    assert in_a_list(print) == [print]  # which has no fingerprint


def test_a_result_belongs_to_its_function_and_all_its_arguments(memory):
    @remembered
    def add(first, second):
        return first + second

    @remembered
    def multiply(first, second):
        return first * second

    with memory.for_job("mask"):
        assert [add(2, 3), add(2, 4), multiply(2, 3), add(2, second=5), add(2, second=6)] == [5, 6, 6, 7, 8]


def test_what_the_latest_job_of_each_kind_used_is_kept_and_the_rest_dropped(memory):
    assert run_job(memory, "mask", "abca") == "abc"
    assert run_job(memory, "verify", "bd") == "d"
    assert run_job(memory, "mask", "ae") == "e"
    assert memory.size == 4 * BLOCK_BYTES
    assert run_job(memory, "export", "abcde") == "c"


def test_cancelled_jobs_lose_nothing_and_do_not_pile_up(memory):
    run_job(memory, "mask", "ab")
    for name in "cdefgh":
        run_job(memory, "mask", name, is_cancelled=True)
        assert memory.size == 3 * BLOCK_BYTES
    assert run_job(memory, "mask", "abgh") == "g"

    run_job(memory, "mask", "i", is_cancelled=True)
    run_job(memory, "mask", "a")
    assert memory.size == BLOCK_BYTES


def test_a_full_memory_keeps_the_first_results_and_makes_the_others_again():
    memory = Memory(most_bytes=2 * BLOCK_BYTES)
    assert run_job(memory, "mask", "abcd") == "abcd"
    assert memory.size == 2 * BLOCK_BYTES
    assert run_job(memory, "mask", "abcd") == "cd"

    run_job(memory, "mask", "ef")  # its end makes room
    run_job(memory, "mask", "ef")
    assert run_job(memory, "mask", "ef") == ""


def test_a_slot_gives_a_later_job_the_last_value_kept_for_the_same_arguments(memory):
    latest = np.ones(BLOCK_BYTES, np.uint8)
    with memory.for_job("verify"):
        slot = Slot("check", 1)
        assert slot.recall() is None
        slot.keep(np.zeros(3 * BLOCK_BYTES, np.uint8))
        slot.keep(latest)
        assert memory.size == BLOCK_BYTES
    with memory.for_job("report"):
        assert Slot("check", 1).recall() is latest
        assert Slot("check", 2).recall() is None
    assert Slot("check", 1).recall() is None


def test_outside_a_job_a_slot_keeps_and_hashes_nothing():
    slot = Slot(object())
    slot.keep("a check")
    assert slot.recall() is None


def write_recognizer(folder, gains, mean=0, has_external_data=False):
    """Its embedding is the mean of each channel, times that channel's gain."""
    body = "m = GlobalAveragePool(x) f = Flatten(m) y = Mul(f, gains)"
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : 17]> tiny (float[N,3,16,16] x) => (float[N,3] y) {{ {body} }}'
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(gains), "gains"))
    folder.mkdir(exist_ok=True)
    onnx.save(model, folder / "tiny.onnx", save_as_external_data=has_external_data, location="data", size_threshold=0)
    entry = f"[recognizers.tiny]\nfile = 'tiny.onnx'\nsize = 16\nchannels = 'rgb'\nmean = {mean}\nstd = 1\n"
    (folder / "models.toml").write_text(entry)


def load_in_a_job(memory, folder):
    """The recognizer, and its embedding of a grey crop."""
    with memory.for_job("verify"):
        recognizer = load_recognizer(ModelStore(folder), "tiny")
        return recognizer, recognizer.embed_unmasked([np.full((16, 16, 3), 100, np.uint8)])[0].tolist()


def test_the_models_are_loaded_once(memory, test_models):
    with memory.for_job("mask"):
        first = load_models(ModelSettings(models=test_models))
    with memory.for_job("verify"):
        second = load_models(ModelSettings(models=test_models))
    assert second.optimised[0] is first.optimised[0]
    assert second.detector is first.detector


@pytest.mark.parametrize("changed", ["tiny.onnx", "data"])
def test_other_weights_under_the_same_name_size_and_time_are_loaded_anew(memory, tmp_path, changed):
    write_recognizer(tmp_path, [1, 0, 0], has_external_data=changed == "data")
    write_recognizer(tmp_path / "other", [0, 1, 0], has_external_data=changed == "data")
    first, embedding = load_in_a_job(memory, tmp_path)
    assert embedding == [1, 0, 0]
    assert load_in_a_job(memory, tmp_path)[0] is first

    before = (tmp_path / changed).stat()
    shutil.copyfile(tmp_path / "other" / changed, tmp_path / changed)
    os.utime(tmp_path / changed, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (tmp_path / changed).stat().st_size == before.st_size
    assert load_in_a_job(memory, tmp_path)[1] == [0, 1, 0]


def test_a_recognizer_with_other_preprocessing_is_loaded_anew(memory, tmp_path):
    write_recognizer(tmp_path, [1, 0, 0], mean=0)
    assert load_in_a_job(memory, tmp_path)[1] == [1, 0, 0]
    write_recognizer(tmp_path, [1, 0, 0], mean=200)
    assert load_in_a_job(memory, tmp_path)[1] == [-1, 0, 0]


def test_a_saved_threshold_applies_from_the_next_job_until_it_is_forgotten(memory, test_models, tmp_path, monkeypatch):
    def sface_in_a_job():
        with memory.for_job("verify"):
            return load_models(ModelSettings(models=test_models)).optimised[0]

    monkeypatch.setenv("AEGIS_CACHE", str(tmp_path))
    listed = sface_in_a_job()
    save_threshold(listed, SavedThreshold(threshold=0.2, source="a test"))
    assert sface_in_a_job().spec.threshold == 0.2
    threshold_path(listed).unlink()
    assert sface_in_a_job() is listed
    assert listed.spec.threshold == 0.363


@pytest.mark.slow
@pytest.mark.parametrize("reshape", [0, pytest.param(6, marks=pytest.mark.repeat)], ids=["colours", "reshaped"])
def test_a_warm_mask_is_the_cold_one_also_after_an_interruption(
    memory, test_models, synthetic_files, tmp_path, monkeypatch, caplog, reshape
):
    sizes = Sizes(pool_views=3, visibility_views=1, fidelity_views=1, check_views=1, search_trials=0)
    options = {"models": test_models, "device": "cpu", "steps": 3, "reshape": reshape, "sizes": sizes}
    options["epsilon"] = 0.05

    def mask(progress=None):
        caplog.clear()
        verdict = aegis.mask(synthetic_files / "lam.zip", tmp_path / "masked.zip", progress=progress, **options)
        masked = aegis.load(verdict.output)
        arrays = [getattr(masked, name).tobytes() for name in ("colours", "means", "quats", "scales")]
        warnings = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
        return SimpleNamespace(arrays=arrays, verdict=verdict.to_json(), warnings=warnings)

    def interrupt(stage, done, total):
        if (stage, done) == ("Masking", 2):
            raise Cancelled

    cold = mask()
    assert cold.warnings  # so small a change falls short of the margin
    assert bool(cold.verdict["movement"]) == bool(reshape)

    new_network = Mock(wraps=differentiable.DifferentiableRecognizer)
    monkeypatch.setattr(differentiable, "DifferentiableRecognizer", new_network)
    with pytest.raises(Cancelled), memory.for_job("mask"):
        mask(interrupt)
    with memory.for_job("mask"):
        after_interruption = mask()
    with memory.for_job("mask"):
        warm = mask()
    assert new_network.call_count == 1
    for found in (after_interruption, warm):
        assert found.warnings == cold.warnings
        assert found.verdict == cold.verdict
        assert found.arrays == cold.arrays
