"""The node groups that turn projected Gaussians into quads, with the materials and surfaces that a render needs."""

from collections.abc import Callable
from math import e

import bpy

from ..data import attributes
from . import material, surface_nodes
from .formulas import Graph, Socket, part

# The modifier's inputs.
SCENE_LIGHTS = "Scene Lights"
SMOOTHING = "Smoothing"

# Attributes that describe each Gaussian's quad.
ACROSS = "aegis_across"
UP = "aegis_up"
REACH = "aegis_reach"

_DEPTH_PASSES = ("z", "mist", "position")
_LEAST_COVER = 0.15  # the alpha of one Gaussian


def parts() -> list[Callable[[], bpy.types.NodeTree]]:
    return [_quads, *surface_nodes.parts(), _covered, _passes, shaded_quads]


@part(
    "Shaded Quads",
    {"Points": "Geometry", "Ray": "Vector", SCENE_LIGHTS: "Float", SMOOTHING: "Float"},
    {"Geometry": "Geometry"},
)
def shaded_quads(graph: Graph, points: Socket, ray: Socket, amount: Socket, smoothing: Socket) -> list[Socket]:
    """The quads with their materials. The surface is slow, so only lights, depth of field and passes compute it."""

    def with_material(mesh: Socket, chosen: Socket | bpy.types.Material) -> Socket:
        return graph.node("GeometryNodeSetMaterial", mesh, named={"Material": chosen})

    is_lit = graph.math("GREATER_THAN", amount, 0)
    has_depth, has_normals = graph.group(_passes())
    (surface,) = graph.group(surface_nodes.surface(), points, smoothing)
    (normal,) = graph.group(surface_nodes.normal_behind(), surface, smoothing, ray)
    lit_points = graph.store(points, material.NORMAL, "FLOAT_VECTOR", normal)
    lit_points = graph.store(lit_points, material.SCENE_LIGHTS, "FLOAT", graph.math("MINIMUM", amount, 1))
    flat, smooth = graph.group(_quads(), graph.switch("GEOMETRY", is_lit + has_normals, lit_points, points))
    lit_material = _splat_material(graph, has_normals, is_lit=True)
    unlit_material = _splat_material(graph, has_normals, is_lit=False)
    (caster,) = graph.group(surface_nodes.with_colours(), surface, lit_points)
    lit = graph.join(with_material(smooth, lit_material), with_material(caster, material.shadow_caster()))
    unlit = with_material(graph.switch("GEOMETRY", has_normals, smooth, flat), unlit_material)
    mesh = graph.switch("GEOMETRY", is_lit, lit, unlit)
    (covered,) = graph.group(_covered(), surface, points, ray, smoothing)
    # EEVEE draws materials in their order, and the depth would hide quads that come after it.
    with_depth = graph.join(with_material(covered, material.depth_only()), mesh)
    mesh = graph.switch("GEOMETRY", has_depth, with_depth, mesh)
    # Sorting shuffles the quads between frames, which motion blur would take for movement.
    return [graph.store(mesh, "velocity", "FLOAT_VECTOR", (0, 0, 0))]


@part(
    "Covered Surface",
    {"Surface": "Geometry", "Points": "Geometry", "Ray": "Vector", SMOOTHING: "Float"},
    {"Surface": "Geometry"},
)
def _covered(graph: Graph, surface: Socket, points: Socket, ray: Socket, smoothing: Socket) -> list[Socket]:
    """The surface without what spans a gap, as between hair and neck, where the background would stay sharp."""
    levels = graph.attribute(attributes.OPACITY, "FLOAT") / _LEAST_COVER
    solid = graph.node("GeometryNodeDeleteGeometry", points, graph.math("LESS_THAN", levels, 1))
    reach = graph.math("SQRT", graph.math("LOGARITHM", levels, e) * 2) * 0.85  # a square of about the disc's area
    quads, _ = graph.group(_quads(), graph.store(solid, REACH, "FLOAT", reach))
    is_covered = surface_nodes.camera_hit(graph, quads, smoothing, ray, beyond=1)["Is Hit"]
    is_bare = graph.node("FunctionNodeBooleanMath", is_covered, operation="NOT")
    finer = graph.node("GeometryNodeSubdivideMesh", surface)
    return [graph.node("GeometryNodeDeleteGeometry", finer, is_bare, domain="FACE")]


@part("Passes", {}, {"Depth": "Float", "Normals": "Float"})
def _passes(graph: Graph) -> list[Socket]:
    """Whether the render uses depths, and normals."""
    passes = {name: (f"use_pass_{name}", 0) for name in _DEPTH_PASSES}
    depth = graph.from_scene(" + ".join(passes), "ACTIVE_VIEW_LAYER", **passes)
    focus = graph.from_scene("focus", focus=("camera.data.dof.use_dof", 0))
    return [depth + focus, graph.from_scene("normal", "ACTIVE_VIEW_LAYER", normal=("use_pass_normal", 0))]


@part("Quads", {"Points": "Geometry"}, {"Quads": "Geometry", "With Normals": "Geometry"})
def _quads(graph: Graph, points: Socket) -> list[Socket]:
    count = graph.node("GeometryNodeAttributeDomainSize", points, component="MESH")
    square = graph.node("GeometryNodeMeshGrid", 2, 2, 2, 2)
    copies = graph.outputs("GeometryNodeDuplicateElements", square, named={"Amount": count}, domain="FACE")
    position = graph.node("GeometryNodeInputPosition")

    def of_gaussian(value: Socket, data_type: str = "FLOAT_VECTOR") -> Socket:
        return graph.sample(points, data_type, value, copies["Duplicate Index"])

    spot = position * of_gaussian(graph.attribute(REACH, "FLOAT"), "FLOAT")
    opacity = of_gaussian(graph.attribute(attributes.OPACITY, "FLOAT"), "FLOAT")
    quads = graph.store(copies["Geometry"], material.SPOT, "FLOAT_VECTOR", spot)
    quads = graph.store(quads, attributes.OPACITY, "FLOAT", opacity)
    quads = graph.store(quads, attributes.RGB, "FLOAT_VECTOR", of_gaussian(graph.attribute(attributes.RGB)))
    x, y, _ = spot
    corner = of_gaussian(position) + of_gaussian(graph.attribute(ACROSS)) * x + of_gaussian(graph.attribute(UP)) * y
    quads = graph.node("GeometryNodeSetPosition", quads, named={"Position": corner})
    smooth = quads
    for name in (material.NORMAL, "custom_normal"):  # Blender 4.5 and later read the second
        smooth = graph.store(smooth, name, "FLOAT_VECTOR", of_gaussian(graph.attribute(material.NORMAL)))
    amount = of_gaussian(graph.attribute(material.SCENE_LIGHTS, "FLOAT"), "FLOAT")
    return [quads, graph.store(smooth, material.SCENE_LIGHTS, "FLOAT", amount)]


def _splat_material(graph: Graph, has_normals: Socket, is_lit: bool) -> Socket:
    return graph.switch("MATERIAL", has_normals, material.splat(is_lit, "DITHERED"), material.splat(is_lit, "BLENDED"))
