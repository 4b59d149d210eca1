"""The jobs on an avatar that Blender holds: mask, verify, compare and export."""

from collections.abc import Callable
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from aegis.avatar.avatar import Avatar
from aegis.common import Array, Progress
from aegis.errors import InputError
from aegis.files.access import check_output, write_atomically
from aegis.files.footage import encode_mp4
from aegis.formats.avatar_file import AvatarFile
from aegis.formats.registry import open_avatar
from aegis.jobs.reporting import Report
from aegis.jobs.settings import CheckSettings, MaskSettings
from aegis.jobs.workbench import AvatarSession
from aegis.verification.comparison import side_by_side
from aegis.verification.shots import ORBIT_ANGLES, orbit
from aegis.verification.verdict import Verification
from aegis.verification.verification import check_same_avatar
from aegis.verification.view_sets import FRAMES, ORBIT
from aegis.worker import stored_source
from aegis.worker.protocol import Request, Result, write_preview
from aegis.worker.scene_views import SceneShots

# Blender poses in float32. Closer than this to the rest pose, as a share of the avatar's size, is the rest pose.
_REST_TOLERANCE = 1e-4


def mask(request: Request, progress: Progress) -> Result:
    from aegis.masking.inputs import MAX_SHOTS  # loads torch, which the other jobs do without

    _, original, _ = _open(request)
    settings = MaskSettings(**{**request.options["mask"], "regions": tuple(request.options["mask"]["regions"])})
    bench = _workbench(request, original, progress)
    scene = SceneShots(request, bench.subject) if request.options.get("shots") else None
    leaking = set(request.options["leaking"])
    shots = scene.choose_for_masking(leaking, MAX_SHOTS) if scene else []
    numbers = count()

    def preview(colours: Array) -> None:
        write_preview(request.folder, next(numbers), original.coding.gain * colours + original.coding.bias)

    colours = bench.mask(
        settings,
        flame_masks=request.flame.masks,
        allowed=request.arrays.get("allowed"),
        shots=[shot.view for shot in shots],
        preview=preview if request.options["preview"] else None,
    )
    masked = original.with_colours(colours)
    verifications = [bench.verify(masked), *([_check_scene(bench, scene, masked, True)] if scene else [])]
    labels = [shot.place.label for shot in shots]
    recipe = {
        "settings": settings.described(),
        "recognizers": [each.name for each in bench.models.optimised],
        "shots": labels,
        "leaks": [label for label in labels if label in leaking],
    }
    return Result(_described(*verifications) | {"recipe": recipe}, {"colours": colours})


def verify(request: Request, progress: Progress) -> Result:
    _, original, has_original = _open(request)
    if not (has_original or request.options["check"]["references"]):
        raise InputError("The original colours were discarded, so a check needs the original file or a photo.")
    report = None
    if wanted := request.options.get("report"):
        report = Report(Path(wanted["path"]), wanted["title"], wanted["unmasked_pictures"])
        report.check_output(map(Path, request.options["inputs"]))
    bench, masked = _workbench(request, original, progress), original.with_colours(request.arrays["colours"])
    if request.options.get("shots"):
        verification = _check_scene(bench, SceneShots(request, bench.subject), masked, has_original)
    elif has_original:
        verification = bench.verify(masked)
    else:
        pairs = (shot.pair(masked.gaussians.dc, has_original) for shot in orbit(bench.subject, masked.gaussians))
        verification = bench.examiner.check(ORBIT, pairs, len(ORBIT_ANGLES))
    if report:
        settings = request.options.get("mask_settings", {}) | _check_settings(request).described()
        report.write(verification, bench.examiner, bench.models, settings)
    return Result(_described(verification))


