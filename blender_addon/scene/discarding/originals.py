"""Removes the unmasked colours and shapes from a .blend, so that it can be handed on."""

import json
from itertools import combinations

import bpy

from ..avatar import crop, masks, original_colours, reshaping
from ..avatar.avatar import AMOUNT, CHOSEN_FACE, DISCARDED, RECIPE, RETOUCHING, Avatar
from ..data import attributes
from ..nodes import modifiers
from ..retouch import painting, retouching
from ..verdicts import judges, passes, verdict_store

_LEAST_SHOWN_SHARE = 0.001
_CONSENT = " If an owner agrees to be shown, mark that avatar as Consenting."


def obstacle(avatars: list[Avatar], libraries: list[str]) -> str:
    """Why the file would still show an owner after discarding. Empty if it would not.

    `libraries` names those whose original colours the file links or packs.
    """
    unmasked = [avatar.root.name for avatar in avatars if not masks.carries_mask(avatar)]
    if unsafe := original_colours.other_datablocks(avatars) + unmasked:
        return f"Leave Edit Mode, and mask or delete these first: {', '.join(unsafe)}.{_CONSENT if unmasked else ''}"
    if painted := [avatar.name for avatar in avatars if painting.shell_of(avatar)]:
        return f"Press Done Painting on {', '.join(painted)} first."
    if pair := original_colours.amounts_of_one_mask(avatars):
        return f"{' and '.join(pair)} have one mask at two strengths, which gives the original back. Delete one first."
    if copies := [mesh.name for mesh in reshaping.copies_of_originals(avatars) if mesh.users]:
        return f"A reshaped avatar's original shape is still in {', '.join(copies)}. Reshape or delete those first."
    if libraries:
        fix = "Discard them there and reload the library, and pack it again if it was packed."
        return f"Original colours are linked or packed from {', '.join(libraries)}. {fix}"
    for avatar, other in combinations(avatars, 2):
        if avatar.mesh == other.mesh and crop.fingerprint(avatar) != crop.fingerprint(other):
            return f"{avatar.name} and {other.name} share a mesh, and are cropped differently. Crop them alike first."
    for avatar in avatars:
        if extras := _extras(avatar):
            return f"The stored file of {avatar.root.name} holds {', '.join(extras)}. Import it with Strip Extras."
    for avatar in avatars:
        if retouching.needs_finishing(avatar):
            return f"The mask of {avatar.root.name} is weakened. Press Finish, under Retouch."
        if avatar.has_original() and not passes.standing_pass(avatar):
            return f"{avatar.root.name} has no pass. Protect it, or check it from New Angles, until it has one."
    return ""


def erased_share(avatar: Avatar) -> float:
    """How much of the avatar has its original colours, wholly or in part, since its mask is erased there."""
    erased = retouching.erased(avatar) if avatar.has_original() else None
    return 0.0 if erased is None else max(float((erased > 0).mean()), _LEAST_SHOWN_SHARE)


def discard_original_colours(avatar: Avatar) -> None:
    """Removes them with all that would give them back, and keeps the verdicts and the recipe."""
    mesh = avatar.mesh
    fingerprint_before = avatar.fingerprint()
    # These are read in part from the versions and the retouching, which are about to go.
    judges.note(avatar)
    verdict_store.write(avatar, verdict_store.read(avatar))
    mesh[RECIPE] = json.dumps(masks.recipe(avatar))
    for key in (RETOUCHING, AMOUNT, CHOSEN_FACE, verdict_store.VERSIONS):
        mesh.pop(key, None)
    # Applying the Pose modifier stores RGB. PAINTED tells where the colours are still the owner's.
    attributes.remove(mesh, attributes.ORIGINAL, attributes.RGB, attributes.PAINTED)
    # An asset's thumbnail may be from before the mask.
    collections = [collection for collection in bpy.data.collections if avatar.root.name in collection.all_objects]
    for block in (avatar.root, *collections, *avatar.root.users_scene):
        if block.preview and not block.library:
            block.preview.image_size = block.preview.icon_size = (0, 0)
    mesh[DISCARDED] = True
    modifiers.show(avatar.root, "MASKED")
    verdict_store.note_discarding(avatar, fingerprint_before)


def _extras(avatar: Avatar) -> list[str]:
    """What the stored file holds that may show the face. Where the import noted none, a check may have found some."""
    if noted := avatar.file.get("extras"):
        return noted
    return list(dict.fromkeys(name for verdict in verdict_store.read(avatar) for name in verdict.extras))
