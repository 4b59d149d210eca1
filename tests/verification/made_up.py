"""Checks with made-up scores."""

from dataclasses import replace

import numpy as np

from aegis.verification.check import Check, RecognizerInfo
from aegis.verification.reporting.document import make_verdict
from aegis.verification.scoring.picture_scoring import ViewScores
from aegis.verification.view_sets import STANDARD, ViewLabel
from aegis.views.fidelity import Fidelity

THRESHOLD = 0.4
BOTH = {"a": THRESHOLD, "b": THRESHOLD}


def seen(before=0.8, after=0.1, b=(0.8, 0.1), lost=False, psnr=33.0):
    """`before` and `after` are the similarities under the recognizer a, and `b` has those under the held-out one."""

    def scores(first, second):
        return {} if first is None else {"a": np.array([first]), "b": np.array([second])}

    fidelity = None if before is None else Fidelity(0.96, psnr, 1.0)
    return ViewScores(scores(before, b[0]), scores(after, b[1]), lost, fidelity, shows_avatar=True)


WIN, LEAK, LOST = seen(b=(0.1, 0.1)), seen(after=0.5, b=(0.1, 0.1)), seen(after=None, b=(0.1, 0.1), lost=True)
EMPTY, UNRECOGNISABLE = seen(None, None), seen(0.2, b=(0.1, 0.1))
UNPAIRED = replace(seen(None), has_unmasked=False)


def check_of(views, thresholds=None, scope=STANDARD, reference="render", optimised=False, a=(), **more):
    labels = [ViewLabel(f"frame {frame}", frame, optimised=optimised) for frame in range(len(views))]
    recognizers = [
        RecognizerInfo(name, name == "b", threshold, **dict(a if name == "a" else ()))
        for name, threshold in (thresholds or {"a": THRESHOLD}).items()
    ]
    return Check(scope, labels, views, recognizers, reference, **more)


def verdict(*views, **options):
    return make_verdict(check_of(*views, **options))
