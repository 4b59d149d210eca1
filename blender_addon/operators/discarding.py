"""The Discard Original operator, which makes a .blend safe to hand on."""

from typing import Any

import bpy

from ..client.job import Request, Result
from ..client.steps import Steps
from ..errors import AddonError
from ..scene.avatar import crop, original_colours, reshaping
from ..scene.avatar.avatar import ALIAS, Avatar
from ..scene.data import blob_store
from ..scene.discarding import names, originals, trimming
from ..scene.discarding.verdicts import HeldVerdicts
from ..scene.drawing import face_previews
from . import worker_life
from .avatar_inputs import OtherAvatars
from .jobs import JobOperator


class DiscardOriginal(JobOperator):
    """Remove the unmasked face and the names of every avatar here, so that you can hand the .blend on. Needs a pass"""

    bl_idname = "aegis.discard_original"
    bl_label = "Discard Original"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        if not super().poll(context):
            return False
        cls.poll_message_set("This file has no avatar of its own")
        is_packed = any(library.packed_file for library in bpy.data.libraries)
        has_colours = any(block.users for block in original_colours.datablocks(bpy.data))
        return is_packed or has_colours or bool(original_colours.local_avatars())

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        self.in_background = True
        message = "Avatars get aliases, and lose their versions, retouching and cropped parts for good."
        return context.window_manager.invoke_confirm(self, event, message=message, confirm_text="Discard")

    def request(self, context: bpy.types.Context) -> Request:
        avatars, _ = _checked_avatars()
        self._sent = _state_of(avatars)
        entries = [
            {"alias": avatar.mesh.get(ALIAS), "name": avatar.root.name, "files": avatar.file["inputs"]}
            for avatar in avatars
        ]
        arrays: dict[str, Any] = {}
        for number, avatar in enumerate(avatars):
            own = {"source": avatar.source(), **crop.trim_arrays(avatar)}
            arrays |= {f"{name}{number}": values for name, values in own.items()}
        return Request("remove_names", {"avatars": entries}, arrays)

    def fetch_result(self, request: Request) -> Steps[Result]:
        """A consenting avatar stays as it is, so it must not be a copy of a protected one."""
        consenting = original_colours.consenting_avatars()
        if consenting:
            compared = OtherAvatars()
            for avatar in (*consenting, *original_colours.avatars_to_protect()):
                compared.add(bpy.context, avatar, avatar.name, is_posed=False)
            result = yield from self.run_job(Request("consent", {"others": compared.entries}, compared.arrays))
            if result.info["owners"]:
                raise AddonError(
                    f"Nothing was discarded. {', '.join(result.info['owners'])} is marked as consenting, but shows "
                    "the owner of a protected avatar. Protect or delete it."
                )
        return (yield from self.run_job(request))

    def finish(self, context: bpy.types.Context, result: Result) -> None:
        avatars, other_libraries = _checked_avatars()
        if _state_of(avatars) != self._sent:
            raise AddonError("Nothing was discarded, since the avatars changed meanwhile. Try again.")
        warnings = [f"The library {name} holds original colours too, so do not hand it on." for name in other_libraries]
        neutrals = [
            names.NeutralAvatar(source=result.arrays[f"source{number}"], **entry)
            for number, entry in enumerate(result.info["avatars"])
        ]
        old_names = [names.old_names_of(avatar, neutral) for avatar, neutral in zip(avatars, neutrals)]
        for avatar, neutral in zip(avatars, neutrals):
            if share := originals.erased_share(avatar):
                warnings.append(
                    f"Where you erased its mask, {neutral.alias} still holds the original: {share:.1%} of it."
                )

        verdicts = HeldVerdicts()
        reshaping.discard_originals(avatars)
        for number, (avatar, neutral) in enumerate(zip(avatars, neutrals)):
            if avatar.has_original():
                originals.discard_original_colours(avatar)
            is_kept = result.arrays.get(f"is_kept{number}")
            if is_kept is not None and all(earlier.mesh != avatar.mesh for earlier in avatars[:number]):
                trimming.make_final(avatar, is_kept, result.arrays[f"opacities{number}"])
            names.rename_parts(avatar, neutral)
        names.replace_names([(old, neutral.alias) for old, neutral in zip(old_names, neutrals)])
        verdicts.restore(lambda text: any(old.may_be_in(text) for old in old_names))
        blob_store.remove_unused()
        bpy.data.orphans_purge(do_linked_ids=False, do_recursive=True)  # a deleted avatar's rig would be saved
        face_previews.forget()
        worker_life.end_worker()

        warnings += names.remarks_on_what_is_left(original_colours.avatars_to_protect(), old_names)
        for avatar in original_colours.consenting_avatars():
            warnings.append(f"{avatar.name} is marked as consenting, so it keeps its face and its name.")
        for warning in warnings:
            self.announce("WARNING", warning)
        self.announce("INFO", f"Your private key to the aliases is {result.info['key']}.")
        self.announce("WARNING", "Discarded. Save under a neutral name: earlier saves still hold the original.")


def _checked_avatars() -> tuple[list[Avatar], list[str]]:
    """The avatars to protect, and the libraries with original colours that it does not take those from."""
    avatars = original_colours.avatars_to_protect()
    included_libraries, other_libraries = original_colours.libraries()
    if obstacle := originals.obstacle(avatars, included_libraries):
        raise AddonError(f"Nothing was discarded. {obstacle}")
    return avatars, other_libraries


def _state_of(avatars: list[Avatar]) -> list[tuple[tuple[int, ...], str]]:
    every = (*avatars, *original_colours.consenting_avatars())
    return [(avatar.key, avatar.fingerprint() + crop.fingerprint(avatar)) for avatar in every]


CLASSES = (DiscardOriginal,)
