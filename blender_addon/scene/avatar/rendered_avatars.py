"""The avatars that a scene renders, wherever they come from."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import bpy

from ..data import attributes, instances
from ..data.animation import curves
from ..data.instances import Instancers
from ..nodes import modifiers
from ..nodes.formulas import ROLE


@dataclass(frozen=True)
class Rendered:
    root: bpy.types.Object
    instancers: Instancers = ()
    is_scattered: bool = False  # by particles, nodes, a parent's faces or a background scene, so it has no known place


def holds_gaussians(candidate: bpy.types.Object) -> bool:
    """Whether it is an avatar, or a joined or converted copy of one."""
    return bool(modifiers.find(candidate, modifiers.POSE)) or attributes.OPACITY in getattr(
        candidate.data, "attributes", ()
    )


def rendered(scene: bpy.types.Scene) -> list[Rendered]:
    """One that is hidden from renders counts too if that is animated."""
    found: dict[Rendered, None] = {}
    visited: set[bpy.types.Object] = set()

    def matters(candidate: bpy.types.Object) -> bool:
        return holds_gaussians(candidate) or any(_scattered_by(candidate))

    def add(objects: Iterable[bpy.types.Object], is_scattered: bool) -> None:
        for each, instancers in instances.find(objects, matters):
            if instancers and not all(map(_may_render, (*instancers[1:], each))):
                continue
            if holds_gaussians(each):
                found[Rendered(each, is_scattered=True) if is_scattered else Rendered(each, instancers)] = None
            sources = [source for source in _scattered_by(each) if source not in visited]
            visited.update(sources)
            add(sources, True)

    stage: bpy.types.Scene | None = scene
    while stage:
        for layer in (layer for layer in stage.view_layers if layer.use):
            add(_renderable(layer.layer_collection), stage != scene)
        stage = stage.background_set
    return list(found)


def _renderable(layer: bpy.types.LayerCollection) -> Iterator[bpy.types.Object]:
    if not (layer.exclude or layer.collection.hide_render):
        yield from filter(_may_render, layer.collection.objects)
        for child in layer.children:
            yield from _renderable(child)


def _may_render(candidate: bpy.types.Object) -> bool:
    return not candidate.hide_render or any(curve.data_path == "hide_render" for curve, _ in curves(candidate))


def _scattered_by(candidate: bpy.types.Object) -> Iterator[bpy.types.Object]:
    if candidate.instance_type in ("VERTS", "FACES"):
        yield from candidate.children
    sources = [each for system in candidate.particle_systems for each in _particle_sources(system.settings)]
    for modifier in candidate.modifiers:
        if (
            modifier.type == "NODES"
            and modifier.node_group
            and modifier.show_render
            and ROLE not in modifier.node_group
        ):
            sources += [value for _, _, value in modifiers.inputs(modifier)] + list(_node_inputs(modifier.node_group))
    for source in sources:
        if isinstance(source, bpy.types.Object | bpy.types.Collection):
            yield from getattr(source, "all_objects", [source])


def _particle_sources(settings: bpy.types.ParticleSettings) -> list[bpy.types.ID]:
    sources = {"OBJECT": settings.instance_object, "COLLECTION": settings.instance_collection}
    return [sources.get(settings.render_type)]


def _node_inputs(tree: bpy.types.NodeTree) -> Iterator[bpy.types.ID]:
    for node in tree.nodes:
        yield from (each.default_value for each in node.inputs if each.type in ("OBJECT", "COLLECTION"))
        if inner := getattr(node, "node_tree", None):
            yield from _node_inputs(inner)
