"""The recognizers that have judged an avatar. They keep judging it, whatever the settings, until the artist says so."""

import json
from collections.abc import Iterable

import bpy

from ..avatar.avatar import Avatar
from . import verdict_store

_KEY = "aegis_judges"  # on the mesh; for a linked avatar in the scene, by its mesh's name
_VERSION = 1


def remembered(avatar: Avatar) -> list[str]:
    """Those of its stored verdicts count too, since 0.3.0 kept no list."""
    own = _read(avatar)
    names = [*own["names"], *json.loads(avatar.mesh.get(_KEY, "{}")).get("names", ())]
    for verdict in verdict_store.read(avatar):
        names += verdict.judges
    return [name for name in dict.fromkeys(names) if name not in own["forgotten"]]


def note(avatar: Avatar, names: Iterable[str] = ()) -> None:
    """Adds these, and keeps those of the stored verdicts for when the verdicts are gone."""
    known = list(dict.fromkeys([*remembered(avatar), *names]))
    _write(avatar, known, [name for name in _read(avatar)["forgotten"] if name not in known])


def forget(avatar: Avatar) -> None:
    _write(avatar, [], [*_read(avatar)["forgotten"], *remembered(avatar)])


def _read(avatar: Avatar) -> dict[str, list[str]]:
    if avatar.mesh.library or avatar.mesh.override_library:
        stored = _in_scene().get(avatar.mesh.name_full, "{}")
    else:
        stored = avatar.mesh.get(_KEY, "{}")
    return {"names": [], "forgotten": []} | json.loads(stored)


def _write(avatar: Avatar, names: list[str], forgotten: list[str]) -> None:
    stored = json.dumps({"version": _VERSION, "names": names, "forgotten": forgotten})
    if avatar.mesh.library or avatar.mesh.override_library:
        bpy.context.scene[_KEY] = json.dumps(_in_scene() | {avatar.mesh.name_full: stored})
    else:
        avatar.mesh[_KEY] = stored


def _in_scene() -> dict[str, str]:
    return json.loads(bpy.context.scene.get(_KEY, "{}"))
