import pytest

from aegis.formats.avatar_file import FlameFiles
from aegis.formats.registry import open_avatar
from aegis.jobs.settings import CheckSettings, MaskSettings
from aegis.jobs.workbench import AvatarSession
from aegis.masking import identity_loss
from aegis.recognition.detectors import load_detector
from aegis.recognition.store import ModelStore
from synthetic import write_lam


@pytest.fixture(scope="session")
def detector(test_models):
    return load_detector(ModelStore(test_models), "yunet")


@pytest.fixture(scope="session")
def bench(test_models, tmp_path_factory):
    path = tmp_path_factory.mktemp("lam") / "lam.zip"
    write_lam(path)
    return AvatarSession(open_avatar(path).read(FlameFiles()), CheckSettings(models=test_models))


@pytest.fixture(scope="session")
def protected(bench):
    """The avatar after a short run of the default method."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(identity_loss, "POOL_SIZE", 24)
        return bench.subject.avatar.with_colours(bench.mask(MaskSettings(steps=50)))
