"""The render settings that splats need. Only the artist's button changes them."""

import bpy

from ..nodes.formulas import ROLE
from ..nodes.render_nodes import RAW_FLAG

_PASS_THRESHOLD = 0.05  # few single Gaussians reach the default of 0.5, which leaves holes in Cycles' depth
_LAYERS = 1024  # Cycles' limit; a ray through a head crosses hundreds of quads


def apply(scene: bpy.types.Scene, view_transform: str) -> list[str]:
    """Sets the scene up, and names the settings that it changed."""
    wanted = [
        (scene.view_settings, "view_transform", view_transform),
        (scene.view_settings, "look", "None"),
        (scene.view_settings, "exposure", 0),
        (scene.view_settings, "gamma", 1),
    ]
    if hasattr(scene, "cycles"):
        # Below the minimum, Cycles ends rays at random, which shows as noise.
        wanted += [(scene.cycles, name, _LAYERS) for name in ("transparent_max_bounces", "min_transparent_bounces")]
    wanted += [
        (layer, "pass_alpha_threshold", min(layer.pass_alpha_threshold, _PASS_THRESHOLD)) for layer in scene.view_layers
    ]
    if view_transform == "Raw":
        # Splats come antialiased and free of noise, so filters only blur them.
        wanted += [(scene.render, "dither_intensity", 0), (scene.render, "filter_size", 0)]
        if hasattr(scene, "cycles"):
            wanted += [(scene.cycles, "filter_width", 0), (scene.cycles, "use_denoising", False)]
    changed = []
    for owner, name, value in wanted:
        before = getattr(owner, name)
        setattr(owner, name, value)
        if getattr(owner, name) != before:
            changed.append(owner.bl_rna.properties[name].name)
    note_view_transform(scene)
    return changed


def blackens_splats(scene: bpy.types.Scene) -> bool:
    """Cycles ends a ray in black after so many quads, and its default is 8."""
    return scene.render.engine == "CYCLES" and scene.cycles.transparent_max_bounces < 256


@bpy.app.handlers.persistent
def note_view_transform(scene: bpy.types.Scene, *_: object) -> None:
    """Keeps the scene's RAW_FLAG current, in files that have the add-on's node trees."""
    raw = scene.view_settings.view_transform == "Raw"
    if raw != scene.get(RAW_FLAG, False) and any(ROLE in tree for tree in bpy.data.node_groups):
        scene[RAW_FLAG] = raw
        scene.update_tag()


def register() -> None:
    bpy.app.handlers.depsgraph_update_post.append(note_view_transform)


def unregister() -> None:
    bpy.app.handlers.depsgraph_update_post.remove(note_view_transform)
