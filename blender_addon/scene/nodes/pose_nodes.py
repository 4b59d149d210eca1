"""The node tree that binds Gaussians to their rig. It mirrors the backend's avatar/binding.py."""

from collections.abc import Callable
from functools import partial, reduce

import bpy

from ..data import attributes
from . import placement_nodes
from .formulas import Graph, Socket, geometry_tree, part
from .modifiers import POSE

PROBE_LENGTH = 1 / 64

_AMPLIFICATION = 5
_MOVEMENT_TINT = (-0.05, -0.01, 0.06)  # for each millimetre; blue, which no mask of skin is

_INPUTS = {
    "Rig": "Object",
    "Show Original": "Bool",
    "Show Difference": "Bool",
    "Colour Gain": "Float",
    "Colour Bias": "Float",
    **placement_nodes.INPUTS,
}

# A Gaussian's frame: origin, rotation and size.
Frame = tuple[Socket, Socket, Socket]
_FRAME = {"Origin": "Vector", "Rotation": "Rotation", "Size": "Float"}


def pose_parts(binding: str) -> list[Callable[[], bpy.types.NodeTree]]:
    """The groups that the tree uses, which can be built beforehand."""
    return {"triangle": [_triangle_frame], "vertex": [_vertex_frame]}.get(binding, [])


def pose_tree(binding: str, is_reshaped: bool = False) -> bpy.types.NodeTree:
    if is_reshaped:
        return geometry_tree(
            POSE, f"{binding}, reshaped", partial(_build_reshaped, binding), _INPUTS, placement_nodes.COLUMNS
        )
    return geometry_tree(POSE, binding, partial(_build, binding), _INPUTS, placement_nodes.COLUMNS)


def _build_reshaped(binding: str, graph: Graph, inputs: dict[str, Socket]) -> Socket:
    """Chooses the shape and poses it. Nothing of the other shape comes out, since exporters write all attributes."""
    points = inputs["Geometry"]
    has_original_shape = graph.outputs("GeometryNodeInputNamedAttribute", attributes.MOVEMENT, data_type="FLOAT")[
        "Exists"
    ]
    unmasked = graph.node("FunctionNodeBooleanMath", inputs["Show Original"], has_original_shape, operation="AND")
    for name, data_type, _ in attributes.SHAPE:
        original = graph.attribute(attributes.ORIGINAL_SHAPE[name], data_type)
        named = {"Selection": unmasked, "Name": name, "Value": original}
        points = graph.node("GeometryNodeStoreNamedAttribute", points, named=named, data_type=data_type)
        points = graph.node("GeometryNodeRemoveAttribute", points, named={"Name": attributes.ORIGINAL_SHAPE[name]})
    points = graph.store(points, attributes.SHOWS_ORIGINAL, "BOOLEAN", unmasked)
    points = _build(binding, graph, inputs | {"Geometry": points})
    tint = graph.vector(*_MOVEMENT_TINT) * graph.attribute(attributes.MOVEMENT, "FLOAT") * inputs["Show Difference"]
    points = graph.store(points, attributes.RGB, "FLOAT_VECTOR", graph.attribute(attributes.RGB) + tint)
    return graph.node("GeometryNodeRemoveAttribute", points, named={"Name": attributes.MOVEMENT})


