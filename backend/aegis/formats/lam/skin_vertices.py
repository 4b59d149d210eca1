"""Moves the vertices of a rig's binary glTF."""

import numpy as np

from aegis.core.types import Array
from aegis.formats.gltf.accessors import FLOAT, AccessorReader
from aegis.formats.gltf.container import join_glb, split_glb
from aegis.formats.lam.lam_rig import skinned_node


def with_vertices(skin_glb: bytes, vertices: Array, triangles: Array) -> bytes:  # (V, 3), (F, 3)
    """Writes over the old positions and normals, so that no trace of them stays. Everything else keeps its place."""
    document, chunks = split_glb(skin_glb)
    reader = AccessorReader.from_chunks(document, chunks)
    mesh = document["meshes"][skinned_node(document)["mesh"]]
    attributes = mesh["primitives"][0]["attributes"]

    def overwrite(name: str, values: Array) -> None:  # (V, 3), into the first three columns
        accessor = document["accessors"][attributes[name]]
        if "sparse" in accessor or accessor["componentType"] != FLOAT:
            raise ValueError(f"its {name} is sparse or quantised, which cannot be reshaped")
        values = values.astype("<f4")
        reader.view(accessor)[:, :3] = values
        if accessor["type"] == "VEC3":
            accessor.update(min=values.min(axis=0).tolist(), max=values.max(axis=0).tolist())

    overwrite("POSITION", vertices)
    if "NORMAL" in attributes:
        normals = vertex_normals(vertices, triangles)
        overwrite("NORMAL", normals)
        if "TANGENT" in attributes:
            tangents = reader.finite_values(attributes["TANGENT"])[:, :3]
            overwrite("TANGENT", _unit(np.cross(np.cross(normals, tangents), normals)))
    return join_glb(document, chunks)


def vertex_normals(vertices: Array, triangles: Array) -> Array:  # (V, 3), (F, 3) -> (V, 3)
    first, second, third = vertices[triangles.T].astype(np.float64)
    normals = np.zeros(vertices.shape)
    np.add.at(normals, triangles, np.cross(second - first, third - first)[:, None])
    return _unit(normals)


def _unit(vectors: Array) -> Array:  # (V, 3) twice; glTF allows no zero vector
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.where(lengths > 0, vectors / np.maximum(lengths, 1e-300), (0, 0, 1))
