"""A recognizer as the default method runs it: with jittered gains and feature momentum, and on CUDA as a graph."""

import numpy as np
from torch import Tensor

from aegis.masking.gain_jitter import GainJitter
from aegis.recognition.cuda_graphs import as_cuda_graph
from aegis.recognition.differentiable import DifferentiableRecognizer


class VariedNetwork:
    """The jitter is calibrated on `face` (1, 3, size, size). On CUDA, it takes only batches of the example's shape."""

    def __init__(
        self, network: DifferentiableRecognizer, random: np.random.Generator, face: Tensor, example: Tensor
    ) -> None:
        momentum = network.add_feature_momentum()
        self._jitter = GainJitter(network, random, face)
        self._pass = as_cuda_graph(self._jitter, example)
        momentum.reset()  # recording ran it on dummy gradients

    def __call__(self, crops: Tensor) -> Tensor:  # (B, 3, size, size) -> (B, D) unit
        """The embeddings under new gains."""
        self._jitter.resample()
        return self._pass(crops)
