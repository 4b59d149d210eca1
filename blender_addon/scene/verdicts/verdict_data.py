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
    """The number of the verdict to show first: a leak, then one that must be verified again, and only then a pass.

    A rendered file is what gets published, so earlier passes that have gone stale do not come before its verdict.
    """
    stored = [verdict for verdict, _ in changes]
    current = leading([verdict for verdict, changed in changes if is_current(verdict, changed)])
    if current and current.found_leak:
        return stored.index(current)
    on_files = [number for number, (verdict, changed) in enumerate(changes) if verdict.is_of_footage and not changed]
    last_on_file = max(on_files, default=-1)
    overdue = [
        verdict
        for number, (verdict, changed) in enumerate(changes)
        if changed and (verdict.found_leak or (COLOURS not in changed and number > last_on_file))
    ]
    return stored.index(leading(overdue) or current or stored[-1])


def describe(owner: bpy.types.Object) -> dict[str, Any] | None:
    """The verdict of an avatar, or the worst of those that the object instances, or None. See docs/api.md."""
    described = [_describe(avatar) for avatar in Avatar.among([owner])]
    return min(described, key=lambda data: (data["status"] != "not_protected", data["protected"]), default=None)


def _describe(avatar: Avatar) -> dict[str, Any]:
    changes = staleness.changes(avatar)
    data: dict[str, Any] = {
        "status": "not_verified",
        "protected": False,
        "changed": [],
        "recognizers": [],
        "leaks": [],
        "leaking_frames": [],
        "verdict": None,
        "scope": None,
        "checked": None,
        "worst_view": None,
        "ssim": None,
        "psnr": None,
        "movement": None,
        "least_alike": None,
        "closeness": None,
        "misses": [],
        "next_step": None,
        "headline": None,
        "reference": None,
        "caveats": [],
        "warnings": [],
        "not_checked": [],
        "unjudged_frames": [],
        "unjudged_stretches": [],
        "other_avatars": [],
    }
    if not changes:
        return data
    verdict, changed = changes[headline(changes)]
    if modifiers.shown(avatar.root) != "MASKED":  # renders would show the owner
        changed = [*changed, _SWITCH]
    status = verdict.status if is_current(verdict, changed) else "stale"
    return (data | verdict.figures) | {
        "status": status,
        "protected": status == "protected",
        "changed": changed,
        "verdict": None if status == "stale" else verdict.sentence,
        "headline": None if status == "stale" else verdict.figures.get("headline"),
        "scope": verdict.scope,
        "checked": verdict.checked,
        "worst_view": verdict.worst,
        "leaks": verdict.leaks,
        "leaking_frames": verdict.leaking_frames,
        "warnings": verdict.warnings,
        "not_checked": verdict.not_checked,
        "unjudged_frames": sorted({frame for frame, _ in verdict.unjudged}),
    }
