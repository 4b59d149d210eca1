"""The other avatars in a scene, and the check of a consenting one."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from aegis.core.errors import InputError
from aegis.core.types import Progress
from aegis.pipeline.scene.consent import shows_a_protected_owner
from aegis.pipeline.scene.edited_avatar import EditedAvatar
from aegis.pipeline.scene.shots import Shots
from aegis.verification.check import OtherAvatar


@dataclass(frozen=True)
class SceneAvatar:
    """Another avatar that the scene renders. It is opened only if it must be checked."""

    name: str
    is_masked: bool
    is_consenting: bool = False
    open: Callable[[], EditedAvatar] | None = None
    read_shots: Callable[[], Shots] | None = None  # Blender sends none for a consenting one, or for an edit
    problem: str = ""  # why Blender cannot send it, so that it may be in any view

    def outcome(self, seen_in: Collection[str]) -> OtherAvatar:
        """Before any check."""
        return OtherAvatar(self.name, self.is_masked, seen_in, problem=self.problem, is_consenting=self.is_consenting)


def check_consent(
    other: SceneAvatar, checked: EditedAvatar, others: Sequence[SceneAvatar], progress: Progress
) -> OtherAvatar:
    """Compares a consenting avatar with the checked one's owner, and with those of the masked `others`."""
    outcome = other.outcome(())
    if other.open is None:
        return outcome
    try:
        is_owner = shows_a_protected_owner(other.open(), [checked, *_masked_among(others)], progress)
    except InputError as error:
        return replace(outcome, problem=error.cause)
    return replace(outcome, shows_protected_owner=is_owner)


def _masked_among(others: Sequence[SceneAvatar]) -> Iterator[EditedAvatar]:
    for other in others:
        if other.is_masked and other.open:
            with suppress(InputError):  # its own check names the fault
                yield other.open()
