"""Checksums of Blender data that stay the same across frames, selections, renames, undo, saving and loading.

Every editable property counts unless it is listed here, so a change to an unknown one makes a verdict stale.
"""

import re
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache, partial
from math import inf
from typing import Any

import bpy
import numpy as np
from numpy.typing import NDArray

from ..data import attributes
from ..data.animation import curves
from ..nodes import modifiers
from ..nodes.formulas import ROLE

_IGNORED = re.compile(
    # Bookkeeping and the interface.
    r"rna_type|name|original|library.*|override_library|asset_data|preview|tag|use_(fake|extra)_user|is_runtime_data"
    r"|(is_|hide_)?(active|select).*|lock.*|show_(?!render$|viewport$).*|bl_.*|display_(type|size)|hide|interface"
    r"|motion_path|animation_visualization|groups?|panels|paint_.*|texture_paint_.*|depsgraph|ui_list_active_index"
    # What follows from other properties, or from the frame.
    r"|matrix(_world|_local|_basis)?|dimensions|angle_[xy]|frame_current|strip_time|point_cache|all_objects|texspace_.*"
    # Bulk data, which the attributes cover.
    r"|vertices|edges|loops|polygons|loop_triangle.*|(.*_)?normals|uv_layer.*|vertex_colors|color_attributes"
    r"|skin_vertices|(child_)?particles|position_data|curve_offset_data|edit_bones"
)
# These fit the pattern, and do show in a picture.
_NOT_IGNORED = {
    "active_render",
    "is_active_output",
    "lock_axis",
    "show_instancer_for_render",
    "show_only_shape_key",
    "show_transparent_back",
}
_IGNORED_IN = {
    "Node": {"location", "location_absolute", "width", "height", "label", "color", "parent", "internal_links"},
    "NlaStrip": {"influence"},
    "Camera": {"angle"},
    "ShapeKey": {"data"},
    "ViewLayer": {"objects"},
    "View3DShading": {"wireframe_color_type"},  # in no render, and Blender warns whenever a scene's is read
    "RenderSettings": {"filepath", "image_settings", "ffmpeg", "bake", "threads", "threads_mode"},
}
_POINT_LISTS = {"keyframe_points", "sampled_points", "points", "bezier_points"}
_POINT_FIELDS = {"co", "co_deform", "handle_left", "handle_right", "interpolation", "easing", "radius", "location"}
# The colours have a fingerprint of their own, and the others show in no picture.
_IGNORED_ATTRIBUTES = re.compile(
    rf"\.(?!edge_verts|corner_vert).*|{attributes.COLOUR}|{attributes.ORIGINAL}.*|{attributes.MOVEMENT}"
    rf"|{attributes.RGB}|{attributes.PAINTED}"
)
_LAST_STEP = re.compile(r'(.*?)(?:\.?(\w+)|\["((?:[^"\\]|\\.)*)"\])')  # of an F-curve's path
_LONGEST_LIST = 2000  # of items that are compared one by one
_WEIGHTS_AT_ONCE = 5000


class OutOfTimeError(Exception):
    """The time limit ran out. The results so far are cached, so the caller should try again."""


@dataclass
class Digest:
    values: list[Any] = field(default_factory=list)
    uses: list[bpy.types.ID] = field(default_factory=list)
    unkeyed: list[Any] = field(default_factory=list)  # animated values that were changed by hand
    checksum: int = 0


