"""An avatar in a scene: its root object, and what its mesh stores for later jobs."""

import hashlib
import json
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from math import inf
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix

from ...client.job import Array
from ...errors import AddonError
from ..drawing import native
from ..nodes import modifiers
from ..verdicts import judging_fingerprint, scene_fingerprint, verdict_store, verdicts
from ..verdicts.digests import curves
from ..verdicts.verdicts import Verdict
from . import attributes, blob_store, instances
from .instances import Instancers

VERSION = 1
RESHAPED_VERSION = 2  # an add-on that knows only the first would take the new shape for the owner's

# ID properties of the mesh.
FILE, SOURCE = "aegis_file", "aegis_source"
RECIPE, DISCARDED, FRONT = "aegis_recipe", "aegis_discarded", "aegis_front"
ORIGINAL_SOURCE = "aegis_original_source"  # the source as imported, while SOURCE has a new shape
RETOUCHING, AMOUNT = "aegis_retouching", "aegis_amount"

# Why a verdict may be stale, besides the names of its fingerprints.
COLOURS, FRONT_CHOICE, UNKNOWN = "the colours", "the avatar's front", "the version of AEGIS"
PHOTO, RECOGNIZERS, THRESHOLDS = "the owner's photo", "the recognizers", "the calibrated thresholds"


def is_avatar(candidate: bpy.types.Object | None) -> bool:
    return candidate is not None and candidate.type == "MESH" and FILE in candidate.data


def fingerprint(*arrays: Array, shape: str = "") -> str:
    return hashlib.sha256(b"".join(np.asarray(part, np.float32).tobytes() for part in arrays)).hexdigest() + shape


def is_current(verdict: Verdict, changes: list[str]) -> bool:
    """Whether a verdict still holds. Any change ends a pass, and only a change of colours ends a leak."""
    return COLOURS not in changes if verdict.found_leak else not changes


