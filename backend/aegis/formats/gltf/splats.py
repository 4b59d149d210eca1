"""KHR_gaussian_splatting: the primitives that a glTF's scene shows as Gaussians, and their attributes."""

from dataclasses import fields, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pygltflib

from aegis.avatar.gaussians import Gaussians
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Array
from aegis.files.limits import check_gaussians, check_unpacked
from aegis.formats.gltf.asset import Asset
from aegis.formats.gltf.container import Json
from aegis.formats.gltf.linear_light import colours_of, dc_of, linear_dc, srgb_dc, to_linear, to_srgb
from aegis.formats.gltf.nodes import node_matrices, scene_roots
from aegis.formats.values.numbers import LARGEST, finite, refuse_rows, unit_quats
from aegis.formats.values.placing import placed
from aegis.formats.values.quantising import from_log_scales, logits, to_steps

EXTENSION = "KHR_gaussian_splatting"
POSITION, FALLBACK = "POSITION", "COLOR_0"
ROTATION, SCALE, OPACITY = (f"{EXTENSION}:{name}" for name in ("ROTATION", "SCALE", "OPACITY"))
_SH = f"{EXTENSION}:SH_DEGREE_"
COLOUR, *_REST = (f"{_SH}{degree}_COEF_{number}" for degree in range(4) for number in range(2 * degree + 1))
_NEEDED = {POSITION: 3, ROTATION: 4, SCALE: 3, OPACITY: 1, COLOUR: 3}  # and their widths
ATTRIBUTES = _NEEDED | dict.fromkeys(_REST, 3)

_NEEDED_SETTINGS = {"kernel": "ellipse", "colorSpace": "srgb_rec709_display"}
SETTINGS = _NEEDED_SETTINGS | {"projection": "perspective", "sortingMethod": "cameraDistance"}
QUANTISATION = "KHR_mesh_quantization"
_FOR_MESHES = ("KHR_materials_", "KHR_texture_", "EXT_texture_", "KHR_lights_")  # Gaussians are drawn without these
_AS_PLY = "Export it as a PLY."


class Part(NamedTuple):
    """A primitive of Gaussians in the scene."""

    node: Json
    primitive: Json
    matrix: Array  # (4, 4) into the scene
    rows: slice  # among all the Gaussians

    @property
    def attributes(self) -> dict[str, int]:
        return self.primitive["attributes"]

    @property
    def settings(self) -> Json:
        return self.primitive["extensions"][EXTENSION]

    @property
    def is_linear(self) -> bool:
        return self.settings["colorSpace"] == "lin_rec709_display"


def is_known(extension: str) -> bool:
    return extension in (EXTENSION, QUANTISATION) or extension.startswith(_FOR_MESHES)


def _is_splat(primitive: Json) -> bool:
    return EXTENSION in primitive.get("extensions", ())


def check_document(path: Path, document: Json) -> None:
    """Refuses what AEGIS cannot draw at all, before any buffer is read."""
    if not document["asset"]["version"].startswith("2."):
        raise ValueError("it is not of version 2")
    meshes, required = document.get("meshes", ()), document.get("extensionsRequired", ())
    if not any(_is_splat(each) for mesh in meshes for each in mesh["primitives"]):
        raise InputError(
            Code.NOT_AN_AVATAR,
            f"{path} is a glTF {'mesh' if meshes else 'file'} without Gaussians ({EXTENSION}).",
            "Choose a splat file. If this is a LAM avatar's rig, choose its zip or offset.ply.",
        )
    if compressions := [name for name in (*document.get("extensionsUsed", ()), *required) if "compression" in name]:
        cause = f"{path} is compressed with {compressions[0]}, which AEGIS does not read."
        raise InputError(Code.UNSUPPORTED, cause, "Export it without compression, or as an .spz or a PLY.")
    if unknown := [name for name in required if not is_known(name)]:
        raise InputError(Code.UNSUPPORTED, f"{path} requires {unknown[0]}, which AEGIS does not read.", _AS_PLY)
    shown = parts(path, document)
    for part in shown:
        _check_part(path, part)
    check_gaussians(path, count := shown[-1].rows.stop)
    check_unpacked(path, 12 * count * max(len(part.attributes) for part in shown))  # primitives may share accessors


def _check_part(path: Path, part: Part) -> None:
    names = {COLOUR if name == FALLBACK else name for name in part.attributes}
    if missing := [name for name in (*_NEEDED, *_NEEDED_SETTINGS) if name not in names and name not in part.settings]:
        raise InputError(
            Code.UNSUPPORTED, f"{path} lacks {', '.join(missing)}, as early drafts of {EXTENSION} do.", _AS_PLY
        )
    rest = {name for name in names if name.startswith(_SH)} - {COLOUR}
    if len(rest) not in (0, 3, 8, 15) or rest != set(_REST[: len(rest)]):
        raise InputError(Code.DAMAGED, f"{path} has SH coefficients that do not make up a degree of 0 to 3.", _AS_PLY)
    if part.primitive.get("mode") != pygltflib.POINTS:
        raise ValueError("its Gaussians are not points")


def other_settings(parts: list[Part]) -> list[str]:
    """Those that viewers may follow, where AEGIS draws by `SETTINGS`."""
    found = ((key, part.settings.get(key, drawn), drawn) for part in parts for key, drawn in SETTINGS.items())
    return sorted({f"the {key} {value}" for key, value, drawn in found if value != drawn})


def has_log_scales(asset: Asset, part: Part) -> bool:
    """A draft stored logarithms, and only a negative one tells them from sizes."""
    return bool((asset.arrays[part.attributes[SCALE]] < 0).any())


