"""The frames and cameras that a check covers. A verdict stores them, so that the check can be repeated."""

from dataclasses import dataclass, replace
from pathlib import Path

import bpy


@dataclass(frozen=True)
class Plan:
    scope: str  # "orbit", "cameras" or "frames", which are rendered
    frames: list[int]  # none for an edit, which is checked without the scene
    cameras: list[str | None]  # None is the scene's camera at each frame, which markers may switch
    step: int = 0  # through the scene's range; 0 for one chosen frame
    samples: int = 0  # the most to render with; 0 for the scene's own
    footage: str = ""  # a file or folder that holds the masked frames already

    @classmethod
    def of_range(cls, scene: bpy.types.Scene, scope: str, cameras: list[str | None], step: int) -> "Plan":
        """A plan for the scene's whole frame range."""
        return cls(scope, frame_range(scene, step), cameras, step)

    @property
    def whole_range(self) -> bool:
        return self.step > 0

    @property
    def footage_path(self) -> str:
        return str(Path(bpy.path.abspath(self.footage)).absolute())

    def renewed(self, scene: bpy.types.Scene) -> "Plan":
        """The same check, of the scene's present range."""
        return replace(self, frames=frame_range(scene, self.step)) if self.whole_range else self

    def as_edit(self) -> "Plan":
        """The check of its footage without the scene."""
        return Plan("frames", [], [], footage=self.footage)

    def for_frame_count(self, count: int, scene: bpy.types.Scene) -> "Plan":
        """The check of footage that has so many of the scene's frames: all, the present one, or none."""
        if count == len(self.frames):
            return self
        return replace(self, frames=[scene.frame_current], step=0) if count else self.as_edit()

    def in_words(self) -> str:
        footage_name = Path(bpy.path.abspath(self.footage)).name
        if not self.frames:
            return footage_name
        camera_names = ", ".join(camera or "Active camera" for camera in self.cameras)
        words = footage_name if self.footage else camera_names or "Orbit"
        first, last = self.frames[0], self.frames[-1]
        words += f", frame {first}" if first == last else f", frames {first} to {last}"
        if self.step > 1:
            words += f" in steps of {self.step}"
        if self.samples and not self.footage:
            words += f", at {self.samples} samples"
        return words

    def for_masking(self) -> "Plan":
        """The same shots as the backend draws them, since Blender cannot render colours that do not exist yet."""
        if not self.frames:
            return Plan.of_range(bpy.context.scene, "cameras", [None], step=1)
        if self.scope == "frames":
            return replace(self, scope="cameras", samples=0, footage="")
        return self


def frame_range(scene: bpy.types.Scene, step: int) -> list[int]:
    return list(range(scene.frame_start, scene.frame_end + 1, step))
