"""Where verdicts are kept: on the avatar's mesh, or in the scene for an avatar that is linked or instanced."""

import json
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

import bpy

from . import verdicts
from .verdicts import Verdict

ON_MESH = "aegis_verdict"
VERSIONS = "aegis_versions"  # on the mesh too; each kept version has its own verdicts

_RENAMED = "aegis_discarded_colours"  # the fingerprints of the same colours before and after discarding the original
_IN_SCENE = "aegis_verdicts"  # by names, since a pointer would keep a deleted avatar in the file


@dataclass(frozen=True)
class Store:
    mesh: bpy.types.Mesh
    place: str  # the names of a linked or instanced avatar's objects; empty for any other
    colours: Callable[[], str]  # gives the fingerprint of those that it has now
    places: Callable[[], Collection[str]]  # gives those of all the scene's avatars

    def read(self) -> list[Verdict]:
        """Its own verdicts, after those that were given elsewhere on the same colours."""
        entries, versions = _entries(), self.mesh.get(VERSIONS, ())
        on_mesh = self._decoded(self.mesh.get(ON_MESH, "[]"))
        if not (self.place or entries or versions):
            return on_mesh
        own, elsewhere = on_mesh, [each for text in self._abandoned(entries).values() for each in self._decoded(text)]
        if self.place:
            entry = entries.get(self.place, {})
            own, seen = (self._decoded(entry.get(key, "[]")) for key in ("verdicts", "seen"))
            # A pass on the asset's own shots says nothing of these.
            elsewhere += (
                each for each in on_mesh if (each.found_leak or each.scope == "standard") and each not in seen
            )
        else:
            elsewhere += (each for version in versions for each in self._decoded(version["verdicts"]))
        return [each for each in self._on_present(elsewhere) if each not in own] + own

    def write(self, history: list[Verdict]) -> None:
        entries, text, present = _entries(), verdicts.encode(history), self.colours()
        for place, abandoned in self._abandoned(entries).items():  # `read` has passed on those on these colours
            entries[place]["verdicts"] = verdicts.encode(
                [each for each in self._decoded(abandoned) if each.colours != present]
            )
        if self.place:
            seen = self._on_present(self._decoded(self.mesh.get(ON_MESH, "[]")))
            entries[self.place] = {"verdicts": text, "seen": verdicts.encode(seen)}
        else:
            self.mesh[ON_MESH] = text
            for version in self.mesh.get(VERSIONS, ()):
                if version["colours"] == present:
                    version["verdicts"] = text
        if entries:
            kept = {place: each for place, each in entries.items() if place == self.place or each["verdicts"] != "[]"}
            bpy.context.scene[_IN_SCENE] = json.dumps(kept)

    def note_discarding(self, before: str) -> None:
        """Keeps the verdicts on these colours current, also those in other files."""
        self.mesh[_RENAMED] = json.dumps({before: self.colours()})
        self.mesh[ON_MESH] = verdicts.encode(self._decoded(self.mesh.get(ON_MESH, "[]")))

    def _decoded(self, text: str) -> list[Verdict]:
        renamed = json.loads(self.mesh.get(_RENAMED, "{}"))
        return [replace(each, colours=renamed.get(each.colours, each.colours)) for each in verdicts.decode(text)]

    def _on_present(self, candidates: Iterable[Verdict]) -> list[Verdict]:
        present, found = self.colours(), list[Verdict]()
        for each in candidates:
            found += [each] if each.colours == present and each not in found else []
        return found

    def _abandoned(self, entries: dict[str, Any]) -> dict[str, str]:
        """The verdicts of avatars that were renamed, overridden, made local or deleted since."""
        places = self.places() if entries else ()
        return {place: each["verdicts"] for place, each in entries.items() if place not in places}


def _entries() -> dict[str, Any]:
    return json.loads(bpy.context.scene.get(_IN_SCENE, "{}"))
