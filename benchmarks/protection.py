"""Masks avatars with each method, and judges the written files on new views through the whole pipeline.

Results gather in a folder, one JSON file and one sheet of close-ups a run, so that a long benchmark can be split or
continued. Each choice of recognizers and of --reshape needs its own folder.
"""

import argparse
import json
import os
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from aegis.avatar.mask import Mask
from aegis.core.presets import PRESETS
from aegis.core.settings import MaskSettings
from aegis.files.images import encode_png
from aegis.pipeline import avatar_io, masking, verifying
from aegis.pipeline.session import AvatarSession
from aegis.verification.matching.same_avatar import separate_mask
from aegis.verification.movement import Movement
from aegis.verification.view_sets import STANDARD, PicturePair, ViewLabel, ViewSet
from aegis.views.sampling import STANDARD_ANGLE, WIDE_ANGLE, RandomStream
from benchmarks.close_ups import close_ups
from benchmarks.protection_report import write_report

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"

VIEWS = 50
VIEW_SEED = 1000  # not the masks' seed, so these views are new even to `aegis mask`'s own check
DARK = 0.1


def judge_conditions(session: AvatarSession, mask: Mask, robustness: bool) -> dict[str, Any]:
    """The verdict's JSON for each condition. Each includes the counts after JPEG and the other degradations."""

    def pairs(angle: float, background: float = 1.0) -> list[PicturePair]:
        views = islice(session.subject.views(RandomStream.CHECK.random(VIEW_SEED), angle), VIEWS)
        return [PicturePair.render(ViewLabel.by_angles(it.yaw, it.pitch), it, mask, True, background) for it in views]

    conditions = {"0.5 rad": pairs(STANDARD_ANGLE)}
    if robustness:
        conditions |= {"dark background": pairs(STANDARD_ANGLE, DARK), "0.8 rad": pairs(WIDE_ANGLE)}
    movement = Movement.of(mask, session.subject.head)
    return {
        name: verifying.verify(session.verifier, ViewSet(STANDARD, pictures, VIEWS, movement=movement)).to_json()
        for name, pictures in conditions.items()
    }


def run(path: Path, method: str, options: argparse.Namespace) -> None:
    name = path.stem if path.is_file() else path.parent.name
    result_path = options.out / f"{name}_{method.replace(':', '-')}.json"
    if result_path.exists():
        return
    chosen: dict[str, Any] = {"preset": method} if method in PRESETS else {"method": "pgd", "epsilon": method[4:]}
    chosen |= {"recognizers": options.recognizer, "held_out": options.held_out, "reshape": options.reshape}
    settings = MaskSettings(models=options.models, flame=options.flame, gallery=options.gallery, **chosen)
    file, original = avatar_io.load(path, settings)
    output = result_path.with_name(result_path.stem.replace(".", "") + file.suffix)
    session = AvatarSession(original, settings)
    _, verdict = masking.mask_and_verify(session, settings, file, output)
    _, mask = separate_mask(original, avatar_io.load(output, settings)[1])
    conditions = judge_conditions(session, mask, robustness=method == "balanced")
    sheet = np.vstack([np.hstack(row) for row in close_ups(session.subject, mask)])
    result_path.with_suffix(".png").write_bytes(encode_png(sheet))
    result_path.write_text(
        json.dumps({"avatar": name, "method": method, "status": verdict.status, "conditions": conditions}, indent=1)
    )
    print(f"{name}, {method}: {verdict.status}", flush=True)


def main() -> None:
    avatars = [*(SHARED / f"avatars/{name}.zip" for name in ("james", "nyx", "ink", "statue")), SHARED / "flame/avatar"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("avatars", nargs="*", type=Path, default=avatars)
    parser.add_argument("--method", action="append", help="a preset, or pgd:EPSILON; repeatable")
    parser.add_argument("--reshape", type=float, default=0, metavar="MM")
    parser.add_argument("--held-out", action="append", default=[])
    parser.add_argument("--recognizer", action="append", default=[])
    parser.add_argument("--models", type=Path, default=os.environ.get("AEGIS_MODELS", SHARED / "recognizers"))
    parser.add_argument("--gallery", type=Path, default=SHARED / "faces", help="strangers, for the owner's rank")
    parser.add_argument("--flame", type=Path, default=os.environ.get("AEGIS_FLAME", SHARED / "flame/standin_flame.pkl"))
    parser.add_argument("--out", type=Path, default=ROOT / "build/protection")
    options = parser.parse_args()
    if missing := [path for path in (*options.avatars, options.models, options.gallery) if not path.exists()]:
        raise SystemExit(f"{missing[0]} does not exist. Name your own avatars, --models and --gallery.")
    options.out.mkdir(parents=True, exist_ok=True)
    for method in options.method or [*PRESETS, "pgd:0.2"]:
        for path in options.avatars:
            run(path, method, options)
    print(write_report(options.out))


if __name__ == "__main__":
    main()
