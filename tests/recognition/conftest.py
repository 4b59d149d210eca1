import numpy as np
import pytest

from aegis.recognition.catalogue.store import ModelStore
from aegis.render.camera import facing_camera
from aegis.render.raster import render_image
from egg_head import egg_head


@pytest.fixture(scope="session")
def sample_camera():
    return facing_camera(np.array([0, 1.6, 0]), np.eye(3), distance=1.0, field_of_view=0.35, size=448)


@pytest.fixture(scope="session")
def sample_image(sample_camera):
    return render_image(egg_head(), sample_camera)


@pytest.fixture
def store_with(request):
    """The store that holds a model. Only YuNet and SFace are to be had without ../shared."""

    def store(name):
        if name in ("yunet", "sface"):
            return ModelStore(request.getfixturevalue("test_models"))
        return ModelStore(request.getfixturevalue("shared") / "models")

    return store


@pytest.fixture
def folder_store(tmp_path):
    """The store of `tmp_path`, with this text as its models.toml."""

    def store(text, **options):
        (tmp_path / "models.toml").write_text(text, encoding="utf-8")
        return ModelStore(tmp_path, **options)

    return store


@pytest.fixture
def backward_steps():
    """The names of the operators that a tensor's gradient passes through, as one text."""

    def names(tensor):
        seen, waiting = set(), [tensor.grad_fn]
        while waiting:
            if (step := waiting.pop()) and step not in seen:
                seen.add(step)
                waiting += [earlier for earlier, _ in step.next_functions]
        return " ".join(step.name() for step in seen)

    return names
