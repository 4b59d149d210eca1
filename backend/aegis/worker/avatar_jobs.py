"""The jobs on an avatar that Blender holds: mask, verify, compare and export."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from aegis import avatar_io, pipeline
from aegis.avatar.avatar import Avatar
from aegis.avatar.mask import Mask
from aegis.common import Progress
from aegis.errors import InputError, Option
from aegis.files.access import check_output, write_atomically
from aegis.files.footage import encode_mp4
from aegis.formats.avatar_file import AvatarFile
from aegis.formats.registry import open_avatar
from aegis.job_process import Request, Result
from aegis.options import StrPath
from aegis.recognition.models import load_models
from aegis.session import AvatarSession
from aegis.settings import CheckSettings, MaskSettings, VerifySettings
from aegis.verification.comparison import side_by_side
from aegis.verification.report import Report
from aegis.verification.same_avatar import check_same_avatar
from aegis.verification.verdict import Verdict
from aegis.verification.view_sets import orbit_views
from aegis.worker import stored_source
from aegis.worker.scene_views import SceneViews

# Blender poses in float32. Closer than this to the rest pose, as a share of the avatar's size, is the rest pose.
_REST_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Recipe:
    """How a mask was made. The .blend keeps it, and sends it back with every later job."""

    settings: dict[str, object] = field(default_factory=dict)
    recognizers: list[str] = field(default_factory=list)
    shots: list[str] = field(default_factory=list)  # the labels of the user's views that it was made on
    leaks: list[str] = field(default_factory=list)  # those of them that had leaked

    @classmethod
    def of(cls, request: Request) -> "Recipe":
        return cls(**request.options.get("recipe") or {})


@dataclass(frozen=True)
class _BlenderAvatar:
    file: AvatarFile
    original: Avatar  # has the masked colours if `has_original` is false
    mask: Mask  # the colours that Blender has now
    has_original: bool


def mask(request: Request, progress: Progress) -> Result:
    from aegis.masking.inputs import MAX_SHOTS  # loads torch, which the other jobs do without

    settings = request.settings_as(MaskSettings)
    avatar = _open(request, settings)
    session = _session(request, settings, avatar.original, progress)
    scene = SceneViews(request.folder, session.subject) if request.options.get("shots") else None
    # Leaks from before the last mask count too, or fixing one shot would undo the fix of another.
    leaking = {*request.options["leaking"], *Recipe.of(request).leaks}
    shots = scene.choose_for_masking(leaking, MAX_SHOTS) if scene else {}
    found, verdict = pipeline.mask(
        session,
        settings,
        avatar.file,
        _draft(request, avatar.file),
        area=request.arrays.get("allowed"),
        shots=list(shots.values()),
        preview=_preview_writer(request.folder) if request.options["preview"] else None,
    )
    of_scene = [pipeline.verify(session.verifier, scene.view_set(found, shots))] if scene else []
    leaks = [label for label in shots if label in leaking]
    recipe = Recipe(settings.describe_mask(), session.models.optimised.names, list(shots), leaks)
    return Result(_verdicts(verdict, *of_scene) | {"recipe": vars(recipe)}, {"colours": found.colours})


def verify(request: Request, progress: Progress) -> Result:
    settings, recipe = _verify_settings(request), Recipe.of(request)
    avatar = _open(request, settings, settings.original)
    if not (avatar.has_original or settings.references):
        fix = "Name the unmasked avatar with ", Option("original"), ", or a photo with ", Option("references"), "."
        raise InputError("The original colours were discarded.", *fix)
    inputs = map(Path, request.options.get("inputs", ()))
    report = Report.requested(settings, request.options.get("title", ""), inputs, recipe.settings)
    session = _session(request, settings, avatar.original, progress)
    if request.options.get("shots"):
        views = SceneViews(request.folder, session.subject).view_set(avatar.mask, recipe.shots, avatar.has_original)
    elif avatar.has_original:
        views = session.views_of(avatar.mask.apply(avatar.original))
    else:  # the standard check needs the unmasked pictures to know when to stop
        views = orbit_views(session.subject, avatar.mask, has_unmasked=False)
    return Result(_verdicts(pipeline.verify(session.verifier, views, report)))


def compare(request: Request, progress: Progress) -> Result:
    settings, output = _verify_settings(request), Path(request.options["path"])
    avatar = _open(request, settings, settings.original)
    if output.suffix.lower() != ".mp4":
        raise InputError("The comparison is an MP4 video, so its name must end in .mp4.")
    check_output(output, ())
    subject = _session(request, settings, avatar.original, progress).subject
    scene = SceneViews(request.folder, subject)
    pictures = side_by_side(subject, avatar.mask, scene.poses(), scene.frame_count, progress)
    write_atomically({output: encode_mp4(pictures, request.options["fps"])})
    return Result()


def export(request: Request, progress: Progress) -> Result:
    """Verifies the written file before it moves into place, so a job that fails or is cancelled leaves no output."""
    settings, output = _verify_settings(request), Path(request.options["path"])
    avatar = _open(request, settings, settings.original)
    file, draft, inputs = avatar.file, _draft(request, avatar.file), list(map(Path, request.options["inputs"]))
    file.check_output(output)
    if settings.original:
        inputs += open_avatar(Path(settings.original)).inputs
    for target in file.targets(output):
        check_output(target, inputs)
    result = Result()
    if np.array_equal(request.arrays["colours"], avatar.original.colours):  # unmasked, or with nothing to compare with
        file.write(avatar.mask, draft)
    else:
        session = _session(request, settings, avatar.original, progress)
        result = Result(_verdicts(pipeline.write_and_verify(session, avatar.mask, file, draft)))
    write_atomically({target: part.read_bytes() for target, part in zip(file.targets(output), file.targets(draft))})
    return result


def _verify_settings(request: Request) -> VerifySettings:
    return request.settings_as(VerifySettings).for_mask_made_on(Recipe.of(request).recognizers)


def _open(request: Request, settings: CheckSettings, original_file: StrPath | None = None) -> _BlenderAvatar:
    """Puts Blender's colours on the stored source. Discarded original colours come from `original_file`, if named."""
    file = stored_source.unpack(request.arrays["source"], request.folder / "source")
    blank = avatar_io.read(file, settings)
    for name in request.arrays.keys() & {"original", "colours", "means", "quats", "scales"}:
        values = request.arrays[name]
        if len(values) != len(blank.colours) or not np.isfinite(values).all():
            raise InputError(f"The avatar's {name} in Blender no longer fit the file it came from.", "Import it again.")
    colours = request.arrays.get("original")
    if colours is None and original_file:
        _, named = avatar_io.load(original_file, settings)
        check_same_avatar(named, blank)
        if named.coding != blank.coding:
            cause = f"{original_file} is in another format than the avatar."
            raise InputError(cause, "Choose the file that was imported.")
        colours = named.colours
    present = Mask.from_colours(blank, request.arrays["colours"])
    original = (present if colours is None else Mask.from_colours(blank, colours)).apply(blank)
    return _BlenderAvatar(file, original, present, has_original=colours is not None)


