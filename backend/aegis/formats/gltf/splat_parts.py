"""KHR_gaussian_splatting: its names, and which primitives of a document are Gaussians that AEGIS can draw."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pygltflib

from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Array
from aegis.files.limits import check_gaussians, check_unpacked
from aegis.formats.gltf.container import Json
from aegis.formats.gltf.nodes import scene_nodes

EXTENSION = "KHR_gaussian_splatting"
QUANTISATION = "KHR_mesh_quantization"
_MESH_EXTENSIONS = ("KHR_materials_", "KHR_texture_", "EXT_texture_", "KHR_lights_")  # Gaussians do without these

POSITION = "POSITION"
ROTATION = f"{EXTENSION}:ROTATION"
SCALE = f"{EXTENSION}:SCALE"
OPACITY = f"{EXTENSION}:OPACITY"
_SH = f"{EXTENSION}:SH_DEGREE_"
COLOUR = f"{_SH}0_COEF_0"
SH_REST = [f"{_SH}{degree}_COEF_{number}" for degree in (1, 2, 3) for number in range(2 * degree + 1)]
FALLBACK = "COLOR_0"  # for viewers that draw points
_NEEDED_WIDTHS = {POSITION: 3, ROTATION: 4, SCALE: 3, OPACITY: 1, COLOUR: 3}
ATTRIBUTE_WIDTHS = _NEEDED_WIDTHS | dict.fromkeys(SH_REST, 3)

_NEEDED_SETTINGS = {"kernel": "ellipse", "colorSpace": "srgb_rec709_display"}
SETTINGS = _NEEDED_SETTINGS | {"projection": "perspective", "sortingMethod": "cameraDistance"}  # as AEGIS draws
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


def gaussian_count(parts: list[Part]) -> int:
    return parts[-1].rows.stop


def is_known_extension(name: str) -> bool:
    return name in (EXTENSION, QUANTISATION) or name.startswith(_MESH_EXTENSIONS)


def unusual_settings(parts: list[Part]) -> list[str]:
    """In words, the settings that differ from `SETTINGS`. Viewers may follow them, and AEGIS does not."""
    found = set()
    for part in parts:
        for key, usual in SETTINGS.items():
            value = part.settings.get(key, usual)
            if value != usual:
                found.add(f"the {key} {value}")
    return sorted(found)


def _splat_primitives(mesh: Json) -> Iterator[Json]:
    return (primitive for primitive in mesh["primitives"] if EXTENSION in primitive.get("extensions", ()))


def find_parts(path: Path, document: Json) -> list[Part]:
    """The primitives of Gaussians in the default scene, in the order of its nodes."""
    found: dict[int, Part] = {}  # by the primitive's identity
    count = 0
    for node, matrix in scene_nodes(document):
        if "mesh" not in node:
            continue
        for primitive in _splat_primitives(document["meshes"][node["mesh"]]):
            if id(primitive) in found or "EXT_mesh_gpu_instancing" in node.get("extensions", ()):
                cause = f"{path} shows the same Gaussians more than once."
                raise InputError(Code.UNSUPPORTED, cause, "Export one instance by itself.")
            if np.linalg.det(matrix[:3, :3]) <= 0:
                cause = f"{path} mirrors or flattens its Gaussians, for which glTF defines no look."
                raise InputError(Code.UNSUPPORTED, cause, "Apply the scale before exporting.")
            positions = document["accessors"][primitive["attributes"][POSITION]]
            rows = slice(count, count + abs(positions["count"]))
            found[id(primitive)] = Part(node, primitive, matrix, rows)
            count = rows.stop
    if not found:
        raise InputError(
            Code.EMPTY, f"{path} has Gaussians, but none in its scene.", "Export it again with them visible."
        )
    return list(found.values())


def check_document(path: Path, document: Json) -> None:
    """Refuses what AEGIS cannot draw at all, before any buffer is read."""
    if not document["asset"]["version"].startswith("2."):
        raise ValueError("it is not of version 2")
    meshes = document.get("meshes", ())
    if not any(any(_splat_primitives(mesh)) for mesh in meshes):
        raise InputError(
            Code.NOT_AN_AVATAR,
            f"{path} is a glTF {'mesh' if meshes else 'file'} without Gaussians ({EXTENSION}).",
            "Choose a splat file. If this is a LAM avatar's rig, choose its zip or offset.ply.",
        )
    _check_extensions(path, document)
    parts = find_parts(path, document)
    for part in parts:
        _check_part(path, part)
    count = gaussian_count(parts)
    check_gaussians(path, count)
    check_unpacked(path, 12 * count * max(len(part.attributes) for part in parts))  # primitives may share accessors


def _check_extensions(path: Path, document: Json) -> None:
    required = document.get("extensionsRequired", ())
    for name in (*document.get("extensionsUsed", ()), *required):
        if "compression" in name:
            cause = f"{path} is compressed with {name}, which AEGIS does not read."
            raise InputError(Code.UNSUPPORTED, cause, "Export it without compression, or as an .spz or a PLY.")
    for name in required:
        if not is_known_extension(name):
            raise InputError(Code.UNSUPPORTED, f"{path} requires {name}, which AEGIS does not read.", _AS_PLY)


def _check_part(path: Path, part: Part) -> None:
    names = {COLOUR if name == FALLBACK else name for name in part.attributes}
    needed = (*_NEEDED_WIDTHS, *_NEEDED_SETTINGS)
    missing = [name for name in needed if name not in names and name not in part.settings]
    if missing:
        raise InputError(
            Code.UNSUPPORTED, f"{path} lacks {', '.join(missing)}, as early drafts of {EXTENSION} do.", _AS_PLY
        )
    rest = {name for name in names if name.startswith(_SH)} - {COLOUR}
    if len(rest) not in (0, 3, 8, 15) or rest != set(SH_REST[: len(rest)]):
        cause = f"{path} has SH coefficients that do not make up a degree of 0 to 3."
        raise InputError(Code.UNSUPPORTED, cause, _AS_PLY)
    if part.primitive.get("mode") != pygltflib.POINTS:
        raise ValueError("its Gaussians are not points")
