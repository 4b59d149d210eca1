"""Recognizers in torch, for optimisers: frozen, batched, and with gradients to the crop."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.memory import remembered
from aegis.files.access import parsing
from aegis.recognition.ensemble import Ensemble
from aegis.recognition.networks.adaface import IResNet, load_adaface
from aegis.recognition.networks.feature_momentum import FeatureMomentum
from aegis.recognition.networks.onnx_torch import OnnxModule
from aegis.recognition.recognizers import OnnxRecognizer, Recognizer, probe_crops

MIN_AGREEMENT = 0.9999
_MIN_BF16_AGREEMENT = 0.995


class DifferentiableRecognizer:
    def __init__(self, recognizer: Recognizer, device: torch.device, allow_bf16: bool = False) -> None:
        self.name = recognizer.name
        self.crop = recognizer.crop
        self.device = device
        self._bf16 = False
        self._gain = torch.tensor(255 * recognizer.input_gain, device=device)  # (C, 3)
        self._bias = torch.tensor(recognizer.input_bias, device=device)  # (C,)
        self._network: OnnxModule | IResNet
        with parsing(recognizer.path, "a network that AEGIS can differentiate", code=Code.UNUSABLE_MODEL):
            if isinstance(recognizer, OnnxRecognizer):
                self._network = OnnxModule(recognizer.read_model(), recognizer.output, device)
            else:
                self._network = load_adaface(recognizer.path).fused_for_input_gradients().to(device)
            self._check_against(recognizer, device)
        if allow_bf16 and _has_fast_bf16(device):
            self._try_bf16(_probes(recognizer, device))
        self.fingerprint = recognizer.fingerprint, str(device), self._bf16

    @contextmanager
    def feature_momentum(self) -> Iterator[None]:
        """Adds momentum to the gradient at the network's middle layer, so input gradients are not exact meanwhile."""
        with self._network.middle.register_forward_hook(FeatureMomentum()):
            yield

    def _try_bf16(self, crops: Tensor) -> None:
        exact = self(crops)
        self._bf16 = True
        try:
            self._bf16 = bool((self(crops) * exact).sum(dim=1).min() >= _MIN_BF16_AGREEMENT)
        except RuntimeError:  # an operator that does not mix precisions
            self._bf16 = False
        if self._bf16:
            self._network.store_weights_as(torch.bfloat16)

    def _check_against(self, recognizer: Recognizer, device: torch.device) -> None:
        """Raises unless the embeddings equal the recognizer's own. A mistranslated network gives a useless mask."""
        probes = probe_crops(recognizer.spec.size)
        expected = torch.tensor(np.concatenate([recognizer.embed([probe]) for probe in probes]), device=device)
        crops = _probes(recognizer, device)
        # Some graphs have a batch of one built into their reshapes.
        for self._one_at_a_time in (False, True):
            try:
                if (self(crops) * expected).sum(dim=1).min() >= MIN_AGREEMENT:
                    return
            except RuntimeError:
                if self._one_at_a_time:
                    raise
        if device.type != "cpu":  # the translation has been checked on the CPU before
            raise RuntimeError(f"its embeddings for {self.name} are not the CPU's")
        raise InputError(
            Code.UNUSABLE_MODEL,
            f"In torch, {self.name} does not give the embeddings that it gives in onnxruntime, so it cannot be "
            "optimised on.",
            "It can still verify, as a held-out recognizer.",
        )

    def __call__(self, crops: Tensor) -> Tensor:  # (B, 3, size, size) RGB in 0..1 -> (B, D) unit
        # Computed pixel by pixel, this also leaves the batch channels-last, the faster layout.
        batch = (crops.to(self.device).permute(0, 2, 3, 1) @ self._gain.T + self._bias).permute(0, 3, 1, 2)
        with torch.autocast("cpu", torch.bfloat16, enabled=self._bf16):
            outputs = [self._network(part) for part in batch.split(1 if self._one_at_a_time else len(batch))]
        return torch.nn.functional.normalize(torch.cat(outputs).float().reshape(len(crops), -1), dim=1).to(crops.device)


def differentiable(recognizer: Recognizer, device: torch.device, allow_bf16: bool) -> DifferentiableRecognizer:
    """A worker keeps those on the CPU. It keeps nothing on a GPU, whose memory Blender needs for rendering."""
    if device.type == "cpu":
        return _on_cpu(recognizer, allow_bf16)
    return DifferentiableRecognizer(recognizer, device, allow_bf16)


@remembered
def _on_cpu(recognizer: Recognizer, allow_bf16: bool) -> DifferentiableRecognizer:
    return DifferentiableRecognizer(recognizer, torch.device("cpu"), allow_bf16)


class DifferentiableEnsemble:
    """An Ensemble on a torch device."""

    def __init__(self, ensemble: Ensemble, device: torch.device, allow_bf16: bool = False) -> None:
        self._networks = [differentiable(recognizer, device, allow_bf16) for recognizer in ensemble]

    def embed(self, crops: Mapping[Hashable, Tensor]) -> dict[str, Tensor]:
        """From each kind of crop (B, 3, size, size) in 0..1, each recognizer's unit embeddings (B, D)."""
        return {network.name: network(crops[network.crop]) for network in self._networks}


def _probes(recognizer: Recognizer, device: torch.device) -> Tensor:  # (2, 3, size, size)
    return torch.tensor(probe_crops(recognizer.spec.size) / 255, dtype=torch.float32, device=device).permute(0, 3, 1, 2)


def _has_fast_bf16(device: torch.device) -> bool:
    """Elsewhere torch emulates bfloat16, which is slower than float32."""
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
