"""A check as the verdict's JSON, which docs/report.md describes."""

import math
from dataclasses import asdict
from typing import Any, get_args

from aegis.verification import criteria, wording
from aegis.verification.check import Check, Outcome, outcome, worst_margin
from aegis.verification.verdict import Verdict

JSON_VERSION = 1


def make_verdict(check: Check) -> Verdict:
    return Verdict(to_json(check), wording.figures(check))


def to_json(check: Check) -> dict[str, Any]:
    status, psnr, worst = criteria.status(check), check.mean_fidelity("psnr"), check.worst_view
    return {
        "version": JSON_VERSION,
        "status": status,
        "protected": status == "protected",
        "verdict": wording.sentence(check),
        "reference": wording.reference(check),
        "scope": check.scope.name,
        "checked": wording.views(check),
        "views": len(check.views),
        "faces_lost": check.faces_lost,
        "ssim": check.mean_fidelity("ssim"),
        "psnr": None if psnr == math.inf else psnr,  # JSON has no infinity
        "chroma_shift": check.mean_fidelity("chroma_shift"),
        "recognizers": [asdict(each) for each in check.tallies],
        "worst_view": None if worst is None else _view(check, worst),
        "view_results": [_view(check, number) for number in range(len(check.views))],
    }


def _view(check: Check, number: int) -> dict[str, Any]:
    view = check.views[number]
    outcomes = {name: outcome(view, name, threshold) for name, threshold in check.thresholds.items()}
    return asdict(check.labels[number]) | {
        "outcome": min(outcomes.values(), key=get_args(Outcome).index),
        "face_lost": view.face_lost,
        "leaks": worst_margin(view, check.thresholds) >= 0,
        "recognizers": {
            name: {"outcome": each, "before": view.before(name), "after": view.after(name)}
            for name, each in outcomes.items()
        },
    }
