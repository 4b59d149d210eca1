"""The Check and Check Again buttons."""

from typing import Any

import bpy

from ..client.job import Request, Result
from ..scene.avatar import choices
from ..scene.avatar.avatar import Avatar
from ..scene.drawing import render_problems
from ..scene.shots import planning
from ..scene.verdicts.plan import Plan
from .verdict_job import VerdictJob


class Check(VerdictJob):
    @classmethod
    def why_disabled(cls, context: bpy.types.Context, avatar: Avatar) -> str:
        if not (choices.original_file(avatar) or choices.photo(avatar)):
            if not avatar.has_original():
                return "The original colours were discarded. Choose the Original File or the Owner's Photo"
            if avatar.already_masked and not avatar.is_masked():
                return "This avatar was already masked when it was imported. Choose its Original File"
        return cls.why_views_disabled(context)

    @classmethod
    def why_views_disabled(cls, context: bpy.types.Context) -> str:
        views = context.scene.aegis.views
        if views == "CAMERA" and context.scene.camera is None:
            return "The scene has no camera"
        if views == "FOOTAGE" and not context.scene.aegis.footage:
            return "Choose the rendered video, picture or folder"
        if views == "SELECTED" and not planning.selected_cameras(context):
            return "Shift-click the cameras to check"
        return ""

    def request(self, context: bpy.types.Context) -> Request:
        return self.check_request(context)

    def check_request(self, context: bpy.types.Context, **options: Any) -> Request:
        avatar = self.take_avatar(context)
        plan = self._plan(context, avatar)
        if plan and plan.scope == "frames" and plan.frames:
            self._warn_about_renders(context, avatar, plan)
        request = self.avatar_request(context, avatar, "verify", **options)
        return self.with_shots(context, request, plan) if plan else request

    def _plan(self, context: bpy.types.Context, avatar: Avatar) -> Plan | None:
        """The shots to check, or None for new angles."""
        if self.repeat >= 0:
            return self.repeated_plan(context, avatar)
        if context.scene.aegis.views == "STANDARD":
            return None
        return planning.from_settings(context)

    def _warn_about_renders(self, context: bpy.types.Context, avatar: Avatar, plan: Plan) -> None:
        unsaved = [image.name for image in bpy.data.images if image.is_dirty]
        if unsaved:
            self.report({"WARNING"}, f"The renders will lack the unsaved changes to {', '.join(unsaved)}.")
        for problem in render_problems.of_avatar(context.scene, avatar):
            self.announce("WARNING", problem)

    def finish(self, context: bpy.types.Context, result: Result) -> None:
        avatar = self.unchanged_avatar()
        self.report_verdicts(result)
        self.store_verdicts(context, avatar, result, self._sent_colours)


class Verify(Check):
    """Check whether face recognizers still match the masked avatar in the chosen views"""

    bl_idname = "aegis.verify"
    bl_label = "Check"


class VerifyAgain(Check):
    """Check the same views again, as the scene is now"""

    bl_idname = "aegis.verify_again"
    bl_label = "Check Again"

    @classmethod
    def why_views_disabled(cls, context: bpy.types.Context) -> str:
        return ""  # the verdict names its cameras, whatever is selected now


CLASSES = (Verify, VerifyAgain)
