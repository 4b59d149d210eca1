"""The materials of the rendered quads, whose opacity falls off as a Gaussian, and of the surface around them."""

from collections.abc import Callable

import bpy

from ..data import attributes
from .formulas import ROLE, VERSION, Graph, Socket

SPOT = "aegis_spot"  # the place on the quad, in standard deviations from its centre
NORMAL = "aegis_normal"  # in the object's axes
SCENE_LIGHTS = "aegis_scene_lights"


def splat(is_lit: bool, method: str) -> bpy.types.Material:
    """The quads' material. In EEVEE, BLENDED is exact from one sample; DITHERED is grainy but fills the normal pass."""
    role = "Lit Splat" if is_lit else "Splat"
    if method == "DITHERED":
        role += ", Dithered"
    return _material(role, method, _build_lit if is_lit else _build_unlit)


def shadow_caster() -> bpy.types.Material:
    return _material("Shadow Caster", "DITHERED", _build_shadow_caster)


def depth_only() -> bpy.types.Material:
    """An invisible material that writes depth. EEVEE takes that from blended faces only if they may not overlap."""
    material = _material("Depth", "BLENDED", _build_invisible)
    material.use_transparency_overlap = False
    return material


def _material(role: str, method: str, build: Callable[[Graph], None]) -> bpy.types.Material:
    name = f"AEGIS {role} v{VERSION}"
    material = bpy.data.materials.get((name, None))
    if material is None or ROLE not in material:
        material = bpy.data.materials.new(name)
        material[ROLE] = role
        material.surface_render_method = method
        material.use_transparent_shadow = True
        if hasattr(material, "cycles"):
            material.cycles.emission_sampling = "NONE"  # or each quad becomes a lamp
            material.cycles.use_bump_map_correction = False  # which would bend the normals back to the camera
        if material.node_tree is None:  # before Blender 5
            material.use_nodes = True
        material.node_tree.nodes.clear()
        build(Graph(material.node_tree))
    return material


def _attribute(graph: Graph, name: str, is_vector: bool = True) -> Socket:
    _, vector, value, *_ = graph.outputs("ShaderNodeAttribute", attribute_name=name).values()
    return vector if is_vector else value


def _alpha(graph: Graph) -> Socket:
    spot = _attribute(graph, SPOT)
    falloff = graph.math("EXPONENT", graph.math("DOT_PRODUCT", spot, spot) * -0.5)
    alpha = _attribute(graph, attributes.OPACITY, is_vector=False) * falloff
    return graph.math("MINIMUM", alpha, 0.999) * graph.math("GREATER_THAN", alpha, 1 / 255)


def _output(graph: Graph, alpha: Socket, shader: Socket, engine: str = "ALL") -> None:
    mixed = graph.node("ShaderNodeMixShader", alpha, graph.node("ShaderNodeBsdfTransparent"), shader)
    graph.outputs("ShaderNodeOutputMaterial", mixed, target=engine)


def _build_invisible(graph: Graph) -> None:
    graph.outputs("ShaderNodeOutputMaterial", graph.node("ShaderNodeBsdfTransparent"))


def _build_unlit(graph: Graph) -> None:
    _output(graph, _alpha(graph), graph.node("ShaderNodeEmission", _attribute(graph, attributes.RGB)))


def _lit_surface(graph: Graph) -> Socket:
    colour = _attribute(graph, attributes.RGB)
    normal = graph.node(
        "ShaderNodeVectorTransform",
        _attribute(graph, NORMAL),
        vector_type="NORMAL",
        convert_from="OBJECT",
        convert_to="WORLD",
    )
    diffuse = graph.node("ShaderNodeBsdfDiffuse", graph.math("MINIMUM", colour, 1), named={"Normal": normal})
    amount = _attribute(graph, SCENE_LIGHTS, is_vector=False)
    return graph.node("ShaderNodeMixShader", amount, graph.node("ShaderNodeEmission", colour), diffuse)


def _carries_light(graph: Graph) -> Socket:
    """1 for the rays that light a surface, and 0 for those that show one."""
    rays = graph.outputs("ShaderNodeLightPath")
    return graph.math("MAXIMUM", rays["Is Shadow Ray"], rays["Is Diffuse Ray"])


def _build_lit(graph: Graph) -> None:
    """Lit quads cast no shadow, which would fall on the quads behind them. The shadow caster casts it."""
    alpha = _alpha(graph) * (_carries_light(graph) * -1 + 1)
    surface = _lit_surface(graph)
    _output(graph, alpha, surface, "EEVEE")
    # Each ray stops at one quad, chosen by chance. Lighting every quad that it crosses is many times slower.
    chance = graph.node("ShaderNodeTexWhiteNoise", _attribute(graph, SPOT))
    _output(graph, graph.math("LESS_THAN", chance, alpha), surface, "CYCLES")


def _build_shadow_caster(graph: Graph) -> None:
    """The Gaussians lie inside it, so it stops only the rays that enter it on their way to a light."""
    backfacing = graph.outputs("ShaderNodeNewGeometry")["Backfacing"]
    surface = _lit_surface(graph)
    _output(graph, _carries_light(graph) * (backfacing * -1 + 1), surface, "CYCLES")
    _output(graph, _carries_light(graph) * backfacing, surface, "EEVEE")  # which looks from the light
