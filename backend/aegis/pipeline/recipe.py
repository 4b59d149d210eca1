"""How a mask was made. A .blend keeps this, and sends it with every later job."""

from dataclasses import dataclass, field

from aegis.avatar.mark import Mark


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
        return Recipe(
            settings=earlier.settings | {"masked_again": masked_again},
            recognizers=_joined(earlier.recognizers, self.recognizers),
            shots=_joined(earlier.shots, self.shots),
            leaks=_joined(earlier.leaks, self.leaks),
            hashes=earlier.hashes | self.hashes,
            seed=self.seed,
        )

    @property
    def mark(self) -> Mark | None:
        if not self.recognizers:
            return None
        return Mark.made_on({name: self.hashes.get(name, "") for name in self.recognizers})


def _joined(first: list[str], second: list[str]) -> list[str]:
    return list(dict.fromkeys(first + second))
