"""What the backend makes of an avatar. The tests run this with AEGIS_PYTHON, since their Python may lack the backend.

`python reference.py REQUEST_JSON OUT.npz`. The request has a path, and may have flame, frames, clip and camera.
"""

import json
import sys
from pathlib import Path

import numpy as np

from aegis.formats.avatar_file import FlameFiles
from aegis.formats.opening import open_avatar


def main(request, output):
    flame = FlameFiles(model=Path(request["flame"]) if request.get("flame") else None)
    avatar = open_avatar(Path(request["path"])).read(flame)
    poses = [avatar.at_frame(frame, request.get("clip")) for frame in request.get("frames", [None])]
    arrays = {name: [getattr(pose, name) for pose in poses] for name in ("means", "quats", "scales")}
    if avatar.rigging and avatar.rigging.clips:
        arrays["fps"] = avatar.clip(request.get("clip")).fps or 0
    if camera := request.get("camera"):
        from aegis.render.camera import Camera
        from aegis.render.raster import render_image

        camera = Camera(np.array(camera["view"]), np.array(camera["intrinsics"]), *camera["size"])
        arrays["pictures"] = [render_image(pose, camera) / 255 for pose in poses]
    np.savez(output, colours=avatar.colours, **arrays)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), sys.argv[2])
