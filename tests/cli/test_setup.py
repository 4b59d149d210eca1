import re
import shutil

from aegis.cli.parser import build_parser
from released import surface


def test_help_leads_with_the_everyday_commands_and_lists_research_apart(aegis):
    paragraphs = [text for text in aegis("--help").out.split("\n\n") if re.search(r"^  \w", text, re.MULTILINE)]
    groups = {re.split("[ ,:]", text)[0]: re.findall(r"^  (\S+)", text, re.MULTILINE) for text in paragraphs}
    assert list(groups) == ["everyday", "set-up", "research"]
    assert groups["everyday"][:4] == ["mask", "verify", "preview", "batch"]
    assert groups["research"] == ["calibrate", "evaluate", "study", "compare"]
    assert sorted(name for names in groups.values() for name in names) == sorted(surface.flags(build_parser()))
    assert aegis("mask", "--help").out.startswith("usage: aegis mask [-h]")
    assert "required: COMMAND" in aegis().err


def test_the_default_models_allow_commercial_use(aegis):
    models = aegis("models", "--json").json()["models"]
    defaults = [model for model in models if model["default"]]
    assert {model["name"] for model in defaults} == {"yunet", "mediapipe", "sface", "intel", "auraface"}
    assert all(model["commercial"] for model in defaults)


def test_sfaces_licence_is_shown_with_its_caveat(aegis):
    (model,) = aegis("models", "list", "sface", "--json").json()["models"]
    assert model["licence"] == "Apache-2.0" and "training data" in model["licence_caveat"]
    assert f"Apache-2.0, but {model['licence_caveat']}" in aegis("models", "list", "sface").out


def test_fetching_a_folders_models_needs_no_download(aegis, test_models):
    models = aegis("models", "fetch", "--models", test_models, "--json").json()["models"]
    assert {model["name"]: model["present"] for model in models} == {"yunet": True, "mediapipe": True, "sface": True}


def test_doctor_passes_a_working_setup_and_names_a_damaged_model(aegis, test_models, tmp_path):
    assert aegis("doctor", "--models", test_models).status == 0
    folder = shutil.copytree(test_models, tmp_path / "models")
    next(folder.glob("*sface*")).write_bytes(b"not a model")
    (folder / "face_landmark.tflite").write_bytes(b"not a model")
    result = aegis("doctor", "--models", folder, "--json")
    assert result.status == 1
    assert [check["name"] for check in result.json()["checks"] if not check["ok"]] == ["Model mediapipe", "Model sface"]


def test_fetching_reports_a_damaged_model_that_is_already_there(aegis, tmp_path, monkeypatch):
    monkeypatch.setenv("AEGIS_CACHE", str(tmp_path))
    monkeypatch.delenv("AEGIS_MODELS", raising=False)
    (tmp_path / "models").mkdir()
    (tmp_path / "models/face_detection_yunet_2023mar.onnx").write_bytes(b"cut short")
    result = aegis("models", "fetch", "yunet")
    assert result.status != 0 and "is damaged" in result.err
