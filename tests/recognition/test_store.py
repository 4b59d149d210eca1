import hashlib

import pytest

from aegis.core.error_codes import Code
from aegis.recognition.catalogue.store import ModelStore
from refusals import refused_input


def recognizer(name="own", **changes):
    settings = {"file": "'a.onnx'", "channels": "'rgb'", "mean": 0, "std": 1} | changes
    return f"[recognizers.{name}]\n" + "".join(f"{key} = {value}\n" for key, value in settings.items() if value != "")


def test_the_defaults_allow_commercial_use_and_every_threshold_is_cited():
    store = ModelStore()
    recognizers = [store.recognizer_spec(name) for name in (*store.models.optimize, *store.models.held_out)]
    defaults = [store.detector_spec(store.models.detector), *recognizers]
    assert all(spec.threshold for spec in recognizers)
    assert all(spec.commercial and spec.sha256 for spec in defaults)
    assert not any(store.recognizer_spec(name).commercial for name in ("arcface", "adaface"))
    assert all(spec.threshold_source for spec in store.models.recognizers.values() if spec.threshold)


def test_aurafaces_threshold_is_its_point_of_one_percent_false_accepts():
    spec = ModelStore().recognizer_spec("auraface")
    assert (spec.threshold, spec.threshold_source.startswith("1% false accepts on LFW")) == (0.219, True)


@pytest.mark.parametrize(
    ("text", "optimize", "held_out"),
    [
        ("", ("sface", "intel"), ("auraface",)),
        ("held_out = []", ("sface", "intel"), ()),
        ("optimize = ['sface', 'auraface']", ("sface", "auraface"), ()),
        (recognizer("a"), ("a",), ()),
        ("held_out = ['sface']", ("intel",), ("sface",)),
        ("held_out = ['b']\n" + recognizer("a") + recognizer("b"), ("a",), ("b",)),
        ("optimize = ['arcface', 'a']\n" + recognizer("a") + recognizer("b"), ("arcface", "a"), ()),
    ],
)
def test_what_a_folder_optimises_on_and_holds_out(folder_store, text, optimize, held_out):
    models = folder_store(text).models
    assert (models.optimize, models.held_out) == (optimize, held_out)


def test_a_folders_model_replaces_the_catalogues_and_its_hash_is_checked(folder_store, tmp_path):
    store = folder_store(recognizer("sface", sha256=repr(hashlib.sha256(b"weights").hexdigest().upper())))
    (tmp_path / "a.onnx").write_bytes(b"weights")
    assert store.fetch("sface", store.recognizer_spec("sface")) == tmp_path / "a.onnx"
    (tmp_path / "a.onnx").write_bytes(b"others")
    with refused_input(Code.DAMAGED, match="Replace it"):
        store.fetch("sface", store.recognizer_spec("sface"))


def test_a_file_saved_by_notepad_is_read(tmp_path):
    (tmp_path / "models.toml").write_text(recognizer(threshold=0.3), encoding="utf-8-sig", newline="\r\n")
    assert ModelStore(tmp_path).recognizer_spec("own").threshold == 0.3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version = 2", "version"),
        ("heldout = ['sface']", "heldout"),
        ("optimize = ['sface']\nheld_out = ['sface']", "sface is in both"),
        (recognizer(treshold=0.3), "recognizers.own.treshold"),
        (recognizer(threshold=36.3), "recognizers.own.threshold"),
        (recognizer(threshold="nan"), "recognizers.own.threshold"),
        (recognizer(channels=""), "recognizers.own.channels: Field required"),
        (recognizer(mean=[1, 2]), "one for each channel"),
        (recognizer(std=0), "std must be positive"),
    ],
)
def test_a_mistake_in_models_toml_is_named(folder_store, text, message):
    with refused_input(Code.INVALID_MODEL_LIST, match=message):
        folder_store(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("held_out = ['sfase']", "no recognizer 'sfase'. Choose from: sface"),
        ("detector = 'mtcnn'", "no detector 'mtcnn'"),
    ],
)
def test_a_misspelt_default_is_named(folder_store, text, message):
    with refused_input(Code.UNKNOWN_NAME, match=message):
        folder_store(text)


def test_a_syntax_error_is_named_with_its_line(folder_store):
    with refused_input(Code.INVALID_MODEL_LIST, match="not TOML.*line 1.*Correct it"):
        folder_store("detector = yunet")


def test_a_folder_without_models_toml_is_refused(tmp_path):
    with refused_input(Code.INVALID_MODEL_LIST, match=r"holds no models\.toml"):
        ModelStore(tmp_path)