def _build(binding: str, graph: Graph, inputs: dict[str, Socket]) -> Socket:
    points = inputs["Geometry"]
    centre = graph.attribute(attributes.OFFSET)
    if binding != "none":
        # In the rig's own space, so that the avatar's transform applies once.
        rig = graph.outputs("GeometryNodeObjectInfo", inputs["Rig"], transform_space="ORIGINAL")["Geometry"]
        (frame_part,) = pose_parts(binding)
        origin, frame_rotation, size = graph.group(frame_part(), rig)
        centre = origin + graph.node("FunctionNodeRotateVector", centre, frame_rotation) * size
        rotation = graph.node(
            "FunctionNodeRotateRotation", graph.attribute(attributes.ROTATION, "QUATERNION"), frame_rotation
        )
        points = graph.store(points, attributes.ROTATION, "QUATERNION", rotation)
        points = graph.store(points, attributes.SCALE, "FLOAT_VECTOR", graph.attribute(attributes.SCALE) * size)
    # Rotations, sizes and harmonics stay in the file's axes.
    centre = graph.node("FunctionNodeTransformPoint", centre, placement_nodes.file_to_object(graph, inputs))
    points = graph.node("GeometryNodeSetPosition", points, named={"Position": centre})

    original = graph.outputs("GeometryNodeInputNamedAttribute", attributes.ORIGINAL, data_type="FLOAT_VECTOR")
    unmasked = graph.node("FunctionNodeBooleanMath", inputs["Show Original"], original["Exists"], operation="AND")
    stored = graph.switch("VECTOR", unmasked, original["Attribute"], graph.attribute(attributes.COLOUR))
    rgb = stored * inputs["Colour Gain"] + inputs["Colour Bias"]
    change = (graph.attribute(attributes.COLOUR) - original["Attribute"]) * inputs["Colour Gain"]
    compared = graph.node("FunctionNodeBooleanMath", inputs["Show Difference"], original["Exists"], operation="AND")
    rgb = graph.switch("VECTOR", compared, change * _AMPLIFICATION + 0.5, rgb)
    points = graph.store(points, attributes.RGB, "FLOAT_VECTOR", rgb)
    # Blender's own exporters write every attribute of the evaluated mesh.
    return graph.node("GeometryNodeRemoveAttribute", points, named={"Name": attributes.ORIGINAL})


def _axes(graph: Graph, along_x: Socket, towards_y: Socket) -> Socket:
    return graph.node("FunctionNodeAxesToRotation", along_x, towards_y, primary_axis="X", secondary_axis="Y")


@part("Triangle Frame", {"Rig": "Geometry"}, _FRAME)
def _triangle_frame(graph: Graph, rig: Socket) -> Frame:
    """Each Gaussian's triangle frame, computed once for each triangle."""
    position = graph.node("GeometryNodeInputPosition")
    first_corner = graph.node("GeometryNodeInputIndex") * 3
    a, b, c = (
        graph.node(
            "GeometryNodeFieldAtIndex",
            named={"Index": first_corner + corner, "Value": position},
            domain="CORNER",
            data_type="FLOAT_VECTOR",
        )
        for corner in range(3)
    )
    edge = b - a
    normal = graph.math("CROSS_PRODUCT", edge, c - a)
    length = graph.math("LENGTH", edge)
    size = (length + graph.math("LENGTH", normal) / length) / 2
    # The normal of a millimetre triangle is so short that the node would take it for zero.
    frame_rotation = _axes(graph, graph.math("NORMALIZE", edge), graph.math("NORMALIZE", normal))
    triangle = graph.attribute(attributes.ANCHOR, "INT")
    return (
        graph.sample(rig, "FLOAT_VECTOR", (a + b + c) / 3, triangle, "FACE"),
        graph.sample(rig, "QUATERNION", frame_rotation, triangle, "FACE"),
        graph.sample(rig, "FLOAT", size, triangle, "FACE"),
    )


@part("Vertex Frame", {"Rig": "Geometry"}, _FRAME)
def _vertex_frame(graph: Graph, rig: Socket) -> Frame:
    """Each Gaussian's skinned frame. Nodes cannot read bones, so it is read from three loose vertices per joint."""
    position = graph.node("GeometryNodeInputPosition")
    x_axes, y_axes = [], []
    for influence in range(attributes.INFLUENCES):
        probe = graph.attribute(attributes.probe(influence), "INT")
        weight = graph.attribute(attributes.weight(influence), "FLOAT") / PROBE_LENGTH
        joint, along_x, along_y = (graph.sample(rig, "FLOAT_VECTOR", position, probe + step) for step in range(3))
        x_axes.append((along_x - joint) * weight)
        y_axes.append((along_y - joint) * weight)
    x_axis = reduce(Socket.__add__, x_axes)
    y_axis = reduce(Socket.__add__, y_axes)
    origin = graph.sample(rig, "FLOAT_VECTOR", position, graph.attribute(attributes.ANCHOR, "INT"))
    return origin, _axes(graph, x_axis, y_axis), graph.math("LENGTH", x_axis)
