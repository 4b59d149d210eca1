"""Answers a mask or a check at once, for tests of what the add-on does with verdicts.

It makes up the scores, and the backend's own code turns them into verdicts. The frames in LEAKING_FRAMES leak, to a
held-out recognizer if LEAKS_TO_HELD_OUT is set, and those in UNJUDGED_FRAMES have no face. New angles count as frame 0.
With LEAST_ALIKE set, the owner is that.
"""

import os
from dataclasses import asdict

import numpy as np

from aegis.core.settings import CommonSettings, MaskSettings, VerifySettings
from aegis.jobs.protocol import Result
from aegis.jobs.serving import serve
from aegis.jobs.worker.import_jobs import remove_names
from aegis.jobs.worker.job_inputs import read_shots
from aegis.jobs.worker.verdict_fields import VerdictFields
from aegis.pipeline.recipe import Recipe, describe
from aegis.verification.check import Check, RecognizerInfo
from aegis.verification.origin import Origin
from aegis.verification.reporting.document import make_verdict
from aegis.verification.scoring.picture_scoring import ViewScores
from aegis.verification.view_sets import MIN_JUDGED, STANDARD, ViewLabel
from aegis.views.fidelity import Fidelity


def is_listed(frame, variable):
    return str(frame) in os.environ.get(variable, "").split()


def scores(frame):
    if is_listed(frame, "UNJUDGED_FRAMES"):
        return ViewScores({}, {})
    masked = 0.6 if is_listed(frame, "LEAKING_FRAMES") else 0.0
    masked -= 0.15 * ("LEAST_ALIKE" in os.environ)
    return ViewScores({"a": np.array([0.9])}, {"a": np.array([masked])}, fidelity=Fidelity(0.9, 30.0, 1.0))


def verdict(scope, labels, origin):
    recognizer = RecognizerInfo("a", held_out="LEAKS_TO_HELD_OUT" in os.environ, threshold=0.3, least_alike=-0.1)
    views = [scores(label.frame or 0) for label in labels]
    return make_verdict(Check(scope, labels, views, [recognizer], "render", origin=origin))


def run(request, progress):
    if request.kind == "remove_names":
        return remove_names(request)
    fields = VerdictFields(CommonSettings(models=request.settings.get("models")))
    if request.kind == "mask":
        settings = request.settings_as(MaskSettings)
        recipe = Recipe(describe(settings, "painted" in request.arrays), ["a"], seed=settings.seed)
    else:
        settings = request.settings_as(VerifySettings)
        recipe = Recipe(**request.options.get("recipe") or {})
    origin = Origin.of_existing_mask(settings, recipe.mark, recipe.tried)
    verdicts = []
    if request.kind not in ("verify", "report") or not request.options.get("shots"):
        labels = [ViewLabel.by_angles(number / 100, 0) for number in range(MIN_JUDGED)]
        verdicts.append(verdict(STANDARD, labels, origin))
    if request.options.get("shots"):
        shots = read_shots(request)
        labels = [
            ViewLabel(label, frame.number, frame.cameras[number].name if frame.cameras else None)
            for frame in shots.frames
            for number, label in enumerate(shots.labels_of(frame))
        ]
        verdicts.append(verdict(shots.scope, labels, origin))
    info = {"recipe": asdict(recipe), "converted": request.options.get("pose") == "REST"}
    if request.kind == "export":
        is_pass = all(verdicts) and not request.options["earlier"]["found_owner"]
        info |= {"paths": [request.options["path"]], "label": None if is_pass else "unprotected"}
    return Result(fields.of(*verdicts) | info, {"colours": request.arrays["colours"]})


if __name__ == "__main__":
    serve(run)
