"""Gives an avatar a mask, and tells how that was made and whether renders show it."""

import json
import re
from typing import Any

from ...client.job import Array
from ..data import attributes
from ..data.animation import curves
from ..nodes import modifiers
from .avatar import AMOUNT, RECIPE, RETOUCHING, Avatar


def set_colours(avatar: Avatar, colours: Array, recipe: dict[str, Any] | None = None) -> None:  # (N, 3)
    """Replaces the mask's colours and recipe, drops the retouching of the earlier mask, and shows the new one."""
    avatar.write(attributes.COLOUR, "FLOAT_VECTOR", colours)
    avatar.mesh[RECIPE] = json.dumps(recipe)
    for key in (RETOUCHING, AMOUNT):
        avatar.mesh.pop(key, None)
    modifiers.show(avatar.root, "MASKED")


def recipe(avatar: Avatar) -> dict[str, Any] | None:
    """How the mask was made: its settings, its recognizers, its shots, and those of them that had leaked."""
    stored = json.loads(avatar.mesh.get(RECIPE, "null"))
    if stored and RETOUCHING in avatar.mesh:
        stored["settings"]["retouched"] = "yes"
    return stored


def is_partial(avatar: Avatar) -> bool:
    """Whether its mask was kept to regions or a painted area."""
    settings = recipe_settings(avatar)
    return settings.get("regions", "all") != "all" or "painted" in settings


def allows_least_alike(avatar: Avatar) -> bool:
    """Whether its mask was made with that allowed."""
    return "allow_least_alike" in recipe_settings(avatar)


def recipe_settings(avatar: Avatar) -> dict[str, Any]:
    return (recipe(avatar) or {}).get("settings", {})


def carries_mask(avatar: Avatar) -> bool:
    """Whether it was masked, either in this file or before it was imported."""
    return avatar.is_masked() or bool(avatar.already_masked)


def is_consenting(avatar: Avatar) -> bool:
    """Whether its owner agrees to be shown. Masking it says otherwise."""
    return avatar.root.aegis_consenting and not carries_mask(avatar)


def renders_masked(avatar: Avatar) -> bool:
    return carries_mask(avatar) and modifiers.shown(avatar.root) == "MASKED" and not has_animated_switch(avatar)


def has_animated_switch(avatar: Avatar) -> bool:
    """Whether keys or drivers act on the Masked / Original / Change switch."""
    pose = modifiers.find(avatar.root, modifiers.POSE)
    if pose is None:
        return False
    paths = [curve.data_path for curve, _ in curves(avatar.root) if pose.name in curve.data_path]
    return any(re.search(rf"\b{key}\b", path) for key in modifiers.switch_keys(pose) for path in paths)
