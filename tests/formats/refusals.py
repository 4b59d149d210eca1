"""Checks that input is refused for the intended reason."""

from contextlib import contextmanager

import pytest

from aegis.core.errors import InputError


@contextmanager
def refused(code, wording=None):
    """Expects an InputError with this code.

    `wording` is a pattern. Give it where the message must name something, or where the code fits other refusals too.
    """
    with pytest.raises(InputError, match=wording) as caught:
        yield caught
    assert caught.value.code == code, caught.value
