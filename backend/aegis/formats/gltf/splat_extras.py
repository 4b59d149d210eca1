"""What a glTF holds besides the Gaussians of its scene."""

import json
from collections import defaultdict
from collections.abc import Iterable
from textwrap import shorten

import numpy as np

from aegis.avatar.extras import ColourCopies, Extra
from aegis.core.types import Array
from aegis.files.contents import holds_encoded_data
from aegis.formats.gltf import splats
from aegis.formats.gltf.asset import Asset
from aegis.formats.gltf.container import Json
from aegis.formats.gltf.linear_light import srgb_dc
from aegis.formats.gltf.names import EXTENSION_LISTS, NOTES, unknown_keys
from aegis.formats.gltf.nodes import scene_roots
from aegis.formats.gltf.splat_parts import (
    ATTRIBUTE_WIDTHS,
    COLOUR,
    EXTENSION,
    FALLBACK,
    QUANTISATION,
    Part,
    gaussian_count,
    is_known_extension,
    unusual_settings,
)
from aegis.formats.json_extras import may_show_a_face

_UNCHECKED = ("images", "animations", "skins")
_LISTED = ("cameras", "materials")
_UNREAD = (*_LISTED, "textures", "samplers")
_NODE_KEYS = ("children", "matrix", "translation", "rotation", "scale")
_ACCESSOR_KEYS = ("normalized", "min", "max")
_MOST_HARMLESS_BYTES = 256  # padding, but no face


def find_extras(asset: Asset, parts: list[Part], copies: ColourCopies) -> list[Extra]:
    document = asset.document
    notes, extensions = _notes_and_extensions(document)
    unchecked = _unchecked_contents(asset, parts, extensions, copies)
    extras = [Extra(name, "further contents of the glTF", "unchecked") for name in unchecked]
    extras += _attribute_extras(asset, parts, copies).values()
    free_data = [notes, _only(document, _UNREAD), extensions]
    if may_show_a_face(free_data, copies) or holds_encoded_data(json.dumps(document | {"images": None}).encode()):
        extras.append(Extra.nameless("colours or encoded data in the JSON", "unchecked"))
    else:
        for key, values in notes.items():
            text = ", ".join(dict.fromkeys(map(_quoted, values)))
            extras.append(Extra(f"the {key} {shorten(text, 200)}", "names or metadata", "listed"))
    return extras + [Extra.nameless(key, "listed") for key in _LISTED if document.get(key)]


def _unchecked_contents(asset: Asset, parts: list[Part], extensions: Iterable[str], copies: ColourCopies) -> list[str]:
    """In words, what a viewer may show or a reader may find, and the verdict does not look at."""
    document = asset.document
    unchecked = [key for key in _UNCHECKED if document.get(key)]
    if sum(len(mesh["primitives"]) for mesh in document["meshes"]) > len(parts):
        unchecked.append("other meshes or Gaussians outside the scene")
    if any(part.primitive.get("targets") for part in parts):
        unchecked.append("morph targets")
    unchecked += [f"the extension {name}" for name in sorted(extensions) if not is_known_extension(name)]
    if not unchecked:  # any of those accounts for the rest of the buffer, and withholds the pass as well
        size = _unused_bytes(asset, parts, copies)
        if size > _MOST_HARMLESS_BYTES:
            unchecked.append(f"{size:,} bytes of data that the Gaussians do not use")
    unchecked += unusual_settings(parts)
    if copies.is_masked and any(COLOUR not in part.attributes for part in parts):  # writing adds them
        unchecked.append(f"{FALLBACK} in place of SH of degree 0")
    return unchecked


def without_extras(asset: Asset, parts: list[Part], copies: ColourCopies) -> Asset:
    """A new asset with only the Gaussians as AEGIS draws them, their harmless attributes and their nodes."""
    old = asset.document
    dropped = _attribute_extras(asset, parts, copies)
    nodes = {id(node): _only(node, _NODE_KEYS) for node in old["nodes"]}
    document: Json = {"asset": {"version": "2.0"}, "scene": 0, "scenes": [{"nodes": scene_roots(old)}]}
    for key in EXTENSION_LISTS:
        names = [name for name in old.get(key, ()) if name in (EXTENSION, QUANTISATION)]
        if names:
            document[key] = names
    meshes: list[Json] = []
    new = Asset(document | {"nodes": list(nodes.values()), "meshes": meshes})
    for part in parts:
        node = nodes[id(part.node)]
        if "mesh" not in node:
            node["mesh"] = len(meshes)
            meshes.append({"primitives": []})
        attributes = {
            name: new.add(asset.arrays[index], _only(old["accessors"][index], _ACCESSOR_KEYS))
            for name, index in part.attributes.items()
            if name not in dropped
        }
        meshes[node["mesh"]]["primitives"].append(splats.new_primitive(attributes, part.primitive["mode"]))
        dc = splats.stored_dc(asset, part)
        new.set_attribute(attributes, COLOUR, srgb_dc(dc) if part.is_linear else dc.astype("<f4"))
    return new


