"""A hash of a value's whole contents, by which memory.py tells whether it has seen the value before."""

import hashlib
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from pathlib import PurePath

import numpy as np

from aegis.core.types import Array

# Every pose of an avatar shares its large arrays, such as the SH coefficients, and nothing changes them in place. So
# each is hashed only once.
_LARGE_BYTES = 2 << 20
_large_arrays: dict[int, bytes] = {}  # by id, for as long as the array lives


def digest(value: object) -> bytes:
    """Takes numbers, text, paths, arrays, and tuples, lists, mappings, dataclasses and pydantic models of them.

    Any other object must have a `fingerprint`: a value that stands for all of its behaviour.
    """
    return hashlib.sha256(b"".join(_parts(value))).digest()


def _parts(value: object) -> Iterator[bytes]:
    """Each part says its type and its length, so two different values never give the same bytes."""
    yield f"{type(value).__qualname__}(".encode()
    fingerprint = getattr(value, "fingerprint", None)  # read only once, since it may hash large files
    if fingerprint is not None:
        yield from _parts(fingerprint)
    elif value is None or isinstance(value, int | float | str | PurePath | np.generic):
        yield ascii(value).encode()
    elif isinstance(value, bytes):
        yield hashlib.sha256(value).digest()
    elif isinstance(value, np.ndarray):
        yield _digest_array(value)
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _parts(item)
    elif isinstance(value, Mapping):
        yield from _parts(list(value.items()))
    elif is_dataclass(value):
        yield from _parts([getattr(value, field.name) for field in fields(value)])
    elif hasattr(value, "model_dump"):  # a pydantic model, whose library is slow to import
        yield from _parts(value.model_dump())
    else:
        raise TypeError(f"A {type(value).__qualname__} has no fingerprint.")
    yield b")"


def _digest_array(array: Array) -> bytes:
    if known := _large_arrays.get(id(array)):
        return known
    if array.dtype.hasobject:
        raise TypeError("An array of objects has no fingerprint.")
    hashed = hashlib.sha256(f"{array.dtype.str} {array.shape}".encode())
    hashed.update(np.ascontiguousarray(array).ravel().view(np.uint8).data)
    if array.nbytes >= _LARGE_BYTES:
        _large_arrays[id(array)] = hashed.digest()
        weakref.finalize(array, _large_arrays.pop, id(array), None)
    return hashed.digest()
