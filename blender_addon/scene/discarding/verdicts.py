"""Carries the verdicts that still hold across Discard Original, under the new names."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from math import inf
from typing import Any

import bpy

from ..avatar import masks, original_colours
from ..avatar.avatar import RECIPE, Avatar
from ..verdicts import staleness, verdict_store
from ..verdicts.verdicts import Verdict

_NAMING_FIGURES = ("unjudged_stretches", "other_avatars")


class HeldVerdicts:
    """Make it before the file changes. Outdated verdicts are not kept, since they may quote files and comments."""

    def __init__(self) -> None:
        bpy.context.view_layer.update()  # which reports a script's edits to the handlers
        avatars = [*original_colours.local_avatars(), *Avatar.among(bpy.context.scene.objects)]
        self._held = {avatar.key: (avatar, staleness.current_verdicts(avatar, seconds=inf)) for avatar in avatars}
        self._names = [(found, found.name) for found in bpy.data.objects]

    def restore(self, names_an_owner: Callable[[str], bool]) -> None:
        """`names_an_owner` tells of a rendered file's path whether its verdict must go."""
        bpy.context.view_layer.update()
        new_names = {old: found.name for found, old in self._names if found.name != old}
        pattern = "|".join(map(re.escape, sorted(new_names, key=len, reverse=True))) or "(?!)"

        def renamed(text: str) -> str:
            return re.sub(rf"(?<!\w)(?:{pattern})(?!\w)", lambda match: new_names[match[0]], text)

        verdict_store.clear_scenes(names_an_owner)
        for avatar, verdicts in self._held.values():
            kept = [verdict for verdict in verdicts if not (verdict.plan and names_an_owner(verdict.plan.footage))]
            verdict_store.write(avatar, [staleness.renewed(avatar, _renamed(verdict, renamed)) for verdict in kept])
            recipe = masks.recipe(avatar)
            if recipe and avatar.is_local:
                labels = {key: [renamed(label) for label in recipe.get(key, ())] for key in ("shots", "leaks")}
                avatar.mesh[RECIPE] = json.dumps(recipe | labels)


def _renamed_in(entries: list[dict[str, Any]], renamed: Callable[[str], str]) -> list[dict[str, Any]]:
    return [
        {key: renamed(value) if key in ("label", "camera", "name") and value else value for key, value in entry.items()}
        for entry in entries
    ]


def _renamed(verdict: Verdict, renamed: Callable[[str], str]) -> Verdict:
    if verdict.plan is None:  # it names no object
        return verdict
    worst = verdict.worst and _renamed_in([verdict.worst], renamed)[0]
    return replace(
        verdict,
        sentence=renamed(verdict.sentence),
        reason=renamed(verdict.reason),
        advice=renamed(verdict.advice),
        lines=[renamed(line) for line in verdict.lines],
        warnings=[renamed(warning) for warning in verdict.warnings],
        not_checked=[renamed(phrase) for phrase in verdict.not_checked],
        leaks=[renamed(label) for label in verdict.leaks],
        worst=worst,
        figures=verdict.figures | {key: _renamed_in(verdict.figures.get(key, []), renamed) for key in _NAMING_FIGURES},
        unjudged=[(frame, renamed(camera)) for frame, camera in verdict.unjudged],
        plan=replace(verdict.plan, cameras=[camera and renamed(camera) for camera in verdict.plan.cameras]),
    )