class Digests:
    """Computes and caches checksums of datablocks. Its owner must call `forget` when they change."""

    def __init__(self) -> None:
        self._seconds = inf
        self._deadline = inf
        self.saw_unkeyed = False
        self._results: dict[Any, Any] = {}
        self._bulk: dict[int, dict[Any, int]] = defaultdict(dict)  # by the datablock's session_uid

    def allow(self, seconds: float) -> None:
        """Sets the time limit. It counts from the first uncached result, so that every call makes progress."""
        self._seconds = seconds
        self._deadline = inf

    def forget(self, changed: Iterable[bpy.types.ID] | None = None) -> None:
        """Empties the cache, but for the geometry of datablocks that have not `changed`. None stands for all."""
        self._results.clear()
        self.saw_unkeyed = False
        if changed is None:
            self._bulk.clear()
        else:
            for block in changed:
                self._bulk.pop(block.session_uid, None)

    def cached(self, key: Any, work: Callable[[], Any], results: dict[Any, Any] | None = None) -> Any:
        results = self._results if results is None else results
        if key not in results:
            self._deadline = min(self._deadline, time.monotonic() + self._seconds)
            results[key] = work()
            if time.monotonic() > self._deadline:
                raise OutOfTimeError
        return results[key]

    def bulk(self, block: bpy.types.ID, key: Any, work: Callable[[], int]) -> int:
        """Caches a checksum of geometry, which is kept until that very datablock changes."""
        return self.cached(key, work, self._bulk[block.session_uid])

    def of_settings(self, scene: bpy.types.Scene, paths: tuple[str, ...]) -> Digest:
        """The digest of some of a scene's properties. The empty path stands for its animation and custom properties.

        It is never cached, since some settings change without telling any handler.
        """
        return _Reader(self, scene).read(paths)

    def of_lighting(self, root: bpy.types.Object) -> Digest | None:
        """The digest of the inputs of an avatar's Render modifier, if it has any. The object's own leaves them out."""
        quads = modifiers.find(root, modifiers.RENDER)
        if quads is None:
            return None
        return self.cached(("lighting", root.as_pointer()), lambda: _Reader(self, root).read_inputs(quads))

    def follow(self, starts: Iterable[Any], seen: dict[int, int]) -> tuple[str, list[Any]]:
        """A checksum of datablocks or digests with all that they use, and their unkeyed values.

        `seen` maps the datablocks that were already read to their checksums. What those use is not followed again.
        """
        waiting = list(starts)[::-1]
        checksums = []
        unkeyed = []
        while waiting:
            entry = waiting.pop()
            if not isinstance(entry, Digest):
                key = entry.as_pointer()
                if key in seen:
                    checksums.append(seen[key])
                    continue
                seen[key] = 0
                entry = self.cached(key, partial(self._read, entry))
                seen[key] = entry.checksum
            checksums.append(entry.checksum)
            unkeyed += entry.unkeyed
            waiting += reversed(entry.uses)
        self.saw_unkeyed |= bool(unkeyed)
        return f"{checksum(checksums):08x}", unkeyed

    def _read(self, block: bpy.types.ID) -> Digest:
        if isinstance(block, bpy.types.Image):  # most of its properties would load the pixels
            looks = block.source, block.colorspace_settings.name, block.generated_color[:], block.is_dirty
            return Digest(checksum=checksum([bpy.path.basename(block.filepath), *looks]))
        if isinstance(block, bpy.types.Scene | bpy.types.Text):
            return Digest()
        return _Reader(self, block).read(None)


def checksum(values: object) -> int:
    return zlib.crc32(repr(values).encode(errors="replace"))


def _is_pictured(candidate: bpy.types.Object) -> bool:
    """Whether an object can show in a render. Other objects count only where something uses them."""
    return candidate.type not in ("CAMERA", "ARMATURE", "EMPTY") or candidate.instance_collection is not None


