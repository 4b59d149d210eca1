"""Masks heads and avatars with each method, and judges the written files on new views.

Results gather in a folder: the mask, a JSON file and a sheet of close-ups for each run. So a long benchmark can be
split or continued. Each choice of models needs its own folder.
"""

import argparse
import json
import os
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from aegis.avatar.gaussians import SH_CODING
from aegis.avatar.mask import Mask
from aegis.core.presets import PRESETS
from aegis.core.settings import MaskSettings
from aegis.files.images import encode_png
from aegis.pipeline import avatar_io, masking, verifying
from aegis.pipeline.harmonics import drop_harmonics_that_show_owner
from aegis.pipeline.session import AvatarSession
from aegis.recognition.attributes import load_attribute_models
from aegis.recognition.catalogue.store import ModelStore
from aegis.recognition.ensemble import Ensemble
from aegis.recognition.models import Models, load_models
from aegis.verification.matching.same_avatar import separate_mask
from aegis.verification.movement import Movement
from benchmarks.file_attacks import repainted
from benchmarks.protection.close_ups import close_ups
from benchmarks.protection.conditions import judge_conditions
from benchmarks.protection.report import write_report
from benchmarks.protection.scores import Judges, score_mask
from benchmarks.protection.searches import read_people
from benchmarks.protection.subjects import BenchmarkSubject, shared_subjects
from benchmarks.release import LAST_RELEASE, LAST_RELEASE_COMMIT, ROOT, SHARED, extract_backend, run_aegis

_USUAL_METHODS = ("balanced", "strong+12", LAST_RELEASE)


def run(subject: BenchmarkSubject, method: str, judges: Judges, options: argparse.Namespace) -> None:
    stem = options.out / f"{subject.name}_{method}".replace(".", "-").replace(":", "-")
    if stem.with_suffix(".json").exists():
        return
    settings = MaskSettings(models=options.models, flame=options.flame, **_settings_of(method))
    file, original = avatar_io.load(subject.path, settings)
    output = stem.with_suffix(file.suffix)
    session = AvatarSession(original, settings, models=_without(judges.models, options.unseen))
    if method == LAST_RELEASE:
        _mask_with_release(subject.path, output, options)
        verdict = verifying.verify_written(session, file, output)
    else:
        drop_harmonics_that_show_owner(session, file)
        _, verdict = masking.mask_and_verify(session, settings, file, output)
    _, mask = separate_mask(original, avatar_io.load(output, settings)[1])

    result: dict[str, Any] = {"name": subject.name, "gender": subject.gender, "ethnicity": subject.ethnicity}
    result |= {"method": method, "verdict": verdict.to_json(), **score_mask(session, mask, subject.name, judges)}
    if movement := Movement.of(mask, session.subject.head):
        result["movement"] = {"mean_mm": movement.mean_mm, "max_mm": movement.max_mm}
    if subject.repaint_with:
        dc = repainted(original.gaussians, avatar_io.load(subject.repaint_with, settings)[1].gaussians)
        result["repainted"] = score_mask(session, Mask(dc, SH_CODING, mask.reshaping), subject.name, judges)["matched"]
    if options.conditions:
        with_all = AvatarSession(original, settings, models=judges.models)
        result["conditions"] = judge_conditions(with_all, mask, robustness=True)
    sheet = np.vstack([np.hstack(row) for row in close_ups(session.subject, mask)])
    stem.with_suffix(".png").write_bytes(encode_png(sheet))
    stem.with_suffix(".json").write_text(json.dumps(result, indent=1))
    print(f"{subject.name}, {method}: {verdict.status}, tries: {verdict.tries}", flush=True)


def _settings_of(method: str) -> dict[str, Any]:
    if method == LAST_RELEASE:  # whose verdict did not ask for more
        return {"allow_least_alike": True}
    preset, _, reshape = method.partition("+")
    if preset in PRESETS:
        return {"preset": preset, "reshape": float(reshape or 0)}
    return {"method": "pgd", "epsilon": method.removeprefix("pgd:")}


def _without(models: Models, name: str) -> Models:
    return replace(models, held_out=Ensemble(recognizer for recognizer in models.held_out if recognizer.name != name))


def _mask_with_release(path: Path, output: Path, options: argparse.Namespace) -> None:
    if output.exists():
        return
    with tempfile.TemporaryDirectory() as folder:
        backend = extract_backend(LAST_RELEASE_COMMIT, Path(folder))
        run_aegis("mask", path, "-o", output, "--models", options.models, "--flame", options.flame, backend=backend)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("avatars", nargs="*", help="paths, or names of the shared heads and avatars (default: all)")
    methods = f"a preset, PRESET+MM to reshape, pgd:EPSILON, or {LAST_RELEASE}; repeatable"
    parser.add_argument("--method", action="append", help=methods)
    parser.add_argument("--unseen", default="mfn", help="a held-out recognizer that takes no part in the tries")
    parser.add_argument("--conditions", action="store_true", help="also degraded, on black, and from wide angles")
    parser.add_argument("--models", type=Path, default=os.environ.get("AEGIS_MODELS", SHARED / "recognizers"))
    parser.add_argument("--attributes", type=Path, default=SHARED / "models", help="a model folder that has them")
    parser.add_argument("--gallery", type=Path, default=SHARED / "faces", help="a folder for each person")
    parser.add_argument("--photo", default="smiling.jpg", help="the name of each person's photo")
    parser.add_argument("--flame", type=Path, default=os.environ.get("AEGIS_FLAME", SHARED / "flame/standin_flame.pkl"))
    parser.add_argument("--out", type=Path, default=ROOT / "build/protection")
    options = parser.parse_args()
    shared = {subject.name: subject for subject in shared_subjects()} if SHARED.exists() else {}
    subjects = [shared.get(name) or BenchmarkSubject(Path(name).stem, Path(name)) for name in options.avatars or shared]
    needed = options.models, options.attributes, options.gallery, *(subject.path for subject in subjects)
    if missing := [path for path in needed if not path.exists()]:
        raise SystemExit(f"{missing[0]} does not exist. Name your own avatars, --models, --attributes and --gallery.")

    options.out.mkdir(parents=True, exist_ok=True)
    models = load_models(MaskSettings(models=options.models))
    attributes = load_attribute_models(ModelStore(options.attributes))
    judges = Judges(models, *read_people(options.gallery, options.photo, models), attributes)
    for method in options.method or _USUAL_METHODS:
        for subject in subjects:
            run(subject, method, judges, options)
    print(write_report(options.out, models.optimised.names, options.unseen))


if __name__ == "__main__":
    main()
