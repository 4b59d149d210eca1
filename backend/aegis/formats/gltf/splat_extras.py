"""What a glTF holds besides the Gaussians of its scene."""

import json
from collections import defaultdict
from textwrap import shorten

import numpy as np
import pygltflib

from aegis.avatar.extras import ColourCopies, Extra
from aegis.core.types import Array
from aegis.files.contents import holds_encoded_data
from aegis.formats.gltf import splats
from aegis.formats.gltf.asset import Asset
from aegis.formats.gltf.container import Json
from aegis.formats.gltf.linear_light import srgb_dc
from aegis.formats.gltf.nodes import scene_roots
from aegis.formats.gltf.splats import ATTRIBUTES, COLOUR, EXTENSION, FALLBACK, QUANTISATION, SETTINGS, Part
from aegis.formats.json_extras import may_show_a_face

_OBJECTS = {
    "scenes": pygltflib.Scene,
    "nodes": pygltflib.Node,
    "meshes": pygltflib.Mesh,
    "accessors": pygltflib.Accessor,
    "bufferViews": pygltflib.BufferView,
    "buffers": pygltflib.Buffer,
}
_EXTENSION_LISTS = ("extensionsUsed", "extensionsRequired")
_UNCHECKED = ("images", "animations", "skins")
_LISTED = ("cameras", "materials")
_UNREAD = (*_LISTED, "textures", "samplers")
_NOTES = ("name", "copyright", "generator", "extras")  # which any object may have
_NODE_KEYS = ("children", "matrix", "translation", "rotation", "scale")
_ACCESSOR_KEYS = ("normalized", "min", "max")
_MOST_HARMLESS_BYTES = 256  # padding, but no face


def find_extras(asset: Asset, parts: list[Part], copies: ColourCopies) -> list[Extra]:
    document, (notes, extensions) = asset.document, _notes_and_extensions(asset.document)
    unchecked = [key for key in _UNCHECKED if document.get(key)]
    if sum(len(mesh["primitives"]) for mesh in document["meshes"]) > len(parts):
        unchecked.append("other meshes or Gaussians outside the scene")
    if any(part.primitive.get("targets") for part in parts):
        unchecked.append("morph targets")
    unchecked += [f"the extension {name}" for name in sorted(extensions) if not splats.is_known(name)]
    # Any of those accounts for the rest of the buffer, and withholds the pass as well.
    if not unchecked and (size := _unused_bytes(asset, parts, copies)) > _MOST_HARMLESS_BYTES:
        unchecked.append(f"{size:,} bytes of data that the Gaussians do not use")
    unchecked += splats.other_settings(parts)
    if copies.is_masked and any(COLOUR not in part.attributes for part in parts):  # writing adds them
        unchecked.append(f"{FALLBACK} in place of SH of degree 0")
    extras = [Extra(name, "unchecked") for name in unchecked]
    extras += _attribute_extras(asset, parts, copies).values()
    free = [notes, _only(document, _UNREAD), extensions]
    if may_show_a_face(free, copies) or holds_encoded_data(json.dumps(document | {"images": None}).encode()):
        extras.append(Extra("colours or encoded data in the JSON", "unchecked"))
    else:
        texts = {key: ", ".join(dict.fromkeys(map(_quoted, values))) for key, values in notes.items()}
        extras += [Extra(f"the {key} {shorten(text, 200)}", "listed") for key, text in texts.items()]
    return extras + [Extra(key, "listed") for key in _LISTED if document.get(key)]


def without_extras(asset: Asset, parts: list[Part], copies: ColourCopies) -> Asset:
    """A new asset with only the Gaussians as AEGIS draws them, their harmless attributes and their nodes."""
    old, dropped = asset.document, _attribute_extras(asset, parts, copies)
    nodes = {id(node): _only(node, _NODE_KEYS) for node in old["nodes"]}
    document: Json = {"asset": {"version": "2.0"}, "scene": 0, "scenes": [{"nodes": scene_roots(old)}]}
    for key in _EXTENSION_LISTS:
        if names := [name for name in old.get(key, ()) if name in (EXTENSION, QUANTISATION)]:
            document[key] = names
    meshes: list[Json] = []
    new = Asset(document | {"nodes": list(nodes.values()), "meshes": meshes})
    for part in parts:
        if "mesh" not in (node := nodes[id(part.node)]):
            node["mesh"] = len(meshes)
            meshes.append({"primitives": []})
        attributes = {
            name: new.add(asset.arrays[index], _only(old["accessors"][index], _ACCESSOR_KEYS))
            for name, index in part.attributes.items()
            if name not in dropped
        }
        settings, dc = dict(SETTINGS), splats.stored_dc(asset, part)
        primitive = {"attributes": attributes, "mode": part.primitive["mode"], "extensions": {EXTENSION: settings}}
        meshes[node["mesh"]]["primitives"].append(primitive)
        new.set_attribute(attributes, COLOUR, srgb_dc(dc) if part.is_linear else dc.astype("<f4"))
    return new


