"""The stand-in that the artist has chosen for an avatar. Its number means another face under other settings."""

import json
from dataclasses import asdict, dataclass

import bpy

from .avatar import CHOSEN_FACE, Avatar


@dataclass(frozen=True)
class Series:
    """The settings that decide which face each number stands for."""

    method: str
    preset: str
    seed: int

    @classmethod
    def of(cls, scene: bpy.types.Scene) -> "Series":
        return cls(scene.aegis.method, scene.aegis.preset, scene.aegis.seed)


def choose(avatar: Avatar, scene: bpy.types.Scene, number: int) -> None:
    """With 0, Protect chooses by itself."""
    if number:
        avatar.mesh[CHOSEN_FACE] = json.dumps({"number": number, "series": asdict(Series.of(scene))})
    else:
        avatar.mesh.pop(CHOSEN_FACE, None)


def number(avatar: Avatar, scene: bpy.types.Scene) -> int | None:
    """The chosen stand-in, if it was chosen under the scene's settings."""
    chosen, series = _stored(avatar)
    return chosen if series == Series.of(scene) else None


def why_unused(avatar: Avatar, scene: bpy.types.Scene) -> str:
    """Says that the choice was made under other settings. Empty if it holds, or there is none."""
    chosen, series = _stored(avatar)
    if series is None or series == Series.of(scene):
        return ""
    return (
        f"Face {chosen} was chosen with {series.preset.title()}, Seed {series.seed} and the {series.method.title()} "
        "method, and is not used with other settings."
    )


def _stored(avatar: Avatar) -> tuple[int | None, Series | None]:
    stored = json.loads(avatar.mesh.get(CHOSEN_FACE, "null"))
    return (stored["number"], Series(**stored["series"])) if stored else (None, None)
