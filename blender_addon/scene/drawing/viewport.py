"""Shows each visible avatar in the 3D viewports, and keeps its copy on the GPU current."""

import bpy
import gpu
from mathutils import Matrix, Vector

from ...client.job import Array
from ..avatar import placement
from ..avatar.avatar import Avatar
from ..data import attributes, instances
from ..data.handlers import Handlers
from ..nodes import lighting, native
from ..retouch import painting
from . import bones, splat_shader
from .splat_shader import Splats

_PAINTING = 0.25  # the splats' opacity while paint lies under them
_RETOUCHING = 0.85  # their opacity while the artist must see the face change under the brush
_EDITING = 0.7  # their opacity while points lie under them
_NEEDED = (attributes.RGB, attributes.OPACITY, attributes.ROTATION, attributes.SCALE)

# By the root's session_uid. Handlers run without a GPU context, so they only mark, and drawing frees.
_uploaded: dict[int, Splats] = {}
_current: set[int] = set()  # whose uploaded pose and colours still hold
_same_mesh: set[int] = set()  # whose uploaded harmonics still hold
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
    depsgraph = context.evaluated_depsgraph_get()
    drawn = []
    for avatar in visible_avatars(space):
        if _is_drawn_by_blender(avatar.root, space):
            continue
        posed = avatar.root.evaluated_get(depsgraph)
        splats = _splats(avatar, posed.to_mesh() if avatar.mesh.is_editmode else posed.data)
        if splats:
            to_view = view @ instances.transform(avatar.instancers, depsgraph) @ posed.matrix_world
            to_view @= placement.blender_matrix(avatar.mesh)
            depth = (to_view @ Vector(splats.centre)).z
            drawn.append((depth, splats, to_view, avatar.root))
    active = context.view_layer.objects.active
    for _, splats, to_view, root in sorted(drawn, key=lambda entry: entry[0]):  # far to near
        opacity = 1.0 if off_screen else _opacity(root, active)
        layer = splats.render(to_view, projection, size)
        layer.show(opacity, behind_objects=opacity == 1, encoded=off_screen)
    is_posing = active and active.mode == "POSE" and any(active.parent == root for *_, root in drawn)
    if is_posing and space.overlay.show_overlays and not off_screen:
        bones.draw(active)


def _opacity(root: bpy.types.Object, active: bpy.types.Object | None) -> float:
    if root.mode == "EDIT":
        return _EDITING
    if active and active.mode == "WEIGHT_PAINT" and active.parent == root:
        return _RETOUCHING if painting.brush_of(active) else _PAINTING
    return 1.0


def _draw() -> None:
    view = bpy.context.region_data
    _, _, width, height = gpu.state.viewport_get()
    draw_avatars(bpy.context.space_data, view.view_matrix, view.window_matrix, (width, height))


def visible_avatars(space: bpy.types.SpaceView3D) -> list[Avatar]:
    return [avatar for avatar in Avatar.among(bpy.context.view_layer.objects) if _is_visible(avatar, space)]


def _is_visible(avatar: Avatar, space: bpy.types.SpaceView3D) -> bool:
    outermost, *inner = (*avatar.instancers, avatar.root)
    return outermost.visible_get(viewport=space) and not any(part.hide_viewport for part in inner)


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
        colours = _previews[key] if key in _previews else painting.preview(avatar)
        if colours is not None:
            colours = None if avatar.mesh.is_editmode else colours[avatar.rows().clip(0, len(colours) - 1)]
        means = placement.to_file(avatar.mesh, attributes.read(mesh, "position"))
        _uploaded[key] = Splats(mesh, means, harmonics, colours)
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
            is_retouching_shell = painting.brush_of(changed) and changed.parent
            outdated = changed.parent if is_retouching_shell else changed
            _current.discard(outdated.session_uid)
        if isinstance(changed, bpy.types.Mesh) and attributes.ROW in changed.attributes:
            _same_mesh.clear()
    if depsgraph.id_type_updated("COLLECTION"):  # an avatar may have been deleted
        _same_mesh.intersection_update(avatar.root.session_uid for avatar in Avatar.among(scene.objects))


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
