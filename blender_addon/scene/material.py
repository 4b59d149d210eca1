"""The material of the rendered quads: a flat, unlit colour whose opacity falls off as a Gaussian."""

import bpy

from . import attributes
from .nodes import ROLE, VERSION, Graph

SPOT = "aegis_spot"  # the place on the quad, in standard deviations from its centre


def splat_material() -> bpy.types.Material:
    name = f"AEGIS Splat v{VERSION}"
    material = bpy.data.materials.get((name, None))
    if material is None or ROLE not in material:
        material = bpy.data.materials.new(name)
        material[ROLE] = "Splat"
        material.surface_render_method = "BLENDED"
        if hasattr(material, "cycles"):
            material.cycles.emission_sampling = "NONE"  # or each quad becomes a lamp
        if material.node_tree is None:  # before Blender 5
            material.use_nodes = True
        material.node_tree.nodes.clear()
        _build(Graph(material.node_tree))
    return material


def _build(graph: Graph) -> None:
    _, spot, *_ = graph.outputs("ShaderNodeAttribute", attribute_name=SPOT).values()
    _, colour, *_ = graph.outputs("ShaderNodeAttribute", attribute_name=attributes.RGB).values()
    _, _, opacity, *_ = graph.outputs("ShaderNodeAttribute", attribute_name=attributes.OPACITY).values()
    alpha = opacity * graph.math("EXPONENT", graph.math("DOT_PRODUCT", spot, spot) * -0.5)
    alpha = graph.math("MINIMUM", alpha, 0.999) * graph.math("GREATER_THAN", alpha, 1 / 255)
    clear, glow = graph.node("ShaderNodeBsdfTransparent"), graph.node("ShaderNodeEmission", colour)
    graph.outputs("ShaderNodeOutputMaterial", graph.node("ShaderNodeMixShader", alpha, clear, glow))
