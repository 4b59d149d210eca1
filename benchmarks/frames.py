"""Times `aegis verify` on 100 frames of 1080p, against the same command of an earlier commit."""

import argparse
import io
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from skimage import data

from aegis import avatar_io
from aegis.avatar.mask import Mask
from aegis.files.access import write_atomically
from aegis.files.images import encode_png
from aegis.session import AvatarSession
from aegis.settings import CheckSettings
from aegis.views.sampling import View

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"

FRAMES = 100
HEAD_SHOT = np.s_[180:, 500:1400]  # 900 px square


def write_frames(options: argparse.Namespace, folder: Path) -> None:
    """The head turns in front of a photo that pans, so no part of a frame is flat or stays the same."""
    settings = CheckSettings(models=options.models[0])
    subject = AvatarSession(avatar_io.load(options.original, settings)[1], settings).subject
    mask = Mask.of(avatar_io.load(options.masked, settings)[1])
    backdrop = np.hstack([cv2.resize(photo, (1200, 1200)) for photo in (data.coffee(), data.rocket())])
    for number in range(FRAMES):
        camera = subject.head.camera(0.4 * np.sin(number / 16), 0.1 * np.cos(number / 9), 900)
        view = View(subject.avatar.gaussians, camera, 0, 0)
        on_black = view.render_pair(mask, 0.0)
        transmittance = (view.render().astype(float) - on_black[0]) / 255
        for name, head in zip(("unmasked", "masked"), on_black):
            frame = backdrop[number : number + 1080, 4 * number : 4 * number + 1920].copy()
            frame[HEAD_SHOT] = (head + transmittance * frame[HEAD_SHOT]).clip(0, 255)
            write_atomically({folder / name / f"{number:04}.png": encode_png(frame)})


def time_verifying(backend: Path, folder: Path, original: Path, models: Path) -> float:
    command = [sys.executable, "-m", "aegis", "verify", folder / "masked", "--unmasked", folder / "unmasked"]
    command += ["--original", original, "--models", models]
    start = time.perf_counter()
    result = subprocess.run(list(map(str, command)), capture_output=True, env=os.environ | {"PYTHONPATH": str(backend)})
    if result.returncode not in (0, 3):
        raise SystemExit(result.stderr.decode(errors="replace"))
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--original", type=Path, default=SHARED / "avatars/james.ply")
    parser.add_argument("--masked", type=Path, default=SHARED / "cases/verdict/james_masked.ply")
    parser.add_argument("--models", type=Path, nargs="+", default=[SHARED / "models", SHARED / "recognizers"])
    parser.add_argument("--against", default="c16ffff", help="a commit (default: that of 0.2.0)")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        archive = subprocess.check_output(["git", "archive", options.against, "backend"], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
        write_frames(options, folder)
        for models in options.models:
            then, now = (time_verifying(each / "backend", folder, options.original, models) for each in (folder, ROOT))
            print(f"{models.name}: {now / then:.2f}x ({now:.1f} against {then:.1f} s)", flush=True)


if __name__ == "__main__":
    main()
