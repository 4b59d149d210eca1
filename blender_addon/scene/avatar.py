"""An avatar in a scene: its root object, and what its mesh stores for later jobs."""

import hashlib
import json
from collections import Counter
from dataclasses import asdict, dataclass, replace
from typing import Any

import bpy
import numpy as np

from ..client.job import Array
from ..errors import AddonError
from . import attributes, modifiers, native

VERSION = 1

# ID properties of the mesh.
FILE, SOURCE, VERDICT = "aegis_file", "aegis_source", "aegis_verdict"
RECIPE, DISCARDED = "aegis_recipe", "aegis_discarded"


@dataclass(frozen=True)
class Verdict:
    status: str  # "protected", "not_protected" or "no_verdict"
    sentence: str
    lines: list[str]
    colours: str  # the fingerprint of the colours that it was given on
    scope: str  # "standard", "orbit", "cameras" or "frames"
    checked: str  # the views, in words
    outcomes: dict[str, int]  # how many views had each
    worst: dict[str, Any] | None  # label, frame and camera
    leaks: list[str]  # the labels of the views
    leaking_frames: list[int]

    @classmethod
    def from_backend(cls, found: dict[str, Any], colours: str) -> "Verdict":
        leaks, worst = [view for view in found["view_results"] if view["leaks"]], found["worst_view"]
        return cls(
            status=found["status"],
            sentence=found["verdict"],
            lines=found["lines"],
            colours=colours,
            scope=found["scope"],
            checked=found["checked"],
            outcomes=dict(Counter(view["outcome"] for view in found["view_results"])),
            worst=worst and {key: worst[key] for key in ("label", "frame", "camera")},
            leaks=[view["label"] for view in leaks],
            leaking_frames=sorted({view["frame"] for view in leaks} - {None}),
        )


def leading(verdicts: list[Verdict]) -> Verdict | None:
    """The latest that found a leak, or else the latest: a pass in some views must not hide a leak in others."""
    return next(reversed([each for each in verdicts if each.status == "not_protected"] or verdicts), None)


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
        """The active object's avatar: itself, or the one whose rig or paint shell it is.

        While a camera is active, it is the only selected avatar, or else the only one there is.
        """
        layer = context.view_layer.objects
        active = layer.active
        if active and active.type == "CAMERA":
            roots = list(filter(is_avatar, layer.selected)) or list(filter(is_avatar, layer))
            return cls(roots[0]) if len(roots) == 1 else None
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
        names = (attributes.ORIGINAL, attributes.COLOUR) if self.has_original() else (attributes.COLOUR,)
        return not self.mesh.is_editmode and all(name in self.mesh.attributes for name in names)

    def has_original(self) -> bool:
        return DISCARDED not in self.mesh

    def colours(self) -> tuple[Array, Array]:  # (N, 3) each
        """The original colours, which are zeros once discarded, and those that an export gets."""
        colours = attributes.read(self.mesh, attributes.COLOUR)
        return attributes.read(self.mesh, attributes.ORIGINAL) if self.has_original() else np.zeros_like(
            colours
        ), colours

    def is_masked(self) -> bool:
        return self._has_colours() and not np.array_equal(*self.colours())

    def set_masked_colours(self, colours: Array, recipe: dict[str, Any] | None = None) -> None:
        attributes.write(self.mesh, attributes.COLOUR, "FLOAT_VECTOR", colours)
        self.mesh[RECIPE] = json.dumps(recipe)
        modifiers.show(self.root, "MASKED")

    @property
    def recipe(self) -> dict[str, Any] | None:
        """How the mask was made: its settings, its recognizers, its shots, and those of them that had leaked."""
        return json.loads(self.mesh.get(RECIPE, "null"))

    def discard_original(self) -> None:
        current, _ = self.verdicts()
        for name in (attributes.ORIGINAL, attributes.RGB):  # applying the Pose modifier stores the second
            if name in self.mesh.attributes:
                self.mesh.attributes.remove(self.mesh.attributes[name])
        self.mesh[DISCARDED] = True
        modifiers.show(self.root, "MASKED")
        for verdict in current:
            self.set_verdict(replace(verdict, colours=fingerprint(*self.colours())))

    def _stored_verdicts(self) -> list[Verdict]:
        stored = self.mesh.get(VERDICT, "[]") if self.file["version"] == VERSION else "[]"
        return [Verdict(**each) for each in json.loads(stored)]

    def verdicts(self) -> tuple[list[Verdict], list[Verdict]]:
        """The last of each scope, oldest first: those given on the present colours, and the stale ones."""
        stored = self._stored_verdicts()
        present = fingerprint(*self.colours()) if stored and self._has_colours() else None
        return [each for each in stored if each.colours == present], [
            each for each in stored if each.colours != present
        ]

    @property
    def verdict(self) -> Verdict | None:
        return leading(self.verdicts()[0])

    def set_verdict(self, verdict: Verdict) -> None:
        others = [each for each in self._stored_verdicts() if each.scope != verdict.scope]
        self.mesh[VERDICT] = json.dumps([asdict(each) for each in (*others, verdict)])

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
