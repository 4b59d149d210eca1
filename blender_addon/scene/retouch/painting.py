"""Painting where the mask may act, or is erased or softened. Brushes need faces, so they paint a temporary shell."""

import bpy
import numpy as np

from ...client.job import Array
from ...errors import AddonError
from ..avatar import crop, placement, posing
from ..avatar.avatar import Avatar
from ..data import attributes, objects
from ..nodes import modifiers
from . import retouching, shell_mesh
from .retouching import Layers

_SHELL = "aegis_shell"  # an ID property that marks the shell, and holds its vertex count
_BRUSH = "aegis_brush"  # an ID property of a shell for retouching: one of retouching.BRUSHES
_START = "aegis_start"  # an attribute of the shell: its weights before any stroke
_NEAREST = "aegis_shell_vertex"  # each Gaussian's nearest vertex, so that posing while painting does no harm
_LEVELS = 255  # of the first weights, which are set one level at a time

_layers: dict[int, Layers] = {}  # by the shell's session_uid, since blurring at each stroke would be slow


def shell_of(avatar: Avatar) -> bpy.types.Object | None:
    return next((child for child in avatar.root.children if _SHELL in child), None)


def brush_of(shell: bpy.types.ID | None) -> str:
    return shell.get(_BRUSH, "") if shell else ""


def check_done(avatar: Avatar) -> None:
    if shell_of(avatar):
        raise AddonError("Press Done Painting first.")


def painted(avatar: Avatar) -> Array | None:  # (N,) bool
    return avatar.read(attributes.PAINTED) if attributes.PAINTED in avatar.mesh.attributes else None


def start(context: bpy.types.Context, avatar: Avatar, brush: str = "") -> None:
    """Adds the shell and enters Weight Paint. Without a brush, the artist paints where the mask may act."""
    objects.leave_mode()
    means = posing.gaussians(context, avatar)["means"]
    opacities = crop.trim_arrays(avatar)["opacities"]
    vertices, quads = shell_mesh.around(means[opacities >= min(0.1, opacities.max())])
    nearest = shell_mesh.nearest(vertices, means)  # (N,)
    avatar.write(_NEAREST, "INT", nearest)

    mesh = bpy.data.meshes.new(f"{avatar.root.name} Paint Shell")
    mesh.from_pydata(vertices.tolist(), [], quads.tolist(), shade_flat=False)
    shell = objects.add(context, mesh.name, mesh)
    shell.parent = avatar.root
    shell.matrix_parent_inverse = placement.blender_matrix(avatar.mesh)
    shell.hide_render = True
    shell[_SHELL] = len(vertices)
    shell[_BRUSH] = brush
    group = shell.vertex_groups.new(name=brush.title() or "Mask Area")
    before = _weights_before(avatar, brush)
    if before.any():
        levels = np.rint(_LEVELS * before[shell_mesh.nearest(means, vertices)])
        for level in np.unique(levels[levels > 0]):
            group.add(np.flatnonzero(levels == level).tolist(), level / _LEVELS, "REPLACE")
    attributes.write(mesh, _START, "FLOAT", _shell_weights(shell))
    if brush:
        modifiers.show(avatar.root, "MASKED")
    objects.select(context, shell)
    bpy.ops.object.mode_set(mode="WEIGHT_PAINT")


def finish(context: bpy.types.Context, avatar: Avatar, shell: bpy.types.Object) -> int:
    """Keeps the weights on the Gaussians, removes the shell, and counts the painted Gaussians."""
    objects.leave_mode()
    if not _fits(avatar, shell):
        raise AddonError(f"{shell.name} was edited and no longer fits the avatar. Undo that, or delete it.")
    brush = brush_of(shell)
    before = _weights_before(avatar, brush)
    weights = _with_strokes(avatar, shell, before)
    if not brush:
        weights = weights >= 0.5
        clear(avatar)
        if weights.any():
            avatar.write(attributes.PAINTED, "BOOLEAN", weights)
    elif not np.array_equal(weights, before):
        retouching.set_weights(avatar, **{brush: weights})
    attributes.remove(avatar.mesh, _NEAREST)
    bpy.data.batch_remove([shell, shell.data])
    _layers.clear()
    objects.select(context, avatar.root)
    return int(np.count_nonzero(weights))


def preview(avatar: Avatar) -> Array | None:  # (N, 3) RGB
    """The colours with the strokes so far, while the avatar is retouched."""
    shell = bpy.context.view_layer.objects.active
    pose = modifiers.find(avatar.root, modifiers.POSE)
    brush = brush_of(shell)
    if not (brush and pose and shell.parent == avatar.root and _fits(avatar, shell) and avatar.has_original()):
        return None
    if modifiers.shown(avatar.root) != "MASKED":
        return None
    if shell.session_uid not in _layers:
        _layers[shell.session_uid] = Layers.of(avatar)
    layers = _layers[shell.session_uid]
    weights = _with_strokes(avatar, shell, getattr(layers, brush))
    colours = layers.colours(**{brush: weights})
    gain = modifiers.get_input(pose, "Colour Gain")
    bias = modifiers.get_input(pose, "Colour Bias")
    return gain * retouching.at_amount(avatar, layers.original, colours) + bias


def clear(avatar: Avatar) -> None:
    attributes.remove(avatar.mesh, attributes.PAINTED)


def _fits(avatar: Avatar, shell: bpy.types.Object) -> bool:
    return len(shell.data.vertices) == shell[_SHELL] and _NEAREST in avatar.mesh.attributes


def _weights_before(avatar: Avatar, brush: str) -> Array:  # (N,)
    weights = getattr(Layers.of(avatar), brush) if brush else painted(avatar)
    return np.zeros(avatar.file["count"], np.float32) if weights is None else weights.astype(np.float32)


def _shell_weights(shell: bpy.types.Object) -> Array:  # (V,)
    weights = [max((entry.weight for entry in vertex.groups), default=0) for vertex in shell.data.vertices]
    return np.array(weights, np.float32)


def _with_strokes(avatar: Avatar, shell: bpy.types.Object, before: Array) -> Array:  # (N,) -> (N,)
    """The Gaussians' weights after the strokes. Away from those they keep their own, which are finer than the shell."""
    weights = _shell_weights(shell)
    nearest = avatar.read(_NEAREST)
    if _START not in shell.data.attributes:  # a shell that 0.2.0 saved
        return weights[nearest]
    is_stroked = weights != attributes.read(shell.data, _START)
    return np.where(is_stroked[nearest], weights[nearest], before)
