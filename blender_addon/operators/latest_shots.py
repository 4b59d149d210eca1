"""Remembers which check of shots the worker made last, so that a report can reuse it."""

from dataclasses import dataclass
from math import inf

import bpy

from ..scene.avatar.avatar import Avatar
from ..scene.shots import external_files
from ..scene.shots.shots import Shots
from ..scene.verdicts import staleness
from ..scene.verdicts.plan import Plan
from ..scene.verdicts.verdicts import Verdict


@dataclass(frozen=True)
class CheckedShots:
    avatar_key: tuple[int, ...]
    scene_id: str
    requested: Plan
    plan: Plan  # of its verdict
    fingerprints: dict[str, str]  # of its verdict
    files: external_files.Stamps  # a verdict does not go stale with these, but a new report must not miss a change


_latest: CheckedShots | None = None


def note(avatar: Avatar, shots: Shots, verdict: Verdict) -> None:
    global _latest
    _latest = CheckedShots(
        avatar.key, shots.id, shots.requested, verdict.plan or shots.plan, verdict.fingerprints, shots.external_files
    )


def if_unchanged(avatar: Avatar, plan: Plan) -> CheckedShots | None:
    """The latest check, if it was of this plan and nothing that its verdict depends on has changed."""
    if _latest is None or (_latest.avatar_key, _latest.requested) != (avatar.key, plan):
        return None
    # A picture is compared with the present frame.
    if len(plan.frames) > len(_latest.plan.frames) == 1 and _latest.plan.frames != [bpy.context.scene.frame_current]:
        return None
    if _latest.plan.frames and _latest.files != external_files.stamps():
        return None
    bpy.context.view_layer.update()  # which reports a script's edits to the handlers
    for verdict, changed in staleness.changes(avatar, seconds=inf):
        if verdict.plan == _latest.plan and verdict.fingerprints == _latest.fingerprints and not changed:
            return _latest
    return None
