"""A mask's shape as arrays for Blender: the finished one, and previews."""

from itertools import count
from pathlib import Path

import numpy as np

from aegis.avatar import quaternions
from aegis.avatar.mask import Mask
from aegis.avatar.reshaping import Reshaping
from aegis.core.types import Array
from aegis.jobs.worker import stored_source
from aegis.jobs.worker.import_jobs import geometry_arrays
from aegis.pipeline import avatar_io
from aegis.pipeline.masking import Preview
from aegis.pipeline.scene.edited_avatar import EditedAvatar
from aegis.views.head import Head


def shape_arrays(avatar: EditedAvatar, reshaping: Reshaping | None, head: Head) -> dict[str, Array]:
    """What replaces the shape that Blender has. It is read from the new source, so the two agree to the last bit."""
    original = avatar.original
    file = avatar.imported_file.reshaped(reshaping)
    file.mark = original.mark
    new = avatar_io.read(file, avatar.settings)
    arrays = geometry_arrays(new) | {"source": stored_source.pack(file, len(new.gaussians))}
    local = original.gaussians
    if new.rigging and avatar.uncoloured.rigging:
        rig, present = new.rigging.rig, avatar.uncoloured.rigging.rig
        arrays |= {"vertex_shifts": rig.vertices - present.vertices, "joint_shifts": rig.joints - present.joints}
        local = new.rigging.binding.bound_again(rig, rig, original.gaussians).local  # Blender has only the one rig
    if reshaping:
        arrays |= {"original_offsets": local.means, "original_quats": local.quats, "original_scales": local.scales}
        arrays["movement"] = reshaping.distances / head.millimetre
    return arrays


def folded_arrays(avatar: EditedAvatar) -> dict[str, Array]:
    """What replaces the unmasked avatar that Blender has, once its harmonics are folded into its base colours."""
    original = avatar.original
    return {"folded_colours": original.colours, "folded_source": stored_source.pack(avatar.file, len(original.colours))}


def preview_writer(folder: Path, avatar: EditedAvatar, keeps_shape: bool) -> Preview:
    """Writes RGB (N, 3). Where the shape differs from the one shown, three more columns hold each Gaussian's shift, in
    its own axes and in its largest size, which fits any pose."""
    start = (avatar.uncoloured if keeps_shape else avatar.original).gaussians  # the shape that the shifts are from
    shown = avatar.shape_shown_in(avatar.pose)
    sizes = shown.scales.max(axis=1)
    numbers = count()

    def write(so_far: Mask, shifts: Array | None) -> None:
        columns = [so_far.rgb]
        if shifts is not None or shown.means is not start.means:
            away = start.means - shown.means + (0 if shifts is None else shifts)
            turned = quaternions.rotate(quaternions.inverse(shown.quats.T), away.T)
            columns.append(np.divide(turned, sizes, out=np.zeros_like(turned), where=sizes > 0).T)
        draft = folder / "draft-preview.npy"
        np.save(draft, np.hstack(columns, dtype=np.float32))
        # Each gets a name of its own, since Windows cannot replace a file that Blender is reading.
        draft.replace(folder / f"preview-{next(numbers):06}.npy")

    return write
