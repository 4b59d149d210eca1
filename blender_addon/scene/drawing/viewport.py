"""Shows each visible avatar in the 3D viewports, and keeps its copy on the GPU current."""

import bpy
import gpu
from mathutils import Matrix, Vector

from ...client.job import Array
from ..avatar.avatar import Avatar
from ..data import attributes, instances
from ..data.handlers import Handlers
from ..nodes import lighting, native
from ..retouch import painting
from . import splat_shader
from .splat_shader import Splats

_SEE_THROUGH = {"POSE": 0.45, "WEIGHT_PAINT": 0.25}  # the splats' opacity while bones or paint lie under them
_RETOUCHING = 0.85  # and while the artist must see the face change under the brush
_NEEDED = (attributes.RGB, attributes.OPACITY, attributes.ROTATION, attributes.SCALE)

# By the root's session_uid. Handlers run without a GPU context, so they only mark, and drawing frees.
_uploaded: dict[int, Splats] = {}
_current: set[int] = set()
_same_mesh: set[int] = set()
_previews: dict[int, Array] = {}
_draw_handlers: list[object] = []


def preview(key: int, mask: Array | None) -> None:  # (N, 3) RGB, or (N, 6) with shifts in each Gaussian's axes and size
    """Draws an avatar with another mask. That is not in the scene, so no save, render or undo step can keep it."""
    if mask is None:
        _previews.pop(key, None)
    else:
        _previews[key] = mask
    _current.discard(key)
    for window in bpy.context.window_manager.windows:
        for area in window.screen.areas:
            if area.type == "VIEW_3D":
                area.tag_redraw()


def draw_avatars(
    space: bpy.types.SpaceView3D, view: Matrix, projection: Matrix, size: tuple[int, int], off_screen: bool = False
) -> None:
    context = bpy.context
    for key in _uploaded.keys() - _same_mesh:
        del _uploaded[key]
    depsgraph, visible = context.evaluated_depsgraph_get(), []
    for avatar in visible_avatars(space):
        root, outer = avatar.root, instances.transform(avatar.instancers, depsgraph)
        posed = root.evaluated_get(depsgraph)
        if not _is_drawn_by_blender(root, space) and (splats := _splats(avatar, posed.data)):
            to_view = view @ outer @ posed.matrix_world
            visible.append(((to_view @ Vector(splats.centre)).z, splats, to_view, root))
    active = context.view_layer.objects.active
    for _, splats, to_view, root in sorted(visible, key=lambda entry: entry[0]):
        worked_on = not off_screen and active is not None and active.mode in _SEE_THROUGH and active.parent == root
        opacity = (
            _RETOUCHING if worked_on and painting.brush_of(active) else _SEE_THROUGH[active.mode] if worked_on else 1.0
        )
        splats.render(to_view, projection, size).show(opacity, behind_objects=not worked_on, encoded=off_screen)


def _draw() -> None:
    view = bpy.context.region_data
    draw_avatars(bpy.context.space_data, view.view_matrix, view.window_matrix, tuple(gpu.state.viewport_get()[2:]))


def visible_avatars(space: bpy.types.SpaceView3D) -> list[Avatar]:
    def is_visible(outermost: bpy.types.Object, *inner: bpy.types.Object) -> bool:
        return outermost.visible_get(viewport=space) and not any(each.hide_viewport for each in inner)

    return [each for each in Avatar.among(bpy.context.view_layer.objects) if is_visible(*each.instancers, each.root)]


def _is_drawn_by_blender(root: bpy.types.Object, space: bpy.types.SpaceView3D) -> bool:
    return native.is_used(root) or (space.shading.type == "RENDERED" and lighting.shows_quads(root))


def _splats(avatar: Avatar, mesh: bpy.types.Mesh) -> Splats | None:
    key = avatar.root.session_uid
    if not all(name in mesh.attributes and len(mesh.attributes[name].data) for name in _NEEDED):
        return None
    before = _uploaded.get(key)
    if before is None or key not in _current:
        # The harmonics are most of the data, and posing leaves them alone.
        harmonics = before.harmonics if before and len(before) == len(mesh.vertices) else None
        _uploaded[key] = Splats(mesh, harmonics, _previews[key] if key in _previews else painting.preview(avatar))
        _current.add(key)
        _same_mesh.add(key)
    return _uploaded[key]


@bpy.app.handlers.persistent
def _on_update(scene: bpy.types.Scene, depsgraph: bpy.types.Depsgraph) -> None:
    if not _uploaded:
        return
    for update in depsgraph.updates:
        changed = update.id.original
        if update.is_updated_geometry:
            _current.discard((changed.parent if painting.brush_of(changed) and changed.parent else changed).session_uid)
        if isinstance(changed, bpy.types.Mesh) and attributes.ROW in changed.attributes:
            _same_mesh.clear()
    if depsgraph.id_type_updated("COLLECTION"):  # an avatar may have been deleted
        _same_mesh.intersection_update(each.root.session_uid for each in Avatar.among(scene.objects))


@bpy.app.handlers.persistent
def _on_frame(*_: object) -> None:
    _current.clear()


@bpy.app.handlers.persistent
def _on_reload(*_: object) -> None:
    _same_mesh.clear()


_HANDLERS = Handlers(_on_update, _on_frame, _on_reload)


def register() -> None:
    _HANDLERS.add()
    _draw_handlers.append(bpy.types.SpaceView3D.draw_handler_add(_draw, (), "WINDOW", "POST_VIEW"))


def unregister() -> None:
    bpy.types.SpaceView3D.draw_handler_remove(_draw_handlers.pop(), "WINDOW")
    _HANDLERS.remove()
    release()


def release() -> None:
    """Frees what is on the GPU, while there still is one."""
    _uploaded.clear()
    _previews.clear()
    splat_shader.release()
