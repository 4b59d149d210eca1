"""The jobs on an avatar that Blender holds: mask, verify and export."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from aegis.avatar.avatar import Avatar
from aegis.common import Progress
from aegis.errors import InputError
from aegis.formats.avatar_file import AvatarFile
from aegis.formats.files import check_output, write_atomically
from aegis.formats.opening import open_avatar
from aegis.jobs.settings import CheckSettings, MaskSettings
from aegis.jobs.workbench import Workbench
from aegis.worker import source
from aegis.worker.protocol import Request, Result

# Blender poses in float32. Closer than this to the rest pose, as a share of the avatar's size, is the rest pose.
_REST_TOLERANCE = 1e-4


def mask(request: Request, progress: Progress) -> Result:
    _, original = _open(request)
    settings = MaskSettings(**{**request.options["mask"], "regions": tuple(request.options["mask"]["regions"])})
    bench = _workbench(request, original, progress)
    colours = bench.mask(settings, flame_masks=request.flame.masks, allowed=request.arrays.get("allowed"))
    return replace(_verified(bench, original.with_colours(colours)), arrays={"colours": colours})


def verify(request: Request, progress: Progress) -> Result:
    _, original = _open(request)
    return _verified(_workbench(request, original, progress), original.with_colours(request.arrays["colours"]))


def export(request: Request, progress: Progress) -> Result:
    """Verifies the written file before it moves into place, so a job that fails or is cancelled leaves no output."""
    file, original = _open(request)
    output, draft = Path(request.options["path"]), request.folder / "draft" / f"avatar{file.suffix}"
    file.check_output(output)
    for target in file.targets(output):
        check_output(target, map(Path, request.options["inputs"]))
    colours = request.arrays["colours"]
    file.write(colours, draft)
    result = Result()
    if not np.array_equal(colours, original.colours):
        result = _verified(_workbench(request, original, progress), open_avatar(draft).read(request.flame))
    write_atomically({target: part.read_bytes() for target, part in zip(file.targets(output), file.targets(draft))})
    return result


def _open(request: Request) -> tuple[AvatarFile, Avatar]:
    file = source.unpack(request.arrays["source"], request.folder / "source")
    blank = file.read(request.flame)
    for name in ("original", "colours", "means", "quats", "scales"):
        values = request.arrays[name]
        if len(values) != len(blank.colours) or not np.isfinite(values).all():
            raise InputError(f"The avatar's {name} in Blender no longer fit the file it came from. Import it again.")
    return file, blank.with_colours(request.arrays["original"])


def _workbench(request: Request, original: Avatar, progress: Progress) -> Workbench:
    options, arrays, rest = request.options["check"], request.arrays, original.gaussians
    settings = CheckSettings(
        models=request.path("models"),
        recognizers=tuple(options["recognizers"]),
        held_out=tuple(options["held_out"]),
        references=tuple(map(Path, options["references"])),
        seed=options["seed"],
        offline=options["offline"],
    )
    posed = replace(rest, means=arrays["means"], quats=arrays["quats"], scales=arrays["scales"])
    at_rest = np.abs(posed.means - rest.means).max() <= _REST_TOLERANCE * rest.means.std(axis=0).max()
    return Workbench(original, settings, progress, extra_poses=[] if at_rest else [posed])


def _verified(bench: Workbench, masked: Avatar) -> Result:
    verification = bench.verify(masked)
    return Result({"verification": verification.to_json(), "lines": list(verification.lines())})


JOBS: dict[str, Callable[[Request, Progress], Result]] = {"mask": mask, "verify": verify, "export": export}
