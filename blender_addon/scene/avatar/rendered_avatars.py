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
    if modifiers.find(candidate, modifiers.POSE):
        return True
    return attributes.OPACITY in getattr(candidate.data, "attributes", ())


def rendered(scene: bpy.types.Scene) -> list[Rendered]:
    """The objects with Gaussians that the scene renders. One whose visibility is animated counts even while hidden."""
    found: dict[Rendered, None] = {}  # an ordered set
    visited: set[bpy.types.Object] = set()

    def matters(candidate: bpy.types.Object) -> bool:
        return holds_gaussians(candidate) or any(_scattered_by(candidate))

    def add(objects: Iterable[bpy.types.Object], is_scattered: bool) -> None:
        for candidate, instancers in instances.find(objects, matters):
            if instancers and not all(_may_render(part) for part in (*instancers[1:], candidate)):
                continue
            if holds_gaussians(candidate):
                found[Rendered(candidate, () if is_scattered else instancers, is_scattered)] = None
            sources = [source for source in _scattered_by(candidate) if source not in visited]
            visited.update(sources)
            add(sources, is_scattered=True)

    stage: bpy.types.Scene | None = scene
    while stage:
        for layer in stage.view_layers:
            if layer.use:
                add(_renderable(layer.layer_collection), is_scattered=stage != scene)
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
    """The objects of which this one may place copies: on its vertices or faces, as particles, or through nodes."""
    if candidate.instance_type in ("VERTS", "FACES"):
        yield from candidate.children
    sources = [_particle_source(system.settings) for system in candidate.particle_systems]
    for modifier in candidate.modifiers:
        tree = modifier.node_group if modifier.type == "NODES" else None
        if tree and modifier.show_render and ROLE not in tree:
            sources += [value for _, _, value in modifiers.inputs(modifier)]
            sources += _node_inputs(tree)
    for source in sources:
        if isinstance(source, bpy.types.Collection):
            yield from source.all_objects
        elif isinstance(source, bpy.types.Object):
            yield source


def _particle_source(settings: bpy.types.ParticleSettings) -> bpy.types.ID | None:
    sources = {"OBJECT": settings.instance_object, "COLLECTION": settings.instance_collection}
    return sources.get(settings.render_type)


def _node_inputs(tree: bpy.types.NodeTree) -> Iterator[bpy.types.ID]:
    for node in tree.nodes:
        yield from (socket.default_value for socket in node.inputs if socket.type in ("OBJECT", "COLLECTION"))
        if inner := getattr(node, "node_tree", None):
            yield from _node_inputs(inner)
