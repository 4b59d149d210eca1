"""How close a failure was to a pass, in words."""

from typing import Literal

from aegis.verification.check import Check, Miss

Closeness = Literal["near", "clear", "far"]

# In similarity. Strangers' scores spread by about 0.09, so these are a third of that spread and all of it.
_NEAR = 0.03
_CLEAR = 0.09
_OPENINGS = {"near": "It is a near miss", "clear": "It is a clear miss", "far": "It is far from a pass"}


def closeness(check: Check) -> Closeness | None:
    """None if no recognizer stands in the way of this avatar's pass."""
    if not check.misses:
        return None
    if check.shortfall <= _NEAR:
        return "near"
    return "clear" if check.shortfall <= _CLEAR else "far"


def describe_closeness(check: Check) -> str:
    """A sentence on the furthest miss of each kind. Empty if there is none."""
    grade = closeness(check)
    if grade is None:
        return ""
    furthest: dict[str, Miss] = {}
    for miss in check.misses:
        furthest.setdefault(miss.kind, miss)
    return f"{_OPENINGS[grade]}: {'; '.join(map(_describe, furthest.values()))}."


def _describe(miss: Miss) -> str:
    amount = f"{miss.by:.2f}" if miss.by >= 0.01 else "less than 0.01"
    views = f"in {miss.views} of {miss.of_views} views"
    if miss.kind == "least_alike":
        return f"{miss.recognizer} is {amount} under the least alike stranger on average, and under it {views}"
    where = views if miss.views else "in the mean of the views"
    return f"{miss.recognizer} is over its threshold {where}, by {amount} at most"
