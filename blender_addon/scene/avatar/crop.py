"""An avatar's soft crop: a neckline below which it is cut, and above which it fades in."""

import json
from math import radians

import bpy
import numpy as np

from ...client.job import Array
from ...errors import AddonError
from ..data import attributes
from ..data.animation import curves
from ..nodes import crop_nodes, modifiers
from ..nodes.crop_nodes import CONTROLS, FRAME, HEIGHT, SIDES, SOFTNESS, TILT
from . import choices, placement
from .avatar import Avatar

DEFAULTS = {HEIGHT: 0.1, TILT: radians(15), SIDES: radians(35), SOFTNESS: 0.08}

_SOLID = 0.1  # an opacity


def is_on(root: bpy.types.Object) -> bool:
    modifier = modifiers.find(root, modifiers.CROP)
    return bool(modifier and modifier.show_render)


def switch(avatar: Avatar, is_wanted: bool) -> None:
    """Switching it off keeps its settings."""
    modifier = modifiers.find(avatar.root, modifiers.CROP)
    if modifier is None and is_wanted:
        modifier = _add(avatar)
    if modifier:
        modifier.show_viewport = modifier.show_render = is_wanted


def control(root: bpy.types.Object, name: str) -> float:
    modifier = modifiers.find(root, modifiers.CROP)
    return modifiers.get_input(modifier, name) if modifier else DEFAULTS[name]


def set_control(root: bpy.types.Object, name: str, value: float) -> None:
    if modifier := modifiers.find(root, modifiers.CROP):
        modifiers.set_input(modifier, name, value)


def check(avatar: Avatar) -> None:
    """Refuses a crop that does not cut the same Gaussians in every frame."""
    root = avatar.root
    modifier = modifiers.find(root, modifiers.CROP)
    if modifier is None:
        return
    if any(
        f'modifiers["{bpy.utils.escape_identifier(modifier.name)}"]' in curve.data_path for curve, _ in curves(root)
    ):
        raise AddonError(f"The crop of {root.name} is animated. Remove its keys and drivers.")
    if modifier.show_render and root.modifiers[0] != modifier:
        raise AddonError(f"The AEGIS Crop modifier of {root.name} must be its first. Move it to the top.")
    if modifier.show_render and attributes.REST not in avatar.mesh.attributes:
        raise AddonError(f"The AEGIS Crop modifier of {root.name} is another avatar's. Remove it, and turn Crop on.")


def shares(avatar: Avatar) -> Array:  # (points,)
    """How much of its opacity each point keeps."""
    if not is_on(avatar.root):
        return np.ones(len(avatar.mesh.vertices), np.float32)
    modifier = modifiers.find(avatar.root, modifiers.CROP)
    base, *axes = (np.array(modifiers.get_input(modifier, name)[:]) for name in FRAME)
    height, tilt, sides, softness = (modifiers.get_input(modifier, name) for name in CONTROLS)
    right, up, front = np.array(axes) @ (placement.rest_centres(avatar.mesh) - base).T
    line = height + np.abs(right) * np.tan(sides) - front * np.tan(tilt)
    ramp = ((up - line) / max(softness, crop_nodes.LEAST_SOFTNESS)).clip(0, 1)
    kept = ramp * ramp * (3 - 2 * ramp)
    return (kept * (kept > crop_nodes.LEAST_SHARE)).astype(np.float32)


def trim_arrays(avatar: Avatar) -> dict[str, Array]:  # (N,) each
    """What a job needs to know of the crop and of deleted points."""
    check(avatar)
    kept = avatar.by_row(shares(avatar))
    if not kept.any():
        raise AddonError(f"The crop leaves nothing of {avatar.name}. Lower it.")
    return {"opacities": kept * avatar.read(attributes.OPACITY), "is_cut": kept == 0, "is_deleted": ~avatar.has_row()}


def fingerprint(avatar: Avatar) -> str:
    """Changes with the crop, and when its modifier is applied."""
    modifier = modifiers.find(avatar.root, modifiers.CROP) if is_on(avatar.root) else None
    names = (*CONTROLS, *FRAME) if modifier else ()
    settings = [np.ravel(modifiers.get_input(modifier, name)).tolist() for name in names]
    return json.dumps([settings, attributes.checksum(avatar.mesh, attributes.OPACITY)])


def _add(avatar: Avatar) -> bpy.types.NodesModifier:
    root = avatar.root
    axes = _axes(avatar)
    points = placement.rest_centres(avatar.mesh)
    attributes.write(avatar.mesh, attributes.REST, "FLOAT_VECTOR", points)
    opacities = attributes.read(avatar.mesh, attributes.OPACITY)
    places = points[opacities >= min(_SOLID, opacities.max())] @ axes.T  # (M, 3) right, up, front
    bottom, top = np.percentile(places[:, 1], [0.1, 99.9])
    head = places[places[:, 1] >= (bottom + top) / 2]
    right, _, front = np.percentile(head, [1, 99], axis=0).mean(axis=0)

    modifier = modifiers.add(root, crop_nodes.crop_tree())
    root.modifiers.move(root.modifiers.find(modifier.name), 0)
    frame = [np.array([right, bottom, front]) @ axes, *(axes / max(top - bottom, 1e-9))]
    for name, value in (*zip(FRAME, (vector.tolist() for vector in frame)), *DEFAULTS.items()):
        modifiers.set_input(modifier, name, value)
    return modifier


def _axes(avatar: Avatar) -> Array:  # (3, 3) rows: right, up and front, in the file's axes
    chosen = choices.front(avatar)
    if chosen:
        right = np.cross(chosen["up"], chosen["front"])
        up = np.array(chosen["up"])
    elif avatar.file["binding"] != "none":
        right, up = np.eye(3)[:2]
    else:  # the axis that points most nearly up in the scene
        heights = (np.array(avatar.root.matrix_world) @ placement.matrix(avatar.mesh))[2, :3]
        axis = np.abs(heights).argmax()
        up = np.eye(3)[axis] * np.sign(heights[axis])
        right = np.eye(3)[0 if axis else 1]
    axes = np.array([right, up, np.cross(right, up)])
    return axes / np.linalg.norm(axes, axis=1, keepdims=True)
