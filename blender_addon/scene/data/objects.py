"""Adding and selecting objects."""

import bpy


def add(context: bpy.types.Context, name: str, data: bpy.types.ID) -> bpy.types.Object:
    return link(context, bpy.data.objects.new(name, data))


def link(context: bpy.types.Context, new: bpy.types.Object) -> bpy.types.Object:
    """Puts an object in the active collection, or in the scene's own where that one is hidden or linked."""
    layer = context.view_layer.active_layer_collection
    is_usable = layer.is_visible and layer.collection.is_editable
    collection = layer.collection if is_usable else context.scene.collection
    collection.objects.link(new)
    return new


def select(context: bpy.types.Context, active: bpy.types.Object, *others: bpy.types.Object) -> None:
    context.view_layer.update()
    for candidate in context.view_layer.objects:
        candidate.select_set(candidate == active or candidate in others)
    context.view_layer.objects.active = active


def leave_mode() -> None:
    if bpy.context.mode != "OBJECT":
        bpy.ops.object.mode_set(mode="OBJECT")
