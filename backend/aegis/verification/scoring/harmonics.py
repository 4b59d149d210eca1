"""Tells whether an avatar's view-dependent colours give its owner away by themselves."""

from aegis.avatar.extras import ColourCopies
from aegis.avatar.gaussians import Gaussians
from aegis.core.memory import remembered
from aegis.core.types import Array
from aegis.recognition.ensemble import Embeddings, Ensemble, Portrait
from aegis.recognition.thresholds import matching
from aegis.views.harmonics import pictures_of_harmonics
from aegis.views.head import Head


def harmonics_show_owner(
    unmasked: Gaussians, head: Head, recognizers: Ensemble, owner: Embeddings, reserve: float = 0.0
) -> bool:
    """Whether any recognizer matches the picture of their sum, or two match one of the others.

    The others are many, and are fitted to the owner's face, so one match is chance. `reserve` is a similarity to stay
    below each threshold by.
    """
    thresholds = recognizers.thresholds
    judges = sum(threshold is not None for threshold in thresholds.values())
    embeddings = _embedded_pictures(unmasked, head, recognizers)
    similarities = {name: (rows @ owner[name].T).max(axis=1) + reserve for name, rows in embeddings.items()}
    for number, scores in enumerate(zip(*similarities.values())):
        matches = matching(dict(zip(similarities, scores)), thresholds)
        if matches and (number == 0 or len(matches) >= min(2, judges)):
            return True
    return False


def harmonics_copy_colours(gaussians: Gaussians, original: Array, delivered: Array) -> bool:  # RGB (N, 3) each
    """Whether any of them is a copy of the original colours, or of the mask's change."""
    return ColourCopies(original, delivered).holds_copy(gaussians.sh_rest.reshape(len(gaussians), -1))


@remembered
def _embedded_pictures(unmasked: Gaussians, head: Head, recognizers: Ensemble) -> Embeddings:
    """An attacker needs no detector for them, since the masked avatar tells where the face is."""
    face = head.seen_through(head.camera())
    assert face
    return recognizers.embed([Portrait(picture, face) for picture in pictures_of_harmonics(unmasked, head)])
