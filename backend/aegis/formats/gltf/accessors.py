"""The parts of a binary glTF file that rigs and Gaussians need: accessors, the node tree and animation curves."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pygltflib
from scipy.spatial.transform import Rotation, Slerp

from aegis.core.types import Array
from aegis.files.limits import check_unpacked
from aegis.formats.values.numbers import LARGEST

COMPONENTS = {
    pygltflib.BYTE: "i1",
    pygltflib.UNSIGNED_BYTE: "u1",
    pygltflib.SHORT: "<i2",
    pygltflib.UNSIGNED_SHORT: "<u2",
    pygltflib.UNSIGNED_INT: "<u4",
    pygltflib.FLOAT: "<f4",
}
WIDTHS = {pygltflib.SCALAR: 1, pygltflib.VEC2: 2, pygltflib.VEC3: 3, pygltflib.VEC4: 4, pygltflib.MAT4: 16}


class Glb(pygltflib.GLTF2):
    """Made by `Glb.load_from_bytes`. It never follows a URI out of the file."""

    document: dict[str, Any]

    @classmethod
    def from_json(cls, text: str, **options: object) -> "Glb":
        # pygltflib takes 15 s to turn the 18,000 entries of a LAM animation into objects, of which we read 5%.
        glb = cls()
        glb.document = json.loads(text)
        return glb

    def accessor(self, index: int) -> Array:  # (count, width)
        entry = self.document["accessors"][index]
        check_unpacked(f"Accessor {index} of the rig", 8 * entry["count"] * WIDTHS[entry["type"]])
        values = self.stored(entry)
        if not (np.abs(values) < LARGEST).all():
            raise ValueError(f"accessor {index} holds values that are not finite, or are too large")
        return decoded(entry, values)

    def stored(self, entry: Mapping[str, Any]) -> Array:  # (count, width) in the accessor's component type
        count, width, dtype = layout(entry)
        values = np.zeros((count, width), dtype)
        if "bufferView" in entry:
            values[:] = self.view(entry, count, width, dtype)
        if sparse := entry.get("sparse"):
            index_type = np.dtype(COMPONENTS[sparse["indices"]["componentType"]])
            rows = self.view(sparse["indices"], sparse["count"], 1, index_type)[:, 0]
            values[rows] = self.view(sparse["values"], sparse["count"], width, dtype)
        return values

    def view(self, entry: Mapping[str, Any], count: int, width: int, dtype: np.dtype[Any]) -> Array:
        """The entry's values (count, width), in the buffer's own memory."""
        view = self.document["bufferViews"][entry["bufferView"]]
        offset = view.get("byteOffset", 0) + entry.get("byteOffset", 0)
        strides = (view.get("byteStride", width * dtype.itemsize), dtype.itemsize)
        return np.ndarray((count, width), dtype, self.binary_blob(), offset, strides)

    def ancestors(self) -> list[list[int]]:
        """For each node: itself, its parent and so on up to its root."""
        nodes = self.document["nodes"]
        parents = {child: index for index, node in enumerate(nodes) for child in node.get("children", ())}
        ancestors = [[index] for index in range(len(nodes))]
        for chain in ancestors:
            while chain[-1] in parents:
                if parents[chain[-1]] in chain:
                    raise ValueError("its nodes form a cycle")
                chain.append(parents[chain[-1]])
        return ancestors

    def sample(self, sampler: Mapping[str, Any], times: Array, is_rotation: bool) -> Array:  # (T, width)
        keys, values = self.accessor(sampler["input"])[:, 0].astype(np.float64), self.accessor(sampler["output"])
        times = np.clip(times, keys[0], keys[-1])
        interpolation = sampler.get("interpolation", pygltflib.ANIM_LINEAR)
        if interpolation == pygltflib.ANIM_CUBICSPLINE:
            from scipy.interpolate import BPoly  # slow to load, and few clips have splines

            # Each key has a tangent in, a value and a tangent out, which give each span's Bézier points.
            starts, ends, thirds = values[1:-3:3], values[4::3], np.diff(keys)[:, None] / 3
            return BPoly([starts, starts + thirds * values[2:-3:3], ends - thirds * values[3::3], ends], keys)(times)
        if interpolation == pygltflib.ANIM_STEP or len(keys) == 1:
            return values[np.searchsorted(keys, times, side="right") - 1]
        if is_rotation:
            return Slerp(keys, Rotation.from_quat(values))(times).as_quat()
        return np.column_stack([np.interp(times, keys, column) for column in values.T])


def layout(accessor: Mapping[str, Any]) -> tuple[int, int, np.dtype[Any]]:
    """The count, the width and the component type."""
    return accessor["count"], WIDTHS[accessor["type"]], np.dtype(COMPONENTS[accessor["componentType"]])


def decoded(accessor: Mapping[str, Any], stored: Array) -> Array:  # (count, width) twice
    return np.maximum(stored / np.iinfo(stored.dtype).max, -1) if accessor.get("normalized") else stored


def node_matrices(node: Mapping[str, Any], curves: Mapping[str, Array], count: int) -> Array:  # (count, 4, 4)
    """A node's transform in its parent, with `curves` (count, width) in place of the properties that they animate."""
    if "matrix" in node:
        return np.tile(np.reshape(node["matrix"], (4, 4)).T, (count, 1, 1))
    values = {"translation": (0, 0, 0), "rotation": (0, 0, 0, 1), "scale": (1, 1, 1), **node, **curves}
    matrices = np.tile(np.eye(4), (count, 1, 1))
    matrices[:, :3, :3] = Rotation.from_quat(values["rotation"]).as_matrix() * np.reshape(values["scale"], (-1, 1, 3))
    matrices[:, :3, 3] = values["translation"]
    return matrices
