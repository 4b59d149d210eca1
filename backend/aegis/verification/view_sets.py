"""The sets of views that a check can cover, as pairs of unmasked and masked pictures."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np

from aegis.avatar.extras import Extra
from aegis.avatar.mask import Mask
from aegis.core.settings import ViewSettings
from aegis.core.types import Array
from aegis.recognition.detection.detectors import Face
from aegis.render.raster import WHITE, render_image
from aegis.verification.movement import Movement
from aegis.views.sampling import STANDARD_ANGLE, WIDE_ANGLE, RandomStream, Subject, View

MIN_JUDGED = 20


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
    searched: bool = False  # found around another view that came near a threshold
    timecode: str | None = None

    @property
    def in_words(self) -> str:
        return f"{self.label} ({self.timecode})" if self.timecode else self.label

    @classmethod
    def by_angles(cls, yaw: float, pitch: float, frame: int | None = None) -> "ViewLabel":
        label = f"yaw {yaw:+.2f}, pitch {pitch:+.2f}" + ("" if frame is None else f", frame {frame}")
        return cls(label, frame, yaw=yaw, pitch=pitch)


@dataclass(frozen=True)
class PicturePair:
    label: ViewLabel
    unmasked: Array | None  # (H, W, 3) uint8; without it the view can show a leak, but cannot be judged
    masked: Array
    view: View | None = None  # where it was rendered here
    projected: Face | None = None  # where the avatar's landmarks are known to be
    avatar_alone: bool = False  # so no other face is searched for
    from_user: bool = False  # so the two pictures may not belong together
    is_interlaced: bool = False  # as its file says
    is_sideways: bool = False  # its fields are columns
    uncoloured: Array | None = None  # the reshaped head in its original colours

    @classmethod
    def render(
        cls, label: ViewLabel, view: View, mask: Mask, has_unmasked: bool = True, background: float = WHITE
    ) -> "PicturePair":
        unmasked, uncoloured, masked = view.render_stages(mask, background)
        pair = cls(label, unmasked if has_unmasked else None, masked, view, avatar_alone=True)
        return replace(pair, uncoloured=uncoloured) if mask.reshaping else pair


@dataclass(frozen=True)
class Neighbours:
    """Makes views near a given one, for a check whose views stand for all that an attacker could render."""

    subject: Subject
    mask: Mask
    angle: float  # the most yaw and pitch
    random: np.random.Generator
    most_trials: int

    @classmethod
    def within(cls, angle: float, subject: Subject, mask: Mask, settings: ViewSettings) -> "Neighbours":
        return cls(subject, mask, angle, RandomStream.SEARCH.random(settings.seed), settings.sizes.search_trials)

    def near(self, view: View, step: float) -> Callable[[], View]:
        return self.subject.near(view, step, self.angle, self.random)

    def render_masked(self, view: View) -> Array:
        return render_image(view.reshaped(self.mask.reshaping).gaussians.with_dc(self.mask.dc), view.camera)

    def pair(self, view: View) -> PicturePair:
        label = ViewLabel.by_angles(view.yaw, view.pitch, view.frame)
        return PicturePair.render(replace(label, searched=True), view, self.mask)


@dataclass(frozen=True)
class ViewSet:
    scope: Scope
    pairs: Iterable[PicturePair]  # rendered or read one at a time
    count: int | None  # None takes views until every recognizer has judged the scope's minimum
    stage: str = "Verifying"
    neighbours: Neighbours | None = None
    extras: Sequence[Extra] = ()  # what is delivered with the views' subject
    movement: Movement | None = None
    left_out: Sequence[str] = ()  # phrases for what these pictures lack of those that are delivered
    drawn_from: object = None  # all that decides the pictures, if that is known; a report may then reuse their check
    # The avatar's standard views, if these are others. They tell whether its owner is the least alike.
    standard: "ViewSet | None" = None
    without_harmonics: "ViewSet | None" = None  # the same views as many viewers draw them, if that makes a difference
    # For frames: the unmasked avatar, if it is known, and its mask, if that must stand in for unmasked pictures.
    subject: Subject | None = None
    mask: Mask | None = None

    def with_extras(self, further: Sequence[Extra]) -> "ViewSet":
        return replace(self, extras=[*self.extras, *further])


def views_to_check(subject: Subject, settings: ViewSettings) -> Iterator[View]:
    """The frontal view, then random angles and expressions that no mask is made on."""
    views = chain([subject.frontal()], subject.views(RandomStream.CHECK.random(settings.seed)))
    return islice(views, settings.sizes.check_views)


def standard_views(subject: Subject, mask: Mask, settings: ViewSettings) -> ViewSet:
    plain = _without_harmonics(subject)
    return ViewSet(
        STANDARD,
        rendered_pairs(views_to_check(subject, settings), mask),
        count=None,
        neighbours=Neighbours.within(STANDARD_ANGLE, subject, mask, settings),
        movement=Movement.of(mask, subject.head),
        drawn_from=(subject, mask, settings.seed, settings.sizes),
        without_harmonics=standard_views(plain, mask, settings) if plain else None,
    )


def orbit_views(subject: Subject, mask: Mask, settings: ViewSettings, has_unmasked: bool = True) -> ViewSet:
    plain = _without_harmonics(subject)
    views = subject.orbit(subject.avatar.gaussians)
    return ViewSet(
        ORBIT,
        rendered_pairs(views, mask, has_unmasked),
        len(views),
        neighbours=Neighbours.within(WIDE_ANGLE, subject, mask, settings) if has_unmasked else None,
        movement=Movement.of(mask, subject.head),
        drawn_from=(subject, mask, settings.seed, settings.sizes, has_unmasked),
        standard=standard_views(subject, mask, settings) if has_unmasked else None,
        without_harmonics=orbit_views(plain, mask, settings, has_unmasked) if plain else None,
    )


def _without_harmonics(subject: Subject) -> Subject | None:
    return subject.without_harmonics() if subject.avatar.gaussians.has_harmonics else None


def rendered_pairs(views: Iterable[View], mask: Mask, has_unmasked: bool = True) -> Iterator[PicturePair]:
    return (PicturePair.render(ViewLabel.by_angles(view.yaw, view.pitch), view, mask, has_unmasked) for view in views)
