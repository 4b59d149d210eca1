"""What the backend makes of an avatar. The tests run this with AEGIS_PYTHON, since their Python may lack the backend.

Each line of its input is a request in JSON, which it answers with an empty line. A request has a path and an output
(.npz), and may have flame, frames, clip, camera and cameras.
"""

import json
import sys
from pathlib import Path

import numpy as np

from aegis.formats.avatar_file import FlameFiles
from aegis.formats.registry import open_avatar
from aegis.render.camera import Camera


def as_camera(fields):
    del fields["name"]
    return Camera(np.array(fields.pop("view")), np.array(fields.pop("intrinsics")), **fields)


def answer(request):
    flame = FlameFiles(model=Path(request["flame"]) if request.get("flame") else None)
    avatar = open_avatar(Path(request["path"])).read(flame)
    poses = [avatar.at_frame(frame, request.get("clip")) for frame in request.get("frames", [None])]
    arrays = {name: [getattr(pose, name) for pose in poses] for name in ("means", "quats", "scales")}
    if avatar.rigging and avatar.rigging.clips:
        arrays["fps"] = avatar.clip(request.get("clip")).fps or 0
    if camera := request.get("camera"):
        from aegis.render.raster import render_image

        arrays["pictures"] = [render_image(pose, as_camera(dict(camera))) / 255 for pose in poses]
    if cameras := request.get("cameras"):
        from aegis.render.raster import project

        arrays["pixels"] = [project(poses[0], as_camera(camera))[:, :2] for camera in cameras]  # zeros where unseen
    np.savez(request["output"], colours=avatar.colours, opacities=avatar.gaussians.opacities, **arrays)


if __name__ == "__main__":
    for line in sys.stdin:
        answer(json.loads(line))
        print(flush=True)
