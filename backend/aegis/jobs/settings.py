"""What a user may choose, checked before any work starts."""

import math
from dataclasses import dataclass
from pathlib import Path

from aegis.avatar.region_names import REGION_NAMES
from aegis.errors import InputError
from aegis.presets import METHODS, PGD_EPSILON, PRESETS, STEPS

DEVICES = ("auto", "cpu", "cuda", "cuda-sparse", "mps")

Direction = tuple[float, float, float]


@dataclass(frozen=True)
class CheckSettings:
    models: Path | None = None
    recognizers: tuple[str, ...] = ()  # optimised on; by default, those of the model list
    held_out: tuple[str, ...] = ()  # besides those of the model list
    references: tuple[Path, ...] = ()
    seed: int = 0
    offline: bool = False
    # In the file's axes, of any length. By default the face is sought from every side and each way up.
    front: Direction | None = None  # from the face towards the viewer
    up: Direction | None = None

    def __post_init__(self) -> None:
        for name, direction in (("front", self.front), ("up", self.up)):
            if direction is not None and not (len(direction) == 3 and 0 < math.hypot(*direction) < math.inf):
                raise InputError(f"The {name} direction must be three numbers, not all 0, and is {direction}.")
        if self.front and self.up:
            along = sum(a * b for a, b in zip(self.front, self.up)) / math.hypot(*self.front) / math.hypot(*self.up)
            if abs(along) > 0.99:
                raise InputError("The front and up directions lie on one line. Up is towards the top of the head.")
        if self.seed < 0:
            raise InputError(f"The seed must be 0 or more, not {self.seed}.")
        if both := set(self.recognizers) & set(self.held_out):
            raise InputError(f"{min(both)} cannot be both optimised on and held out.")

    def described(self) -> dict[str, object]:
        """For a report, so without paths."""
        named = {"front": self.front, "up": self.up}
        axes = {name: ", ".join(f"{part:.3g}" for part in direction) for name, direction in named.items() if direction}
        return {"seed": self.seed, "reference_photos": len(self.references), **axes}


@dataclass(frozen=True)
class MaskSettings:
    method: str = "perceptual"
    preset: str = "balanced"
    epsilon: float | None = None
    steps: int | None = None
    regions: tuple[str, ...] = ()
    device: str = "auto"

    def __post_init__(self) -> None:
        choices = [("method", self.method, METHODS), ("preset", self.preset, PRESETS), ("device", self.device, DEVICES)]
        for kind, name, known in choices + [("region", region, REGION_NAMES) for region in self.regions]:
            if name not in known:
                raise InputError(f"There is no {kind} {name!r}. Choose from: {', '.join(known)}.")
        if self.epsilon is not None and not 0 <= self.epsilon < math.inf:
            raise InputError(f"Epsilon must be 0 or more, not {self.epsilon}. 0.1 allows 7 of 255 colour levels.")
        if self.steps is not None and self.steps < 1:
            raise InputError(f"Masking needs at least 1 step, not {self.steps}.")

    @property
    def has_presets(self) -> bool:
        return self.method not in STEPS

    @property
    def chosen_epsilon(self) -> float:
        if self.epsilon is not None:
            return self.epsilon
        return PRESETS[self.preset].epsilon if self.has_presets else PGD_EPSILON

    @property
    def chosen_steps(self) -> int:
        return self.steps or STEPS.get(self.method, PRESETS[self.preset].steps)

    def described(self) -> dict[str, object]:
        preset = {"preset": self.preset} if self.has_presets else {}
        limits = {"epsilon": self.chosen_epsilon, "steps": self.chosen_steps}
        return {"method": self.method, **preset, **limits, "regions": ", ".join(self.regions) or "all"}
