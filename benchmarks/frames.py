"""Times `aegis verify` on 100 frames of 1080p, against the same command of an earlier commit and on ten frames."""

import argparse
import shutil
import tempfile
from pathlib import Path

import cv2
import numpy as np
from skimage import data

from aegis.avatar.mask import Mask
from aegis.core.settings import CheckSettings
from aegis.files.access import write_atomically
from aegis.files.images import encode_png
from aegis.pipeline import avatar_io
from aegis.pipeline.session import AvatarSession
from benchmarks.release import LAST_RELEASE, LAST_RELEASE_COMMIT, SHARED, THIS_BACKEND, Run, extract_backend, run_aegis
from benchmarks.scenes import cut_out, paste

FRAMES = 100


def write_frames(options: argparse.Namespace, folder: Path) -> None:
    """The head turns in front of a photo that pans, so no part of a frame is flat or stays the same."""
    settings = CheckSettings(models=options.models[0])
    _, original = avatar_io.load(options.original, settings)
    _, masked = avatar_io.load(options.masked, settings)
    subject = AvatarSession(original, settings).subject
    mask = Mask.of(masked)
    backdrop = np.hstack([cv2.resize(photo, (1200, 1200)) for photo in (data.coffee(), data.rocket())])
    for number in range(FRAMES):
        heads = cut_out(subject, mask, 0.4 * np.sin(number / 16), 0.1 * np.cos(number / 9), 900)
        for name, head in zip(("unmasked", "masked"), heads):
            frame = paste(backdrop[number : number + 1080, 4 * number : 4 * number + 1920], head, 500, 180)
            write_atomically({folder / name / f"{number:04}.png": encode_png(frame)})


def verify(folder: Path, original: Path, models: Path, backend: Path) -> Run:
    options = "--unmasked", folder / "unmasked", "--original", original, "--models", models
    return run_aegis("verify", folder / "masked", *options, backend=backend)


def copy_a_tenth(folder: Path) -> Path:
    for name in ("masked", "unmasked"):
        (folder / "tenth" / name).mkdir(parents=True)
        for frame in sorted((folder / name).iterdir())[: FRAMES // 10]:
            shutil.copy(frame, folder / "tenth" / name)
    return folder / "tenth"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--original", type=Path, default=SHARED / "avatars/james.ply")
    parser.add_argument("--masked", type=Path, default=SHARED / "cases/verdict/james_masked.ply")
    parser.add_argument("--models", type=Path, nargs="+", default=[SHARED / "models", SHARED / "recognizers"])
    parser.add_argument("--against", default=LAST_RELEASE_COMMIT, help=f"a commit (default: that of {LAST_RELEASE})")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_frames(options, folder)
        earlier_backend = extract_backend(options.against, folder)
        tenth_folder = copy_a_tenth(folder)
        for models in options.models:
            tenth = verify(tenth_folder, options.original, models, THIS_BACKEND)
            earlier = verify(folder, options.original, models, earlier_backend)
            current = verify(folder, options.original, models, THIS_BACKEND)
            print(
                f"{models.name}: {current.seconds / earlier.seconds:.2f}x "
                f"({current.seconds:.1f} against {earlier.seconds:.1f} s); "
                f"{current.seconds / tenth.seconds:.1f}x a tenth of the frames, "
                f"in {current.gigabytes:.2f} against {tenth.gigabytes:.2f} GB",
                flush=True,
            )


if __name__ == "__main__":
    main()
