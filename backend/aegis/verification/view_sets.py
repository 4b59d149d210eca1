"""The sets of views that a check can cover, as pairs of unmasked and masked pictures."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

from aegis.avatar.mask import Mask
from aegis.common import Array
from aegis.errors import InputError
from aegis.files.footage import Footage
from aegis.views.sampling import RandomStream, Subject, View

MIN_JUDGED = 20
MAX_VIEWS = 100


@dataclass(frozen=True)
class Scope:
    """A kind of check."""

    name: str
    min_judged: int = 0  # views that every recognizer must judge; with 0, one that judges none is left out


STANDARD = Scope("standard", MIN_JUDGED)
ORBIT = Scope("orbit")
CAMERAS = Scope("cameras")
FRAMES = Scope("frames")


@dataclass(frozen=True)
class ViewLabel:
    """Identifies a view to the user."""

    label: str
    frame: int | None = None
    camera: str | None = None
    yaw: float | None = None  # radians from the head's front
    pitch: float | None = None
    optimised: bool = False  # the mask was made on this very view

    @classmethod
    def by_angles(cls, yaw: float, pitch: float, frame: int | None = None) -> "ViewLabel":
        label = f"yaw {yaw:+.2f}, pitch {pitch:+.2f}" + ("" if frame is None else f", frame {frame}")
        return cls(label, frame, yaw=yaw, pitch=pitch)


@dataclass(frozen=True)
class PicturePair:
    label: ViewLabel
    unmasked: Array | None  # (H, W, 3) uint8; without it the view can show a leak, but cannot be judged
    masked: Array

    @classmethod
    def render(cls, label: ViewLabel, view: View, mask: Mask, has_unmasked: bool = True) -> "PicturePair":
        unmasked, masked = view.render_pair(mask)
        return cls(label, unmasked if has_unmasked else None, masked)

    def degraded(self, degrade: Callable[[Array], Array]) -> "PicturePair":
        return PicturePair(self.label, None if self.unmasked is None else degrade(self.unmasked), degrade(self.masked))


@dataclass(frozen=True)
class ViewSet:
    scope: Scope
    pairs: Iterable[PicturePair]  # rendered or read one at a time
    count: int | None  # None takes views until every recognizer has judged the scope's minimum
    stage: str = "Verifying"


def standard_views(subject: Subject, mask: Mask, seed: int) -> ViewSet:
    """The frontal view, then random angles and expressions that no mask is made on."""
    views = islice(chain([subject.frontal()], subject.views(RandomStream.CHECK.random(seed))), MAX_VIEWS)
    return ViewSet(STANDARD, rendered_pairs(views, mask), count=None)


def orbit_views(subject: Subject, mask: Mask, has_unmasked: bool = True) -> ViewSet:
    views = subject.orbit(subject.avatar.gaussians)
    return ViewSet(ORBIT, rendered_pairs(views, mask, has_unmasked), len(views))


def rendered_pairs(views: Iterable[View], mask: Mask, has_unmasked: bool = True) -> Iterator[PicturePair]:
    return (PicturePair.render(ViewLabel.by_angles(view.yaw, view.pitch), view, mask, has_unmasked) for view in views)


def footage_views(masked: Footage, unmasked: Footage | None) -> ViewSet:
    if unmasked and unmasked.count != masked.count:
        cause = f"There are {masked.count} masked frames and {unmasked.count} unmasked ones."
        raise InputError(cause, "Render the same frames twice.")
    return ViewSet(FRAMES, _footage_pairs(masked, unmasked), masked.count)


def _footage_pairs(masked: Footage, unmasked: Footage | None) -> Iterator[PicturePair]:
    originals = iter(unmasked or ())
    for frame in masked:
        original = next(originals, None)
        if original and original.image.shape != frame.image.shape:
            raise InputError(
                f"The masked {frame.name} and its unmasked counterpart differ in size.", "Render both alike."
            )
        yield PicturePair(ViewLabel(frame.name, frame.number), original.image if original else None, frame.image)
