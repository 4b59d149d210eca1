"""Opening ONNX files for onnxruntime."""

import os
from pathlib import Path

import onnx

# onnxruntime reads this as it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime


def load_model(path: Path) -> onnx.ModelProto:
    """Loads a model, and removes its weights from its inputs. Older exports list them there, so they must be fed."""
    model = onnx.load(path, format="protobuf")
    graph = model.graph
    needed = {name for node in graph.node for name in node.input} - {tensor.name for tensor in graph.initializer}
    for entry in [entry for entry in graph.input if entry.name not in needed]:
        graph.input.remove(entry)
    model.ir_version = max(model.ir_version, 4)  # the first in which weights need not be inputs
    return model


def open_session(model: onnx.ModelProto, one_thread: bool = False) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(one_thread)  # 0 takes every core
    options.log_severity_level = 3
    # Spinning threads would take the cores from the rasteriser and from torch.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Lets it dequantise weights once instead of on every run.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
