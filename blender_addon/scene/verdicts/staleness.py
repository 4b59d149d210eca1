"""Tells which of an avatar's verdicts still hold, and what has changed since the others were given."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import bpy

from ...client.backend import addon_version
from ..avatar import choices, crop, masks
from ..avatar.avatar import Avatar
from . import judging_fingerprint, scene_fingerprint, verdict_store, verdicts
from .verdicts import Verdict

# Why a verdict may be stale, besides the parts of the scene. Verdicts store their fingerprints under these names.
COLOURS = "the colours"
_CROP = "the crop"
_FRONT = "the avatar's front"
_ADDON_VERSION = "the version of AEGIS"
_PHOTO = "the owner's photo"
_RECOGNIZERS = "the recognizers"
_MODEL_FILES = "the face models"
_THRESHOLDS = "the calibrated thresholds"
_WAIVER = "Allow Least Alike"

Changes = list[tuple[Verdict, list[str]]]  # each stored verdict, with what has changed since


def changes(avatar: Avatar, seconds: float | None = None) -> Changes:
    """Each verdict with what has changed since. `seconds` is as for `scene_fingerprint.describe`."""
    present = verdict_store.on_present_colours(avatar)
    return [
        (verdict, _changed_since(avatar, verdict, seconds) if verdict in present else [COLOURS])
        for verdict in verdict_store.read(avatar)
    ]


def is_current(verdict: Verdict, changed: list[str]) -> bool:
    """Whether a verdict still holds. Any change ends a pass, and only a change of colours ends a leak."""
    return COLOURS not in changed if verdict.found_leak else not changed


def may_be_forgotten(verdict: Verdict, changed: list[str]) -> bool:
    """Whether it is out of date, or of another file than is chosen now, such as an earlier cut."""
    footage = verdict.plan.footage if verdict.plan else ""
    return bool(changed) or footage not in ("", bpy.context.scene.aegis.footage)


def current_verdicts(avatar: Avatar, seconds: float | None = None) -> list[Verdict]:
    return [verdict for verdict, changed in changes(avatar, seconds) if is_current(verdict, changed)]


def leading_verdict(avatar: Avatar) -> Verdict | None:
    """The one that counts most of those that still hold."""
    return verdicts.leading(current_verdicts(avatar))


def renewed(avatar: Avatar, verdict: Verdict) -> Verdict:
    """A verdict that held before Discard Original, with the fingerprints that hold after it."""
    fingerprints = verdict.fingerprints | {_PHOTO: "", _CROP: crop.fingerprint(avatar)}
    if verdict.plan and not verdict.found_leak:
        fingerprints |= scene_fingerprint.describe(avatar.root, avatar.instancers, verdict.plan)
    return replace(verdict, colours=avatar.fingerprint(), fingerprints=fingerprints)


def common_fingerprints(avatar: Avatar) -> dict[str, str]:
    """Fingerprints of what every check depends on, whatever its views."""
    front = choices.front(avatar)
    return {
        _CROP: crop.fingerprint(avatar),
        _FRONT: json.dumps(front) if front else "",
        _PHOTO: judging_fingerprint.of_photo(choices.photo(avatar)),
        _ADDON_VERSION: addon_version(),  # it stands for the catalogue and the criteria
        _RECOGNIZERS: judging_fingerprint.of_chosen_recognizers(),
        _WAIVER: "on" if bpy.context.scene.aegis.allow_least_alike else "",
    }


def fingerprints_after_job(judged_with: dict[str, Any]) -> dict[str, str]:
    """Of the files that the backend has judged with. If one has changed since the backend looked, none can match."""
    judging_fingerprint.note_thresholds_folder(judged_with["thresholds"])
    fingerprints = _file_fingerprints(judged_with["model_files"], judged_with["thresholds"])
    if judging_fingerprint.are_untouched(judged_with):
        return fingerprints
    return dict.fromkeys(fingerprints, "changed during the check")


def _file_fingerprints(model_files: Sequence[str], thresholds_folder: str) -> dict[str, str]:
    return {
        _MODEL_FILES: judging_fingerprint.of_model_files(model_files),
        _THRESHOLDS: judging_fingerprint.of_thresholds(thresholds_folder),
    }


def _changed_since(avatar: Avatar, verdict: Verdict, seconds: float | None) -> list[str]:
    if verdict.version < verdicts.FIRST_WITH_FINGERPRINTS and verdict.scope != "standard":
        return [_ADDON_VERSION]
    if verdict.version < verdicts.FIRST_WITH_LEAST_ALIKE and not verdict.found_leak:
        return [_ADDON_VERSION]
    present = common_fingerprints(avatar)
    # A pass says nothing of a photo that was chosen later. Taking a photo away changes no result.
    if verdict.found_leak or not present[_PHOTO] or _PHOTO not in verdict.fingerprints:
        del present[_PHOTO]
    if _CROP not in verdict.fingerprints:  # it is from before there was one
        del present[_CROP]
    if not _waiver_counts(avatar, verdict):
        del present[_WAIVER]
    if verdict.found_leak:  # or leaving out the recognizer that found it would let a pass replace it
        del present[_ADDON_VERSION], present[_RECOGNIZERS]
    else:
        present |= _file_fingerprints(verdict.model_files, verdict.thresholds_folder)
    if verdict.plan:
        present |= scene_fingerprint.describe(avatar.root, avatar.instancers, verdict.plan, seconds)
    return [name for name, value in present.items() if verdict.fingerprints.get(name, "") != value]


def _waiver_counts(avatar: Avatar, verdict: Verdict) -> bool:
    """Whether turning Allow Least Alike on or off may change the verdict."""
    if verdict.found_leak or not verdict.hangs_on_waiver:
        return verdict.hangs_on_waiver
    may_show_others = bool(verdict.plan and verdict.plan.cameras)  # whose masks may not remember it
    return bool(verdict.fingerprints.get(_WAIVER)) and (may_show_others or not masks.allows_least_alike(avatar))
