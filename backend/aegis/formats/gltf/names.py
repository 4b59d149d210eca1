"""The free text of a glTF document: names, metadata, and keys that the format does not define."""

from collections.abc import Iterator

import pygltflib

from aegis.formats.gltf.container import Json

NOTES = ("name", "copyright", "generator", "extras")  # which any object may have
EXTENSION_LISTS = ("extensionsUsed", "extensionsRequired")

_OBJECTS = {
    "scenes": pygltflib.Scene,
    "nodes": pygltflib.Node,
    "meshes": pygltflib.Mesh,
    "accessors": pygltflib.Accessor,
    "bufferViews": pygltflib.BufferView,
    "buffers": pygltflib.Buffer,
    "materials": pygltflib.Material,
    "cameras": pygltflib.Camera,
    "skins": pygltflib.Skin,
    "animations": pygltflib.Animation,
    "textures": pygltflib.Texture,
    "samplers": pygltflib.Sampler,
}
_METADATA_EXTENSIONS = ("KHR_xmp", "KHR_xmp_json_ld", "VRMC_vrm", "VRM")


def unknown_keys(document: Json) -> list[tuple[Json, str]]:
    """Each key that glTF does not define, after the object that has it."""
    objects = [(document, pygltflib.GLTF2), (document["asset"], pygltflib.Asset)]
    objects += [(entry, kind) for key, kind in _OBJECTS.items() for entry in document.get(key, ())]
    for mesh in document.get("meshes", ()):
        objects += [(primitive, pygltflib.Primitive) for primitive in mesh["primitives"]]
    return [(entry, key) for entry, kind in objects for key in entry if key not in (*kind.__dataclass_fields__, *NOTES)]


def strip_names(document: Json) -> None:
    """Removes all of the free text, in place."""
    for entry, key in unknown_keys(document):
        del entry[key]
    for entry in _all_objects(document):
        for key in NOTES:
            entry.pop(key, None)
        for name in _METADATA_EXTENSIONS:
            entry.get("extensions", {}).pop(name, None)
        if not entry.get("extensions", True):
            del entry["extensions"]
    for key in EXTENSION_LISTS:
        if names := [name for name in document.pop(key, ()) if name not in _METADATA_EXTENSIONS]:
            document[key] = names


def _all_objects(document: Json) -> Iterator[Json]:
    """An object's children are looked up after it is yielded, so the caller may remove some."""
    stack: list[object] = [document]
    while stack:
        value = stack.pop()
        if isinstance(value, dict):
            yield value
            stack += value.values()
        elif isinstance(value, list):
            stack += value
