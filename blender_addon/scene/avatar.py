"""An avatar in a scene: its root object, and what its mesh stores for later jobs."""

import hashlib
import json
from dataclasses import asdict, dataclass
from typing import Any

import bpy
import numpy as np

from ..client.job import Array
from ..errors import AddonError
from . import attributes, modifiers, native

VERSION = 1

# ID properties of the mesh.
FILE, SOURCE, VERDICT = "aegis_file", "aegis_source", "aegis_verdict"


@dataclass(frozen=True)
class Verdict:
    status: str  # "protected", "not_protected" or "no_verdict"
    sentence: str
    lines: list[str]
    colours: str  # the fingerprint of the colours that it was given on


def is_avatar(candidate: bpy.types.Object | None) -> bool:
    return candidate is not None and candidate.type == "MESH" and FILE in candidate.data


def fingerprint(*colours: Array) -> str:
    return hashlib.sha256(b"".join(np.asarray(part, np.float32).tobytes() for part in colours)).hexdigest()


class Avatar:
    """Holds a reference to Blender data, so it must not be kept across events: undo would leave it dangling."""

    def __init__(self, root: bpy.types.Object) -> None:
        self.root = root
        self.mesh = root.data

    @classmethod
    def active(cls, context: bpy.types.Context) -> "Avatar | None":
        """The active object's avatar: itself, or the one whose rig or paint shell it is."""
        active = context.view_layer.objects.active
        return next((cls(root) for root in (active, active and active.parent) if is_avatar(root)), None)

    @property
    def file(self) -> dict[str, Any]:
        """What it was imported from: version, kind, suffix, inputs, count and binding."""
        return json.loads(self.mesh[FILE])

    @property
    def skin(self) -> bpy.types.Object | None:
        pose = modifiers.find(self.root, modifiers.POSE)
        return modifiers.get_input(pose, "Rig") if pose else None

    @property
    def armature(self) -> bpy.types.Object | None:
        stack = self.skin.modifiers if self.skin else ()
        return next((modifier.object for modifier in stack if modifier.type == "ARMATURE"), None)

    def _has_colours(self) -> bool:
        names = (attributes.ORIGINAL, attributes.COLOUR)
        return not self.mesh.is_editmode and all(name in self.mesh.attributes for name in names)

    def colours(self) -> tuple[Array, Array]:  # (N, 3) each
        """The original colours, and those that an export gets."""
        return attributes.read(self.mesh, attributes.ORIGINAL), attributes.read(self.mesh, attributes.COLOUR)

    def is_masked(self) -> bool:
        return self._has_colours() and not np.array_equal(*self.colours())

    def set_masked_colours(self, colours: Array) -> None:
        attributes.write(self.mesh, attributes.COLOUR, "FLOAT_VECTOR", colours)
        modifiers.show_original(self.root, False)

    def has_verdict(self) -> bool:
        """Whether one was ever given, on these colours or earlier ones."""
        return VERDICT in self.mesh

    @property
    def verdict(self) -> Verdict | None:
        """The last verdict, only while the colours are those that it was given on."""
        if not (self.has_verdict() and self._has_colours() and self.file["version"] == VERSION):
            return None
        verdict = Verdict(**json.loads(self.mesh[VERDICT]))
        return verdict if verdict.colours == fingerprint(*self.colours()) else None

    def set_verdict(self, verdict: Verdict) -> None:
        self.mesh[VERDICT] = json.dumps(asdict(verdict))

    def check_intact(self) -> None:
        """Refuses an avatar whose points no longer stand for the rows of its file."""
        name, file = self.root.name, self.file
        if file["version"] != VERSION:
            raise AddonError(f"{name} was imported by another version of AEGIS. Update the add-on, or import it again.")
        if self.mesh.is_editmode:
            raise AddonError(f"{name} is in Edit Mode. Leave it first.")
        if not self.mesh.is_editable:
            raise AddonError(f"{name} is linked from another file. Open that file, or make it local.")
        if not self._has_colours() or attributes.ROW not in self.mesh.attributes or not self.mesh.get(SOURCE):
            raise AddonError(f"{name} has lost its original colours or its source data. Import it again.")
        if not np.array_equal(attributes.read(self.mesh, attributes.ROW), np.arange(file["count"])):
            raise AddonError(
                f"Points of {name} were added, deleted or reordered, so it no longer fits its file. "
                "Undo that, or import it again."
            )

    def source(self) -> Array:  # (bytes,) uint8
        return np.frombuffer(self.mesh[SOURCE][SOURCE], np.uint8)

    def posed(self, context: bpy.types.Context) -> dict[str, Array]:
        """Means (N, 3), quats (N, 4) and scales (N, 3) as Blender evaluates them now, in the file's axes."""
        with native.suspended(self.root):
            mesh = self.root.evaluated_get(context.evaluated_depsgraph_get()).data
            if attributes.RGB not in mesh.attributes or len(mesh.vertices) != len(self.mesh.vertices):
                raise AddonError(
                    f"{self.root.name} does not evaluate to its Gaussians. Enable it and its AEGIS Pose modifier in "
                    "the viewport, and turn off modifiers that add or remove points."
                )
            names = {"means": "position", "quats": attributes.ROTATION, "scales": attributes.SCALE}
            return {key: attributes.read(mesh, name) for key, name in names.items()}
