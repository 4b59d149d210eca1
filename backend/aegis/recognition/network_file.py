"""A network's files with their hashes, by which a worker knows a network that it has already loaded."""

from dataclasses import dataclass
from pathlib import Path

import onnx
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from aegis.core.memory import remembered
from aegis.files.access import file_hash


@dataclass(frozen=True)
class NetworkFile:
    path: Path
    weights: Path  # the same, except in OpenVINO's format
    size: int  # bytes of `weights`
    sha256: str  # of `weights`; marks and reports name a network by it
    other_hashes: tuple[str, ...]  # of its further files

    @classmethod
    def at(cls, path: Path, kind: str) -> "NetworkFile":
        """`kind` is that of the network's table in models.toml."""
        weights = path.with_suffix(".bin") if kind == "openvino" else path
        sha256 = file_hash(weights)
        if kind == "openvino":
            others = [path]
        elif kind == "adaface":
            others = []
        else:
            others = _external_weights(path, sha256)
        return cls(path, weights, weights.stat().st_size, sha256, tuple(map(file_hash, others)))


@remembered
def _external_weights(path: Path, sha256: str) -> list[Path]:
    """The files beside an ONNX model in which it keeps weights. `sha256` tells the memory which model that is."""
    model = onnx.load(path, format="protobuf", load_external_data=False)
    tensors = filter(uses_external_data, model.graph.initializer)
    files = {path.parent / ExternalDataInfo(tensor).location for tensor in tensors}
    return sorted(file for file in files if file.is_file())  # loading the model names one that is missing
