"""Textures and vertex colours in a rig's binary glTF. They often come straight from the owner's photo."""

from aegis.formats.gltf.accessors import AccessorReader, attribute_tables
from aegis.formats.gltf.container import join_glb, split_glb

_PICTURE_KEYS = ("images", "textures", "samplers")


def holds_colours(glb: bytes) -> bool:
    document, _ = split_glb(glb)
    return bool(document.get("images")) or any(_colour_names(table) for table in attribute_tables(document))


def without_colours(glb: bytes) -> bytes:
    """Removes them from the document, and zeroes their bytes. Everything else keeps its place."""
    document, chunks = split_glb(glb)
    reader = AccessorReader.from_chunks(document, chunks)
    for image in document.get("images", ()):
        if "bufferView" in image:
            reader.view_bytes(image["bufferView"])[:] = 0
    for table in attribute_tables(document):
        for name in _colour_names(table):
            accessor = document["accessors"][table.pop(name)]
            if "bufferView" in accessor:
                reader.view(accessor)[:] = 0
            if "sparse" in accessor:
                sparse = accessor.pop("sparse")
                reader.view_bytes(sparse["values"]["bufferView"])[:] = 0
    kept = {key: value for key, value in document.items() if key not in _PICTURE_KEYS}
    if "materials" in kept:
        kept["materials"] = [{} for _ in kept["materials"]]
    return join_glb(kept, chunks)


def _colour_names(table: dict[str, int]) -> list[str]:
    """The attributes that may hold colours. Custom ones count, since Blender exports further colours as such."""
    return [name for name in table if name.startswith(("COLOR_", "_"))]
