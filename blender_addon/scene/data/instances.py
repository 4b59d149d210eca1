"""The objects that collection instances place in a scene."""

from collections.abc import Callable, Iterable, Iterator

import bpy
from mathutils import Matrix

# The objects that instance a collection, from the one in the scene inwards. Empty for an object of the scene itself.
Instancers = tuple[bpy.types.Object, ...]


def instanced_collection(candidate: bpy.types.Object) -> bpy.types.Collection | None:
    return candidate.instance_collection if candidate.instance_type == "COLLECTION" else None


def find(
    objects: Iterable[bpy.types.Object], is_wanted: Callable[[bpy.types.Object], bool]
) -> list[tuple[bpy.types.Object, Instancers]]:
    """The wanted ones among these objects, and in the collections that they instance, to any depth."""
    # Each collection is searched once, since a set may have many copies.
    found_in: dict[bpy.types.Collection, list[tuple[bpy.types.Object, Instancers]]] = {}

    def search(candidates: Iterable[bpy.types.Object]) -> Iterator[tuple[bpy.types.Object, Instancers]]:
        for candidate in candidates:
            if is_wanted(candidate):
                yield candidate, ()
            collection = instanced_collection(candidate)
            if collection is None:
                continue
            if collection not in found_in:
                found_in[collection] = list(search(collection.all_objects))
            for found, instancers in found_in[collection]:
                yield found, (candidate, *instancers)

    return list(search(objects))


def transform(instancers: Instancers, depsgraph: bpy.types.Depsgraph | None = None) -> Matrix:
    """The transform that the instancers apply on top of an object's own."""
    matrix = Matrix.Identity(4)
    for instancer in instancers:
        placed = instancer.evaluated_get(depsgraph) if depsgraph else instancer
        matrix @= placed.matrix_world @ Matrix.Translation(-instancer.instance_collection.instance_offset)
    return matrix
