import pytest

from aegis.core.types import no_progress
from aegis.recognition.models import load_models
from aegis.verification.owner import Owner
from aegis.verification.verifier import Verifier
from verification.studio import Studio, with_threshold


@pytest.fixture(scope="module")
def studio(shared):
    return Studio(shared, shared / "models")


@pytest.fixture(scope="module")
def strict_verifier(studio):
    """A threshold this strict makes one recognizer match strangers, and not the mask that was made against it."""
    models = with_threshold(load_models(studio.settings), "mobilefacenet", 0.0)
    return Verifier(models, Owner("render", [studio.session.frontal]), no_progress)
