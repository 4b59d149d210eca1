"""Checks the other avatars in a shot. Each has a folder in the job's, and its arrays have that name as a prefix."""

from dataclasses import replace
from typing import Any

from aegis.core.errors import InputError
from aegis.core.settings import VerifySettings
from aegis.core.types import Progress
from aegis.files.footage import Footage
from aegis.jobs.protocol import Request
from aegis.jobs.worker.blender_avatar import BlenderAvatar, Recipe
from aegis.jobs.worker.scene_views import SceneShots, SceneViews
from aegis.verification.check import OtherAvatar
from aegis.verification.view_sets import FRAMES


def check_others(
    request: Request, shots: SceneShots, progress: Progress, footage: Footage | None = None
) -> list[OtherAvatar]:
    return [_check(request, shots, entry, progress, footage) for entry in request.options.get("others", ())]


def _check(
    request: Request, shots: SceneShots, entry: dict[str, Any], progress: Progress, footage: Footage | None
) -> OtherAvatar:
    if "problem" in entry:  # Blender cannot pose it, so it may be in any view
        return OtherAvatar(entry["name"], entry["masked"], shots.labels(), problem=entry["problem"])
    folder, prefix = request.folder / entry["folder"], f"{entry['folder']}-"
    own_shots = SceneShots(folder)
    other = OtherAvatar(entry["name"], entry["masked"], own_shots.labels_in_view())
    # A render may show it where no camera points, as in a mirror.
    if (other.seen_in and not other.is_masked) or not (other.seen_in or shots.scope == FRAMES):
        return other
    arrays = {name.removeprefix(prefix): each for name, each in request.arrays.items() if name.startswith(prefix)}
    own = Request(folder, "verify", entry["settings"], request.options | {"recipe": entry["recipe"]}, arrays)
    try:
        files = {name: request.settings.get(name) for name in ("models", "flame")}
        settings = replace(own, settings=files | own.settings).settings_as(VerifySettings)
        avatar = BlenderAvatar.open(own, settings, settings.original)
        session = avatar.session(settings, progress)
        scene = SceneViews(own_shots, session.subject, avatar, footage)
        views = scene.view_set(avatar.mask, Recipe.of(own).shots, avatar.has_original)
        return replace(other, check=session.verifier.check(views))
    except InputError as error:
        return replace(other, problem=error.cause)
