"""Tries one stand-in after another until a mask passes, and leaves the best one as the draft."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from aegis.avatar.mask import Mask
from aegis.files.access import write_atomically
from aegis.pipeline import held_warnings
from aegis.verification import criteria
from aegis.verification.check import Check

log = logging.getLogger(__name__)

# Another stand-in may mend these.
_WORTH_A_RETRY = (
    criteria.no_match,
    criteria.no_match_when_degraded,
    criteria.no_match_of_the_mean,
    criteria.no_face_lost,
    criteria.not_least_alike,
)
# This depends on the mask too, so it does not rule a pass out. Alone, it asks for a threshold and not for a retry.
_MAY_CHANGE = (*_WORTH_A_RETRY, criteria.far_from_owner_without_threshold)


@dataclass(frozen=True)
class Try:
    index: int  # from 0
    mask: Mask
    check: Check  # of `files`
    files: dict[Path, bytes]
    warnings: list[logging.LogRecord]

    @property
    def distance_from_pass(self) -> tuple[bool, float]:
        """In the views that all tries share. A search ends at its first match, whatever else there is to find."""
        check = self.check
        shared = [number for number, label in enumerate(check.labels) if not label.searched]
        unsearched = replace(
            check, labels=[check.labels[it] for it in shared], views=[check.views[it] for it in shared]
        )
        return criteria.status(check) != "protected", unsearched.shortfall


def best_try(run: Callable[[int], tuple[Mask, Check]], most: int, drafts: Sequence[Path]) -> tuple[Try, int]:
    """The try that is nearest to a pass, and how many were made. `run` makes one by its index, and writes `drafts`."""
    tries: list[Try] = []
    for index in range(most):
        if tries:
            log.info(f"Try {index} of {most} did not pass, so the next takes another stand-in.")
        with held_warnings.holding_warnings() as warnings:
            mask, check = run(index)
        tries.append(Try(index, mask, check, {draft: draft.read_bytes() for draft in drafts}, warnings))
        if not another_stand_in_may_pass(check):
            break
    best = min(tries, key=lambda made: made.distance_from_pass)
    write_atomically(best.files)
    held_warnings.show(best.warnings)
    return best, len(tries)


def another_stand_in_may_pass(check: Check) -> bool:
    """Whether the mask itself fails, and nothing else stands in the way of a pass."""
    unmet = [criterion for criterion in criteria.CRITERIA if not criterion.holds(check)]
    is_mask_at_fault = any(criterion in _WORTH_A_RETRY for criterion in unmet)
    return is_mask_at_fault and all(criterion in _MAY_CHANGE for criterion in unmet)
