"""Adds a verdict to those that an avatar keeps, or takes one away."""

from collections.abc import Collection
from math import inf

import bpy

from ..avatar.avatar import Avatar
from . import judges, staleness, verdict_store
from .verdicts import Verdict


def record(avatar: Avatar, verdict: Verdict, views: Collection[str] = ()) -> None:
    """Stores a verdict, and drops those that it replaces. `views` labels all that it checked."""
    bpy.context.view_layer.update()  # which reports a script's edits to the handlers
    kept = [
        earlier
        for earlier, changed in staleness.changes(avatar, seconds=inf)
        if earlier.scope != verdict.scope or not verdict.replaces(earlier, views, outdated=bool(changed))
    ]
    judges.note(avatar, verdict.judges)
    verdict_store.write(avatar, [*kept, verdict])


def forget(avatar: Avatar, verdict: Verdict) -> None:
    judges.note(avatar)
    verdict_store.write(avatar, [other for other in verdict_store.read(avatar) if other != verdict])
