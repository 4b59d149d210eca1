"""Draws the scene's frames as a viewport shows them, with the avatars, which Blender's viewport renders leave out."""

from pathlib import Path

import bpy
import gpu
import numpy as np

from ...client.job import Array, Feed, Step
from ...errors import AddonError
from ..avatar import masks
from . import viewport

_MOST_WAITING = 4  # pictures that the worker has not yet taken


def frames(scene: bpy.types.Scene) -> range:
    first, last = scene.frame_start, scene.frame_end
    if scene.use_preview_range:
        first, last = scene.frame_preview_start, scene.frame_preview_end
    return range(first, last + 1, scene.frame_step)


def has_sound(scene: bpy.types.Scene) -> bool:
    editor = scene.sequence_editor
    strips = () if editor is None else editor.strips_all if hasattr(editor, "strips_all") else editor.sequences_all
    return any(each.type == "SOUND" and not each.mute for each in strips)


class Playblast:
    """Looks its scene and viewport up anew for each frame, since the artist may close or change either."""

    def __init__(self, context: bpy.types.Context) -> None:
        areas = [each for each in (context.area, *(context.screen.areas if context.screen else ())) if each]
        if not (area := next((each for each in areas if each.type == "VIEW_3D"), None)):
            raise AddonError("A playblast needs a 3D viewport.")
        scene = context.scene
        if scene.camera is None:
            raise AddonError("A playblast looks through the scene's camera. Add one.")
        self._area, self._scene_uid, self.frames = area.as_pointer(), scene.session_uid, frames(scene)
        sides = scene.render.resolution_x, scene.render.resolution_y
        width, height = (max(side * scene.render.resolution_percentage // 200, 1) * 2 for side in sides)  # for H.264
        self._size, self.has_sound = (width, height), has_sound(scene)
        self.unmasked = [
            each.name for each in viewport.visible_avatars(area.spaces.active) if not masks.renders_masked(each)
        ]

    def feed(self, folder: Path) -> Feed:
        start = self._scene().frame_current
        if self.has_sound:
            self._write_sound(folder)
        offscreen = gpu.types.GPUOffScreen(*self._size)
        try:
            for done, frame in enumerate(self.frames):
                step = Step(f"Drawing frame {frame}", done / len(self.frames), waiting=True)
                yield step
                while (folder / f"picture-{done - _MOST_WAITING}.npy").exists():
                    yield step
                self._scene().frame_set(frame)
                np.save(folder / "draft.npy", self._draw(offscreen))
                (folder / "draft.npy").replace(folder / f"picture-{done}.npy")
        finally:
            offscreen.free()
            if bpy.context.scene.session_uid == self._scene_uid:
                bpy.context.scene.frame_set(start)

    def _scene(self) -> bpy.types.Scene:
        if bpy.context.scene.session_uid != self._scene_uid:
            raise AddonError("The scene was switched during the playblast. Try again.")
        return bpy.context.scene

    def _write_sound(self, folder: Path) -> None:
        scene = self._scene()
        whole = scene.frame_start, scene.frame_end
        try:  # Blender mixes the scene's range, and not the preview range
            scene.frame_start, scene.frame_end = self.frames.start, self.frames.stop - 1
            bpy.ops.sound.mixdown(filepath=str(folder / "draft.wav"), container="WAV", codec="PCM", relative_path=False)
            (folder / "draft.wav").replace(folder / "sound.wav")
        except RuntimeError as error:
            raise AddonError(f"Blender could not mix the scene's sound. {error}") from error
        finally:
            scene.frame_start, scene.frame_end = whole

    def _draw(self, offscreen: gpu.types.GPUOffScreen) -> Array:  # (H, W, 3) uint8
        context, (width, height) = bpy.context, self._size
        areas = (area for window in context.window_manager.windows for area in window.screen.areas)
        area = next((each for each in areas if each.as_pointer() == self._area and each.type == "VIEW_3D"), None)
        if area is None or context.scene.camera is None:
            raise AddonError("The viewport or the camera was removed during the playblast. Try again.")
        space, region = area.spaces.active, next(each for each in area.regions if each.type == "WINDOW")
        depsgraph, render = context.evaluated_depsgraph_get(), context.scene.render
        camera = context.scene.camera.evaluated_get(depsgraph)
        view = camera.matrix_world.normalized().inverted_safe()
        aspect = {"scale_x": render.pixel_aspect_x, "scale_y": render.pixel_aspect_y}
        projection = camera.calc_matrix_camera(depsgraph, x=width, y=height, **aspect)
        overlays, space.overlay.show_overlays = space.overlay.show_overlays, False  # such as the avatar's boxes
        try:
            offscreen.draw_view3d(
                context.scene, context.view_layer, space, region, view, projection, do_color_management=True
            )
        finally:
            space.overlay.show_overlays = overlays
        with offscreen.bind():
            viewport.draw_avatars(space, view, projection, self._size, off_screen=True)
            pixels = np.empty((height, width, 4), np.uint8)
            data = gpu.types.Buffer("UBYTE", pixels.size, pixels.ravel())  # shares the memory
            gpu.state.active_framebuffer_get().read_color(0, 0, width, height, 4, 0, "UBYTE", data=data)
        return pixels[::-1, :, :3]
