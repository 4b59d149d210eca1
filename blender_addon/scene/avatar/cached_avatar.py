"""An avatar whose colours are hashed once and not at each redraw, for a list of many. No job may rely on it."""

import bpy

from ..data.handlers import Handlers
from .avatar import Avatar

_summaries: dict[tuple[object, ...], tuple[str, bool]] = {}  # the fingerprint of a mesh, and whether it is masked


class CachedAvatar(Avatar):
    def __init__(self, avatar: Avatar, reads_anew: bool) -> None:
        super().__init__(avatar.root, avatar.instancers)
        key = self.mesh.session_uid, self.shape, self.has_original(), self.mesh.is_editmode
        if reads_anew or key not in _summaries:
            _summaries[key] = avatar.fingerprint(), avatar.is_masked()
        self._fingerprint, self._is_masked = _summaries[key]

    def fingerprint(self) -> str:
        return self._fingerprint

    def is_masked(self) -> bool:
        return self._is_masked


@bpy.app.handlers.persistent
def _on_update(scene: bpy.types.Scene, depsgraph: bpy.types.Depsgraph) -> None:
    # By the type, since the list of updates lacks the meshes of disabled objects.
    if depsgraph.id_type_updated("MESH"):
        _summaries.clear()


@bpy.app.handlers.persistent
def _on_reload(*_: object) -> None:
    _summaries.clear()


_HANDLERS = Handlers(_on_update, None, _on_reload)


def register() -> None:
    _HANDLERS.add()


def unregister() -> None:
    _HANDLERS.remove()
    _summaries.clear()
