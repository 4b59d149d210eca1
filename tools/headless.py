"""Blender as a Python module, with the extension installed in a throwaway user folder."""

import atexit
import importlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from math import tan
from pathlib import Path
from types import ModuleType

import numpy as np
from numpy.typing import NDArray

# Blender reads this once, on import.
os.environ["BLENDER_USER_RESOURCES"] = tempfile.mkdtemp(prefix="aegis-blender-")

import bpy
from mathutils import Euler, Vector

PACKAGE = "bl_ext.user_default.aegis"

atexit.register(shutil.rmtree, os.environ["BLENDER_USER_RESOURCES"], ignore_errors=True)


def install(extension: Path) -> ModuleType:
    bpy.ops.extensions.package_install_files(filepath=str(extension), repo="user_default", enable_on_install=True)
    return importlib.import_module(PACKAGE)


def empty_scene() -> None:
    bpy.ops.wm.read_homefile(use_empty=True)


def add_camera(root: bpy.types.Object, yaw: float = 0.0, pitch: float = 0.0) -> bpy.types.Object:
    """A scene camera that frames the object. The angles are radians from Blender's front view."""
    scene = bpy.context.scene
    posed = root.evaluated_get(bpy.context.evaluated_depsgraph_get())
    corners = np.array([posed.matrix_world @ Vector(corner) for corner in posed.bound_box])  # (8, 3)
    camera = scene.camera = bpy.data.objects.new("Camera", bpy.data.cameras.new("Camera"))
    scene.collection.objects.link(camera)
    camera.data.lens = 85
    distance = 0.65 * np.ptp(corners, axis=0).max() / tan(camera.data.angle / 2)
    camera.data.clip_start = distance / 100
    camera.data.clip_end = distance * 10
    camera.rotation_euler = turn = Euler((np.pi / 2 - pitch, 0, yaw))
    camera.location = Vector(corners.mean(axis=0)) + turn.to_matrix() @ Vector((0, 0, distance))
    return camera


def add_sun(direction: tuple[float, float, float], strength: float = np.pi) -> bpy.types.Object:
    """A sun that lies in this direction. At the default strength, a surface that faces it shows its own colour."""
    sun = bpy.data.objects.new("Sun", bpy.data.lights.new("Sun", "SUN"))
    bpy.context.scene.collection.objects.link(sun)
    sun.data.energy = strength
    sun.rotation_euler = Vector(direction).to_track_quat("Z", "Y").to_euler()
    return sun


def set_up_render(width: int, height: int, engine: str = "CYCLES") -> None:
    """Exact colours on white, from one sample."""
    scene = bpy.context.scene
    scene.render.resolution_x, scene.render.resolution_y = width, height
    renamed = engine == "BLENDER_EEVEE" and bpy.app.version < (5, 0)
    scene.render.engine = "BLENDER_EEVEE_NEXT" if renamed else engine
    scene.cycles.samples = scene.eevee.taa_render_samples = 1
    scene.world = bpy.data.worlds.new("White")
    if scene.world.node_tree is None:  # before Blender 5
        scene.world.use_nodes = True
    scene.world.node_tree.nodes["Background"].inputs["Color"].default_value = (1, 1, 1, 1)
    bpy.ops.aegis.set_up_render(view_transform="Raw")


def read_picture(path: Path) -> NDArray[np.float32]:  # (H, W, 3) in 0..1, top row first
    image = bpy.data.images.load(str(path))
    pixels = np.empty((image.size[1], image.size[0], 4), np.float32)
    image.pixels.foreach_get(pixels.ravel())
    bpy.data.images.remove(image)
    return pixels[::-1, :, :3]


def write_picture(picture: NDArray[np.float32], path: Path) -> None:
    image = bpy.data.images.new(path.name, picture.shape[1], picture.shape[0])
    image.pixels.foreach_set(np.pad(picture[::-1], ((0, 0), (0, 0), (0, 1)), constant_values=1).ravel())
    image.save(filepath=str(path))
    bpy.data.images.remove(image)


def render(name: str = "render.png") -> NDArray[np.float32]:  # (H, W, 3)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / name
        bpy.context.scene.render.filepath = str(path)
        with _silenced():
            bpy.ops.render.render(write_still=True)
        return read_picture(path)


def render_passes(*names: str) -> list[NDArray[np.float32]]:  # (H, W, 3) each
    """Passes that the view layer has on, each through the compositor and an OpenEXR file."""
    scene = bpy.context.scene
    if bpy.app.version < (5, 0):
        scene.use_nodes = True
        tree = scene.node_tree
        output = tree.nodes["Composite"]
    else:
        tree = scene.compositing_node_group = bpy.data.node_groups.new("Passes", "CompositorNodeTree")
        tree.interface.new_socket("Image", in_out="OUTPUT", socket_type="NodeSocketColor")
        output = tree.nodes.new("NodeGroupOutput")
    layers = tree.nodes.new("CompositorNodeRLayers")
    scene.render.image_settings.file_format = "OPEN_EXR"
    pictures = []
    for name in names:
        tree.links.new(layers.outputs[name], output.inputs[0])
        pictures.append(render("render.exr"))
    return pictures


@contextmanager
def _silenced() -> Iterator[None]:
    """Blender prints a line for each step of a render, straight to the process's standard output."""
    sys.stdout.flush()
    kept = os.dup(1)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 1)
        yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)
