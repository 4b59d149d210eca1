"""The point attributes of an avatar's mesh."""

import zlib

import bpy
import numpy as np

from ...client.job import Array

# Centre, rotation and scale are in the frame of the triangle or vertex that the Gaussian is bound to, if any.
OFFSET = "aegis_offset"
ROTATION = "aegis_rotation"
SCALE = "aegis_scale"
OPACITY = "aegis_opacity"
COLOUR = "aegis_colour"  # as the file stores it; masked, once there is a mask
ORIGINAL = "aegis_original"  # the only copy of the unmasked colours
ROW = "aegis_row"  # the Gaussian's index in the file; points may be deleted or reordered
ANCHOR = "aegis_anchor"  # the triangle or vertex
REST = "aegis_rest"  # the centre at rest in the file's axes, once there is a crop; editing the points leaves it
PAINTED = "aegis_painted"  # where the mask may act
RGB = "aegis_rgb"  # on the posed mesh only: the base colour to show
SHOWS_ORIGINAL = "aegis_shows_original"  # on the posed mesh only: whether it has the shape from before reshaping
MOVEMENT = "aegis_movement"  # how far reshaping moved each Gaussian, in mm

# What reshaping changes, with its type and its name in a job's result, and where its original values are kept.
SHAPE = ((OFFSET, "FLOAT_VECTOR", "offsets"), (ROTATION, "QUATERNION", "quats"), (SCALE, "FLOAT_VECTOR", "scales"))
ORIGINAL_SHAPE = {OFFSET: "aegis_original_offset", ROTATION: "aegis_original_rotation", SCALE: "aegis_original_scale"}

INFLUENCES = 4  # the most joints that move one Gaussian

# A type's property name, array type and width.
_LAYOUTS: dict[str, tuple[str, type, tuple[int, ...]]] = {
    "BOOLEAN": ("value", np.bool_, ()),
    "INT": ("value", np.int32, ()),
    "FLOAT": ("value", np.float32, ()),
    "FLOAT_VECTOR": ("vector", np.float32, (3,)),
    "QUATERNION": ("value", np.float32, (4,)),
}


def sh(number: int) -> str:
    return f"aegis_sh_{number}"


def probe(influence: int) -> str:
    """The first of the rig mesh's three probe vertices on a joint that moves this Gaussian."""
    return f"aegis_probe_{influence}"


def weight(influence: int) -> str:
    return f"aegis_weight_{influence}"


def sh_count(mesh: bpy.types.Mesh) -> int:
    return sum(sh(number) in mesh.attributes for number in range(24))


def extent(points: Array) -> float:  # (N, 3)
    """The longest side of the points' bounding box, without outliers."""
    sample = points[:: len(points) // 10_000 + 1]
    corners = np.percentile(sample, [0.5, 99.5], axis=0)  # (2, 3)
    return float(np.ptp(corners, axis=0).max())


def read(mesh: bpy.types.Mesh, name: str) -> Array:  # (N,), (N, 3) or (N, 4)
    attribute = mesh.attributes[name]
    key, dtype, width = _LAYOUTS[attribute.data_type]
    values: Array = np.empty((len(attribute.data), *width), dtype)
    attribute.data.foreach_get(key, values.ravel())
    return values


def checksum(mesh: bpy.types.Mesh, name: str) -> int:
    return zlib.crc32(read(mesh, name).data) if name in mesh.attributes else 0


def write(mesh: bpy.types.Mesh, name: str, data_type: str, values: Array) -> None:
    key, dtype, _ = _LAYOUTS[data_type]
    attribute = mesh.attributes.get(name) or mesh.attributes.new(name, data_type, "POINT")
    attribute.data.foreach_set(key, np.ascontiguousarray(values, dtype).ravel())
    mesh.update_tag()


def remove(mesh: bpy.types.Mesh, *names: str) -> None:
    """Removes those of the attributes that the mesh has."""
    for name in names:
        if name in mesh.attributes:
            mesh.attributes.remove(mesh.attributes[name])
