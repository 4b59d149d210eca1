import copy
from dataclasses import replace

import pytest

from aegis.core import parallel
from aegis.core.settings import CheckSettings, MaskSettings
from aegis.core.sizes import FULL_SIZES
from aegis.masking.methods import find_mask
from aegis.pipeline import avatar_io
from aegis.pipeline.session import AvatarSession
from aegis.recognition.catalogue.store import ModelStore
from aegis.recognition.detection.detectors import load_detector


@pytest.fixture(autouse=True)
def _forget_gpu_faults():
    """The flag belongs to the process, so it would reach every later test."""
    yield
    parallel.GPU_HAS_FAILED.clear()


@pytest.fixture(scope="session")
def detector(test_models):
    return load_detector(ModelStore(test_models), "yunet")


@pytest.fixture(scope="session")
def session(test_models, synthetic_files):
    settings = CheckSettings(models=test_models)
    return AvatarSession(avatar_io.load(synthetic_files / "lam.zip", settings)[1], settings)


@pytest.fixture
def masked(session):
    """Finds a mask for the session's avatar. The keywords are settings."""

    def find(area=None, shots=(), preview=None, **settings):
        return find_mask(replace(session.mask_inputs(MaskSettings(**settings), area), shots=shots, preview=preview))

    return find


@pytest.fixture
def checked(session):
    """Runs the standard check on a mask of the session's avatar."""

    def check(mask, sizes=FULL_SIZES):
        resized = copy.copy(session)
        resized.settings = replace(session.settings, sizes=sizes)
        return session.verifier.check(resized.views_of(mask.apply(session.subject.avatar)))

    return check
