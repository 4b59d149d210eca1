"""How a mask was made. A .blend keeps this, and sends it with every later job."""

from dataclasses import dataclass, field, replace
from typing import cast

from aegis import __version__
from aegis.avatar.mark import Mark
from aegis.core.settings import DEFAULT_TRIES, MaskSettings, implies_least_alike
from aegis.verification.origin import Tried


def describe(settings: MaskSettings, is_painted: bool) -> dict[str, object]:
    """A new recipe's settings. What 0.4.0 adds goes here, since 0.3.0 refuses a recipe with further fields."""
    described = settings.describe_mask() | {"aegis": __version__}
    if settings.tries != DEFAULT_TRIES:
        described["most_tries"] = settings.tries
    if is_painted:
        described["painted"] = "yes"
    if settings.waives_least_alike:
        described["allow_least_alike"] = "yes"
    return described


@dataclass(frozen=True)
class Recipe:
    settings: dict[str, object] = field(default_factory=dict)  # as a report lists them
    recognizers: list[str] = field(default_factory=list)
    shots: list[str] = field(default_factory=list)  # the labels of the user's views that it was made on
    leaks: list[str] = field(default_factory=list)  # those of them that had leaked
    hashes: dict[str, str] = field(default_factory=dict)  # of the recognizers; a .blend of 0.2.0 has none
    seed: int | None = None  # likewise

    def added_to(self, earlier: "Recipe") -> "Recipe":
        """The recipe of a mask that keeps part of an earlier one."""
        masked_again = ", ".join(f"{name} {value}" for name, value in self.settings.items())
        waiver = {"allow_least_alike": "yes"} if self.allows_least_alike else {}
        return Recipe(
            settings=earlier.settings | waiver | {"masked_again": masked_again},
            recognizers=_joined(earlier.recognizers, self.recognizers),
            shots=_joined(earlier.shots, self.shots),
            leaks=_joined(earlier.leaks, self.leaks),
            hashes=earlier.hashes | self.hashes,
            seed=self.seed,
        )

    def with_shots(self, shots: list[str], leaks: list[str]) -> "Recipe":
        return replace(self, shots=_joined(self.shots, shots), leaks=_joined(self.leaks, leaks))

    def with_tries(self, stand_in: int, tries: int, highest_tried: int) -> "Recipe":
        return replace(
            self,
            settings=self.settings | {"stand_in": stand_in, "tries": tries, "highest_stand_in_tried": highest_tried},
        )

    @property
    def stand_in(self) -> int | None:
        """The number of the one that the mask was made from, if any."""
        return cast(int | None, self.settings.get("stand_in"))

    @property
    def highest_stand_in_tried(self) -> int:
        """For this mask and those before it. A face that the artist chose does not count."""
        return cast(int, self.settings.get("highest_stand_in_tried", 0))

    def has_stand_ins_of(self, settings: MaskSettings) -> bool:
        """Whether a number means the same face under these settings."""
        return self.seed == settings.seed and self.settings.get("preset") == settings.chosen_preset.name

    @property
    def is_retouched(self) -> bool:
        return "retouched" in self.settings

    @property
    def allows_least_alike(self) -> bool:
        settings = self.settings
        return "allow_least_alike" in settings or implies_least_alike(settings.get("method"), settings.get("preset"))

    @property
    def tried(self) -> Tried | None:
        return Tried.described_by(self.settings, self.seed or 0) if "method" in self.settings else None

    @property
    def mark(self) -> Mark | None:
        if not self.recognizers:
            return None
        mark = Mark.made_on({name: self.hashes.get(name, "") for name in self.recognizers})
        release = self.settings.get("aegis") or ("0.3.0" if self.hashes else "0.2.0")  # those did not name themselves
        return replace(mark, aegis=str(release), allows_least_alike=self.allows_least_alike)


def _joined(first: list[str], second: list[str]) -> list[str]:
    return list(dict.fromkeys(first + second))
