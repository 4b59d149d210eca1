"""Finds the avatars in a scene, and reads their parts and what their meshes store."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

import bpy
import numpy as np

from ...client.job import Array
from ...errors import AddonError
from ..data import attributes, blob_store, instances
from ..data.instances import Instancers
from ..nodes import modifiers, updating

VERSION = 1
RESHAPED_VERSION = 2  # an add-on that knows only the first would take the new shape for the owner's

# ID properties of the mesh.
FILE = "aegis_file"
SOURCE = "aegis_source"
ORIGINAL_SOURCE = "aegis_original_source"  # the source as imported, while SOURCE has a new shape
RECIPE = "aegis_recipe"
DISCARDED = "aegis_discarded"
FRONT = "aegis_front"
CHOSEN_FACE = "aegis_chosen_face"
RETOUCHING = "aegis_retouching"
AMOUNT = "aegis_amount"
ALIAS = "aegis_alias"  # under which it is handed on


def is_avatar(candidate: bpy.types.Object | None) -> bool:
    return candidate is not None and candidate.type == "MESH" and FILE in candidate.data


def fingerprint(*arrays: Array, shape: str = "") -> str:
    contents = b"".join(np.asarray(array, np.float32).tobytes() for array in arrays)
    return hashlib.sha256(contents).hexdigest() + shape


class Avatar:
    """An avatar's root object and mesh. Do not keep one across events, since undo frees what it refers to."""

    def __init__(self, root: bpy.types.Object, instancers: Instancers = ()) -> None:
        self.root = root
        self.instancers = instancers
        self.mesh = root.data

    @classmethod
    def among(cls, objects: Iterable[bpy.types.Object]) -> list["Avatar"]:
        """The avatars among these objects, and the avatars that they instance."""
        return [cls(root, instancers) for root, instancers in instances.find(objects, is_avatar)]

    @classmethod
    def with_key(cls, key: tuple[int, ...]) -> "Avatar | None":
        outermost = (candidate for candidate in bpy.data.objects if candidate.session_uid == key[0] and candidate.users)
        return next((avatar for avatar in cls.among(outermost) if avatar.key == key), None)

    @classmethod
    def active(cls, context: bpy.types.Context) -> "Avatar | None":
        """The active object's avatar: itself, one that it instances, or the one whose rig or paint shell it is.

        While a camera is active, it is the only selected avatar, or else the only one there is.
        """
        layer = context.view_layer.objects
        active = layer.active
        if active is None:
            return None
        if active.type == "CAMERA":
            found = cls.among(layer.selected) or cls.among(layer)
            return found[0] if len(found) == 1 else None
        is_part = is_avatar(active.parent) and not is_avatar(active)
        found = cls.among([active.parent if is_part else active])
        if not found:
            return None
        return found[min(context.scene.aegis.member, len(found)) - 1]

    @property
    def key(self) -> tuple[int, ...]:
        """Identifies the avatar across an undo or a renaming, for `with_key`."""
        return tuple(part.session_uid for part in (*self.instancers, self.root))

    @property
    def name(self) -> str:
        outer = self.instancers[0].name if self.instancers else self.root.name
        return outer if outer == self.root.name else f"{self.root.name} in {outer}"

    @property
    def is_local(self) -> bool:
        """Whether its mask can be changed here. Blender saves no attributes of an overridden mesh."""
        return not self.why_not_local()

    def why_not_local(self) -> str:
        if self.mesh.library or self.mesh.override_library or self.root.library:
            return f"{self.name} is linked from another file. Change its mask in that file"
        if self.instancers:
            return f"{self.name} is an instance. Select {self.root.name} itself to change its mask"
        return ""

    @property
    def skin(self) -> bpy.types.Object | None:
        pose = modifiers.find(self.root, modifiers.POSE)
        return modifiers.get_input(pose, "Rig") if pose else None

    @property
    def armature(self) -> bpy.types.Object | None:
        stack = self.skin.modifiers if self.skin else ()
        return next((modifier.object for modifier in stack if modifier.type == "ARMATURE"), None)

    @property
    def file(self) -> dict[str, Any]:
        """What it was imported from: version, kind, suffix, inputs, count, binding, and what was found in it."""
        return json.loads(self.mesh[FILE])

    @property
    def shape(self) -> str:
        """A fingerprint of the shape, if a mask in this file has changed it."""
        return self.file.get("shape", "")

    @property
    def already_masked(self) -> str:
        """A sentence that says that the imported file was a mask. Empty if it was not."""
        return self.file.get("already_masked", "")

    def source(self, key: str = SOURCE) -> Array:  # (bytes,) uint8
        return blob_store.read_bytes(self.mesh[key])

    def has_original(self) -> bool:
        return DISCARDED not in self.mesh

    def rows(self) -> Array:  # (points,)
        """Each point's row in the file. Jobs and stored arrays have all N rows, whatever points were deleted."""
        return attributes.read(self.mesh, attributes.ROW)

    def has_row(self) -> Array:  # (N,) bool
        return self.by_row(np.ones(len(self.mesh.vertices), bool))

    def by_row(self, values: Array) -> Array:  # (points, ...) -> (N, ...), with zeros for deleted points
        count = self.file["count"]
        rows = self.rows() if attributes.ROW in self.mesh.attributes else np.arange(len(values))
        if np.array_equal(rows, np.arange(count)):
            return values
        whole = np.zeros((count, *values.shape[1:]), values.dtype)
        whole[rows.clip(0, count - 1)] = values
        return whole

    def read(self, name: str) -> Array:  # (N, ...)
        return self.by_row(attributes.read(self.mesh, name))

    def write(self, name: str, data_type: str, values: Array) -> None:  # (N, ...)
        attributes.write(self.mesh, name, data_type, values[self.rows()])

    def update_trees(self) -> None:
        updating.update(self.root, self.file["binding"], is_reshaped=bool(self.shape))

    def colours(self) -> tuple[Array, Array]:  # (N, 3) each
        """The original colours, which are zeros once discarded, and those that an export gets."""
        colours = self.read(attributes.COLOUR)
        original = self.read(attributes.ORIGINAL) if self.has_original() else np.zeros_like(colours)
        return original, colours

    def is_masked(self) -> bool:
        """Whether its colours or its shape differ from those that were imported."""
        return self._has_colours() and (bool(self.shape) or not np.array_equal(*self.colours()))

    def fingerprint(self) -> str:
        """A hash of its colours and its shape, which ties a verdict or a version to them."""
        return fingerprint(*self.colours(), shape=self.shape) if self._has_colours() else ""

    def is_known_version(self) -> bool:
        return self.file["version"] in (VERSION, RESHAPED_VERSION)

    def check_intact(self) -> None:
        """Refuses an avatar whose points no longer stand for the rows of its file."""
        name = self.root.name
        if not self.is_known_version():
            raise AddonError(f"{name} was imported by another version of AEGIS. Update the add-on, or import it again.")
        if self.mesh.is_editmode:
            raise AddonError(f"{name} is in Edit Mode. Leave it first.")
        if not self._has_colours() or attributes.ROW not in self.mesh.attributes or not self.mesh.get(SOURCE):
            raise AddonError(f"{name} has lost its original colours or its source data. Import it again.")
        if self.shape and self.has_original() and not self.mesh.get(ORIGINAL_SOURCE):
            raise AddonError(f"{name} has lost its original shape. Import it again.")
        rows = self.rows()
        if not len(rows):
            raise AddonError(f"All points of {name} were deleted. Undo that, or import it again.")
        if rows.min() < 0 or rows.max() >= self.file["count"] or np.bincount(rows).max() > 1:
            raise AddonError(
                f"Points of {name} were added or copied, so it no longer fits its file. Undo that, or import it again."
            )

    def _has_colours(self) -> bool:
        names = (attributes.ORIGINAL, attributes.COLOUR) if self.has_original() else (attributes.COLOUR,)
        return not self.mesh.is_editmode and all(name in self.mesh.attributes for name in names)
