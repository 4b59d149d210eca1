"""Each remedy gives its step, or None if it does not suit the check or has been tried. ladder.py orders them."""

from collections.abc import Callable, Sequence
from functools import wraps

from aegis.core.errors import FixPart, Option
from aegis.core.presets import DEFAULT_METHOD, DEFAULT_PRESET, PRESETS
from aegis.core.settings import DEFAULT_TRIES
from aegis.verification.advice.step import Step
from aegis.verification.check import Check
from aegis.verification.origin import Tried
from aegis.verification.view_sets import ORBIT

Remedy = Callable[[Check], Step | None]

_RESHAPING = 12.0  # mm
_LEAST_JUDGES_LEFT = 2
_STRONG = Option("preset", "strong")
_RESHAPE = Option("reshape", f"{_RESHAPING:g}")


def _if_settings_are_known(remedy: Callable[[Tried], Step | None]) -> Remedy:
    """Without the mask's settings, such a step might be the very one that has failed."""

    @wraps(remedy)
    def guarded(check: Check) -> Step | None:
        return remedy(check.origin.tried) if check.origin.tried else None

    return guarded


def mask_anew(check: Check) -> Step | None:
    if not check.origin.is_older_mask:
        return None
    return Step("mask_anew", "Mask Again", ("This mask is from an older AEGIS. Mask the original again.",))


def mask_for_the_shots(check: Check) -> Step | None:
    """For Blender's shots. A mask can be aimed only at the recognizers that it is made on."""
    if all(recognizer.held_out for recognizer in check.leaking):
        return None
    leaking = [label for number, label in enumerate(check.labels) if check.match_score_of(number) >= 0]
    shots = [label for label in leaking if label.camera or (check.scope == ORBIT and label.frame is not None)]
    # A view that a search has found is never masked for, but the orbit around it is.
    has_tried_any = any(label.optimised for label in check.labels)
    if all(label.optimised or (label.searched and has_tried_any) for label in shots):
        return None
    return Step("shots", "Fix These Shots", ("Mask again for these shots.",))


@_if_settings_are_known
def drop_the_retouch(tried: Tried) -> Step | None:
    if not tried.is_retouched:
        return None
    return Step("retouch", "Mask Again", ("Take back some of the retouch, or mask again without it.",))


@_if_settings_are_known
def try_other_faces(tried: Tried) -> Step | None:
    if not tried.has_chosen_face:
        return None
    words = ("Mask again without choosing the face, so that AEGIS can try others.",)
    return Step("other_faces", "Mask with Other Faces", words, {"stand_in": None})


def lift_tries(check: Check) -> Step | None:
    """Only the check that ends masking knows whether the face takes a stand-in, without which there is one try."""
    tried = check.origin.tried
    if not (tried and tried.most_tries < DEFAULT_TRIES and check.tries and check.tries.stand_in):
        return None
    words = "Mask again with ", Option("tries", str(DEFAULT_TRIES)), ", so that AEGIS can try other faces."
    return Step("tries", "Mask with More Tries", words, {"tries": DEFAULT_TRIES})


@_if_settings_are_known
def mask_the_whole_head(tried: Tried) -> Step | None:
    if not (tried.has_regions or tried.is_painted):
        return None
    limit = Option("regions") if tried.has_regions else "the painted area"
    words = "Mask again without ", limit, ", so that the whole head may change."
    return Step("whole_head", "Mask the Whole Head", words, {"regions": []})


@_if_settings_are_known
def use_the_default_method(tried: Tried) -> Step | None:
    if tried.method == DEFAULT_METHOD:
        return None
    words = "Mask again with ", Option("method", DEFAULT_METHOD), ", and leave its limits to it."
    options = {"method": DEFAULT_METHOD, "epsilon": None, "steps": None}
    return Step("default_method", "Mask with the Default Method", words, options)


@_if_settings_are_known
def lift_epsilon(tried: Tried) -> Step | None:
    preset = PRESETS.get(tried.preset or "")
    if preset is None or tried.epsilon is None or tried.epsilon >= preset.epsilon:
        return None
    words = "Mask again without ", Option("epsilon"), ", so that colours may change more."
    return Step("epsilon", "Mask Without a Colour Limit", words, {"epsilon": None})