def _session(request: Request, settings: CheckSettings, original: Avatar, progress: Progress) -> AvatarSession:
    arrays, rest = request.arrays, original.gaussians
    posed = replace(rest, means=arrays["means"], quats=arrays["quats"], scales=arrays["scales"])
    at_rest = np.abs(posed.means - rest.means).max() <= _REST_TOLERANCE * rest.means.std(axis=0).max()
    models = load_models(settings, progress, offline=request.options["offline"])
    return AvatarSession(original, settings, progress, models=models, extra_poses=[] if at_rest else [posed])


def _draft(request: Request, file: AvatarFile) -> Path:
    return request.folder / "draft" / f"avatar{file.suffix}"


def _preview_writer(folder: Path) -> Callable[[Mask], None]:
    numbers = count()

    def write(so_far: Mask) -> None:
        draft = folder / "draft-preview.npy"
        np.save(draft, so_far.rgb.astype(np.float32))
        # Each gets a name of its own, since Windows cannot replace a file that Blender is reading.
        draft.replace(folder / f"preview-{next(numbers):06}.npy")

    return write


def _verdicts(*verdicts: Verdict) -> dict[str, Any]:
    return {"verifications": [each.to_json() | {"lines": each.figures} for each in verdicts]}


JOBS: dict[str, Callable[[Request, Progress], Result]] = {
    "mask": mask,
    "verify": verify,
    "compare": compare,
    "export": export,
}
