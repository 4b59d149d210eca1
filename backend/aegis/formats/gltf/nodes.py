"""A glTF's tree of nodes, and their transforms."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from aegis.core.types import Array
from aegis.formats.gltf.container import Json
from aegis.formats.values.numbers import LARGEST


def ancestor_chains(nodes: Sequence[Json]) -> list[list[int]]:
    """For each node: itself, its parent and so on up to its root."""
    parents = {child: index for index, node in enumerate(nodes) for child in node.get("children", ())}
    chains = [[index] for index in range(len(nodes))]
    for chain in chains:
        while chain[-1] in parents:
            parent = parents[chain[-1]]
            if parent in chain:
                raise ValueError("its nodes form a cycle")
            chain.append(parent)
    return chains


def scene_roots(document: Json) -> list[int]:
    """The top nodes of the default scene. In a document without scenes, all nodes that have no parent."""
    scenes = document.get("scenes")
    if scenes:
        return scenes[document.get("scene", 0)].get("nodes", [])
    nodes = document.get("nodes", ())
    children = {child for node in nodes for child in node.get("children", ())}
    return sorted(set(range(len(nodes))) - children)


def scene_nodes(document: Json) -> Iterator[tuple[Json, Array]]:
    """The nodes of the default scene, depth first, each with its transform (4, 4) into the scene."""
    stack = [(index, np.eye(4)) for index in reversed(scene_roots(document))]
    seen = set()
    while stack:
        index, parent_matrix = stack.pop()
        if index in seen:
            raise ValueError("its nodes do not form a tree")
        seen.add(index)
        node = document["nodes"][index]
        matrix = parent_matrix @ node_matrices(node, {}, 1)[0]
        if not (np.abs(matrix) < LARGEST).all():
            raise ValueError(f"the transform of node {index} is not finite, or is too large")
        stack += [(child, matrix) for child in reversed(node.get("children", ()))]
        yield node, matrix


def node_matrices(node: Json, curves: Mapping[str, Array], count: int) -> Array:  # (count, 4, 4)
    """A node's transform in its parent, with `curves` (count, width) in place of the properties that they animate."""
    if "matrix" in node:
        return np.tile(np.reshape(node["matrix"], (4, 4)).T, (count, 1, 1))
    values = {"translation": (0, 0, 0), "rotation": (0, 0, 0, 1), "scale": (1, 1, 1), **node, **curves}
    matrices = np.tile(np.eye(4), (count, 1, 1))
    matrices[:, :3, :3] = Rotation.from_quat(values["rotation"]).as_matrix() * np.reshape(values["scale"], (-1, 1, 3))
    matrices[:, :3, 3] = values["translation"]
    return matrices
