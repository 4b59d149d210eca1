"""How far a mask has moved the face from its owner, in terms of strangers' scores."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from aegis.core.types import Array
from aegis.recognition.recognizers import Recognizer
from aegis.recognition.thresholds import measured_least_alike, strangers_scores

# How much more a recognizer counts for each standard deviation that it lags, as a logarithm. They must keep level, or
# the owner is the least alike for one before the other has its margin.
EVEN_PREFERENCE = 0.6

_MOST_LEAD = 0.5  # standard deviations by which other recognizers can make up for the one that lags most


class Margins:
    """A recognizer's margin is the number of standard deviations by which the owner scores below a mean stranger."""

    def __init__(self, recognizers: Sequence[Recognizer]) -> None:
        self._means, self._deviations = np.transpose([strangers_scores(recognizer) for recognizer in recognizers])
        least_alike = [measured_least_alike(recognizer) for recognizer in recognizers]
        self._least_alike = np.array([-np.inf if limit is None else limit for limit in least_alike])

    def of_each(self, similarities: Array) -> Array:  # (recognizers,) twice
        return (self._means - similarities) / self._deviations

    def of_one(self, number: int, similarity: Tensor) -> Tensor:  # () twice
        return (self._means[number] - similarity) / self._deviations[number]

    def beyond_least_alike(self, similarities: Array) -> float:  # (recognizers,)
        """By how many standard deviations the owner is the least alike for some recognizer. Below 0, for none."""
        return float(np.max((self._least_alike - similarities) / self._deviations))

    def joint(self, similarities: Array) -> float:  # (recognizers,)
        margins = self.of_each(similarities)
        return float(min(margins.mean(), margins.min() + _MOST_LEAD))