class Avatar:
    """An avatar's root object and mesh. Do not keep one across events, since undo frees what it refers to."""

    def __init__(self, root: bpy.types.Object, instancers: Instancers = ()) -> None:
        self.root, self.instancers = root, instancers
        self.mesh = root.data

    @classmethod
    def among(cls, objects: Iterable[bpy.types.Object]) -> list["Avatar"]:
        """Those that are avatars, and the avatars that they instance."""
        return [cls(*each) for each in instances.find(objects, is_avatar)]

    @classmethod
    def with_key(cls, key: tuple[int, ...]) -> "Avatar | None":
        found = cls.among(each for each in bpy.data.objects if each.session_uid == key[0] and each.users)
        return next((each for each in found if each.key == key), None)

    @classmethod
    def active(cls, context: bpy.types.Context) -> "Avatar | None":
        """The active object's avatar: itself, one that it instances, or the one whose rig or paint shell it is.

        While a camera is active, it is the only selected avatar, or else the only one there is.
        """
        layer = context.view_layer.objects
        active = layer.active
        if active and active.type == "CAMERA":
            found = cls.among(layer.selected) or cls.among(layer)
            return found[0] if len(found) == 1 else None
        found = cls.among(
            [active.parent if is_avatar(active.parent) and not is_avatar(active) else active] if active else ()
        )
        return found[min(context.scene.aegis.member, len(found)) - 1] if found else None

    @property
    def key(self) -> tuple[int, ...]:
        """Finds it again after an undo or a renaming."""
        return tuple(each.session_uid for each in (*self.instancers, self.root))

    @property
    def name(self) -> str:
        outer = self.instancers[0].name if self.instancers else self.root.name
        return outer if outer == self.root.name else f"{self.root.name} in {outer}"

    @property
    def is_local(self) -> bool:
        """Whether its mask can be changed here. Blender saves no attributes of an overridden mesh."""
        return not (self.instancers or self.root.library or self.mesh.library or self.mesh.override_library)

    def matrix_world(self, depsgraph: bpy.types.Depsgraph) -> Matrix:
        # Blender may still evaluate what is disabled inside an instance, but does not promise to keep it current.
        is_disabled = bool(self.instancers) and any(each.hide_viewport for each in (*self.instancers, self.root))
        if is_disabled or not all(each.evaluated_get(depsgraph).is_evaluated for each in self.instancers):
            raise AddonError(f"{self.name} is disabled in the viewport, so it cannot be posed. Enable it.")
        return instances.transform(self.instancers, depsgraph) @ self.root.evaluated_get(depsgraph).matrix_world

    @property
    def file(self) -> dict[str, Any]:
        """What it was imported from: version, kind, suffix, inputs, count, binding, and what was found in it."""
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
        original = attributes.read(self.mesh, attributes.ORIGINAL) if self.has_original() else np.zeros_like(colours)
        return original, colours

    def is_masked(self) -> bool:
        return self._has_colours() and (bool(self.shape) or not np.array_equal(*self.colours()))

    @property
    def shape(self) -> str:
        """A fingerprint of the shape, if a mask in this file has changed it."""
        return self.file.get("shape", "")

    @property
    def already_masked(self) -> str:
        """Says so if the imported file was a mask."""
        return self.file.get("already_masked", "")

    @property
    def extras(self) -> list[str]:
        """What the stored file holds that may show the face. Before they were noted at import, a check finds them."""
        return self.file.get("extras") or list(dict.fromkeys(name for each in self.history() for name in each.extras))

    def renders_masked(self) -> bool:
        is_mask = self.is_masked() or bool(self.already_masked)
        return is_mask and modifiers.shown(self.root) == "MASKED" and not self.has_animated_switch()

    def has_animated_switch(self) -> bool:
        pose, keys = modifiers.find(self.root, modifiers.POSE), modifiers.switch_keys(self.root)
        paths = [curve.data_path for curve, _ in curves(self.root)]
        return any(pose and pose.name in path and re.search(rf"\b{key}\b", path) for key in keys for path in paths)

    @property
    def photo(self) -> str:
        """The path of the owner's photo: the avatar's own, or else the scene's."""
        return judging_fingerprint.chosen_path(self.root, "aegis_reference", bpy.context.scene.aegis.reference)

    @property
    def original_file(self) -> str:
        """Likewise for the unmasked avatar. It counts only where the original colours are not in the .blend."""
        if self.has_original() and not self.already_masked:
            return ""
        return judging_fingerprint.chosen_path(self.root, "aegis_original_file", bpy.context.scene.aegis.original_file)

    def set_masked_colours(self, colours: Array, recipe: dict[str, Any] | None = None) -> None:
        attributes.write(self.mesh, attributes.COLOUR, "FLOAT_VECTOR", colours)
        self.mesh[RECIPE] = json.dumps(recipe)
        for key in (RETOUCHING, AMOUNT):
            self.mesh.pop(key, None)
        modifiers.show(self.root, "MASKED")

    @property
    def recipe(self) -> dict[str, Any] | None:
        """How the mask was made: its settings, its recognizers, its shots, and those of them that had leaked."""
        recipe = json.loads(self.mesh.get(RECIPE, "null"))
        if recipe and RETOUCHING in self.mesh:
            recipe["settings"]["retouched"] = "yes"
        return recipe

    @property
    def front(self) -> dict[str, list[float]]:
        """The "front" and "up" that the artist chose, in the file's axes. Empty where the backend seeks the face."""
        return json.loads(self.mesh.get(FRONT, "{}"))

    def set_front(self, front: dict[str, list[float]]) -> None:
        self.mesh[FRONT] = json.dumps(front)

    def discard_original(self) -> None:
        before = self.fingerprint()
        self._store.write(self.history())  # with those that only a version has
        self.mesh[RECIPE] = json.dumps(self.recipe)
        for key in (RETOUCHING, AMOUNT, verdict_store.VERSIONS):  # each would give the original back
            self.mesh.pop(key, None)
        # Applying the Pose modifier stores the second. The third tells where the colours are still the owner's.
        for name in (attributes.ORIGINAL, attributes.RGB, attributes.PAINTED):
            if name in self.mesh.attributes:
                self.mesh.attributes.remove(self.mesh.attributes[name])
        self.mesh[DISCARDED] = True
        modifiers.show(self.root, "MASKED")
        self._store.note_discarding(before)

    def fingerprint(self) -> str:
        return fingerprint(*self.colours(), shape=self.shape) if self._has_colours() else ""

    def history(self) -> list[Verdict]:
        """The verdicts that no later one has replaced, oldest first."""
        return self._store.read() if self._is_known_version() else []

    def _is_known_version(self) -> bool:
        return self.file["version"] in (VERSION, RESHAPED_VERSION)

    @property
    def _place(self) -> str:
        return "" if self.is_local else json.dumps([each.name_full for each in (*self.instancers, self.root)])

    @property
    def _store(self) -> verdict_store.Store:
        def places() -> set[str]:
            return {each._place for each in Avatar.among(bpy.context.scene.objects)}

        return verdict_store.Store(self.mesh, self._place, self.fingerprint, places)

    def on_present_colours(self) -> list[Verdict]:
        history = self.history()
        present = self.fingerprint() if history else ""
        return [each for each in history if each.colours == present]

    def changes(self, seconds: float | None = None) -> list[tuple[Verdict, list[str]]]:
        """Each verdict with what has changed since. `seconds` is as for `scene_fingerprint.describe`."""
        present = self.on_present_colours()
        return [(each, self._changes(each, seconds) if each in present else [COLOURS]) for each in self.history()]

    def _changes(self, verdict: Verdict, seconds: float | None) -> list[str]:
        if verdict.version < verdicts.FIRST_WITH_FINGERPRINTS and verdict.scope != "standard":
            return [UNKNOWN]
        if verdict.version < verdicts.FIRST_WITH_CRITERIA and verdict.status == "protected":
            return [UNKNOWN]
        now = self.common_fingerprints()
        # A pass says nothing of a photo that was chosen later. Taking a photo away changes no result.
        if verdict.found_leak or not now[PHOTO] or PHOTO not in verdict.fingerprints:
            del now[PHOTO]
        if verdict.found_leak:  # or leaving out the recognizer that found it would let a pass replace it
            del now[RECOGNIZERS], now[THRESHOLDS]
        if verdict.plan:
            now |= scene_fingerprint.describe(self.root, self.instancers, verdict.plan, seconds)
        return [name for name, value in now.items() if verdict.fingerprints.get(name, "") != value]

    def common_fingerprints(self) -> dict[str, str]:
        """Fingerprints of what every check depends on, whatever its views."""
        return {
            FRONT_CHOICE: json.dumps(self.front) if self.front else "",
            PHOTO: judging_fingerprint.of_photo(self.photo),
            RECOGNIZERS: judging_fingerprint.of_recognizers(),
            THRESHOLDS: judging_fingerprint.of_thresholds(),
        }

    def verdicts(self) -> tuple[list[Verdict], list[Verdict]]:
        """The verdicts that still hold, and the stale ones."""
        changes = self.changes()
        current = [each for each, changed in changes if is_current(each, changed)]
        return current, [each for each, _ in changes if each not in current]

    @property
    def verdict(self) -> Verdict | None:
        return verdicts.leading(self.verdicts()[0])

    def set_verdict(self, verdict: Verdict, views: Collection[str] = ()) -> None:
        """Stores a verdict, and drops those that it replaces. `views` labels all that it checked."""
        bpy.context.view_layer.update()  # which reports a script's edits to the handlers
        kept = [
            each
            for each, changed in self.changes(seconds=inf)
            if each.scope != verdict.scope or not verdict.replaces(each, views, outdated=bool(changed))
        ]
        self._store.write([*kept, verdict])

    def forget(self, verdict: Verdict) -> None:
        self._store.write([each for each in self.history() if each != verdict])

    def why_not_local(self) -> str:
        if self.is_local:
            return ""
        if self.mesh.library or self.mesh.override_library or self.root.library:
            return f"{self.name} is linked from another file. Change its mask in that file"
        return f"{self.name} is an instance. Select {self.root.name} itself to change its mask"

    def check_intact(self) -> None:
        """Refuses an avatar whose points no longer stand for the rows of its file."""
        name, file = self.root.name, self.file
        if not self._is_known_version():
            raise AddonError(f"{name} was imported by another version of AEGIS. Update the add-on, or import it again.")
        if self.mesh.is_editmode:
            raise AddonError(f"{name} is in Edit Mode. Leave it first.")
        if not self._has_colours() or attributes.ROW not in self.mesh.attributes or not self.mesh.get(SOURCE):
            raise AddonError(f"{name} has lost its original colours or its source data. Import it again.")
        if self.shape and self.has_original() and not self.mesh.get(ORIGINAL_SOURCE):
            raise AddonError(f"{name} has lost its original shape. Import it again.")
        if not np.array_equal(attributes.read(self.mesh, attributes.ROW), np.arange(file["count"])):
            raise AddonError(
                f"Points of {name} were added, deleted or reordered, so it no longer fits its file. "
                "Undo that, or import it again."
            )

    def source(self, key: str = SOURCE) -> Array:  # (bytes,) uint8
        return blob_store.read_bytes(self.mesh[key])

    @contextmanager
    def without_source(self) -> Iterator[None]:
        """Detaches the stored files for a while. They are half of what a save writes, and renders need none."""
        sources = {key: self.mesh[key] for key in (SOURCE, ORIGINAL_SOURCE) if key in self.mesh and self.is_local}
        for key in sources:
            del self.mesh[key]
        try:
            yield
        finally:
            for key, holder in sources.items():
                self.mesh[key] = holder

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
            pose = {key: attributes.read(mesh, name) for key, name in names.items()}
            if attributes.SHOWS_ORIGINAL in mesh.attributes:
                pose["shows_original"] = attributes.read(mesh, attributes.SHOWS_ORIGINAL)[:1]
            return pose
