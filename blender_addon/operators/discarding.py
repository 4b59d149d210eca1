"""The Discard Original operator, which makes a .blend safe to hand on."""

import bpy

from ..messages import report_error
from ..scene import discarding
from ..scene.avatar import original_colours, reshaping
from ..scene.data import blob_store
from ..scene.drawing import face_previews
from ..scene.verdicts import staleness
from . import jobs, worker_life


class DiscardOriginal(bpy.types.Operator):
    """Remove the unmasked colours, shape and kept versions of every avatar here, so that you can hand the .blend on"""

    bl_idname = "aegis.discard_original"
    bl_label = "Discard Original"
    bl_options = {"UNDO"}

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        if jobs.running():
            cls.poll_message_set("Another AEGIS job is running")
            return False
        cls.poll_message_set("No avatar in this file has its original colours")
        is_packed = any(library.packed_file for library in bpy.data.libraries)
        return is_packed or any(block.users for block in original_colours.datablocks(bpy.data))

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        message = "Kept versions and retouching go too. To mask again, you will have to import the avatar anew."
        return context.window_manager.invoke_confirm(self, event, message=message, confirm_text="Discard")

    def execute(self, context: bpy.types.Context) -> set[str]:
        avatars = original_colours.local_avatars()
        included_libraries, other_libraries = original_colours.libraries()
        obstacle = discarding.obstacle(avatars, included_libraries)
        if obstacle:
            report_error(self, f"Nothing was discarded. {obstacle}")
            return {"CANCELLED"}
        for name in other_libraries:
            self.report({"WARNING"}, f"The library {name} holds original colours too, so do not hand it on as it is.")
        reshaping.discard_originals(avatars)
        for avatar in avatars:
            discarding.discard_original_colours(avatar)
            verdict = staleness.leading_verdict(avatar)
            if verdict is None or verdict.status != "protected":
                self.report({"WARNING"}, f"The masked colours of {avatar.root.name} are not shown to be protected.")
        blob_store.remove_unused()
        face_previews.forget()
        worker_life.end_worker()
        self.report({"WARNING"}, "Discarded. Save under a new name: earlier saves and .blend1 files still hold them.")
        return {"FINISHED"}


CLASSES = (DiscardOriginal,)
