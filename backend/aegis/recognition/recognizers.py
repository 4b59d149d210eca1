"""Face recognizers without gradients, as an attacker runs them. ONNX ones need no torch."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Self

import numpy as np
import onnx

from aegis.core import parallel
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.memory import remembered
from aegis.core.types import Array
from aegis.files.access import parsing
from aegis.recognition.catalogue.specs import RecognizerSpec
from aegis.recognition.catalogue.store import ModelStore
from aegis.recognition.network_file import NetworkFile
from aegis.recognition.networks.onnx_files import load_model, open_session
from aegis.recognition.networks.onnx_rewrites import use_clip, use_depthwise_prelu, use_leaky_relu
from aegis.recognition.networks.openvino_ir import load_ir

_LARGE_FILE = 60e6  # bytes
_CHANNEL_MIXES = {"rgb": np.eye(3), "bgr": np.eye(3)[::-1], "gray": np.array([[0.299, 0.587, 0.114]])}


class Recognizer(ABC):
    """A worker shares one between jobs, so it never changes once it is made."""

    def __init__(self, name: str, spec: RecognizerSpec, file: NetworkFile) -> None:
        self.name = name
        self.spec = spec
        self.path = file.path
        self.sha256 = file.sha256
        self._file = file
        self.crop = (spec.crop, spec.size)
        # The network's input is input_gain @ rgb + input_bias, with rgb in 0..255.
        mix = _CHANNEL_MIXES[spec.channels]
        mean, std = (np.broadcast_to(values, len(mix)) for values in (spec.mean, spec.std))
        self.input_gain = (mix / std[:, None]).astype(np.float32)  # (C, 3)
        self.input_bias = (-mean / std).astype(np.float32)  # (C,)

    @property
    def fingerprint(self) -> object:
        return self.name, self.spec, self._file

    @property
    def is_small(self) -> bool:
        """Such a network gains little from several threads on one crop."""
        return self._file.size < _LARGE_FILE

    def with_spec(self, spec: RecognizerSpec) -> Self:
        """The same network with another threshold."""
        changed = copy.copy(self)
        changed.spec = spec
        return changed

    def embed(self, crops: Sequence[Array] | Array) -> Array:  # (B, size, size, 3) RGB in 0..255 -> (B, D) unit
        # A batch is no faster on a CPU, and some graphs, such as dynamically quantised ones, mix its crops.
        return np.array(parallel.each(self._embed_one, crops))

    @remembered
    def embed_unmasked(self, crops: Sequence[Array]) -> Array:
        """As `embed`, for crops that the next job on this avatar will have again."""
        return self.embed(crops)

    def _embed_one(self, crop: Array) -> Array:  # (size, size, 3) -> (D,)
        pixels = self.input_gain @ np.asarray(crop, np.float32).reshape(-1, 3).T + self.input_bias[:, None]
        embedding = self._run(pixels.reshape(1, -1, *crop.shape[:2])).ravel().astype(np.float32)
        # A NaN compares as "no match", which would read as protection.
        if not 0 < (length := np.linalg.norm(embedding)) < np.inf:
            raise InputError(
                Code.UNUSABLE_MODEL, f"The recognizer {self.name} returns no usable embedding.", f"Check {self.path}."
            )
        return embedding / length

    @abstractmethod
    def _run(self, batch: Array) -> Array:  # (B, C, size, size) -> (B, D)
        ...


class OnnxRecognizer(Recognizer):
    def __init__(self, name: str, spec: RecognizerSpec, file: NetworkFile) -> None:
        super().__init__(name, spec, file)
        model = self.read_model()
        use_depthwise_prelu(model)
        self._session = open_session(model, one_thread=self.is_small)
        self.output: str = spec.output or self._session.get_outputs()[0].name

    def read_model(self) -> onnx.ModelProto:
        model = load_ir(self.path, self._file.weights) if self.spec.kind == "openvino" else load_model(self.path)
        use_leaky_relu(model)
        use_clip(model)
        return model

    def _run(self, batch: Array) -> Array:
        return self._session.run([self.output], {self._session.get_inputs()[0].name: batch})[0]


class AdaFaceRecognizer(Recognizer):
    def __init__(self, name: str, spec: RecognizerSpec, file: NetworkFile) -> None:
        from aegis.recognition.networks.adaface import load_adaface

        super().__init__(name, spec, file)
        self._network = load_adaface(file.path)

    def _run(self, batch: Array) -> Array:
        import torch

        return self._network(torch.from_numpy(batch)).numpy()


def load_recognizer(store: ModelStore, name: str) -> Recognizer:
    spec = store.recognizer_spec(name)
    path = store.fetch(name, spec)
    with parsing(path, f"the recognizer that models.toml describes as {name}", code=Code.UNUSABLE_MODEL):
        return _open_recognizer(name, spec, NetworkFile.at(path, spec.kind))


@remembered
def _open_recognizer(name: str, spec: RecognizerSpec, file: NetworkFile) -> Recognizer:
    recognizer = (AdaFaceRecognizer if spec.kind == "adaface" else OnnxRecognizer)(name, spec, file)
    recognizer.embed(probe_crops(spec.size)[:1])  # a wrong size or output fails only here
    return recognizer


def probe_crops(size: int) -> Array:  # (2, size, size, 3) in 0..255
    """Two fixed test patterns."""
    rows, columns, channels = np.mgrid[:size, :size, :3]
    return np.stack([128 + 100 * np.sin(rows / period + channels) * np.cos(columns / 7) for period in (5, 11)])
