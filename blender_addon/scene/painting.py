"""Painting where the mask may act. Brushes need faces, so the artist paints weights on a temporary shell."""

import bpy
import numpy as np
from mathutils.kdtree import KDTree

from ..client.job import Array
from ..errors import AddonError
from . import attributes, objects
from .avatar import Avatar

_SHELL = "aegis_shell"  # an ID property that marks the shell
_NEAREST = "aegis_shell_vertex"  # each Gaussian's, so that posing while painting does no harm
_CELLS = 64  # along the avatar's longest side
_SMOOTHING_PASSES = 4


def shell_of(avatar: Avatar) -> bpy.types.Object | None:
    return next((child for child in avatar.root.children if _SHELL in child), None)


def painted(avatar: Avatar) -> Array | None:  # (N,) bool
    return attributes.read(avatar.mesh, attributes.PAINTED) if attributes.PAINTED in avatar.mesh.attributes else None


def start(context: bpy.types.Context, avatar: Avatar) -> None:
    objects.leave_mode()
    means = avatar.posed(context)["means"]
    opacities = attributes.read(avatar.mesh, attributes.OPACITY)
    vertices, quads = _surface(means[opacities >= min(0.1, opacities.max())])
    nearest = _nearest(vertices, means)  # (N,)
    attributes.write(avatar.mesh, _NEAREST, "INT", nearest)

    mesh = bpy.data.meshes.new(f"{avatar.root.name} Paint Shell")
    mesh.from_pydata(vertices.tolist(), [], quads.tolist(), shade_flat=False)
    shell = objects.add(context, mesh.name, mesh)
    shell.parent, shell.hide_render, shell[_SHELL] = avatar.root, True, len(vertices)
    group = shell.vertex_groups.new(name="Mask Area")
    if (before := painted(avatar)) is not None:
        weights = before[_nearest(means, vertices)]
        weights[nearest] = before  # so that finishing without a stroke keeps the area
        group.add(np.flatnonzero(weights).tolist(), 1, "REPLACE")
    objects.select(context, shell)
    bpy.ops.object.mode_set(mode="WEIGHT_PAINT")


def finish(context: bpy.types.Context, avatar: Avatar, shell: bpy.types.Object) -> int:
    """Keeps the painted area on the Gaussians, removes the shell, and counts the Gaussians in the area."""
    objects.leave_mode()
    if len(shell.data.vertices) != shell[_SHELL] or _NEAREST not in avatar.mesh.attributes:
        raise AddonError(f"{shell.name} was edited and no longer fits the avatar. Undo that, or delete it.")
    weights = np.array([max((group.weight for group in vertex.groups), default=0) for vertex in shell.data.vertices])
    area = weights[attributes.read(avatar.mesh, _NEAREST)] >= 0.5
    clear(avatar)
    if area.any():
        attributes.write(avatar.mesh, attributes.PAINTED, "BOOLEAN", area)
    avatar.mesh.attributes.remove(avatar.mesh.attributes[_NEAREST])
    bpy.data.batch_remove([shell, shell.data])
    objects.select(context, avatar.root)
    return int(area.sum())


def clear(avatar: Avatar) -> None:
    if attributes.PAINTED in avatar.mesh.attributes:
        avatar.mesh.attributes.remove(avatar.mesh.attributes[attributes.PAINTED])


def _nearest(points: Array, queries: Array) -> Array:  # (M, 3), (Q, 3) -> (Q,)
    tree = KDTree(len(points))
    for index, point in enumerate(points.tolist()):
        tree.insert(point, index)
    tree.balance()
    return np.array([tree.find(query)[1] for query in queries.tolist()])


def _surface(points: Array) -> tuple[Array, Array]:  # (M, 3) -> vertices (V, 3), quads (F, 4)
    """The outside of the voxels that the points enclose. An inner wall could not be reached with a brush."""
    low, high = np.percentile(points, [0.1, 99.9], axis=0)  # without stray Gaussians
    cell = max((high - low).max() / _CELLS, 1e-9)
    cells = ((points.clip(low, high) - low) / cell).astype(int) + 2
    occupied = np.zeros(cells.max(axis=0) + 3, bool)
    occupied[tuple(cells.T)] = True
    for axis in range(3):
        occupied |= np.roll(occupied, 1, axis) | np.roll(occupied, -1, axis)
    enclosed = [
        np.maximum.accumulate(occupied, axis) & np.flip(np.maximum.accumulate(np.flip(occupied, axis), axis), axis)
        for axis in range(3)
    ]
    solid = np.sum(enclosed, axis=0) >= 2

    faces = []
    for axis in range(3):
        ahead, u, v = np.roll(np.eye(3, dtype=int), -axis, axis=0)
        square = ahead + np.array([0 * u, u, u + v, v])  # (4, 3)
        change = np.diff(solid.astype(int), axis=axis)
        faces += [np.argwhere(change < 0)[:, None] + square, np.argwhere(change > 0)[:, None] + square[::-1]]
    corners, indices = np.unique(np.concatenate(faces).reshape(-1, 3), axis=0, return_inverse=True)
    vertices, quads = low + (corners - 2) * cell, indices.reshape(-1, 4)
    for _ in range(_SMOOTHING_PASSES):
        sums = np.zeros_like(vertices)
        np.add.at(sums, quads, vertices[quads].mean(axis=1, keepdims=True))
        vertices = sums / np.bincount(quads.ravel())[:, None]
    return vertices, quads
