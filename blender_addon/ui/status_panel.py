"""The top of the tab: Import, the scene's avatars, the running job, its errors and the verdict.

Each part has a greatest height, so that all of them stay in sight whatever is open below.
"""

import bpy

from ..messages import paragraph, read_all_button
from ..operators import jobs
from ..scene.avatar.avatar import Avatar
from . import avatar_list, readiness, status_watch
from .avatar_list import Listing
from .panels import SidebarPanel, main_button
from .verdict import draw_verdict

_NOTICE_LINES = 6
_MOST_NOTICES = 2
_URGENCY = ("ERROR", "WARNING", "INFO")


class StatusPanel(SidebarPanel):
    bl_idname = "AEGIS_PT_status"
    bl_label = "Status"
    # Blender keeps a panel without a header at the top, and it cannot be closed.
    bl_options = {"HIDE_HEADER"}

    def draw(self, context: bpy.types.Context) -> None:
        layout = self.layout.box()  # without a header, it has no background either
        avatar = Avatar.active(context)
        listing = Listing.read(context)
        status_watch.start(context.window, listing)

        readiness.draw_missing(layout, context, avatar)
        main_button(layout, "aegis.import_avatar", "IMPORT", readiness.has_backend())
        if listing.rows:
            avatar_list.draw(layout.box(), listing)
        _draw_progress(layout)
        _draw_notices(layout, context)
        if avatar and listing.active_status:
            draw_verdict(layout.box(), context, avatar, listing.active_status)
        elif listing.count:
            paragraph(layout, context, "Click an avatar in the list.")
        elif readiness.has_backend() and not jobs.running():
            paragraph(layout, context, "Import an avatar, press Protect, and then Deliver.")


def _draw_progress(layout: bpy.types.UILayout) -> None:
    if job := jobs.running():
        row = layout.row(align=True)
        row.scale_y = 1.2
        # An empty bar makes Blender 4.3 lose the sidebar's tabs.
        row.progress(factor=max(job.step.fraction, 0.03), text=job.step.stage)
        row.operator("aegis.cancel", text="", icon="X")


def _draw_notices(layout: bpy.types.UILayout, context: bpy.types.Context) -> None:
    """What the last job had to say. The most urgent comes first, so that it is not what is cut off."""
    if not jobs.notices:
        return
    notices = sorted(jobs.notices, key=lambda notice: _URGENCY.index(notice[0]))
    has_failed = notices[0][0] == "ERROR"
    box = layout.box()
    row = box.row()
    row.label(
        text="The last job failed" if has_failed else "From the last job", icon="CANCEL" if has_failed else "INFO"
    )
    row.operator("aegis.dismiss", text="", icon="X", emboss=False)
    shown = notices[:_MOST_NOTICES]
    is_cut = len(shown) < len(notices)
    for level, text in shown:
        is_cut |= paragraph(box, context, text, alert=level != "INFO", most_lines=_NOTICE_LINES // len(shown))
    if is_cut:
        read_all_button(box, [text for _, text in notices])


CLASSES = (StatusPanel,)
