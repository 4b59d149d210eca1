"""The verdict that the panel leads with, as data for scripts: `Object.aegis_verdict`."""

from typing import Any

import bpy

from ..avatar.avatar import Avatar
from ..nodes import modifiers
from . import staleness
from .staleness import COLOURS, Changes, is_current
from .verdicts import leading

_SWITCH = "the Masked / Original / Change switch"


def headline(changes: Changes) -> int:
    """The number of the verdict to show first: a leak, then one that must be verified again, and only then a pass."""
    current = leading([each for each, changed in changes if is_current(each, changed)])
    overdue = [each for each, changed in changes if changed and (each.found_leak or COLOURS not in changed)]
    first = current if current and current.found_leak else leading(overdue) or current or changes[-1][0]
    return [each for each, _ in changes].index(first)


def describe(holder: bpy.types.Object) -> dict[str, Any] | None:
    """That of an avatar, or the worst of those that the object instances, or None. docs/api.md lists the keys."""
    found = map(_describe, Avatar.among([holder]))
    return min(found, key=lambda each: (each["status"] != "not_protected", each["protected"]), default=None)


def _describe(avatar: Avatar) -> dict[str, Any]:
    root, changes = avatar.root, staleness.changes(avatar)
    data: dict[str, Any] = {"status": "not_verified", "protected": False, "changed": [], "recognizers": []}
    data |= {"leaks": [], "leaking_frames": []} | dict.fromkeys(("verdict", "scope", "checked", "worst_view"))
    data |= dict.fromkeys(("ssim", "psnr", "movement")) | {"warnings": [], "not_checked": [], "unjudged_frames": []}
    if not changes:
        return data
    verdict, changed = changes[headline(changes)]
    if modifiers.shown(root) != "MASKED":  # renders would show the owner
        changed = [*changed, _SWITCH]
    status = verdict.status if is_current(verdict, changed) else "stale"
    return (data | verdict.figures) | {
        "status": status,
        "protected": status == "protected",
        "changed": changed,
        "verdict": None if status == "stale" else verdict.sentence,
        "scope": verdict.scope,
        "checked": verdict.checked,
        "worst_view": verdict.worst,
        "leaks": verdict.leaks,
        "leaking_frames": verdict.leaking_frames,
        "warnings": verdict.warnings,
        "not_checked": verdict.not_checked,
        "unjudged_frames": sorted({frame for frame, _ in verdict.unjudged}),
    }
