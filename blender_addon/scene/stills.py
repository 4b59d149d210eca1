"""Renders one picture with the scene's own settings, and leaves them as they were."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import bpy

from ..errors import AddonError


def finder(block: bpy.types.ID, kind: str) -> Callable[[], Any]:
    """Looks a datablock up anew each time, since undo and loading leave references dangling."""
    uid = block.session_uid
    return lambda: next((each for each in getattr(bpy.data, kind) if each.session_uid == uid), None)


def render(root: bpy.types.Object, shown: str, camera: bpy.types.Object, path: Path, wait: bool) -> Iterator[None]:
    """Without `wait`, it yields for as long as Blender renders in the background."""
    scene = bpy.context.scene
    find_scene, find_camera = finder(scene, "scenes"), finder(scene.camera or camera, "objects")
    with ExitStack() as undo:
        _override(undo, finder(root, "objects"), "aegis_show", shown)
        _override(undo, lambda: bpy.context.preferences.view, "render_display_type", "NONE")
        _mute_file_outputs(undo)
        # A render switches to the camera of the latest marker, whichever the scene has.
        bound = {
            number: finder(each.camera, "objects") for number, each in enumerate(scene.timeline_markers) if each.camera
        }
        undo.callback(_set_cameras, find_scene, find_camera if scene.camera else lambda: None, bound)
        _set_cameras(find_scene, lambda: camera, dict.fromkeys(bound, lambda: camera))
        finished: list[bool] = []

        def note_finished(*_: object) -> None:
            finished.append(True)

        bpy.app.handlers.render_complete.append(note_finished)
        undo.callback(_remove_handler, note_finished)
        try:
            bpy.ops.render.render("EXEC_DEFAULT" if wait else "INVOKE_DEFAULT")
            while bpy.app.is_job_running("RENDER"):
                yield
            if not finished or find_scene() is None:
                raise AddonError("The render was cancelled or failed, so nothing was checked.")
            _save(find_scene(), path)
        except RuntimeError as error:
            raise AddonError(f"Blender could not render the shot. {error}") from error


def _override(undo: ExitStack, find: Callable[[], Any], name: str, value: object) -> None:
    def restore(before: object) -> None:
        if (owner := find()) is not None:
            setattr(owner, name, before)

    undo.callback(restore, getattr(find(), name))
    setattr(find(), name, value)


def _set_cameras(
    find_scene: Callable[[], Any], find_camera: Callable[[], Any], markers: dict[int, Callable[[], Any]]
) -> None:
    if scene := find_scene():
        scene.camera = find_camera()
        for number, marker in enumerate(scene.timeline_markers):
            if number in markers:
                marker.camera = markers[number]()


def _remove_handler(handler: Callable[..., None]) -> None:
    if handler in bpy.app.handlers.render_complete:  # loading a file clears them
        bpy.app.handlers.render_complete.remove(handler)


def _file_outputs() -> dict[tuple[int, str], bpy.types.Node]:
    trees = {tree.session_uid: tree for tree in bpy.data.node_groups}
    if bpy.app.version < (5, 0):
        trees |= {scene.session_uid: scene.node_tree for scene in bpy.data.scenes if scene.node_tree}
    nodes = ((uid, node) for uid, tree in trees.items() if tree.type == "COMPOSITING" for node in tree.nodes)
    return {(uid, node.name): node for uid, node in nodes if node.type == "OUTPUT_FILE"}


def _mute_file_outputs(undo: ExitStack) -> None:
    """They would write the unmasked face among the artist's frames."""
    for key in _file_outputs():
        _override(undo, lambda key=key: _file_outputs().get(key), "mute", True)  # type: ignore[misc]


def _save(scene: bpy.types.Scene, path: Path) -> None:
    settings = scene.render.image_settings
    # In this order, since each limits the choices of the next. The first came with Blender 5.
    names = [name for name in ("media_type", "file_format", "color_mode", "color_depth") if hasattr(settings, name)]
    before = {name: getattr(settings, name) for name in names}
    try:
        for name, value in {"media_type": "IMAGE", "file_format": "TARGA_RAW"}.items():  # quick to write
            if name in before:
                setattr(settings, name, value)
        result = next(image for image in bpy.data.images if image.type == "RENDER_RESULT")
        result.save_render(str(path), scene=scene)
    finally:
        for name, value in before.items():
            if value:
                setattr(settings, name, value)
