"""Opening ONNX files for onnxruntime."""

import os
from pathlib import Path

import onnx

# onnxruntime reads this as it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

_IR_VERSION_WITHOUT_WEIGHT_INPUTS = 4  # the first in which weights need not be inputs
_EVERY_CORE = 0
_LOG_ERRORS_ONLY = 3


def load_model(path: Path) -> onnx.ModelProto:
    """Loads a model, and removes its weights from its inputs. Older exports list them there, so they must be fed."""
    model = onnx.load(path, format="protobuf")
    graph = model.graph
    weights = {tensor.name for tensor in graph.initializer}
    used = {name for node in graph.node for name in node.input}
    needless_inputs = [entry for entry in graph.input if entry.name in weights or entry.name not in used]
    for entry in needless_inputs:
        graph.input.remove(entry)
    model.ir_version = max(model.ir_version, _IR_VERSION_WITHOUT_WEIGHT_INPUTS)
    return model


def open_session(model: onnx.ModelProto, one_thread: bool = False) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1 if one_thread else _EVERY_CORE
    options.log_severity_level = _LOG_ERRORS_ONLY
    # Spinning threads would take the cores from the rasteriser and from torch.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Lets it dequantise weights once instead of on every run.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
