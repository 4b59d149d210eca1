"""The free text of a glTF document: names, metadata, and keys that the format does not define."""

from collections.abc import Iterator

import pygltflib

from aegis.formats.gltf.container import Json
from aegis.formats.gltf.splat_parts import EXTENSION, SETTINGS, is_known_extension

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
# The only keys under which glTF and the extensions that readers need have text.
_KEYS_OF_TEXT = {
    *("version", "minVersion", "type", "uri", "mimeType", "alphaMode", "path", "interpolation", "mode", "filter"),
    *EXTENSION_LISTS,
    *SETTINGS,
}


def unknown_keys(document: Json) -> list[tuple[Json, str]]:
    """Each key that glTF does not define, after the object that has it."""
    objects = [(document, pygltflib.GLTF2), (document["asset"], pygltflib.Asset)]
    objects += [(entry, kind) for key, kind in _OBJECTS.items() for entry in document.get(key, ())]
    for mesh in document.get("meshes", ()):
        objects += [(primitive, pygltflib.Primitive) for primitive in mesh["primitives"]]
    return [(entry, key) for entry, kind in objects for key in entry if key not in (*kind.__dataclass_fields__, *NOTES)]


def strip_names(document: Json, keeps_unknown_extensions: bool) -> None:
    """Removes all of the free text, in place. An unknown extension may hold more than that, such as a face."""
    required = document.get("extensionsRequired", ())

    def is_kept(extension: str) -> bool:
        if extension in _METADATA_EXTENSIONS:
            return False
        return keeps_unknown_extensions or extension in required or is_known_extension(extension)

    for entry, key in unknown_keys(document):
        del entry[key]
    for entry in _all_objects(document):
        for key, value in list(entry.items()):
            if key in NOTES or (_holds_text(value) and key not in _KEYS_OF_TEXT):
                del entry[key]
        if extensions := {name: value for name, value in entry.pop("extensions", {}).items() if is_kept(name)}:
            entry["extensions"] = extensions
        if EXTENSION in extensions:
            known = (*SETTINGS, "extensions")
            extensions[EXTENSION] = {key: value for key, value in extensions[EXTENSION].items() if key in known}
    for key in EXTENSION_LISTS:
        if names := [name for name in document.pop(key, ()) if is_kept(name)]:
            document[key] = names


def _holds_text(value: object) -> bool:
    return isinstance(value, str) or (isinstance(value, list) and any(map(_holds_text, value)))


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
