"""Moves the vertices of a rig's binary glTF."""

import numpy as np
import pygltflib

from aegis.core.types import Array
from aegis.formats.gltf.accessors import Glb
from aegis.formats.gltf.mesh_extras import CHUNK_HEADER, join_glb, split_glb
from aegis.formats.lam.lam_rig import skinned_node


def with_vertices(skin_glb: bytes, vertices: Array, triangles: Array) -> bytes:  # (V, 3), (F, 3)
    """Writes over the old positions and normals, so that no trace of them stays. Everything else keeps its place."""
    document, rest = split_glb(skin_glb)
    attributes = document["meshes"][skinned_node(document)["mesh"]]["primitives"][0]["attributes"]

    def overwrite(name: str, values: Array) -> None:  # (V, 3), into the first three columns
        accessor = document["accessors"][attributes[name]]
        if "sparse" in accessor or accessor["componentType"] != pygltflib.FLOAT:
            raise ValueError(f"its {name} is sparse or quantised, which cannot be reshaped")
        view, values = document["bufferViews"][accessor["bufferView"]], values.astype("<f4")
        start = CHUNK_HEADER + view.get("byteOffset", 0) + accessor.get("byteOffset", 0)
        strides = view.get("byteStride", 4 * int(accessor["type"][3])), 4
        np.ndarray(values.shape, "<f4", rest, start, strides)[:] = values
        if accessor["type"] == "VEC3":
            accessor.update(min=values.min(axis=0).tolist(), max=values.max(axis=0).tolist())

    overwrite("POSITION", vertices)
    if "NORMAL" in attributes:
        first, second, third = vertices[triangles.T].astype(np.float64)
        normals = np.zeros(vertices.shape)
        np.add.at(normals, triangles, np.cross(second - first, third - first)[:, None])
        overwrite("NORMAL", normals := _unit(normals))
        if "TANGENT" in attributes:
            tangents = Glb.load_from_bytes(skin_glb).accessor(attributes["TANGENT"])[:, :3]
            overwrite("TANGENT", _unit(np.cross(np.cross(normals, tangents), normals)))
    return join_glb(document, rest)


def _unit(vectors: Array) -> Array:  # (V, 3) twice; glTF allows no zero vector
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.where(lengths > 0, vectors / np.maximum(lengths, 1e-300), (0, 0, 1))
