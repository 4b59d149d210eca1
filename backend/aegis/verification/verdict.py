"""The result that the API, the command, Blender and batches all get."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from aegis.core.errors import Message

Status = Literal["protected", "not_protected", "no_verdict"]


class Verdict:
    """Whether face recognizers still match the owner. It holds no pictures and no embeddings."""

    def __init__(self, document: Mapping[str, Any], figures: Sequence[str], explanation: Message) -> None:
        self._document = document
        self._figures = tuple(figures)
        self._explanation = explanation

    @property
    def status(self) -> Status:
        return self._document["status"]

    @property
    def protected(self) -> bool:
        return self.status == "protected"

    @property
    def sentence(self) -> str:
        """The status with its reason, or with the recognizers that it holds against."""
        return self._document["verdict"]

    @property
    def figures(self) -> tuple[str, ...]:
        """The counts and similarities, as the command prints them."""
        return self._figures

    @property
    def warnings(self) -> tuple[str, ...]:
        """What bears on the verdict without deciding it."""
        return tuple(self._document["warnings"])

    @property
    def shortfall(self) -> float:
        """How far it is from a pass, in similarity. It is 0 or less if no recognizer stands in the way."""
        return self._document["shortfall"]

    @property
    def tries(self) -> int:
        """How many masks were made for it. It is 0 where a mask was only verified."""
        return self._document.get("tries", 0)

    @property
    def stand_in(self) -> int | None:
        """The number of the stand-in that the mask was just made from, if any."""
        return self._document.get("stand_in")

    @property
    def output(self) -> Path | None:
        """Where the mask was just written. Without a pass, that is not the name that was asked for."""
        return Path(self._document["output"]) if "output" in self._document else None

    def to_json(self) -> dict[str, Any]:
        """What the command prints with --json."""
        return copy.deepcopy(dict(self._document))

    def _with_keys(self, **keys: object) -> "Verdict":
        return Verdict({**self._document, **keys}, self._figures, self._explanation)

    def __bool__(self) -> bool:
        # An object is true by default, so `if aegis.verify(...)` would pass every leak.
        return self.protected

    def __str__(self) -> str:
        return self.sentence

    def __repr__(self) -> str:
        return f"<Verdict {self.status}: {self.sentence}>"
