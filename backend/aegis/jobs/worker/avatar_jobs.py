"""The jobs on an avatar that Blender holds. Each hands its request to the pipeline, and packs the result."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.settings import MarkSettings, MaskSettings, VerifySettings
from aegis.core.types import Progress
from aegis.files.access import check_output, write_atomically
from aegis.files.video import encode_mp4
from aegis.formats.registry import open_avatar
from aegis.jobs.protocol import Request, Result
from aegis.jobs.worker.job_inputs import open_edited_avatar, read_shots, scene_of
from aegis.jobs.worker.mask_arrays import preview_writer, shape_arrays
from aegis.jobs.worker.verdict_fields import VerdictFields
from aegis.pipeline.scene.exporting import Exporter
from aegis.pipeline.scene.masking import MaskOrder, mask_edited
from aegis.pipeline.scene.shots import ShotViews, open_footage
from aegis.pipeline.scene.verifying import verify_edited
from aegis.verification.reporting.comparison import side_by_side
from aegis.verification.reporting.report import Report


def mask(request: Request, progress: Progress) -> Result:
    settings = request.settings_as(MaskSettings)
    fields = VerdictFields(settings)
    avatar = open_edited_avatar(request, settings)
    keep_rest = request.options["keep_rest"]
    order = MaskOrder(
        keep_rest=keep_rest,
        area=request.arrays.get("allowed"),
        limits=request.arrays.get("limits"),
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
    if settings.original:
        inputs += open_avatar(Path(settings.original)).inputs
    exporter = Exporter(avatar, inputs, MarkSettings(no_mark=options["no_mark"]), progress)
    output = Path(options["path"])
    is_converted = options["pose"] != "RIG" or exporter.needs_converting(output)
    if options["pose"] == "ANIMATION":
        assert request.staging
        outputs = [output.parent / name for name in options["names"]]
        verdicts = exporter.export_sequence(read_shots(request).frames, outputs, request.staging)
    elif options["pose"] == "FRAME":
        verdicts = exporter.export_pose(avatar.in_original_shape(avatar.pose), output)
    elif is_converted:
        verdicts = exporter.export_pose(avatar.original.gaussians, output)
    else:
        verdicts = exporter.export_own_format(output)
    return Result({"converted": is_converted} | fields.of(*verdicts))


def compare(request: Request, progress: Progress) -> Result:
    output = Path(request.options["path"])
    avatar = open_edited_avatar(request, request.settings_as(VerifySettings))
    if output.suffix.lower() != ".mp4":
        raise InputError(Code.WRONG_SUFFIX, "The comparison is an MP4 video, so its name must end in .mp4.")
    check_output(output, ())
    subject = avatar.open_session(progress).subject
    shots = read_shots(request)
    pictures = side_by_side(
        subject, avatar.mask, ShotViews(shots, subject, avatar).poses(), len(shots.frames), progress
    )
    video = encode_mp4(pictures, request.options["fps"])
    progress("Saving", 0, 1)  # the last chance to cancel
    write_atomically({output: video})
    return Result()


JOBS: dict[str, Callable[[Request, Progress], Result]] = {
    "mask": mask,
    "verify": verify,
    "report": verify,  # a kind of its own, so that reusing a check does not make the worker forget that check's views
    "export": export,
    "compare": compare,
}
