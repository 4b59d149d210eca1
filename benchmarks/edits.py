"""Verifies a one-minute edit in 1080p, with and without one unmasked frame, and times a shorter cut against 0.3.0."""

import argparse
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from skimage import data

from aegis.avatar.mask import Mask
from aegis.core.settings import CheckSettings
from aegis.core.types import Array
from aegis.files.video import encode_mp4
from aegis.pipeline import avatar_io
from aegis.pipeline.session import AvatarSession
from benchmarks.release import LAST_RELEASE, LAST_RELEASE_COMMIT, SHARED, Run, extract_backend, run_aegis
from benchmarks.scenes import cut_out, paste, photo_cutout, strangers

RATE = 25
LONG, SHORT = 60 * RATE, 10 * RATE
UNMASKED_FRAME = 937  # 00:00:37:12
SHOTS = ("title", "fade", "witness", "host", "both", "witness", "cutaway", "graded", "host", "both", "witness", "title")
TURN = 60  # frames in which the head turns to and fro


class Edit:
    """An interview. The background pans, so no part of a frame stays the same."""

    def __init__(self, options: argparse.Namespace) -> None:
        settings = CheckSettings(models=options.models)
        subject = AvatarSession(avatar_io.load(options.original, settings)[1], settings).subject
        mask = Mask.of(avatar_io.load(options.masked, settings)[1])
        phases = np.linspace(0, 2 * np.pi, TURN, endpoint=False)
        self._heads = [cut_out(subject, mask, 0.4 * np.sin(phase), 0.1 * np.cos(phase), 900) for phase in phases]
        self._host = photo_cutout(strangers()[0], 700)
        self._sets = [cv2.resize(photo, (2400, 1200)) for photo in (data.coffee(), data.rocket())]

    def write(self, path: Path, count: int, unmasked: range = range(0)) -> Path:
        path.write_bytes(encode_mp4(self._frames(count, unmasked), RATE))
        return path

    def _frames(self, count: int, unmasked: range) -> Iterator[Array]:
        for number in range(count):
            shot, share = divmod(number * len(SHOTS) / count, 1)
            yield self._frame(SHOTS[int(shot)], share, number, is_masked=number not in unmasked)

    def _frame(self, shot: str, share: float, number: int, is_masked: bool) -> Array:
        if shot == "title":
            card = np.full((1080, 1920, 3), 20, np.uint8)
            return cv2.putText(card, "The witness", (560, 560), cv2.FONT_HERSHEY_SIMPLEX, 4, (255, 255, 255), 8)
        pan = round(100 * share)
        frame = self._sets[shot in ("host", "cutaway")][pan : pan + 1080, 4 * pan : 4 * pan + 1920]
        if shot in ("host", "both"):
            frame = paste(frame, self._host, (560 if shot == "host" else 1100) + pan // 2, 300)
        if shot not in ("host", "cutaway"):
            frame = paste(frame, self._heads[number % TURN][is_masked], 100 if shot == "both" else 500, 180)
        if shot == "fade":
            frame = (frame * share).astype(np.uint8)
        if shot == "graded":
            frame = (255 * (frame / 255) ** 1.15 * (1.0, 0.95, 0.85)).astype(np.uint8)
            frame[:138] = frame[-138:] = 0
        return np.ascontiguousarray(frame)


def verify_edit(video: Path, options: argparse.Namespace) -> Run:
    avatars = "--original", options.original, "--masked-avatar", options.masked
    cost = run_aegis("verify", video, *avatars, "--models", options.models, "--report", video.with_suffix(".html"))
    found = json.loads(video.with_suffix(".json").read_bytes())
    print(f"{video.stem}: {cost.seconds:.0f} s, {cost.gigabytes:.2f} GB. {found['verdict']}")
    print("  No judged face:", "; ".join(stretch["label"] for stretch in found["unjudged_stretches"]), flush=True)
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("masked", type=Path, help="a mask of the original that has passed")
    parser.add_argument("--original", type=Path, default=SHARED / "avatars/james.ply")
    parser.add_argument("--models", type=Path, default=SHARED / "recognizers")
    parser.add_argument("--against", default=LAST_RELEASE_COMMIT, help=f"a commit (default: that of {LAST_RELEASE})")
    parser.add_argument("--short", action="store_true", help="leave out the one-minute edits")
    options = parser.parse_args()
    edit = Edit(options)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        short = edit.write(folder / "ten seconds.mp4", SHORT)
        twin = edit.write(folder / "unmasked.mp4", SHORT, range(SHORT))
        paired = "verify", short, "--unmasked", twin, "--original", options.original, "--models", options.models
        earlier = run_aegis(*paired, backend=extract_backend(options.against, folder))
        current = verify_edit(short, options)
        print(f"{current.seconds / earlier.seconds:.2f}x the earlier paired check ({earlier.seconds:.0f} s)")
        if not options.short:
            verify_edit(edit.write(folder / "one minute.mp4", LONG), options)
            leak = range(UNMASKED_FRAME, UNMASKED_FRAME + 1)
            verify_edit(edit.write(folder / "one unmasked frame.mp4", LONG, leak), options)


if __name__ == "__main__":
    main()
