"""What an avatar's stored verdicts mean for handing it on."""

from ..avatar.avatar import Avatar
from . import staleness, verdict_store
from .verdicts import Verdict

_ABOUT_THE_FACE = {"no_match", "no_match_when_degraded", "no_match_of_the_mean", "no_face_lost"}


def was_recognised(avatar: Avatar) -> bool:
    """Whether any check of its present colours has found its own owner, and not only another avatar's."""
    leaks = [verdict for verdict in verdict_store.on_present_colours(avatar) if verdict.found_leak]
    # The earliest verdicts list no criteria.
    return any(not verdict.unmet or _ABOUT_THE_FACE.intersection(verdict.unmet) for verdict in leaks)


def standing_pass(avatar: Avatar) -> Verdict | None:
    """The pass on New Angles, if it still holds and nothing speaks against it. Only that check reads the whole file."""
    standard = [verdict for verdict in staleness.current_verdicts(avatar) if verdict.scope == "standard"]
    if not standard or any(verdict.found_leak for verdict in standard) or was_recognised(avatar):
        return None
    return standard[-1] if standard[-1].status == "protected" else None
