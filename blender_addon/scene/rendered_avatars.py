"""The avatars that a scene renders, wherever they come from."""

from collections.abc import Iterator
from dataclasses import dataclass

import bpy

from . import attributes, modifiers
from .digests import curves
from .nodes import ROLE


@dataclass(frozen=True)
class Rendered:
    root: bpy.types.Object
    is_instance: bool  # so it has no pose or place of its own in the scene


def holds_gaussians(candidate: bpy.types.Object) -> bool:
    """Whether it is an avatar, or a joined or converted copy of one."""
    return bool(modifiers.find(candidate, modifiers.POSE)) or attributes.OPACITY in getattr(
        candidate.data, "attributes", ()
    )


def rendered(scene: bpy.types.Scene) -> list[Rendered]:
    """One that is hidden from renders counts too if that is animated."""
    found: dict[tuple[int, bool], Rendered] = {}
    visited: set[int] = set()

    def add(candidate: bpy.types.Object, is_instance: bool) -> None:
        if holds_gaussians(candidate):
            found[candidate.as_pointer(), is_instance] = Rendered(candidate, is_instance)
        for source in _instanced_by(candidate):
            if source.as_pointer() not in visited:
                visited.add(source.as_pointer())
                add(source, True)

    stage: bpy.types.Scene | None = scene
    while stage:
        for layer in (layer for layer in stage.view_layers if layer.use):
            for each in _renderable(layer.layer_collection):
                add(each, stage != scene)
        stage = stage.background_set
    return list(found.values())


def _renderable(layer: bpy.types.LayerCollection) -> Iterator[bpy.types.Object]:
    if not (layer.exclude or layer.collection.hide_render):
        yield from filter(_may_render, layer.collection.objects)
        for child in layer.children:
            yield from _renderable(child)


def _may_render(candidate: bpy.types.Object) -> bool:
    return not candidate.hide_render or any(curve.data_path == "hide_render" for curve, _ in curves(candidate))


def _instanced_by(candidate: bpy.types.Object) -> Iterator[bpy.types.Object]:
    if candidate.instance_type == "COLLECTION" and candidate.instance_collection:
        yield from filter(_may_render, candidate.instance_collection.all_objects)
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