def compare(request: Request, progress: Progress) -> Result:
    _, original, _ = _open(request)
    output = Path(request.options["path"])
    if output.suffix.lower() != ".mp4":
        raise InputError("The comparison is an MP4 video, so its name must end in .mp4.")
    check_output(output, ())
    subject = _workbench(request, original, progress).subject
    scene, masked_dc = SceneShots(request, subject), original.coding.to_dc(request.arrays["colours"])
    pictures = side_by_side(subject, masked_dc, scene.poses(), scene.frame_count(), progress)
    write_atomically({output: encode_mp4(pictures, request.options["fps"])})
    return Result()


def export(request: Request, progress: Progress) -> Result:
    """Verifies the written file before it moves into place, so a job that fails or is cancelled leaves no output."""
    file, original, _ = _open(request)
    output, draft = Path(request.options["path"]), request.folder / "draft" / f"avatar{file.suffix}"
    file.check_output(output)
    inputs = list(map(Path, request.options["inputs"]))
    if path := request.path("original_file"):
        inputs += open_avatar(path).inputs
    for target in file.targets(output):
        check_output(target, inputs)
    colours = request.arrays["colours"]
    file.write(colours, draft)
    result = Result()
    if not np.array_equal(colours, original.colours):
        bench = _workbench(request, original, progress)
        result = Result(_described(bench.verify(open_avatar(draft).read(request.flame))))
    write_atomically({target: part.read_bytes() for target, part in zip(file.targets(output), file.targets(draft))})
    return result


def _open(request: Request) -> tuple[AvatarFile, Avatar, bool]:
    """The file, the unmasked avatar, and whether it is that: with no original left, it has the masked colours."""
    file = stored_source.unpack(request.arrays["source"], request.folder / "source")
    blank = file.read(request.flame)
    for name in request.arrays.keys() & {"original", "colours", "means", "quats", "scales"}:
        values = request.arrays[name]
        if len(values) != len(blank.colours) or not np.isfinite(values).all():
            raise InputError(f"The avatar's {name} in Blender no longer fit the file it came from. Import it again.")
    if "original" in request.arrays:
        return file, blank.with_colours(request.arrays["original"]), True
    if path := request.path("original_file"):
        original = open_avatar(path).read(request.flame)
        check_same_avatar(original, blank)
        if original.coding != blank.coding:
            raise InputError(f"{path} is in another format than the avatar. Choose the file that was imported.")
        return file, blank.with_colours(original.colours), True
    return file, blank.with_colours(request.arrays["colours"]), False


def _check_settings(request: Request) -> CheckSettings:
    options = request.options["check"]
    return CheckSettings(
        models=request.path("models"),
        recognizers=tuple(options["recognizers"]),
        held_out=tuple(options["held_out"]),
        references=tuple(map(Path, options["references"])),
        seed=options["seed"],
        offline=options["offline"],
        **{name: tuple(options[name]) for name in ("front", "up") if name in options},
    )


def _workbench(request: Request, original: Avatar, progress: Progress) -> AvatarSession:
    arrays, rest = request.arrays, original.gaussians
    posed = replace(rest, means=arrays["means"], quats=arrays["quats"], scales=arrays["scales"])
    at_rest = np.abs(posed.means - rest.means).max() <= _REST_TOLERANCE * rest.means.std(axis=0).max()
    return AvatarSession(original, _check_settings(request), progress, extra_poses=[] if at_rest else [posed])


def _check_scene(bench: AvatarSession, scene: SceneShots, masked: Avatar, has_original: bool) -> Verification:
    drawn = (shot.pair(masked.gaussians.dc, has_original) for shot in scene.shots())
    pairs = scene.renders() if scene.scope == FRAMES else drawn
    return bench.examiner.check(scene.scope, pairs, len(scene), "Verifying the shots")


def _described(*verifications: Verification) -> dict[str, Any]:
    return {"verifications": [each.to_json() | {"lines": each.lines()} for each in verifications]}


JOBS: dict[str, Callable[[Request, Progress], Result]] = {
    "mask": mask,
    "verify": verify,
    "compare": compare,
    "export": export,
}
