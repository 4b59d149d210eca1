"""Reads and writes the attributes of KHR_gaussian_splatting's primitives."""

from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pygltflib

from aegis.avatar.gaussians import Gaussians
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Array
from aegis.formats.gltf.asset import Asset
from aegis.formats.gltf.container import Json
from aegis.formats.gltf.linear_light import colours_of, dc_of, linear_dc, srgb_dc, to_linear, to_srgb
from aegis.formats.gltf.splat_parts import (
    ATTRIBUTE_WIDTHS,
    COLOUR,
    EXTENSION,
    FALLBACK,
    OPACITY,
    POSITION,
    ROTATION,
    SCALE,
    SETTINGS,
    SH_REST,
    Part,
    find_parts,
)
from aegis.formats.values.numbers import finite, refuse_rows, unit_quats
from aegis.formats.values.placing import placed
from aegis.formats.values.quantising import from_log_scales, log_scales, logits, to_steps


def has_log_scales(asset: Asset, part: Part) -> bool:
    """Whether the scales are logarithms, as in a draft of the extension. Only a negative one shows that they are."""
    return bool((asset.arrays[part.attributes[SCALE]] < 0).any())


def read_gaussians(path: Path, asset: Asset) -> Gaussians:
    """All the Gaussians, in the scene's axes. Primitives of a lower SH degree are filled up with zeros."""
    with np.errstate(over="ignore"):  # reported below
        clouds = [placed(_read_part(path, asset, part), part.matrix) for part in find_parts(path, asset.document)]
    for cloud in clouds:
        finite(path, "the position or scale", np.hstack([cloud.means, cloud.scales]))
    sh_count = max(cloud.sh_rest.shape[1] for cloud in clouds)
    clouds = [_with_sh_count(cloud, sh_count) for cloud in clouds]
    return Gaussians(*(np.concatenate([getattr(cloud, field.name) for cloud in clouds]) for field in fields(Gaussians)))


def _with_sh_count(gaussians: Gaussians, count: int) -> Gaussians:
    missing = count - gaussians.sh_rest.shape[1]
    return replace(gaussians, sh_rest=np.pad(gaussians.sh_rest, ((0, 0), (0, missing), (0, 0))))


def _check_arrays(path: Path, asset: Asset, part: Part) -> None:
    count = part.rows.stop - part.rows.start
    for name, index in part.attributes.items():
        rows, width = asset.arrays[index].shape
        widths = (3, 4) if name == FALLBACK else (ATTRIBUTE_WIDTHS.get(name, width),)
        if rows != count or not rows or width not in widths:
            raise ValueError(f"its {name} has the wrong count or type")
    # Rows that the indices leave out would stay unmasked, and those that they repeat would be drawn twice.
    indices = part.primitive.get("indices")
    if indices is not None and not np.array_equal(np.sort(asset.arrays[indices][:, 0]), np.arange(count)):
        raise InputError(
            Code.UNSUPPORTED, f"{path} has indices that leave out or repeat Gaussians.", "Export it without indices."
        )


def _read_part(path: Path, asset: Asset, part: Part) -> Gaussians:
    _check_arrays(path, asset, part)
    values = {
        name: finite(path, name, asset.values(index))
        for name, index in part.attributes.items()
        if name in ATTRIBUTE_WIDTHS
    }
    dc = finite(path, FALLBACK, stored_dc(asset, part))
    refuse_rows(path, (values[OPACITY] < 0) | (values[OPACITY] > 1), [OPACITY], "is not between 0 and 1")
    rest = np.array([values[name] for name in SH_REST if name in values], np.float32)
    rest = rest.reshape(-1, len(dc), 3)  # (K, N, 3)
    return Gaussians(
        means=values[POSITION],
        quats=unit_quats(np.roll(values[ROTATION], 1, axis=1)),
        scales=finite(path, SCALE, from_log_scales(values[SCALE])) if has_log_scales(asset, part) else values[SCALE],
        opacity_logits=logits(values[OPACITY][:, 0].astype(np.float64)),
        dc=srgb_dc(dc) if part.is_linear else dc,
        sh_rest=np.ascontiguousarray(rest.transpose(1, 0, 2)),
    )