class _Reader:
    """Lists one datablock's values. An animated one counts by its F-curve, and not by its value in this frame."""

    def __init__(self, digests: Digests, block: bpy.types.ID) -> None:
        self._digests = digests
        self._block = block
        self._digest = Digest()
        self._visited: dict[tuple[int, type], int] = {}
        self._animated: dict[tuple[int, str], set[int]] = defaultdict(set)
        for curve, decides_alone in curves(block):
            self._note_animated(curve, decides_alone)

    def read(self, paths: tuple[str, ...] | None) -> Digest:
        """Reads the properties at these paths, or with None the whole datablock."""
        block = self._block
        digest = self._digest
        if paths is None:
            self._struct(block)
        else:
            for path in paths:
                self._path(path)
        if isinstance(block, bpy.types.Object) and block.show_only_shape_key:
            digest.values.append(block.active_shape_key_index)
        if isinstance(block, bpy.types.Object) and block.type == "MESH" and block.vertex_groups:
            for start in range(0, len(block.data.vertices), _WEIGHTS_AT_ONCE):
                digest.values.append(self._digests.bulk(block.data, start, partial(_weights, block.data, start)))
        return Digest([], digest.uses, digest.unkeyed, checksum(digest.values))

    def read_inputs(self, modifier: bpy.types.NodesModifier) -> Digest | None:
        self._inputs(modifier)
        return Digest(checksum=checksum(self._digest.values)) if any(self._digest.values) else None

    def _path(self, path: str) -> None:
        if not path:
            self._custom(self._block)
            self._value(self._block.animation_data)
            return
        owner_path, _, name = path.rpartition(".")
        owner = self._block.path_resolve(owner_path) if owner_path else self._block
        if hasattr(owner, name):
            self._property(owner, name, getattr(owner, name))

    def _inputs(self, modifier: bpy.types.NodesModifier) -> None:
        for owner, name, value in modifiers.inputs(modifier):
            self._property(owner, name, value)

    def _note_animated(self, curve: bpy.types.FCurve, decides_alone: bool) -> None:
        """Notes which property a curve animates, and its value if that was changed by hand and not keyed."""
        match = _LAST_STEP.fullmatch(curve.data_path)
        if match is None:
            return
        owner_path, attribute_name, custom_name = match.groups()
        try:
            owner = self._block.path_resolve(owner_path) if owner_path else self._block
            value = self._block.path_resolve(curve.data_path)
            if _is_array(value):
                value = value[curve.array_index]
            name = attribute_name or bpy.utils.unescape_identifier(custom_name)
            self._animated[owner.as_pointer(), name].add(curve.array_index)
        except (ValueError, IndexError, AttributeError):  # the curve of something that is gone
            return
        if decides_alone and isinstance(value, float):
            keyed = curve.evaluate(bpy.context.scene.frame_current_final)
            if isinstance(owner, bpy.types.ShapeKey):
                keyed = min(max(keyed, owner.slider_min), owner.slider_max)
            if abs(value - keyed) > 1e-4 * max(1, abs(keyed)):
                self._digest.unkeyed.append((curve.data_path, curve.array_index, value))

    def _struct(self, struct: Any) -> None:
        kind: type = type(struct)
        key = struct.as_pointer(), kind
        if key in self._visited:
            self._digest.values.append(self._visited[key])
            return
        self._visited[key] = len(self._visited)
        self._digest.values.append(kind.__name__)
        if isinstance(struct, bpy.types.NodeSocket):
            self._property(struct, "default_value", getattr(struct, "default_value", None))
        elif isinstance(struct, bpy.types.NodeLink):
            ends = struct.from_node.name, struct.from_socket.identifier, struct.to_node.name
            self._digest.values.append((*ends, struct.to_socket.identifier, struct.is_muted))
        elif isinstance(struct, bpy.types.NodesModifier):
            is_quads = struct.node_group is not None and struct.node_group.get(ROLE) == modifiers.RENDER
            self._digest.values.append((struct.show_viewport and not is_quads, struct.show_render))
            self._value(struct.node_group)
            if not is_quads:
                self._inputs(struct)
        elif isinstance(struct, bpy.types.NodeTree) and ROLE in struct:
            # The add-on's own trees are long, and nobody needs to edit them.
            self._digest.values.append((struct[ROLE], len(struct.nodes), len(struct.links)))
        else:
            for name in _counted_properties(kind):
                self._property(struct, name, getattr(struct, name, None))
            if isinstance(struct, bpy.types.ID | bpy.types.PoseBone):
                self._custom(struct)

    def _custom(self, owner: Any) -> None:
        for name, value in sorted(owner.items()):
            if not (name.startswith("aegis") or hasattr(value, "to_dict") or isinstance(value, list)):
                self._property(owner, name, value)

    def _property(self, owner: Any, name: str, value: Any) -> None:
        animated = self._animated.get((owner.as_pointer(), name)) if self._animated else None
        if animated:
            value = [part for index, part in enumerate(value) if index not in animated] if _is_array(value) else None
        if isinstance(value, bpy.types.bpy_prop_collection):
            self._collection(owner, name, value)
        else:
            self._value(bpy.path.basename(value) if name == "filepath" else value)

    def _collection(self, owner: Any, name: str, items: bpy.types.bpy_prop_collection) -> None:
        if name == "attributes":
            for attribute in sorted(items, key=lambda attribute: attribute.name):
                if not _IGNORED_ATTRIBUTES.fullmatch(attribute.name):
                    self._geometry(attribute.name, attribute.data)
        elif name == "points" and isinstance(owner, bpy.types.ShapeKey):
            self._geometry(owner.name, items)
        elif name in _POINT_LISTS:
            self._digest.values.append(_fields(items, _POINT_FIELDS))
        elif name == "collection_objects":  # which has an entry for each camera too, so only the exceptions count
            self._value([index for index, entry in enumerate(items) if entry.light_linking.link_state != "INCLUDE"])
        elif name == "objects":
            self._value([candidate for candidate in items if _is_pictured(candidate)])
        else:
            self._value(items[:] if len(items) <= _LONGEST_LIST else len(items))

    def _geometry(self, key: str, items: bpy.types.bpy_prop_collection) -> None:
        self._digest.values.append(self._digests.bulk(self._block, key, partial(_fields, items)))

    def _value(self, value: Any) -> None:
        if value is None or isinstance(value, int | float | str):
            self._digest.values.append(value)
        elif isinstance(value, bpy.types.bpy_struct):
            home = value.id_data
            if isinstance(value, bpy.types.ID) or (home is not None and home != self._block):
                self._digest.values.append("used")
                self._digest.uses.append(value if isinstance(value, bpy.types.ID) else home)
            else:
                self._struct(value)
        else:
            for part in sorted(value) if isinstance(value, set) else value:
                self._value(part)