def parts(path: Path, document: Json) -> list[Part]:
    """Those of the default scene, in the order of its nodes."""
    found: dict[int, Part] = {}
    waiting, seen, count = [(index, np.eye(4)) for index in reversed(scene_roots(document))], set(), 0
    while waiting:
        index, parent = waiting.pop()
        if index in seen:
            raise ValueError("its nodes do not form a tree")
        seen.add(index)
        node = document["nodes"][index]
        matrix = parent @ node_matrices(node, {}, 1)[0]
        if not (np.abs(matrix) < LARGEST).all():
            raise ValueError(f"the transform of node {index} is not finite, or is too large")
        waiting += [(child, matrix) for child in reversed(node.get("children", ()))]
        for primitive in filter(_is_splat, document["meshes"][node["mesh"]]["primitives"] if "mesh" in node else ()):
            if id(primitive) in found or "EXT_mesh_gpu_instancing" in node.get("extensions", ()):
                raise InputError(
                    Code.UNSUPPORTED,
                    f"{path} shows the same Gaussians more than once.",
                    "Export one instance by itself.",
                )
            if np.linalg.det(matrix[:3, :3]) <= 0:
                cause = f"{path} mirrors or flattens its Gaussians, for which glTF defines no look."
                raise InputError(Code.UNSUPPORTED, cause, "Apply the scale before exporting.")
            rows = slice(count, count := count + abs(document["accessors"][primitive["attributes"][POSITION]]["count"]))
            found[id(primitive)] = Part(node, primitive, matrix, rows)
    if not found:
        raise InputError(
            Code.EMPTY, f"{path} has Gaussians, but none in its scene.", "Export it again with them visible."
        )
    return list(found.values())


def read_gaussians(path: Path, asset: Asset) -> Gaussians:
    """In the scene's axes. Primitives of a lower SH degree are filled up with zeros."""
    with np.errstate(over="ignore"):  # reported below
        clouds = [placed(_read_part(path, asset, part), part.matrix) for part in parts(path, asset.document)]
    most = max(each.sh_rest.shape[1] for each in clouds)
    for number, each in enumerate(clouds):
        finite(path, "the position or scale", np.hstack([each.means, each.scales]))
        clouds[number] = replace(each, sh_rest=np.pad(each.sh_rest, ((0, 0), (0, most - len(each.sh_rest[0])), (0, 0))))
    return Gaussians(*(np.concatenate([getattr(each, key.name) for each in clouds]) for key in fields(Gaussians)))


def _read_part(path: Path, asset: Asset, part: Part) -> Gaussians:
    count = part.rows.stop - part.rows.start
    for name, index in part.attributes.items():
        rows, width = asset.arrays[index].shape
        if rows != count or not rows or width not in ((3, 4) if name == FALLBACK else (ATTRIBUTES.get(name, width),)):
            raise ValueError(f"its {name} has the wrong count or type")
    # Rows that the indices leave out would stay unmasked, and those that they repeat would be drawn twice.
    indices = part.primitive.get("indices")
    if indices is not None and not np.array_equal(np.sort(asset.arrays[indices][:, 0]), np.arange(count)):
        raise InputError(
            Code.DAMAGED, f"{path} has indices that leave out or repeat Gaussians.", "Export it without indices."
        )
    values = {name: finite(path, name, asset.values(i)) for name, i in part.attributes.items() if name in ATTRIBUTES}
    dc = finite(path, FALLBACK, stored_dc(asset, part))
    refuse_rows(path, (values[OPACITY] < 0) | (values[OPACITY] > 1), [OPACITY], "is not between 0 and 1")
    rest = np.array([values[name] for name in _REST if name in values], np.float32).reshape(-1, count, 3)
    return Gaussians(
        means=values[POSITION],
        quats=unit_quats(np.roll(values[ROTATION], 1, axis=1)),
        scales=finite(path, SCALE, from_log_scales(values[SCALE])) if has_log_scales(asset, part) else values[SCALE],
        opacity_logits=logits(values[OPACITY][:, 0].astype(np.float64)),
        dc=srgb_dc(dc) if part.is_linear else dc,
        sh_rest=np.ascontiguousarray(rest.transpose(1, 0, 2)),
    )


def geometry(gaussians: Gaussians) -> dict[str, Array]:
    return {POSITION: gaussians.means, ROTATION: np.roll(gaussians.quats, -1, axis=1), SCALE: gaussians.scales}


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
    """The base colours in linear light, for viewers that draw points. An alpha is kept, and so is what agrees."""
    colours, new = colours_of(stored_dc(asset, part)).clip(0, 1), asset.arrays[part.attributes[FALLBACK]].copy()
    light = colours if part.is_linear else to_linear(colours)
    values = light if new.dtype.kind == "f" else to_steps(light, np.iinfo(new.dtype).max)
    new[:, :3] = np.where(np.abs(new[:, :3] - values) < 1e-6, new[:, :3], values)
    return new


def new_asset(gaussians: Gaussians) -> Asset:
    """It has no fallback colours, which other tools would carry along as a second copy of the face."""
    attributes: dict[str, int] = {}
    primitive = {"attributes": attributes, "mode": pygltflib.POINTS, "extensions": {EXTENSION: dict(SETTINGS)}}
    scene = {"scene": 0, "scenes": [{"nodes": [0]}], "nodes": [{"mesh": 0}], "meshes": [{"primitives": [primitive]}]}
    asset = Asset({"asset": {"version": "2.0"}, "extensionsUsed": [EXTENSION], **scene})
    columns = geometry(gaussians) | {OPACITY: gaussians.opacities[:, None], COLOUR: gaussians.dc}
    for name, values in (columns | dict(zip(_REST, gaussians.sh_rest.transpose(1, 0, 2)))).items():
        attributes[name] = asset.add(values.astype("<f4"), {"min": [], "max": []} if name == POSITION else {})
    return asset