def _only(entry: Json, keys: tuple[str, ...]) -> Json:
    return {key: value for key, value in entry.items() if key in keys}


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).encode(errors="replace").decode()


def _unknown_entries(document: Json) -> dict[str, list[object]]:
    """The values of the keys that glTF does not define, by "entry KEY"."""
    unknown: dict[str, list[object]] = defaultdict(list)
    for entry, key in unknown_keys(document):
        unknown[f"entry {key}"].append(entry[key])
    return unknown


def _notes_and_extensions(document: Json) -> tuple[dict[str, list[object]], dict[str, list[object]]]:
    """The free text and data by key, and what objects hold for each extension."""
    notes: dict[str, list[object]] = defaultdict(list, _unknown_entries(document))
    extensions: dict[str, list[object]] = defaultdict(list)
    stack: list[object] = [document]
    while stack:
        value = stack.pop()
        if isinstance(value, list):
            stack += reversed(value)
        elif isinstance(value, dict):
            for name, contents in value.get("extensions", {}).items():
                extensions[name].append(contents)
            for key in NOTES:
                if value.get(key):
                    notes[key].append(value[key])
            stack += [item for key, item in value.items() if key not in NOTES]
    return notes, extensions


def _unused_bytes(asset: Asset, parts: list[Part], copies: ColourCopies) -> int:
    """Counts the bytes, other than zeros, that no Gaussian uses."""
    used = {index for part in parts for index in (*part.attributes.values(), part.primitive.get("indices"))}
    unused = [array.tobytes() for index, array in enumerate(asset.arrays) if index not in used]
    unused += asset.other_views.values()
    size = sum(len(data) - data.count(0) for data in unused)
    if copies.is_masked:  # writing leaves the surplus out
        size += asset.surplus
    return size


def _attribute_extras(asset: Asset, parts: list[Part], copies: ColourCopies) -> dict[str, Extra]:
    """The further attributes that hold a copy of the original, or may do so, by name."""
    names = {name for part in parts for name in part.attributes} - set(ATTRIBUTE_WIDTHS)
    extras = {name: _attribute_extra(asset, parts, name, copies) for name in sorted(names)}
    return {name: extra for name, extra in extras.items() if extra is not None}


def _attribute_extra(asset: Asset, parts: list[Part], name: str, copies: ColourCopies) -> Extra | None:
    def stored(part: Part) -> Array:  # (rows of the part, width)
        return asset.arrays[part.attributes[name]]

    def is_stale_fallback(part: Part) -> bool:
        return not np.array_equal(stored(part), splats.fallback_colours(asset, part))

    holders = [part for part in parts if name in part.attributes]
    # Writing keeps the fallback's colours up to date, which leaves only its alpha to look at.
    only_alpha = name == FALLBACK and not (copies.is_masked and any(map(is_stale_fallback, holders)))
    first_column = 3 if only_alpha else 0
    holders = [part for part in holders if stored(part).shape[1] > first_column]
    if not holders:
        return None

    def values_of(group: list[Part]) -> Array:  # (N, K), with zeros for the other parts
        first = stored(group[0])
        values = np.zeros((gaussian_count(parts), first.shape[1] - first_column), first.dtype)
        for part in group:
            values[part.rows] = stored(part)[:, first_column:]
        return values

    # Each primitive is also tried alone, since its copy would go unnoticed among the values of the others.
    groups = [[part] for part in holders]
    have_one_layout = len({(stored(part).dtype, stored(part).shape[1]) for part in holders}) == 1
    if len(holders) > 1 and have_one_layout:
        groups.append(holders)
    if any(copies.holds_copy(values_of(group)) for group in groups):
        copied = "colours or shape" if copies.counts_shape else "colours"
        copy = f"a copy of the original {copied}"
        return Extra(f"{copy} in the attribute {name}", copy, "unmasked")
    if not only_alpha and (not have_one_layout or len(holders) < len(parts)):
        return Extra(f"the attribute {name}, which not all primitives have alike", "a further attribute", "unchecked")
    return None
