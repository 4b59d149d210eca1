"""Draws the scene's frames as a viewport shows them, with the avatars, which Blender's viewport renders leave out."""

from pathlib import Path

import bpy
import gpu
import numpy as np

from ...client.job import Array
from ...client.steps import Step, Steps
from ...errors import AddonError
from ..avatar import masks
from . import viewport

_MOST_WAITING = 4  # pictures that the worker has not yet taken


def frames(scene: bpy.types.Scene) -> range:
    if scene.use_preview_range:
        return range(scene.frame_preview_start, scene.frame_preview_end + 1, scene.frame_step)
    return range(scene.frame_start, scene.frame_end + 1, scene.frame_step)


def has_sound(scene: bpy.types.Scene) -> bool:
    editor = scene.sequence_editor
    if editor is None:
        return False
    strips = editor.strips_all if hasattr(editor, "strips_all") else editor.sequences_all  # before Blender 4.4
    return any(strip.type == "SOUND" and not strip.mute for strip in strips)


def _video_size(render: bpy.types.RenderSettings) -> tuple[int, int]:
    """The render's size, rounded down to the even numbers that H.264 needs."""
    half_width = max(render.resolution_x * render.resolution_percentage // 200, 1)
    half_height = max(render.resolution_y * render.resolution_percentage // 200, 1)
    return 2 * half_width, 2 * half_height


class Playblast:
    """Feeds a job its frames. It looks the scene and the viewport up for each, since the artist may close either."""

    def __init__(self, context: bpy.types.Context) -> None:
        areas = [context.area, *context.screen.areas] if context.screen else [context.area]
        area = next((area for area in areas if area and area.type == "VIEW_3D"), None)
        if area is None:
            raise AddonError("A playblast needs a 3D viewport.")
        scene = context.scene
        if scene.camera is None:
            raise AddonError("A playblast looks through the scene's camera. Add one.")
        self._area = area.as_pointer()
        self._scene_uid = scene.session_uid
        self._size = _video_size(scene.render)
        self.frames = frames(scene)
        self.has_sound = has_sound(scene)
        visible = viewport.visible_avatars(area.spaces.active)
        protected = [avatar for avatar in visible if not masks.is_consenting(avatar)]
        self.unmasked = [avatar.name for avatar in protected if not masks.renders_masked(avatar)]

    def feed(self, folder: Path) -> Steps[None]:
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
        context = bpy.context
        width, height = self._size
        areas = (area for window in context.window_manager.windows for area in window.screen.areas)
        area = next((area for area in areas if area.as_pointer() == self._area and area.type == "VIEW_3D"), None)
        if area is None or context.scene.camera is None:
            raise AddonError("The viewport or the camera was removed during the playblast. Try again.")
        space = area.spaces.active
        region = next(region for region in area.regions if region.type == "WINDOW")
        depsgraph = context.evaluated_depsgraph_get()
        render = context.scene.render
        camera = context.scene.camera.evaluated_get(depsgraph)
        view = camera.matrix_world.normalized().inverted_safe()
        aspect = {"scale_x": render.pixel_aspect_x, "scale_y": render.pixel_aspect_y}
        projection = camera.calc_matrix_camera(depsgraph, x=width, y=height, **aspect)
        overlays = space.overlay.show_overlays
        space.overlay.show_overlays = False  # such as the avatar's boxes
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
