"""What is known of how a mask was made. It decides the waiver and the advice, and no measurement."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from aegis.avatar.mark import Mark
from aegis.core.presets import DEFAULT_METHOD
from aegis.core.settings import DEFAULT_TRIES, CheckSettings, MaskSettings


@dataclass(frozen=True)
class Tried:
    """The settings that a mask was made with."""

    method: str = DEFAULT_METHOD
    preset: str | None = None
    epsilon: float | None = None
    steps: int | None = None
    reshape: float = 0.0
    seed: int = 0
    has_regions: bool = False
    has_chosen_face: bool = False
    most_tries: int = DEFAULT_TRIES
    # Only in Blender:
    is_painted: bool = False  # it kept to a painted area
    is_retouched: bool = False

    @classmethod
    def described_by(cls, settings: Mapping[str, Any], seed: int) -> "Tried":
        """From what `describe_mask` gives, with the keys that a recipe adds."""
        return cls(
            method=settings["method"],
            preset=settings.get("preset"),
            epsilon=settings.get("epsilon"),
            steps=settings.get("steps"),
            reshape=float(settings.get("reshape", 0)),
            seed=seed,
            has_regions=settings.get("regions", "all") != "all",
            has_chosen_face="chosen_stand_in" in settings,
            most_tries=settings.get("most_tries", DEFAULT_TRIES),
            is_painted="painted" in settings,
            is_retouched="retouched" in settings,
        )


@dataclass(frozen=True)
class Tries:
    """How the mask that was just made came about."""

    taken: int
    stand_in: int | None  # the number of the one that it was made from, if any


@dataclass(frozen=True)
class Origin:
    allows_least_alike: bool = False
    is_older_mask: bool = False  # of a release that did not keep the owner from being the least alike
    tried: Tried | None = None  # None where that is unknown
    held_out: tuple[str, ...] = ()  # the recognizers that the user names as such

    @classmethod
    def of_new_mask(cls, settings: MaskSettings) -> "Origin":
        tried = Tried.described_by(settings.describe_mask() | {"most_tries": settings.tries}, settings.seed)
        return cls(settings.waives_least_alike, tried=tried, held_out=tuple(settings.held_out))

    @classmethod
    def of_existing_mask(cls, settings: CheckSettings, mark: Mark | None, tried: Tried | None = None) -> "Origin":
        return cls(
            allows_least_alike=settings.allow_least_alike or bool(mark and mark.allows_least_alike),
            is_older_mask=bool(mark and mark.is_of_older_release),
            tried=tried,
            held_out=tuple(settings.held_out),
        )
