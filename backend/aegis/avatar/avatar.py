"""An avatar: Gaussians at rest, and the rig and clips that move them."""

from dataclasses import dataclass, replace

from aegis.avatar.binding import Binding
from aegis.avatar.gaussians import ColourCoding, Gaussians
from aegis.avatar.mark import Mark
from aegis.avatar.rig import Clip, Pose, Rig
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Array


@dataclass(frozen=True)
class Rigging:
    rig: Rig
    binding: Binding
    clips: tuple[Clip, ...]  # the first is the default

    def with_gaussians(self, local: Gaussians, rows: Array | slice = slice(None)) -> "Rigging":
        """`local` takes the place of these rows."""
        return replace(self, binding=replace(self.binding, index=self.binding.index[rows], local=local))


@dataclass(frozen=True)
class Avatar:
    gaussians: Gaussians  # at rest
    colours: Array  # (N, 3) float32 base colours as the file stores them
    coding: ColourCoding
    rigging: Rigging | None = None
    mark: Mark | None = None  # of a masked file
    trim: Array | None = None  # (N,) the share of its opacity that each Gaussian has kept

    @property
    def is_bound_to_flame(self) -> bool:
        return self.rigging is not None and self.rigging.binding.kind == "triangle"

    def without_harmonics(self) -> "Avatar":
        rigging = self.rigging and self.rigging.with_gaussians(self.rigging.binding.local.without_harmonics())
        return replace(self, gaussians=self.gaussians.without_harmonics(), rigging=rigging)

    def with_trim(self, shares: Array) -> "Avatar":  # (N,)
        """Each Gaussian keeps this share of its opacity. Those with none are cut, but keep their rows."""
        rigging = self.rigging and self.rigging.with_gaussians(self.rigging.binding.local.faded(shares))
        trim = shares if self.trim is None else shares * self.trim
        return replace(self, gaussians=self.gaussians.faded(shares), rigging=rigging, trim=trim)

    def without_cut_rows(self) -> "Avatar":
        """As a file gets it."""
        return self if self.trim is None else self.subset(self.trim > 0)

    def subset(self, rows: Array) -> "Avatar":
        rigging = self.rigging and self.rigging.with_gaussians(self.rigging.binding.local.subset(rows), rows)
        trim = None if self.trim is None else self.trim[rows]
        gaussians = self.gaussians.subset(rows)
        return replace(self, gaussians=gaussians, colours=self.colours[rows], rigging=rigging, trim=trim)

    def posed(self, pose: Pose) -> Gaussians:
        if self.rigging is None:
            raise InputError(Code.NO_SUCH_POSE, "This avatar has no rig, so it cannot be posed.")
        return self.rigging.binding.apply(self.rigging.rig, pose).with_dc(self.gaussians.dc)

    def clip(self, name: str | None = None) -> Clip:
        clips = self.rigging.clips if self.rigging else ()
        if not clips:
            raise InputError(
                Code.NO_SUCH_POSE, "This avatar has no animation, so it has no frames or clips to choose from."
            )
        for clip in clips:
            if name in (None, clip.name):
                return clip
        raise InputError(
            Code.UNKNOWN_NAME,
            f"There is no clip {name!r}.",
            f"This avatar has: {', '.join(clip.name for clip in clips)}.",
        )

    def at_frame(self, frame: int | None, clip_name: str | None = None) -> Gaussians:
        """The Gaussians at a frame (from 0) of a clip, or at rest when neither is named."""
        if frame is None and clip_name is None:
            return self.gaussians
        clip, frame = self.clip(clip_name), frame or 0
        if not 0 <= frame < len(clip):
            raise InputError(
                Code.NO_SUCH_POSE, f"There is no frame {frame}: {clip.name!r} has frames 0 to {len(clip) - 1}."
            )
        return self.posed(clip.pose(frame))
