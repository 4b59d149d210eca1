"""Fixtures for all tests. The add-on's also run where the backend is not installed, so this imports none of it."""

import json
import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest

from tools.model_copies import fetch_model_copies

BACKEND_PYTHON = os.environ.setdefault("AEGIS_PYTHON", sys.executable)

collect_ignore = [] if find_spec("bpy") else ["addon"]  # build.py runs those in an environment of their own


def pytest_configure(config):
    if "AEGIS_TEST_NETWORK_CACHE" not in os.environ:  # xdist's workers inherit it
        folder = tempfile.TemporaryDirectory(prefix="aegis-networks-")
        os.environ["AEGIS_TEST_NETWORK_CACHE"] = folder.name
        config.add_cleanup(folder.cleanup)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs CUDA")
    if item.get_closest_marker("repeat") and not os.environ.get("AEGIS_TEST_ALL"):
        pytest.skip("a slow repeat, which AEGIS_TEST_ALL=1 runs")


@pytest.fixture(scope="session", autouse=True)
def _own_settings(tmp_path_factory):
    """Keeps the developer's models, FLAME files and download cache out of the tests."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("AEGIS_MODELS", "AEGIS_FLAME", "AEGIS_FLAME_MASKS"):
            patch.delenv(name, raising=False)
        patch.setenv("AEGIS_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("AEGIS_INSTALL_FOLDER", str(tmp_path_factory.mktemp("backend")))
        yield


@pytest.fixture(scope="module", autouse=True)
def _cached_networks(request):
    """For the tests that run the whole pipeline. Those of the networks themselves get none."""
    with pytest.MonkeyPatch.context() as patch:
        if request.path.parent.name in ("cli", "verification", "released", "research"):
            import network_cache

            network_cache.install(patch.setattr)
        yield


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "avatars").is_dir():
        pytest.skip("needs the real avatars and models in ../shared")
    return folder


@pytest.fixture(scope="session")
def test_models():
    return fetch_model_copies()


@pytest.fixture(scope="session")
def sample_ply(tmp_path_factory):
    path = tmp_path_factory.mktemp("sample") / "sample.ply"
    subprocess.run([BACKEND_PYTHON, Path(__file__).with_name("egg_head.py"), path], check=True)
    return path


@pytest.fixture(scope="session")
def synthetic_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("synthetic")
    subprocess.run([BACKEND_PYTHON, Path(__file__).with_name("synthetic.py"), folder], check=True)
    return folder


@pytest.fixture
def aegis(capsys):
    """Runs the command in this process. A test may set `aegis.sizes`, to save time."""
    from aegis.cli.main import main
    from aegis.core.sizes import FULL_SIZES

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments], run.sizes)
        except SystemExit as usage_error:
            status = usage_error.code
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err, json=lambda: json.loads(out))

    run.sizes = FULL_SIZES
    return run
