"""What the panel says before a button can fail."""

import time
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

from addon.blender_helpers import addon, bpy


@pytest.fixture(autouse=True)
def _no_earlier_answer(job_folders):
    yield
    addon().operators.models.stop()


def missing():
    """The texts and the buttons at the top of the panel, once the backend has answered."""
    models, layout = addon().operators.models, MagicMock()
    region, area = SimpleNamespace(width=9999), SimpleNamespace(type="VIEW_3D")
    context = SimpleNamespace(region=region, area=area, preferences=bpy.context.preferences)
    while addon().ui.readiness.has_backend() and models.status().question and models._poll():
        time.sleep(0.01)
    addon().ui.readiness.draw_missing(layout, context, None)
    texts = [call.kwargs["text"] for call in layout.mock_calls if call[0].endswith("label")]
    return " ".join(texts), [call.args[0] for call in layout.mock_calls if call[0].endswith("operator")]


def test_each_missing_thing_comes_with_its_button(warm_backend, test_models, tmp_path, monkeypatch):
    text, buttons = missing()
    assert text == "The face models are not downloaded yet, and online access is off."
    assert buttons == ["extensions.userpref_allow_online", "preferences.addon_show"]
    assert not addon().ui.readiness.has_models()
    with pytest.raises(RuntimeError, match="online access is off") as error:
        bpy.ops.aegis.fetch_models()
    assert "Models Folder" in str(error.value)
    assert not any(word in str(error.value) for word in ("docs/", " --", "build.py", "AEGIS_"))

    monkeypatch.setenv("AEGIS_MODELS", str(tmp_path))
    assert missing()[0] == f"{tmp_path} is not a model folder: it holds no models.toml."
    monkeypatch.setenv("AEGIS_MODELS", str(test_models))
    assert (missing(), addon().ui.readiness.has_models()) == (("", []), True)

    monkeypatch.delenv("AEGIS_PYTHON")
    text, buttons = missing()
    assert "backend, which is not installed yet" in text and "aegis.install_backend" in buttons


def test_a_click_gets_an_error_in_lines_and_a_script_in_one(monkeypatch):
    text, clicked, scripted = "word " * 40, MagicMock(), MagicMock(in_background=False)
    scripted.options.is_invoke = False
    monkeypatch.setattr(addon().messages, "bpy", SimpleNamespace(app=SimpleNamespace(background=False)))
    for operator in (clicked, scripted):
        addon().messages.report_error(operator, text)
    assert [len(caller.report.call_args.args[1].splitlines()) for caller in (clicked, scripted)] == [3, 1]
