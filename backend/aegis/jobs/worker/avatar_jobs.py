"""The jobs on an avatar that Blender holds. Each hands its request to the pipeline, and packs the result."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np

from aegis.core.settings import ExportSettings, MaskSettings, PreviewSettings, VerifySettings
from aegis.core.types import Progress
from aegis.files.footage.reading import Footage
from aegis.formats.registry import open_avatar
from aegis.jobs.protocol import Request, Result
from aegis.jobs.worker.job_inputs import open_edited_avatar, other_avatars, performance_of, read_shots, scene_of
from aegis.jobs.worker.mask_arrays import folded_arrays, preview_writer, shape_arrays
from aegis.jobs.worker.verdict_fields import VerdictFields
from aegis.pipeline.delivery.aliases import users_key
from aegis.pipeline.harmonics import drop_harmonics_that_show_owner
from aegis.pipeline.previews.writing import check_preview_output
from aegis.pipeline.scene.comparing import write_comparison
from aegis.pipeline.scene.consent import shows_a_protected_owner
from aegis.pipeline.scene.delivering import Source, deliver
from aegis.pipeline.scene.edited_avatar import EditedAvatar
from aegis.pipeline.scene.exporting import EarlierChecks, Export, Exporter
from aegis.pipeline.scene.finishing import finish_mask
from aegis.pipeline.scene.masking import MaskOrder, mask_edited
from aegis.pipeline.scene.previewing import preview_edited
from aegis.pipeline.scene.verifying import verify_edited
from aegis.pipeline.scene.worst_view import frame_named, view_from_angle, worst_new_angle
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
        has_earlier_masks=request.options.get("has_earlier_masks", False),
        painted=request.arrays.get("painted"),
        epsilon_shares=request.arrays.get("epsilon_shares"),
        scene=scene_of(request),
        leaking=request.options["leaking"],
        preview=preview_writer(request.folder, avatar, keep_rest) if request.options["preview"] else None,
    )
    if "full_mask" in request.arrays:
        new = finish_mask(avatar, settings, order, request.arrays["full_mask"], progress)
    else:
        new = mask_edited(avatar, settings, order, progress)
    arrays = {"colours": new.mask.colours}
    if new.avatar.original is not avatar.original:
        arrays |= folded_arrays(new.avatar)
    if new.area is not None:
        arrays["area"] = new.area
    if new.changes_shape:
        arrays |= shape_arrays(new.avatar, new.mask.reshaping, new.head)
    return Result(fields.of(*new.verdicts) | {"recipe": asdict(new.recipe)}, arrays)


def stand_ins(request: Request, progress: Progress) -> Result:
    settings = request.settings_as(PreviewSettings)
    models = load_models(settings, progress, fetch_landmarker=True)
    avatar = open_edited_avatar(request, settings)
    session = avatar.open_session(progress, models)
    drop_harmonics_that_show_owner(session, avatar.imported_file)
    pictures = close_ups(session, settings, _THUMBNAIL_SIZE, request.arrays.get("painted"))
    return Result({}, {"close_ups": np.stack(pictures)})


def verify(request: Request, progress: Progress) -> Result:
    options = request.options
    settings = request.settings_as(VerifySettings)
    fields = VerdictFields(settings)
    footage = Footage(Path(options["footage"]), progress) if options.get("footage") else None
    avatar = open_edited_avatar(request, settings)
    inputs = [*map(Path, options.get("inputs", ())), *(footage.inputs if footage else ())]
    report = Report.requested(settings, inputs, avatar.recipe.settings)
    if report and footage:
        report = report.safe_to_deliver_in(footage.path)
    return Result(fields.of(verify_edited(avatar, scene_of(request, footage), footage, report, progress)))


def worst_view(request: Request, progress: Progress) -> Result:
    options = request.options
    if "footage" in options:
        return Result({}, {"picture": frame_named(Footage(Path(options["footage"]), progress), options["label"])})
    avatar = open_edited_avatar(request, request.settings_as(VerifySettings))
    if "angles" in options:
        yaw, pitch = options["angles"]
        return Result({}, {"picture": view_from_angle(avatar, yaw, pitch, progress)})
    return Result({}, {"picture": worst_new_angle(avatar, progress)})


def consent(request: Request, progress: Progress) -> Result:
    """Names the consenting avatars that show the owner of any of the others."""
    avatars = [(other, other.open()) for other in other_avatars(request) if other.open]
    protected = [avatar for other, avatar in avatars if not other.is_consenting]
    consenting = {other.name: avatar for other, avatar in avatars if other.is_consenting}
    owners = [name for name, avatar in consenting.items() if shows_a_protected_owner(avatar, protected, progress)]
    return Result({"owners": owners})


def export(request: Request, progress: Progress) -> Result:
    options = request.options
    settings = request.settings_as(VerifySettings)
    fields = VerdictFields(settings)
    avatar = open_edited_avatar(request, settings)
    exporter = _exporter(request, avatar, settings, progress)
    output = Path(options["path"])
    if options["pose"] == "ANIMATION":
        assert request.staging
        outputs = [output.parent / name for name in options["names"]]
        done = exporter.export_sequence(read_shots(request).frames, outputs, request.staging)
    else:
        done = exporter.export(output, options["pose"])
    return Result(_export_fields(exporter, done, fields) | {"converted": exporter.converts(output, options["pose"])})


def deliver_avatar(request: Request, progress: Progress) -> Result:
    options = request.options
    settings = request.settings_as(VerifySettings)
    fields = VerdictFields(settings)
    avatar = open_edited_avatar(request, settings)
    source = Source(options["alias"], options["name"], options["inputs"])
    exporter = _exporter(request, avatar, settings, progress)
    done, alias = deliver(exporter, source, Path(options["directory"]), progress)
    return Result(_export_fields(exporter, done, fields) | {"alias": alias, "key": str(users_key())})


def _inputs(request: Request, settings: VerifySettings) -> list[Path]:
    """The files that the job must not replace."""
    original = open_avatar(Path(settings.original)).inputs if settings.original else ()
    return [*map(Path, request.options["inputs"]), *settings.input_files(), *original]


def _exporter(request: Request, avatar: EditedAvatar, settings: VerifySettings, progress: Progress) -> Exporter:
    options = request.options
    inputs = _inputs(request, settings)
    writing = ExportSettings(no_mark=options.get("no_mark", False), keep_names=options.get("keep_names", False))
    return Exporter(avatar, inputs, writing, EarlierChecks(**options["earlier"]), progress, performance_of(request))


def _export_fields(exporter: Exporter, done: Export, fields: VerdictFields) -> dict[str, object]:
    rigging = exporter.avatar.uncoloured.rigging
    return {
        "paths": [str(path) for path in done.paths],
        "label": done.label,
        "has_performance": exporter.wrote_performance,
        "own_clips": [clip.name for clip in rigging.clips] if rigging else [],
        **fields.of(*done.verdicts),
    }


def compare(request: Request, progress: Progress) -> Result:
    avatar = open_edited_avatar(request, request.settings_as(VerifySettings))
    output = Path(request.options["path"])
    write_comparison(avatar, partial(read_shots, request), output, request.options["fps"], progress)
    return Result()


def preview(request: Request, progress: Progress) -> Result:
    options = request.options
    settings = request.settings_as(VerifySettings)
    fields = VerdictFields(settings)
    output = Path(options["path"])
    check_preview_output(output, _inputs(request, settings))
    avatar = open_edited_avatar(request, settings)
    shots = partial(read_shots, request) if options.get("shots") else None
    verdict = preview_edited(avatar, shots, output, options["fps"], progress)
    checked = [verdict] if avatar.knows_owner else []
    return Result(fields.of(*checked) | {"path": str(verdict.output)})


JOBS: dict[str, Callable[[Request, Progress], Result]] = {
    "mask": mask,
    "stand_ins": stand_ins,
    "verify": verify,
    "report": verify,  # a kind of its own, so that reusing a check does not make the worker forget that check's views
    "worst_view": worst_view,
    "consent": consent,
    "export": export,
    "deliver": deliver_avatar,
    "compare": compare,
    "preview": preview,
}
