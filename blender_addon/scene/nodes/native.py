"""Blender 5.3's own Gaussian splats, in place of the add-on's viewport shader and quads."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from math import sqrt

import bpy

from ..data import attributes
from ..nodes import modifiers, placement_nodes
from ..nodes.formulas import Graph, Socket, geometry_tree

_SH_C0 = 0.28209479177387814


def is_available() -> bool:
    return hasattr(bpy.types, "GeometryNodePointsSetType")


def is_used(root: bpy.types.Object) -> bool:
    return modifiers.find(root, modifiers.NATIVE) is not None


def use(root: bpy.types.Object, used: bool) -> None:
    quads = modifiers.find(root, modifiers.RENDER)
    if quads is None or used == is_used(root) or (used and not is_available()):
        return
    if used:
        count = attributes.sh_count(root.data)
        inputs = placement_nodes.INPUTS, placement_nodes.COLUMNS
        modifiers.add(root, geometry_tree(modifiers.NATIVE, f"{count} SH", partial(_build, count), *inputs))
    else:
        root.modifiers.remove(modifiers.find(root, modifiers.NATIVE))
    quads.show_render = not used
    root.display_type = "TEXTURED" if used else "BOUNDS"


@contextmanager
def suspended(root: bpy.types.Object) -> Iterator[None]:
    """Lets the object evaluate to its posed mesh."""
    modifier = modifiers.find(root, modifiers.NATIVE)
    if modifier is None or not modifier.show_viewport:
        yield
        return
    modifier.show_viewport = False
    try:
        yield
    finally:
        modifier.show_viewport = True


def _build(sh_count: int, graph: Graph, inputs: dict[str, Socket]) -> Socket:
    red, green, blue = (graph.attribute(attributes.RGB) - 0.5) / _SH_C0
    base = graph.node("FunctionNodeCombineColor", red, green, blue, graph.attribute(attributes.OPACITY, "FLOAT"))
    points = graph.node("GeometryNodeMeshToPoints", inputs["Geometry"])
    # As a colour, because a FLOAT4 stored by nodes loses its fourth value.
    points = graph.store(points, "radiance:base", "FLOAT_COLOR", base)
    placed = graph.outputs("FunctionNodeSeparateTransform", placement_nodes.file_to_object(graph, inputs))
    size = graph.math("LENGTH", placed["Scale"]) / sqrt(3)
    own_rotation = graph.attribute(attributes.ROTATION, "QUATERNION")
    rotation = graph.node("FunctionNodeRotateRotation", own_rotation, placed["Rotation"])
    points = graph.store(points, "scale", "FLOAT_VECTOR", graph.attribute(attributes.SCALE) * size)
    points = graph.store(points, "rotation", "QUATERNION", rotation)
    for number in range(sh_count):
        points = graph.store(points, f"radiance:sh_{number}", "FLOAT_VECTOR", graph.attribute(attributes.sh(number)))
    return graph.node("GeometryNodePointsSetType", points, "3D Gaussian Splat")
