"""Takes the view-dependent colours out of an avatar, once a mask has found that they show its owner."""

import numpy as np

from ...client.job import Array
from ..data import attributes, blob_store
from .avatar import SOURCE, Avatar


def fold(avatar: Avatar, colours: Array, source: Array) -> None:  # (N, 3), (bytes,) uint8
    """Takes the unmasked colours that look the same from the front, and the source without harmonics."""
    mesh = avatar.mesh
    for number in range(attributes.sh_count(mesh)):
        avatar.write(attributes.sh(number), "FLOAT_VECTOR", np.zeros_like(colours))
    for name in (attributes.ORIGINAL, attributes.COLOUR):
        avatar.write(name, "FLOAT_VECTOR", colours)
    mesh[SOURCE] = blob_store.of_bytes(f"{mesh.name} source", source.tobytes())
