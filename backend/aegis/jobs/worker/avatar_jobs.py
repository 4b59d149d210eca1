"""The jobs on an avatar that Blender holds. Each hands its request to the pipeline, and packs the result."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np

from aegis.core.settings import MarkSettings, MaskSettings, PreviewSettings, VerifySettings
from aegis.core.types import Progress
from aegis.jobs.protocol import Request, Result
from aegis.jobs.worker.job_inputs import open_edited_avatar, read_shots, scene_of
from aegis.jobs.worker.mask_arrays import preview_writer, shape_arrays
from aegis.jobs.worker.verdict_fields import VerdictFields
from aegis.pipeline.scene.comparing import write_comparison
from aegis.pipeline.scene.exporting import Exporter
from aegis.pipeline.scene.masking import MaskOrder, mask_edited
from aegis.pipeline.scene.shots import open_footage
from aegis.pipeline.scene.verifying import verify_edited
from aegis.pipeline.stand_in_previews import close_ups
from aegis.recognition.models import load_models
from aegis.verification.reporting.report import Report

_THUMBNAIL_SIZE = 320  # px


def mask(request: Request, progress: Progress) -> Result:
    settings = request.settings_as(MaskSettings)
    fields = VerdictFields(settings)
    avatar = open_edited_avatar(request, settings)
    keep_rest = request.options["keep_rest"]
    order = MaskOrder(
        keep_rest=keep_rest,
        is_kept_version=request.options["is_kept_version"],
        painted=request.arrays.get("painted"),
        epsilon_shares=request.arrays.get("epsilon_shares"),
        scene=scene_of(request),
        leaking=request.options["leaking"],
        preview=preview_writer(request.folder, avatar, keep_rest) if request.options["preview"] else None,
    )
    new = mask_edited(avatar, settings, order, progress)
    arrays = {"colours": new.mask.colours}
    if new.area is not None:
        arrays["area"] = new.area
    if new.changes_shape:
        arrays |= shape_arrays(avatar, new.mask.reshaping, new.head)
    return Result(fields.of(*new.verdicts) | {"recipe": asdict(new.recipe)}, arrays)


def stand_ins(request: Request, progress: Progress) -> Result:
    settings = request.settings_as(PreviewSettings)
    models = load_models(settings, progress, fetch_landmarker=True)
    session = open_edited_avatar(request, settings).open_session(progress, models)
    pictures = close_ups(session, settings, _THUMBNAIL_SIZE, request.arrays.get("painted"))
    return Result({}, {"close_ups": np.stack(pictures)})


def verify(request: Request, progress: Progress) -> Result:
    options = request.options
    settings = request.settings_as(VerifySettings)
    fields = VerdictFields(settings)
    footage = open_footage(Path(options["footage"]), options["frame_count"]) if options.get("footage") else None
    avatar = open_edited_avatar(request, settings)
    inputs = [*map(Path, options.get("inputs", ())), *(footage.inputs if footage else ())]
    report = Report.requested(settings, options.get("title", ""), inputs, avatar.recipe.settings)
    if report and footage:
        report = report.safe_to_deliver_in(footage.path)
    return Result(fields.of(verify_edited(avatar, scene_of(request), footage, report, progress)))


def export(request: Request, progress: Progress) -> Result:
    options = request.options
    settings = request.settings_as(VerifySettings)
    fields = VerdictFields(settings)
    avatar = open_edited_avatar(request, settings)
    inputs = list(map(Path, options["inputs"]))
    exporter = Exporter(avatar, inputs, settings.original, MarkSettings(no_mark=options["no_mark"]), progress)
    output = Path(options["path"])
    if options["pose"] == "ANIMATION":
        assert request.staging
        outputs = [output.parent / name for name in options["names"]]
        verdicts = exporter.export_sequence(read_shots(request).frames, outputs, request.staging)
    else:
        verdicts = exporter.export(output, options["pose"])
    return Result({"converted": exporter.converts(output, options["pose"])} | fields.of(*verdicts))


def compare(request: Request, progress: Progress) -> Result:
    avatar = open_edited_avatar(request, request.settings_as(VerifySettings))
    output = Path(request.options["path"])
    write_comparison(avatar, partial(read_shots, request), output, request.options["fps"], progress)
    return Result()


JOBS: dict[str, Callable[[Request, Progress], Result]] = {
    "mask": mask,
    "stand_ins": stand_ins,
    "verify": verify,
    "report": verify,  # a kind of its own, so that reusing a check does not make the worker forget that check's views
    "export": export,
    "compare": compare,
}
