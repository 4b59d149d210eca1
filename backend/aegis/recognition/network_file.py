"""A network's files with their hashes, by which a worker knows a network that it has already loaded."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import onnx
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from aegis.core.memory import remembered
from aegis.files.access import file_hash


@dataclass(frozen=True)
class NetworkFile:
    path: Path
    kind: str  # as in the network's table in models.toml; a landmarker's is tflite
    weights: Path  # the same file, except in OpenVINO's format
    size: int  # bytes of `weights`
    sha256: str  # of `weights`; marks and reports name a network by it

    @classmethod
    def at(cls, path: Path, kind: str) -> "NetworkFile":
        weights = path.with_suffix(".bin") if kind == "openvino" else path
        return cls(path, kind, weights, weights.stat().st_size, file_hash(weights))

    @cached_property
    def fingerprint(self) -> object:
        """Also covers its further files. Only a worker asks for this, since finding them parses an ONNX model again."""
        if self.kind == "openvino":
            others = [self.path]
        elif self.kind in ("adaface", "tflite"):
            others = []
        else:
            others = _external_weights(self.path, self.sha256)
        return self.path, self.sha256, [file_hash(file) for file in others]


@remembered
def _external_weights(path: Path, sha256: str) -> list[Path]:
    """The files beside an ONNX model in which it keeps weights. `sha256` tells the memory which model that is."""
    model = onnx.load(path, format="protobuf", load_external_data=False)
    tensors = filter(uses_external_data, model.graph.initializer)
    files = {path.parent / ExternalDataInfo(tensor).location for tensor in tensors}
    return sorted(file for file in files if file.is_file())  # loading the model names one that is missing