@_if_settings_are_known
def lift_steps(tried: Tried) -> Step | None:
    preset = PRESETS.get(tried.preset or "")
    if preset is None or tried.steps is None or tried.steps >= preset.steps:
        return None
    words = "Mask again without ", Option("steps"), ", so that it takes as many as the face needs."
    return Step("steps", "Mask with Enough Steps", words, {"steps": None})


@_if_settings_are_known
def leave_subtle(tried: Tried) -> Step | None:
    if tried.preset != "subtle":
        return None
    words = "Mask again with ", Option("preset", DEFAULT_PRESET), "."
    return Step(DEFAULT_PRESET, f"Mask with {DEFAULT_PRESET.title()}", words, {"preset": DEFAULT_PRESET})


@_if_settings_are_known
def use_strong(tried: Tried) -> Step | None:
    if tried.preset == "strong":
        return None
    return Step("strong", "Mask with Strong", ("Mask again with ", _STRONG, "."), {"preset": "strong"})


@_if_settings_are_known
def use_strong_and_reshape(tried: Tried) -> Step | None:
    if tried.preset == "strong":
        return _reshaping(tried)
    if tried.reshape >= _RESHAPING:
        return None
    words = "Mask again with ", _STRONG, " and ", _RESHAPE, ", which changes the shape of the face."
    return Step("reshape", "Mask with Strong and Reshape", words, {"preset": "strong", "reshape": _RESHAPING})


def _reshaping(tried: Tried) -> Step | None:
    if tried.reshape >= _RESHAPING:
        return None
    words = "Mask again, adding ", _RESHAPE, ", which changes the shape of the face."
    return Step("reshape", "Mask and Reshape", words, {"reshape": _RESHAPING})


reshape = _if_settings_are_known(_reshaping)


@_if_settings_are_known
def use_another_seed(tried: Tried) -> Step | None:
    """Any seed but the default counts as tried, or this would be the advice for ever."""
    if tried.seed:
        return None
    return Step("seed", "Mask with Another Seed", ("Mask again, adding ", Option("seed", "1"), "."), {"seed": 1})


def optimise_on_the_usual_recognizers(check: Check) -> Step | None:
    return _optimising_also_on(check, check.set_aside)


def optimise_on_a_lone_match(check: Check) -> Step | None:
    """One judge against several goes by something of its own, which more change for the others hardly reaches."""
    if len(check.leaking) != 1 or sum(judge.held_out for judge in check.judges) <= _LEAST_JUDGES_LEFT:
        return None
    return optimise_on_those_that_match(check)


def optimise_on_those_that_match(check: Check) -> Step | None:
    return _optimising_also_on(check, [recognizer.name for recognizer in check.leaking if recognizer.held_out])


def _optimising_also_on(check: Check, added: Sequence[str]) -> Step | None:
    """It names those that the mask was made on too, since the option replaces them."""
    if not (added and check.roles_known):
        return None
    names = [recognizer.name for recognizer in check.recognizers if not recognizer.held_out] + list(added)
    options: dict[str, object] = {"recognizers": names}
    words: list[FixPart] = [
        f"The mask was not made on {' or '.join(added)}. Mask again with ",
        Option("recognizers", ", ".join(names)),
    ]
    if no_longer_held_out := [name for name in check.origin.held_out if name in added]:
        options["held_out"] = [name for name in check.origin.held_out if name not in added]
        words += [", and without ", Option("held_out", ", ".join(no_longer_held_out))]
    words.append(".")
    if len(names) == len(check.recognizers):
        words += [" No independent judge is then left, so name another with ", Option("held_out"), "."]
    return Step("recognizers", f"Mask Against {', '.join(added)} Too", tuple(words), options)


@_if_settings_are_known
def allow_least_alike(tried: Tried) -> Step | None:
    words = "To accept that such a search finds the owner, mask again with ", Option("allow_least_alike"), "."
    return Step("allow_least_alike", "Allow Least Alike and Mask", words, {"allow_least_alike": True})
