import shutil
from pathlib import Path

import pytest


@pytest.fixture
def released(tmp_path, test_models, monkeypatch):
    """A copy of what 0.2.0 wrote, as the working folder. Its avatar and photos are made from the sample head's."""
    folder = shutil.copytree(Path(__file__).with_name("0.2.0"), tmp_path / "0.2.0")
    (folder / "avatars").mkdir()
    shutil.copy(folder / "head.spz", folder / "avatars")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("AEGIS_CACHE", str(folder / "cache"))
    monkeypatch.setenv("AEGIS_MODELS", str(test_models))
    return folder


@pytest.fixture
def batch_of_0_3_0(released):
    """A copy of what `aegis batch avatars` of 0.3.0 wrote in that working folder, with its default settings."""
    return shutil.copytree(Path(__file__).with_name("0.3.0") / "batch", released / "batch-0.3.0")
