"""A smooth, closed surface around the posed Gaussians. It gives them normals, a depth and a shadow."""

from collections.abc import Callable

import bpy

from ..data import attributes
from . import material
from .formulas import Graph, Socket, part

_LEAST_OPACITY = 0.03
# In smoothing distances.
_FIRST_DISTANCE = 16  # so far out that a hollow head gets no inner wall
_VOXEL = 3.5
_RAY_LENGTH = 100

_STEPS = (3, 2)  # towards the Gaussians, with a subdivision after each group but the last
_NORMAL_PASSES = 10


def parts() -> list[Callable[[], bpy.types.NodeTree]]:
    return [_shrunk, surface, normal_behind, with_colours]


def _blurred(graph: Graph, value: Socket, passes: int) -> Socket:
    return graph.node("GeometryNodeBlurAttribute", value, passes, data_type="FLOAT_VECTOR")


@part("Surface", {"Points": "Geometry", "Smoothing": "Float"}, {"Surface": "Geometry"})
def surface(graph: Graph, points: Socket, smoothing: Socket) -> list[Socket]:
    is_solid = graph.math("GREATER_THAN", graph.attribute(attributes.OPACITY, "FLOAT"), _LEAST_OPACITY)
    solid = graph.node("GeometryNodeMeshToPoints", points, is_solid)
    sizes = {"Voxel Size": smoothing * _VOXEL, "Radius": smoothing * _FIRST_DISTANCE}
    if bpy.app.version >= (5, 0):
        volume = graph.node("GeometryNodePointsToVolume", solid, named={"Resolution Mode": "Size"} | sizes)
    else:
        volume = graph.node("GeometryNodePointsToVolume", solid, named=sizes, resolution_mode="VOXEL_SIZE")
    mesh = graph.node("GeometryNodeVolumeToMesh", volume)
    for level, steps in enumerate(_STEPS):
        if level:
            mesh = graph.node("GeometryNodeSubdivideMesh", mesh)
        for _ in range(steps):
            (mesh,) = graph.group(_shrunk(), mesh, solid, smoothing)
    normal = _blurred(graph, graph.node("GeometryNodeInputNormal"), _NORMAL_PASSES)
    return [graph.store(mesh, material.NORMAL, "FLOAT_VECTOR", normal)]


@part("Shrunk Surface", {"Surface": "Geometry", "Points": "Geometry", "Gap": "Float"}, {"Surface": "Geometry"})
def _shrunk(graph: Graph, mesh: Socket, points: Socket, gap: Socket) -> list[Socket]:
    """Evens the surface out, then moves it along its normals to the nearest Gaussian's level."""
    position = graph.node("GeometryNodeInputPosition")
    mesh = graph.node("GeometryNodeSetPosition", mesh, named={"Position": _blurred(graph, position, 3)})
    nearest = graph.node("GeometryNodeProximity", points, target_element="POINTS")
    normal = graph.math("NORMALIZE", _blurred(graph, graph.node("GeometryNodeInputNormal"), 2))
    step = normal * (graph.math("DOT_PRODUCT", nearest - position, normal) + gap)
    return [graph.node("GeometryNodeSetPosition", mesh, named={"Offset": _blurred(graph, step, 3)})]


def camera_hit(graph: Graph, mesh: Socket, smoothing: Socket, ray: Socket, beyond: float) -> dict[str, Socket]:
    """Casts the camera's ray through each point, from before the avatar to `beyond` that distance behind the point."""
    distance = smoothing * _RAY_LENGTH
    start = graph.node("GeometryNodeInputPosition") - graph.math("NORMALIZE", ray) * distance
    named = {"Source Position": start, "Ray Direction": ray, "Ray Length": distance * (1 + beyond)}
    named["Attribute"] = graph.attribute(material.NORMAL)
    return graph.outputs("GeometryNodeRaycast", mesh, named=named, data_type="FLOAT_VECTOR")


@part("Normal Behind", {"Surface": "Geometry", "Smoothing": "Float", "Ray": "Vector"}, {"Normal": "Vector"})
def normal_behind(graph: Graph, mesh: Socket, smoothing: Socket, ray: Socket) -> list[Socket]:
    """The normal where the camera's ray enters the surface. Gaussians deep inside show too, and must be lit alike."""
    normal = graph.attribute(material.NORMAL)
    hit = camera_hit(graph, mesh, smoothing, ray, beyond=0.1)
    beside = graph.node("GeometryNodeSampleNearestSurface", mesh, normal, data_type="FLOAT_VECTOR")
    return [graph.math("NORMALIZE", graph.switch("VECTOR", hit["Is Hit"], hit["Attribute"], beside))]


@part("Coloured Surface", {"Surface": "Geometry", "Points": "Geometry"}, {"Surface": "Geometry"})
def with_colours(graph: Graph, mesh: Socket, points: Socket) -> list[Socket]:
    """Gives the surface the nearest Gaussian's colour, for the light that it bounces."""
    nearest = graph.node("GeometryNodeSampleNearest", points)
    for name, data_type in ((attributes.RGB, "FLOAT_VECTOR"), (material.SCENE_LIGHTS, "FLOAT")):
        value = graph.sample(points, data_type, graph.attribute(name, data_type), nearest)
        mesh = graph.store(mesh, name, data_type, value)
    return [mesh]
