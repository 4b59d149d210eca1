"""A mask's shape as arrays for Blender: the finished one, and previews."""

from collections.abc import Callable
from itertools import count
from pathlib import Path

import numpy as np

from aegis.avatar import quaternions
from aegis.avatar.gaussians import Gaussians
from aegis.avatar.mask import Mask
from aegis.avatar.reshaping import Reshaping
from aegis.core.types import Array
from aegis.jobs.worker import stored_source
from aegis.jobs.worker.blender_avatar import BlenderAvatar
from aegis.jobs.worker.import_jobs import geometry_arrays
from aegis.pipeline import avatar_io
from aegis.pipeline.session import AvatarSession


def shape_arrays(avatar: BlenderAvatar, session: AvatarSession, reshaping: Reshaping | None) -> dict[str, Array]:
    """What replaces the shape that Blender has. It is read from the new source, so the two agree to the last bit."""
    file, original = avatar.imported_file.reshaped(reshaping), avatar.original
    file.mark = original.mark
    new = avatar_io.read(file, session.settings)
    arrays = geometry_arrays(new) | {"source": stored_source.pack(file, len(new.gaussians))}
    local = original.gaussians
    if new.rigging and avatar.stored.rigging:
        rig, present = new.rigging.rig, avatar.stored.rigging.rig
        arrays |= {"vertex_shifts": rig.vertices - present.vertices, "joint_shifts": rig.joints - present.joints}
        local = new.rigging.binding.bound_again(rig, rig, original.gaussians).local  # Blender has only the one rig
    if reshaping:
        arrays |= {"original_offsets": local.means, "original_quats": local.quats, "original_scales": local.scales}
        arrays["movement"] = reshaping.distances / session.subject.head.millimetre
    return arrays


def preview_writer(folder: Path, original: Gaussians, shown: Gaussians) -> Callable[[Mask, Array | None], None]:
    """Writes RGB (N, 3). Where the shape differs from the one shown, three more columns hold each Gaussian's shift, in
    its own axes and in its largest size, which fits any pose."""
    numbers, sizes = count(), shown.scales.max(axis=1)

    def write(so_far: Mask, shifts: Array | None) -> None:
        columns = [so_far.rgb]
        if shifts is not None or shown.means is not original.means:
            away = original.means - shown.means + (0 if shifts is None else shifts)
            turned = quaternions.rotate(quaternions.inverse(shown.quats.T), away.T)
            columns.append(np.divide(turned, sizes, out=np.zeros_like(turned), where=sizes > 0).T)
        draft = folder / "draft-preview.npy"
        np.save(draft, np.hstack(columns, dtype=np.float32))
        # Each gets a name of its own, since Windows cannot replace a file that Blender is reading.
        draft.replace(folder / f"preview-{next(numbers):06}.npy")

    return write
