"""The jobs on an avatar that Blender holds: mask, verify and compare."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from aegis.core.error_codes import Code
from aegis.core.errors import InputError, Option
from aegis.core.presets import DEFAULT_METHOD
from aegis.core.settings import MaskSettings, VerifySettings
from aegis.core.types import Progress
from aegis.files.access import check_output, write_atomically
from aegis.files.video import encode_mp4
from aegis.jobs.protocol import Request, Result
from aegis.jobs.worker.blender_avatar import BlenderAvatar, Recipe, verdicts_info
from aegis.jobs.worker.blender_shape import preview_writer, shape_arrays
from aegis.jobs.worker.export_job import export
from aegis.jobs.worker.other_avatars import check_others
from aegis.jobs.worker.scene_views import SceneShots, SceneViews, footage_of
from aegis.masking.selection import select_regions
from aegis.pipeline import runs
from aegis.pipeline.warm_start import is_made_on
from aegis.recognition.models import Models, load_models
from aegis.verification.reporting.comparison import side_by_side
from aegis.verification.reporting.report import Report
from aegis.verification.view_sets import footage_views, orbit_views


def mask(request: Request, progress: Progress) -> Result:
    from aegis.masking.inputs import MAX_SHOTS  # loads torch, which the other jobs do without

    settings = replace(request.settings_as(MaskSettings), no_mark=True)  # Export marks the file that is delivered
    avatar, earlier = BlenderAvatar.open(request, settings), Recipe.of(request)
    kept = avatar.mask if request.options.get("keep_rest") else None
    if kept and kept.reshaping and not settings.has_presets:
        fix = "Use ", Option("method", DEFAULT_METHOD), "."
        raise InputError(
            Code.CONFLICTING_OPTIONS, f"{settings.method} cannot add to the mask of a reshaped face.", *fix
        )
    models = load_models(settings, progress, offline=request.options["offline"])
    if kept:  # those that it was made on are no independent judges of the new mask either
        made_on = [name for name in earlier.recognizers if name in models.held_out.names]
        named = replace(
            settings,
            recognizers=[*models.optimised.names, *made_on],
            held_out=[name for name in settings.held_out if name not in made_on],
        )
        models = load_models(named, progress, offline=request.options["offline"]) if made_on else models
    session = avatar.session(settings, progress, models)
    scene = SceneViews(SceneShots(request.folder), session.subject, avatar) if request.options.get("shots") else None
    # Leaks from before the last mask count too, or fixing one shot would undo the fix of another.
    leaking = {*request.options["leaking"], *earlier.leaks}
    shots = scene.choose_for_masking(leaking, MAX_SHOTS) if scene else {}
    base = avatar.stored if kept else avatar.original
    preview = preview_writer(request.folder, base.gaussians, avatar.shown(request.arrays))
    found, verdict = runs.mask(
        session,
        settings,
        avatar.file if kept else avatar.imported_file,
        avatar.draft,
        area=request.arrays.get("allowed"),
        shots=list(shots.values()),
        preview=preview if request.options["preview"] else None,
        kept=kept,
        start=avatar.mask if _can_go_on(avatar, earlier, settings, models) else None,
        limits=request.arrays.get("limits"),
    )
    verdicts, arrays, shape = [verdict], {"colours": found.colours}, {}
    if kept:
        found = replace(found, reshaping=kept.reshaping)
        regions = select_regions(session.subject, settings.regions, settings.flame_masks)
        arrays["area"] = regions & request.arrays.get("allowed", True)
    elif found.reshaping or avatar.mask.reshaping:
        shape = shape_arrays(avatar, session, found.reshaping)
    hashes = {each.name: each.sha256 for each in session.models.optimised}
    leaks = [label for label in shots if label in leaking]
    recipe = Recipe(settings.describe_mask(), list(hashes), list(shots), leaks, hashes, settings.seed)
    recipe = recipe.added_to(earlier) if kept else recipe
    if scene and not shape:  # a new shape moves the rig, so Blender has to pose it again first
        views = scene.view_set(found, recipe.shots, seed=settings.seed)
        verdicts.append(runs.verify(session.verifier, views, others=check_others(request, scene.shots, progress)))
    return Result(verdicts_info(*verdicts) | {"recipe": vars(recipe)}, arrays | shape)


def _can_go_on(avatar: BlenderAvatar, earlier: Recipe, settings: MaskSettings, models: Models) -> bool:
    """Whether the new mask starts from the one that Blender has. Another seed, or a number of steps, starts afresh."""
    is_alike = earlier.settings.get("method") == settings.method == DEFAULT_METHOD and earlier.seed == settings.seed
    has_same_shape = bool(avatar.request.options.get("keep_rest")) or not (settings.reshape or avatar.mask.reshaping)
    return is_alike and has_same_shape and not settings.steps and is_made_on(earlier.mark, models)


def verify(request: Request, progress: Progress) -> Result:
    settings, recipe, footage = request.settings_as(VerifySettings), Recipe.of(request), footage_of(request)
    avatar = BlenderAvatar.open(request, settings, settings.original)
    inputs = [*map(Path, request.options.get("inputs", ())), *(footage.inputs if footage else ())]
    report = Report.requested(settings, request.options.get("title", ""), inputs, recipe.settings)
    report = report.delivered_with(footage.path) if report and footage else report
    session = avatar.session(settings, progress)
    if request.options.get("shots"):
        shots = SceneShots(request.folder)
        views = SceneViews(shots, session.subject, avatar, footage).view_set(
            avatar.mask, recipe.shots, avatar.has_original, settings.seed
        )
        verdict = runs.verify(session.verifier, views, report, check_others(request, shots, progress, footage))
    elif footage:
        verdict = runs.verify(session.verifier, footage_views(footage, None), report)
    elif avatar.has_original:  # as Export would write it
        verdict = runs.write_and_verify(session, avatar.colours, avatar.file, avatar.draft, report)
    else:  # the standard check needs the unmasked pictures to know when to stop
        views = orbit_views(session.subject, avatar.mask, settings.seed, has_unmasked=False)
        verdict = runs.verify(session.verifier, views, report)
    return Result(verdicts_info(verdict))


def compare(request: Request, progress: Progress) -> Result:
    settings, output = request.settings_as(VerifySettings), Path(request.options["path"])
    avatar = BlenderAvatar.open(request, settings, settings.original)
    if output.suffix.lower() != ".mp4":
        raise InputError(Code.WRONG_SUFFIX, "The comparison is an MP4 video, so its name must end in .mp4.")
    check_output(output, ())
    subject = avatar.session(settings, progress).subject
    scene = SceneViews(SceneShots(request.folder), subject, avatar)
    pictures = side_by_side(subject, avatar.mask, scene.poses(), len(scene.shots.frames), progress)
    write_atomically({output: encode_mp4(pictures, request.options["fps"])})
    return Result()


JOBS: dict[str, Callable[[Request, Progress], Result]] = {
    "mask": mask,
    "verify": verify,
    "compare": compare,
    "export": export,
}
