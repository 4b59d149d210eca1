"""Changing other parts of the Gaussians than their base colour, in the units that GaussianAvatars trains them in."""

from collections.abc import Mapping
from dataclasses import fields, replace

import numpy as np
import torch
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from torch import Tensor

from aegis.avatar.avatar import Avatar
from aegis.avatar.binding import triangle_frames
from aegis.avatar.gaussians import Gaussians
from aegis.core.types import Array

# A scale changes by its logarithm, and a rotation by the four numbers of its quaternion.
FIELDS = {"sh": "sh_rest", "position": "means", "scale": "scales", "rotation": "quats", "opacity": "opacity_logits"}


def apply_change(
    parts: Mapping[str, Tensor], component: str, change: Tensor, basis: Tensor | None
) -> dict[str, Tensor]:
    """Adds a change (N, ...) to one field of some Gaussians. `basis` (N, K, K) first takes it into their axes."""
    field = FIELDS[component]
    change = change if basis is None else (basis * change[:, None]).sum(dim=2)
    value = parts[field] * change.exp() if component == "scale" else parts[field] + change
    return {**parts, field: torch.nn.functional.normalize(value, dim=1) if component == "rotation" else value}


def rest_basis(avatar: Avatar, component: str) -> Array | None:  # (N, K, K)
    """The matrices that take a change from each Gaussian's triangle frame to the axes of the avatar at rest."""
    rigging, rest = avatar.rigging, avatar.gaussians
    if rigging is None or rigging.binding.kind != "triangle":
        if component != "position":
            return None
        # Without triangles, the usual distance between Gaussians stands in for their size.
        points = np.unique(rest.means, axis=0)
        return np.tile(np.median(KDTree(points).query(points, [2])[0]) * np.eye(3), (len(rest), 1, 1))
    if component == "position":
        _, axes, sizes = triangle_frames(rigging.rig.skin(rigging.rig.rest_pose())[0], rigging.rig.triangles)
        return (sizes[:, None, None] * axes)[rigging.binding.index]
    if component == "rotation":
        posed, local, units = (
            Rotation.from_quat(quats, scalar_first=True)
            for quats in (rest.quats, rigging.binding.local.quats, np.eye(4))
        )
        rotation = posed * local.inv()
        return np.stack([(rotation * units[number]).as_quat(scalar_first=True) for number in range(4)], axis=2)
    return None


def changed_avatar(avatar: Avatar, component: str, change: Array) -> Avatar:
    """The avatar with the change at rest and in every pose."""

    def changed(gaussians: Gaussians, basis: Array | None) -> Gaussians:
        parts = {field.name: torch.tensor(getattr(gaussians, field.name)) for field in fields(gaussians)}
        after = apply_change(parts, component, torch.tensor(change), None if basis is None else torch.tensor(basis))
        return Gaussians(**{name: part.float().numpy() for name, part in after.items()})

    basis, rigging = rest_basis(avatar, component), avatar.rigging
    if rigging:
        local = changed(rigging.binding.local, None if rigging.binding.kind == "triangle" else basis)
        rigging = replace(rigging, binding=replace(rigging.binding, local=local))
    return replace(avatar, gaussians=changed(avatar.gaussians, basis), rigging=rigging)
