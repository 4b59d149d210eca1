"""A step that may turn a failure into a pass, as fields and as words."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from aegis.core.errors import FixPart


@dataclass(frozen=True)
class Step:
    name: str  # in the verdict's JSON
    label: str  # of the panel's button
    words: tuple[FixPart, ...]
    options: Mapping[str, object] = field(default_factory=dict)  # to set for the next mask; None is the default

    def to_json(self) -> dict[str, object]:
        return {"name": self.name, "label": self.label, "options": dict(self.options)}
