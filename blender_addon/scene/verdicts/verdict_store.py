"""Reads and writes an avatar's verdicts: on its mesh, or in the scene for an avatar that is linked or instanced."""

import json
from collections.abc import Callable
from dataclasses import replace

import bpy

from ..avatar.avatar import Avatar
from . import verdicts
from .verdicts import Verdict

ON_MESH = "aegis_verdict"
VERSIONS = "aegis_versions"  # on the mesh too; each kept version has its own verdicts

_RENAMED = "aegis_discarded_colours"  # the fingerprints of the same colours before and after discarding the original
_IN_SCENE = "aegis_verdicts"  # by names, since a pointer would keep a deleted avatar in the file

# By `_scene_key`: an avatar's own encoded "verdicts", and those of its mesh that it has already "seen".
_SceneEntries = dict[str, dict[str, str]]


def read(avatar: Avatar) -> list[Verdict]:
    """The verdicts that no later one has replaced, oldest first.

    Those that were given elsewhere on the same colours come before the avatar's own.
    """
    if not avatar.is_known_version():
        return []
    key = _scene_key(avatar)
    entries = _scene_entries()
    versions = avatar.mesh.get(VERSIONS, ())
    on_mesh = _on_mesh(avatar)
    if not (key or entries or versions):
        return on_mesh

    elsewhere = [verdict for text in _orphaned(entries).values() for verdict in _decode(avatar, text)]
    if key:
        entry = entries.get(key, {})
        own = _decode(avatar, entry.get("verdicts", "[]"))
        seen = _decode(avatar, entry.get("seen", "[]"))
        # A pass on the asset's own shots says nothing of this scene's.
        relevant = [verdict for verdict in on_mesh if verdict.found_leak or verdict.scope == "standard"]
        elsewhere += [verdict for verdict in relevant if verdict not in seen]
    else:
        own = on_mesh
        for version in versions:
            elsewhere += _decode(avatar, version["verdicts"])
    inherited = _unique_on_colours(elsewhere, avatar.fingerprint())
    return [verdict for verdict in inherited if verdict not in own] + own


def on_present_colours(avatar: Avatar) -> list[Verdict]:
    """The stored verdicts that were given on the colours and the shape that the avatar has."""
    stored = read(avatar)
    if not stored:
        return []
    present = avatar.fingerprint()
    return [verdict for verdict in stored if verdict.colours == present]


def write(avatar: Avatar, history: list[Verdict]) -> None:
    """Replaces all that `read` gives."""
    key = _scene_key(avatar)
    entries = _scene_entries()
    text = verdicts.encode(history)
    present = avatar.fingerprint()
    # The avatar takes over the orphaned verdicts on its colours, since `read` has included them.
    for orphan, encoded in _orphaned(entries).items():
        remaining = [verdict for verdict in _decode(avatar, encoded) if verdict.colours != present]
        entries[orphan]["verdicts"] = verdicts.encode(remaining)
    if key:
        seen = _unique_on_colours(_on_mesh(avatar), present)
        entries[key] = {"verdicts": text, "seen": verdicts.encode(seen)}
    else:
        avatar.mesh[ON_MESH] = text
        for version in avatar.mesh.get(VERSIONS, ()):
            if version["colours"] == present:
                version["verdicts"] = text
    if entries:
        kept = {name: entry for name, entry in entries.items() if name == key or entry["verdicts"] != "[]"}
        bpy.context.scene[_IN_SCENE] = json.dumps(kept)


def note_discarding(avatar: Avatar, fingerprint_before: str) -> None:
    """Keeps verdicts current, also those in other files, although discarding the original changes the fingerprint."""
    avatar.mesh[_RENAMED] = json.dumps({fingerprint_before: avatar.fingerprint()})
    avatar.mesh[ON_MESH] = verdicts.encode(_on_mesh(avatar))


def clear_scenes(names_an_owner: Callable[[str], bool]) -> None:
    """Drops the verdicts that the present scene stores, and those of any other that hold such a name."""
    for scene in bpy.data.scenes:
        if _IN_SCENE in scene and (scene == bpy.context.scene or names_an_owner(scene[_IN_SCENE])):
            del scene[_IN_SCENE]


def _scene_key(avatar: Avatar) -> str:
    """The names of a linked or instanced avatar's objects. Empty for a local avatar."""
    if avatar.is_local:
        return ""
    return json.dumps([part.name_full for part in (*avatar.instancers, avatar.root)])


def _scene_entries() -> _SceneEntries:
    return json.loads(bpy.context.scene.get(_IN_SCENE, "{}"))


def _orphaned(entries: _SceneEntries) -> dict[str, str]:
    """The encoded verdicts of avatars that were renamed, overridden, made local or deleted since, by their keys."""
    if not entries:
        return {}
    in_use = {_scene_key(avatar) for avatar in Avatar.among(bpy.context.scene.objects)}
    return {key: entry["verdicts"] for key, entry in entries.items() if key not in in_use}


def _on_mesh(avatar: Avatar) -> list[Verdict]:
    return _decode(avatar, avatar.mesh.get(ON_MESH, "[]"))


def _decode(avatar: Avatar, text: str) -> list[Verdict]:
    renamed = json.loads(avatar.mesh.get(_RENAMED, "{}"))
    return [
        replace(verdict, colours=renamed.get(verdict.colours, verdict.colours)) for verdict in verdicts.decode(text)
    ]


def _unique_on_colours(candidates: list[Verdict], colours: str) -> list[Verdict]:
    found: list[Verdict] = []
    for verdict in candidates:
        if verdict.colours == colours and verdict not in found:
            found.append(verdict)
    return found
