"""Decides whether a button that masks keeps the present mask outside the chosen area."""

import bpy

from ..scene.avatar.avatar import Avatar
from ..scene.data import attributes
from ..scene.retouch import retouching


def is_possible(context: bpy.types.Context, avatar: Avatar) -> bool:
    """Whether the avatar has a mask, of which the next one would cover only a part."""
    has_area = context.scene.aegis.regions or attributes.PAINTED in avatar.mesh.attributes
    return bool(has_area or retouching.is_erased(avatar)) and retouching.has_mask(avatar)


def is_wanted(context: bpy.types.Context) -> bool:
    """Whether the active avatar's next mask is to keep the rest."""
    avatar = Avatar.active(context)
    return avatar is not None and context.scene.aegis.keep_rest and is_possible(context, avatar)