def _only(entry: Json, keys: tuple[str, ...]) -> Json:
    return {key: value for key, value in entry.items() if key in keys}


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).encode(errors="replace").decode()


def _notes_and_extensions(document: Json) -> tuple[dict[str, list[object]], dict[str, list[object]]]:
    """The free text and data by key, and what objects hold for each extension."""
    notes: dict[str, list[object]] = defaultdict(list)
    extensions: dict[str, list[object]] = defaultdict(list)
    holders = [(document, pygltflib.GLTF2), (document["asset"], pygltflib.Asset)]
    holders += [(each, kind) for key, kind in _OBJECTS.items() for each in document.get(key, ())]
    holders += [(each, pygltflib.Primitive) for mesh in document["meshes"] for each in mesh["primitives"]]
    for holder, kind in holders:
        for key in holder:
            if key not in kind.__dataclass_fields__ and key not in _NOTES:
                notes[f"entry {key}"].append(holder[key])
    waiting: list[object] = [document]
    while waiting:
        if isinstance(value := waiting.pop(), list):
            waiting += reversed(value)
        elif isinstance(value, dict):
            for name, contents in value.get("extensions", {}).items():
                extensions[name].append(contents)
            for key in filter(value.get, _NOTES):
                notes[key].append(value[key])
            waiting += [item for key, item in value.items() if key not in _NOTES]
    return notes, extensions


def _unused_bytes(asset: Asset, parts: list[Part], copies: ColourCopies) -> int:
    """Zeros do not count. Writing leaves out the surplus, so only a masked file's does."""
    own = {index for part in parts for index in (*part.attributes.values(), part.primitive.get("indices"))}
    others = [*(each.tobytes() for i, each in enumerate(asset.arrays) if i not in own), *asset.other_views.values()]
    return sum(len(each) - each.count(0) for each in others) + asset.surplus * copies.is_masked


def _attribute_extras(asset: Asset, parts: list[Part], copies: ColourCopies) -> dict[str, Extra]:
    def is_stale(part: Part) -> bool:
        return not np.array_equal(asset.arrays[part.attributes[FALLBACK]], splats.fallback_colours(asset, part))

    def column(name: str, holders: list[Part], first: int) -> Array:  # (N, K), with zeros for the other parts
        arrays = [asset.arrays[part.attributes[name]][:, first:] for part in holders]
        values = np.zeros((parts[-1].rows.stop, arrays[0].shape[1]), arrays[0].dtype)
        for part, each in zip(holders, arrays):
            values[part.rows] = each
        return values

    extras, kept = {}, "colours or shape" if copies.counts_shape else "colours"
    for name in sorted({name for part in parts for name in part.attributes} - set(ATTRIBUTES)):
        holders = [part for part in parts if name in part.attributes]
        # Writing keeps the fallback up to date, but for its alpha.
        first = 3 if name == FALLBACK and not (copies.is_masked and any(map(is_stale, holders))) else 0
        if not (holders := [part for part in holders if asset.arrays[part.attributes[name]].shape[1] > first]):
            continue
        layouts = {(each.dtype, each.shape[1]) for each in (asset.arrays[part.attributes[name]] for part in holders)}
        # Among the values of other primitives, one primitive's copy would go unnoticed.
        groups = [[part] for part in holders] + [holders] * (len(holders) > 1 and len(layouts) == 1)
        if any(copies.holds_copy(column(name, group, first)) for group in groups):
            extras[name] = Extra(f"a copy of the original {kept} in the attribute {name}", "unmasked")
        elif not first and (len(layouts) > 1 or len(holders) < len(parts)):
            extras[name] = Extra(f"the attribute {name}, which not all primitives have alike", "unchecked")
    return extras
