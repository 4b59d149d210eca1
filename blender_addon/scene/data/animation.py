"""Finds the F-curves that act on a datablock."""

from collections.abc import Iterator

import bpy


def curves(block: bpy.types.ID) -> Iterator[tuple[bpy.types.FCurve, bool]]:
    """The F-curves and drivers that act on a datablock, and whether each alone gives its property's value."""
    animation = getattr(block, "animation_data", None)
    if animation is None:
        return
    drivers = [curve for curve in animation.drivers if not curve.mute]
    for driver in drivers:
        yield driver, False
    driven_paths = {curve.data_path for curve in drivers}
    strips = [strip for track in animation.nla_tracks for strip in track.strips]
    is_unmixed = not strips and animation.action_influence == 1 and animation.action_blend_type == "REPLACE"
    for user in (animation, *strips):
        for curve in _action_curves(user):
            if not (curve.mute or curve.is_empty):
                yield curve, is_unmixed and curve.data_path not in driven_paths


def all_curves(action: bpy.types.Action) -> list[bpy.types.FCurve]:
    """Those of every slot."""
    if not hasattr(action, "layers"):  # before Blender 4.4
        return list(action.fcurves)
    bags = [bag for layer in action.layers for strip in layer.strips for bag in strip.channelbags]
    return [curve for bag in bags for curve in bag.fcurves]


def _action_curves(user: bpy.types.AnimData | bpy.types.NlaStrip) -> list[bpy.types.FCurve]:
    if user.action is None:
        return []
    if not hasattr(user, "action_slot"):  # before Blender 4.4
        return list(user.action.fcurves)
    if not user.action_slot:
        return []
    bags = [strip.channelbag(user.action_slot) for layer in user.action.layers for strip in layer.strips]
    return [curve for bag in bags if bag for curve in bag.fcurves]
