"""The jobs on an avatar that Blender holds: mask, verify, compare and export."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from aegis import avatar_io, pipeline
from aegis.common import Progress
from aegis.errors import InputError
from aegis.files.access import check_output, write_atomically
from aegis.files.video import encode_mp4
from aegis.formats.registry import open_avatar
from aegis.job_process import Request, Result
from aegis.recognition.models import load_models
from aegis.settings import MarkSettings, MaskSettings, VerifySettings
from aegis.verification.comparison import side_by_side
from aegis.verification.report import Report
from aegis.verification.verdict import Verdict
from aegis.verification.view_sets import orbit_views
from aegis.worker.blender_avatar import BlenderAvatar, Recipe
from aegis.worker.blender_shape import preview_writer, shape_arrays
from aegis.worker.other_avatars import check_others
from aegis.worker.scene_views import SceneShots, SceneViews


def mask(request: Request, progress: Progress) -> Result:
    from aegis.masking.inputs import MAX_SHOTS  # loads torch, which the other jobs do without

    settings = replace(request.settings_as(MaskSettings), no_mark=True)  # Export marks the file that is delivered
    avatar = BlenderAvatar.open(request, settings)
    session = avatar.session(settings, progress, load_models(settings, progress, offline=request.options["offline"]))
    scene = SceneViews(SceneShots(request.folder), session.subject, avatar) if request.options.get("shots") else None
    # Leaks from before the last mask count too, or fixing one shot would undo the fix of another.
    leaking = {*request.options["leaking"], *Recipe.of(request).leaks}
    shots = scene.choose_for_masking(leaking, MAX_SHOTS) if scene else {}
    preview = preview_writer(request.folder, avatar.original.gaussians, avatar.shown(request.arrays))
    found, verdict = pipeline.mask(
        session,
        settings,
        avatar.imported_file,
        avatar.draft,
        area=request.arrays.get("allowed"),
        shots=list(shots.values()),
        preview=preview if request.options["preview"] else None,
    )
    verdicts = [verdict]
    shape = shape_arrays(avatar, session, found.reshaping) if found.reshaping or avatar.mask.reshaping else {}
    if scene and not shape:  # a new shape moves the rig, so Blender has to pose it again first
        views, others = scene.view_set(found, shots, seed=settings.seed), check_others(request, scene.shots, progress)
        verdicts.append(pipeline.verify(session.verifier, views, others=others))
    hashes = {each.name: each.sha256 for each in session.models.optimised}
    leaks = [label for label in shots if label in leaking]
    recipe = Recipe(settings.describe_mask(), list(hashes), list(shots), leaks, hashes)
    return Result(_verdicts(*verdicts) | {"recipe": vars(recipe)}, {"colours": found.colours} | shape)


def verify(request: Request, progress: Progress) -> Result:
    settings, recipe = request.settings_as(VerifySettings), Recipe.of(request)
    avatar = BlenderAvatar.open(request, settings, settings.original)
    inputs = map(Path, request.options.get("inputs", ()))
    report = Report.requested(settings, request.options.get("title", ""), inputs, recipe.settings)
    session = avatar.session(settings, progress)
    if request.options.get("shots"):
        shots = SceneShots(request.folder)
        views = SceneViews(shots, session.subject, avatar).view_set(
            avatar.mask, recipe.shots, avatar.has_original, settings.seed
        )
        verdict = pipeline.verify(session.verifier, views, report, check_others(request, shots, progress))
    elif avatar.has_original:  # as Export would write it
        verdict = pipeline.write_and_verify(session, avatar.colours, avatar.file, avatar.draft, report)
    else:  # the standard check needs the unmasked pictures to know when to stop
        views = orbit_views(session.subject, avatar.mask, settings.seed, has_unmasked=False)
        verdict = pipeline.verify(session.verifier, views, report)
    return Result(_verdicts(verdict))


def compare(request: Request, progress: Progress) -> Result:
    settings, output = request.settings_as(VerifySettings), Path(request.options["path"])
    avatar = BlenderAvatar.open(request, settings, settings.original)
    if output.suffix.lower() != ".mp4":
        raise InputError("The comparison is an MP4 video, so its name must end in .mp4.")
    check_output(output, ())
    subject = avatar.session(settings, progress).subject
    scene = SceneViews(SceneShots(request.folder), subject, avatar)
    pictures = side_by_side(subject, avatar.mask, scene.poses(), len(scene.shots.frames), progress)
    write_atomically({output: encode_mp4(pictures, request.options["fps"])})
    return Result()


def export(request: Request, progress: Progress) -> Result:
    """Verifies the written file before it moves into place, so a job that fails or is cancelled leaves no output."""
    settings, output = request.settings_as(VerifySettings), Path(request.options["path"])
    avatar = BlenderAvatar.open(request, settings, settings.original)
    file, draft, inputs = avatar.file, avatar.draft, list(map(Path, request.options["inputs"]))
    if settings.original:
        inputs += open_avatar(Path(settings.original)).inputs
    for target in file.targets(output):
        check_output(target, inputs)
    file.check_output(output)
    avatar_io.set_mark(file, avatar.mark, MarkSettings(no_mark=request.options.get("no_mark", False)))
    result = Result()
    if np.array_equal(request.arrays["colours"], avatar.original.colours) and not avatar.mask.reshaping:
        file.write(avatar.colours, draft)  # unmasked, or with nothing to compare with
    else:
        session = avatar.session(settings, progress)
        result = Result(_verdicts(pipeline.write_and_verify(session, avatar.colours, file, draft)))
    write_atomically({target: part.read_bytes() for target, part in zip(file.targets(output), file.targets(draft))})
    return result


def _verdicts(*verdicts: Verdict) -> dict[str, Any]:
    """The panel words each sentence's fix itself, with its own controls in place of flags."""
    found = (each.to_json() | {"lines": each.figures, "message": each._message.to_json()} for each in verdicts)
    return {"verifications": list(found)}


JOBS: dict[str, Callable[[Request, Progress], Result]] = {
    "mask": mask,
    "verify": verify,
    "compare": compare,
    "export": export,
}
