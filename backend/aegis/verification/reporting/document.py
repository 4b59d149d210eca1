"""A check as the verdict's JSON, which docs/report.md describes."""

import math
from dataclasses import asdict
from typing import Any, get_args

from aegis.core.settings import as_flag
from aegis.verification import criteria
from aegis.verification.advice.next_step import advise
from aegis.verification.check import Check, OtherAvatar, Outcome, Tally, outcome
from aegis.verification.reporting import remarks, wording
from aegis.verification.reporting.closeness import closeness
from aegis.verification.reporting.stretches import unjudged_stretches
from aegis.verification.scoring.robustness import DEGRADATIONS
from aegis.verification.verdict import Verdict

JSON_VERSION = 1  # keys may be added within a version
_KEYS_OF_AN_EXTRA = ("name", "kind", "in_file", "advice")


def make_verdict(check: Check) -> Verdict:
    return Verdict(to_json(check), list(remarks.figures(check)), wording.explanation(check))


def to_json(check: Check) -> dict[str, Any]:
    status = criteria.status(check)
    psnr = check.mean_fidelity("psnr")
    worst = check.worst_view
    step = advise(check).step
    return {
        "version": JSON_VERSION,
        "status": status,
        "protected": status == "protected",
        "headline": wording.headline(check),
        "verdict": wording.sentence(check).worded(as_flag),
        "criteria": {criterion.name: criterion.holds(check) for criterion in criteria.CRITERIA},
        "least_alike": {
            "found": criteria.search_finds_an_owner(check),
            "allowed": check.origin.allows_least_alike,
            "decides": criteria.hangs_on_the_waiver(check),
        },
        "shortfall": check.shortfall,
        "closeness": closeness(check),
        "misses": [asdict(miss) for miss in check.misses],
        "next_step": step.to_json() if step else None,
        "warnings": list(remarks.warnings(check)),
        "caveats": list(remarks.caveats(check)),
        "not_checked": list(remarks.not_checked(check)),
        "reference": wording.describe_reference(check),
        "edit": check.is_edit,
        "roles": "mark" if check.roles_known else "user",
        "scope": check.scope.name,
        "checked": wording.describe_views(check),
        "views": len(check.views),
        "views_unjudged": len(check.unjudged),
        "unjudged_stretches": [stretch.to_json() for stretch in unjudged_stretches(check)],
        "views_searched": check.searched,
        "faces_lost": check.faces_lost,
        "ssim": check.mean_fidelity("ssim"),
        "psnr": None if psnr == math.inf else psnr,  # JSON has no infinity
        "chroma_shift": check.mean_fidelity("chroma_shift"),
        "foreign_colours": check.foreign_colours,
        "movement": asdict(check.movement) if check.movement else None,
        "recognizers": [_recognizer(check, tally) for tally in check.tallies],
        "robustness": [_degraded(check, change) for change in DEGRADATIONS],
        "extras": [{key: getattr(extra, key) for key in _KEYS_OF_AN_EXTRA} for extra in check.extras],
        "other_avatars": [_other_avatar(other) for other in check.others],
        "worst_view": None if worst is None else _view(check, worst),
        "view_results": [_view(check, number) for number in range(len(check.views))],
        **({"tries": check.tries.taken, "stand_in": check.tries.stand_in} if check.tries else {}),
    }


def _recognizer(check: Check, tally: Tally) -> dict[str, Any]:
    ranks = check.ranks.get(tally.name)
    leaks = any(recognizer.name == tally.name for recognizer in check.leaking)
    likeness = next((found for found in check.deciding_likenesses if found.recognizer == tally.name), None)
    return asdict(tally) | {
        "leaks": leaks,
        "rank": asdict(ranks) if ranks else None,
        "least_alike": {"limit": likeness.limit, "mean": likeness.mean} if likeness else None,
    }


def _other_avatar(other: OtherAvatar) -> dict[str, Any]:
    status = criteria.status(other.check) if other.check else None
    return {"name": other.name, "masked": other.is_masked, "consenting": other.is_consenting, "status": status}


def _degraded(check: Check, change: str) -> dict[str, Any]:
    return {
        "change": change,
        "views": sum(bool(view.degraded) for view in check.views),
        "faces_lost": check.faces_lost,
        "recognizers": [asdict(tally) for tally in check.tallies_after(change)],
        "leaks": change in check.degraded_matches,
    }


def _view(check: Check, number: int) -> dict[str, Any]:
    view = check.views[number]
    outcomes = {name: outcome(view, name, threshold) for name, threshold in check.thresholds.items()}
    return asdict(check.labels[number]) | {
        "outcome": min(outcomes.values(), key=get_args(Outcome).index),
        "judged": bool(view.judged_by(check.thresholds)),
        "face_lost": view.face_lost,
        "leaks": check.match_score_of(number) >= 0,
        "possible_stranger": list(view.possible_strangers),
        "recognizers": {
            name: {"outcome": outcomes[name], "before": view.before(name), "after": view.after(name)}
            | ({"to_mask": view.to_mask.get(name)} if check.is_edit else {})
            for name in outcomes
        },
    }
