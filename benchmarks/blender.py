"""How fast Blender imports and poses Gaussians, and how closely its poses and renders follow the backend's."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.addon.blender_helpers import (
    backend_camera,
    bpy,
    headless,
    import_avatar,
    pose_error,
    psnr,
    reference,
    write_cloud,
)
from tools.extension import ROOT, build_extension

# Run by the backend's Python, since this one may have only bpy.
_WRITE_AVATAR = """
import pathlib, sys, synthetic
folder, count = pathlib.Path(sys.argv[1]), int(sys.argv[2])
synthetic.write_flame_avatar(folder / "avatar", synthetic.write_flame_model(folder / "flame.pkl"), count)
"""
_READ_PLY = "import sys, numpy, plyfile; numpy.array(plyfile.PlyData.read(sys.argv[1])['vertex'].data)"
_IMPORTS = 9
_FRAMES = 60
_PICTURE_SIZE = 512
_MOST_SEEN_THROUGH = 0.05  # of the background, inside the avatar
_FILTERED_SAMPLES = 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("avatars", nargs="*", type=Path, help="rigged avatars to compare with the backend")
    parser.add_argument("--count", type=int, default=100_000, help="Gaussians to time (default: %(default)s)")
    options = parser.parse_args()
    python = os.environ.setdefault("AEGIS_PYTHON", sys.executable)
    lines = [f"Blender {bpy.app.version_string}, {os.cpu_count()} cores"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        headless.install(build_extension(folder))
        write_cloud(folder / "cloud.ply", options.count, sh_degree=3)
        lines.append(_import_time(python, folder / "cloud.ply"))
        lines += [_fidelity(path.absolute()) for path in options.avatars]
        subprocess.run([python, "-c", _WRITE_AVATAR, folder, str(options.count)], cwd=ROOT / "tests", check=True)
        os.environ["AEGIS_FLAME"] = str(folder / "flame.pkl")
        lines.append(_speed(folder / "avatar"))
    print("", *lines, sep="\n")


def _import_time(python: str, path: Path) -> str:
    """The two sides take turns. Each import is into an empty file, so it builds its node trees too."""
    reading, importing = [], []
    for _ in range(_IMPORTS):
        headless.empty_scene()
        start = time.perf_counter()
        subprocess.run([python, "-c", _READ_PLY, path], check=True)
        middle = time.perf_counter()
        avatar = import_avatar(path)
        reading.append(middle - start)
        importing.append(time.perf_counter() - middle)
    floor, taken = statistics.median(reading), statistics.median(importing)
    return (
        f"Import of {len(avatar.mesh.vertices):,} Gaussians of SH degree 3: {taken:.3f} s, {taken / floor:.2f} times "
        f"the {floor:.3f} s of starting Python with NumPy and reading the file with plyfile (medians of {_IMPORTS})"
    )


def _speed(path: Path) -> str:
    """Times whole frame changes: actions, drivers, 187 shape keys, the armature and the binding."""
    headless.empty_scene()
    avatar, scene = import_avatar(path), bpy.context.scene
    bpy.ops.aegis.play_clip(clip=0)
    seconds = []
    for number in range(_FRAMES):
        start = time.perf_counter()
        scene.frame_set(1 + (number + 1) % scene.frame_end)
        seconds.append(time.perf_counter() - start)
    return (
        f"{len(avatar.mesh.vertices):,} bound Gaussians: {1000 * statistics.median(seconds):.1f} ms a frame "
        f"(median of {_FRAMES}; slowest {1000 * max(seconds):.1f})"
    )


def _fidelity(path: Path) -> str:
    """Compares the first clip's first six frames, and renders the last of them from 0.3 rad to one side."""
    headless.empty_scene()
    avatar, frames = import_avatar(path), list(range(6))
    figures = [f"centres within {1000 * pose_error(avatar, path, frames):.4f} mm"]
    headless.add_camera(avatar.root, yaw=0.3)
    headless.set_up_render(_PICTURE_SIZE, _PICTURE_SIZE)
    (expected,) = reference(path, frames=frames[-1:], camera=backend_camera(avatar.root))["pictures"]
    scene = bpy.context.scene
    for engine in ("CYCLES", "BLENDER_EEVEE"):
        headless.set_up_render(_PICTURE_SIZE, _PICTURE_SIZE, engine)
        on_white = headless.render()
        figures.append(f"{engine} Raw {psnr(on_white, expected):.1f} dB")
        scene.world.node_tree.nodes["Background"].inputs["Color"].default_value = (0, 0, 0, 1)
        on_black = headless.render()
        inside = (on_white - on_black).max(axis=2) < _MOST_SEEN_THROUGH
        bpy.ops.aegis.set_up_render(view_transform="Standard")
        figures.append(f"Standard, inside the avatar, {psnr(headless.render()[inside], on_black[inside]):.1f} dB")
    scene.render.filter_size = scene.render.bl_rna.properties["filter_size"].default
    scene.eevee.taa_render_samples = _FILTERED_SAMPLES
    figures.append(f"with Blender's pixel filter {psnr(headless.render()[inside], on_black[inside]):.1f} dB")
    return f"{path.name}: {', '.join(figures)}"


if __name__ == "__main__":
    main()
