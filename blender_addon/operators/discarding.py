"""The Discard Original operator, which makes a .blend safe to hand on."""

import bpy

from ..client.job import Request, Result
from ..errors import AddonError
from ..scene.avatar import original_colours, reshaping
from ..scene.avatar.avatar import ALIAS, Avatar
from ..scene.data import blob_store
from ..scene.discarding import names, originals
from ..scene.discarding.verdicts import HeldVerdicts
from ..scene.drawing import face_previews
from . import worker_life
from .jobs import JobOperator


class DiscardOriginal(JobOperator):
    """Remove the unmasked face and the names of every avatar here, so that you can hand the .blend on. Needs a pass"""

    bl_idname = "aegis.discard_original"
    bl_label = "Discard Original"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        if not super().poll(context):
            return False
        cls.poll_message_set("No avatar in this file has its original colours or its paths")
        is_packed = any(library.packed_file for library in bpy.data.libraries)
        has_colours = any(block.users for block in original_colours.datablocks(bpy.data))
        return is_packed or has_colours or any(map(names.has_paths, original_colours.local_avatars()))

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        self.in_background = True
        message = "Avatars get aliases, and their versions and retouching go. To mask again, you must import them anew."
        return context.window_manager.invoke_confirm(self, event, message=message, confirm_text="Discard")

    def request(self, context: bpy.types.Context) -> Request:
        avatars, _ = _checked_avatars()
        self._sent = _state_of(avatars)
        entries = [
            {"alias": avatar.mesh.get(ALIAS), "name": avatar.root.name, "files": avatar.file["inputs"]}
            for avatar in avatars
        ]
        sources = {f"source{number}": avatar.source() for number, avatar in enumerate(avatars)}
        return Request("remove_names", {"avatars": entries}, dict(sources))

    def finish(self, context: bpy.types.Context, result: Result) -> None:
        avatars, other_libraries = _checked_avatars()
        if _state_of(avatars) != self._sent:
            raise AddonError("Nothing was discarded, since the avatars changed meanwhile. Try again.")
        warnings = [f"The library {name} holds original colours too, so do not hand it on." for name in other_libraries]
        old_names = [names.OldNames(avatar) for avatar in avatars]
        unmasked_shares = [originals.erased_share(avatar) for avatar in avatars]

        verdicts = HeldVerdicts()
        reshaping.discard_originals(avatars)
        for number, (avatar, old) in enumerate(zip(avatars, old_names)):
            if avatar.has_original():
                originals.discard_original_colours(avatar)
            neutral = names.NeutralAvatar(source=result.arrays[f"source{number}"], **result.info["avatars"][number])
            names.remove_names(avatar, old, neutral)
        names.remove_paths(old_names)
        verdicts.restore(lambda text: any(old.are_in(text) for old in old_names))
        blob_store.remove_unused()
        face_previews.forget()
        worker_life.end_worker()

        for avatar, old, share in zip(avatars, old_names, unmasked_shares):
            if share:
                warnings.append(
                    f"Where you erased its mask, {avatar.name} still holds the original: {share:.1%} of it."
                )
            warnings += [
                f"The path {path} still holds the old name. Change it." for path in names.paths_that_remain(old)
            ]
        for warning in dict.fromkeys(warnings):
            self.announce("WARNING", warning)
        self.announce("INFO", f"Your private key to the aliases is {result.info['key']}.")
        self.announce("WARNING", "Discarded. Save under a neutral name: earlier saves and .blend1 files still hold it.")


def _checked_avatars() -> tuple[list[Avatar], list[str]]:
    """The file's own avatars, and the libraries with original colours that it does not take those from."""
    avatars = original_colours.local_avatars()
    included_libraries, other_libraries = original_colours.libraries()
    if obstacle := originals.obstacle(avatars, included_libraries):
        raise AddonError(f"Nothing was discarded. {obstacle}")
    return avatars, other_libraries


def _state_of(avatars: list[Avatar]) -> list[tuple[tuple[int, ...], str]]:
    return [(avatar.key, avatar.fingerprint()) for avatar in avatars]


CLASSES = (DiscardOriginal,)
