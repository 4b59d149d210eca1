"""Decides an avatar's status. The list and the verdict's box both show this one, so that they cannot disagree."""

from dataclasses import dataclass, field
from enum import Enum

import bpy

from ..scene.avatar import masks
from ..scene.avatar.avatar import Avatar
from ..scene.avatar.cached_avatar import CachedAvatar
from ..scene.retouch import painting
from ..scene.verdicts import staleness
from ..scene.verdicts.digests import OutOfTimeError
from ..scene.verdicts.staleness import Changes, is_current
from ..scene.verdicts.verdict_data import headline
from ..scene.verdicts.verdicts import Verdict


class State(Enum):
    """Each has its words in the list, its icon, and whether it is drawn in red."""

    UNMASKED = "Not masked", "RADIOBUT_OFF", False
    CONSENTING = "Consenting", "USER", False
    UNCHECKED = "Not checked", "QUESTION", False
    PROTECTED = "Protected", "CHECKMARK", False
    FOUND_BY_SEARCH = "Searchable", "VIEWZOOM", True
    NOT_PROTECTED = "Not protected", "ERROR", True
    NO_VERDICT = "No verdict", "QUESTION", True
    OUTDATED = "Outdated", "TIME", True
    MASK_HIDDEN = "Mask is off", "HIDE_ON", True
    IN_EDIT_MODE = "In Edit Mode", "EDITMODE_HLT", False
    RETOUCHING = "Retouching", "BRUSH_DATA", False
    COMPARING = "Please wait", "TIME", False

    def __init__(self, words: str, icon: str, is_alarming: bool) -> None:
        self.words = words
        self.icon = icon
        self.is_alarming = is_alarming


@dataclass(frozen=True)
class Status:
    state: State
    changes: Changes = field(default_factory=list)  # empty unless the state is that of a verdict
    leading: int = 0  # that verdict's place in `changes`


_STATES = {"protected": State.PROTECTED, "not_protected": State.NOT_PROTECTED, "no_verdict": State.NO_VERDICT}


def of_avatar(context: bpy.types.Context, avatar: Avatar, is_active: bool, seconds: float) -> Status:
    """It is COMPARING if comparing the scene takes over `seconds`. A later call goes on from there."""
    if avatar.mesh.is_editmode:
        return Status(State.IN_EDIT_MODE)
    if is_active and painting.brush_of(context.view_layer.objects.active):
        return Status(State.RETOUCHING)
    avatar = CachedAvatar(avatar, reads_anew=is_active)
    if avatar.is_masked() and avatar.has_original() and avatar.root.aegis_show != "MASKED":
        return Status(State.MASK_HIDDEN)
    try:
        changes = staleness.changes(avatar, seconds)
    except OutOfTimeError:
        return Status(State.COMPARING)
    if changes:
        leading = headline(changes)
        return Status(of_verdict(*changes[leading]), changes, leading)
    if masks.is_consenting(avatar):
        return Status(State.CONSENTING)
    return Status(State.UNCHECKED if masks.carries_mask(avatar) else State.UNMASKED)


def of_verdict(verdict: Verdict, changed: list[str]) -> State:
    if not is_current(verdict, changed):
        return State.OUTDATED
    state = _STATES[verdict.status]
    return State.FOUND_BY_SEARCH if state is State.PROTECTED and verdict.search_finds_owner else state