def _geometry_attributes(gaussians: Gaussians) -> dict[str, Array]:
    return {POSITION: gaussians.means, ROTATION: np.roll(gaussians.quats, -1, axis=1), SCALE: gaussians.scales}


def set_geometry(asset: Asset, part: Part, gaussians: Gaussians, moved: Array, deformed: Array) -> None:
    """Stores the part's Gaussians, which are in the scene's axes, in those of its node.

    Only the positions that `moved` (N,) marks are written, and the rotations and scales that `deformed` (N,) does.
    """
    new = _geometry_attributes(placed(gaussians, np.linalg.inv(part.matrix)))
    if has_log_scales(asset, part):
        logs = log_scales(new[SCALE])
        if logs.min() < 0:
            new[SCALE] = logs
        else:  # they would not be recognised as logarithms, so every row becomes a size
            asset.set_attribute(part.attributes, SCALE, new[SCALE].astype("<f4"))
    for name, changed in ((POSITION, moved), (ROTATION, deformed), (SCALE, deformed)):
        values = np.where(changed[:, None], new[name], asset.values(part.attributes[name]))
        asset.set_attribute(part.attributes, name, values.astype("<f4"))
    # These reveal the old shape, and Gaussians are drawn without them.
    for name in part.attributes.keys() & {"NORMAL", "TANGENT"}:
        asset.set_attribute(part.attributes, name, np.zeros_like(asset.arrays[part.attributes[name]]))
        del part.attributes[name]


def stored_dc(asset: Asset, part: Part) -> Array:  # (N, 3) in the primitive's colour space
    if COLOUR in part.attributes:
        return asset.values(part.attributes[COLOUR])
    light = asset.values(part.attributes[FALLBACK])[:, :3].astype(np.float64)
    return dc_of(light if part.is_linear else to_srgb(light))


def set_colours(asset: Asset, part: Part, dc: Array) -> None:  # (N, 3) of sRGB values
    if part.is_linear:  # converting there and back would not keep every bit of an unchanged colour
        old = stored_dc(asset, part)
        dc = np.where(dc == srgb_dc(old), old, linear_dc(dc))
    asset.set_attribute(part.attributes, COLOUR, dc.astype("<f4"))
    if FALLBACK in part.attributes:  # left alone, it would give the unmasked face away
        asset.set_attribute(part.attributes, FALLBACK, fallback_colours(asset, part))


def fallback_colours(asset: Asset, part: Part) -> Array:  # (N, 3 or 4) as stored
    """The base colours in linear light, for viewers that draw points. Alpha and values that agree keep their bytes."""
    colours = colours_of(stored_dc(asset, part)).clip(0, 1)
    light = colours if part.is_linear else to_linear(colours)
    fallback = asset.arrays[part.attributes[FALLBACK]].copy()
    values = light if fallback.dtype.kind == "f" else to_steps(light, np.iinfo(fallback.dtype).max)
    agrees = np.abs(fallback[:, :3] - values) < 1e-6
    fallback[:, :3] = np.where(agrees, fallback[:, :3], values)
    return fallback


def new_primitive(attributes: dict[str, int], mode: int = pygltflib.POINTS) -> Json:
    return {"attributes": attributes, "mode": mode, "extensions": {EXTENSION: dict(SETTINGS)}}


def new_asset(gaussians: Gaussians) -> Asset:
    """An asset of these Gaussians alone.

    It has no fallback colours, which other tools would carry along as a second copy of the face.
    """
    attributes: dict[str, int] = {}
    document = {
        "asset": {"version": "2.0"},
        "extensionsUsed": [EXTENSION],
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [new_primitive(attributes)]}],
    }
    asset = Asset(document)
    columns = _geometry_attributes(gaussians) | {OPACITY: gaussians.opacities[:, None], COLOUR: gaussians.dc}
    columns.update(zip(SH_REST, gaussians.sh_rest.transpose(1, 0, 2)))
    for name, values in columns.items():
        template: Json = {"min": [], "max": []} if name == POSITION else {}  # glTF requires a position's bounds
        attributes[name] = asset.add(values.astype("<f4"), template)
    return asset
