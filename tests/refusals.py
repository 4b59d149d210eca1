"""Checks that AEGIS refuses something, and with which code."""

from contextlib import contextmanager

import pytest

from aegis.core.errors import AegisError, InputError


@contextmanager
def refused(code, match=None):
    """Expects an error with this code, and yields pytest's record of it. Give `match` where the words are the point."""
    with pytest.raises(AegisError, match=match) as refusal:
        yield refusal
    assert refusal.value.code == code, f"expected {code}, but got {refusal.value.code}: {refusal.value}"


@contextmanager
def refused_input(code, match=None):
    """The same for an error that blames the user's file or option, which gives the command another exit status."""
    with refused(code, match) as refusal:
        yield refusal
    assert isinstance(refusal.value, InputError)