@cache
def _counted_properties(kind: Any) -> list[str]:
    ignored: set[str] = set()
    for base, names in _IGNORED_IN.items():
        if issubclass(kind, getattr(bpy.types, base)):
            ignored |= names
    return [
        prop.identifier for prop in kind.bl_rna.properties if prop.identifier not in ignored and _counts(kind, prop)
    ]


def _counts(kind: Any, prop: bpy.types.Property) -> bool:
    """Whether a property can change a picture."""
    name = prop.identifier
    if prop.is_readonly and prop.type not in ("POINTER", "COLLECTION"):
        return False
    if _IGNORED.fullmatch(name) and name not in _NOT_IGNORED:
        return False
    # Add-ons keep the state of their own panels on datablocks.
    is_of_an_addon = prop.is_runtime and issubclass(kind, bpy.types.ID) and not name.startswith("cycles")
    return not (is_of_an_addon or getattr(prop, "is_deprecated", False))


def _is_array(value: object) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str)


def _fields(items: bpy.types.bpy_prop_collection, names: Iterable[str] = ("value", "vector", "color", "co")) -> int:
    """A checksum of the numbers in a long list."""
    result = len(items)
    if not result:
        return result
    for name in sorted(names):
        prop = items[0].bl_rna.properties.get(name)
        if prop and prop.type != "STRING":
            dtype = {"FLOAT": np.float32, "BOOLEAN": np.bool_}.get(prop.type, np.int32)
            width = max(getattr(prop, "array_length", 1), 1)
            values: NDArray[Any] = np.empty(len(items) * width, dtype)
            items.foreach_get(name, values)
            result = zlib.crc32(values.data, result)
    return result


def _weights(mesh: bpy.types.Mesh, start: int) -> int:
    vertices = mesh.vertices[start : start + _WEIGHTS_AT_ONCE]
    weights = [entry.group + entry.weight for vertex in vertices for entry in vertex.groups]
    return zlib.crc32(np.array(weights).data)
