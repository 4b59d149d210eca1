"""Reads a network in OpenVINO's IR format as an ONNX model, so that it runs and is differentiated like any other.

It knows the layers of Intel's face recognizer, and refuses all others.
"""

from collections.abc import Mapping
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import onnx
from onnx import helper, numpy_helper

from aegis.core.types import Array

_ELEMENT_TYPES = {"f16": "<f2", "f32": "<f4"}
_PLAIN_OPERATORS = {"Add": "Add", "Multiply": "Mul", "Sigmoid": "Sigmoid", "ReLU": "Relu", "PReLU": "PRelu"}
_OPSET = 13
_ONNX_IR_VERSION = 8


def load_ir(graph_path: Path, weights_path: Path) -> onnx.ModelProto:
    """Reads the network in float32, for batches of any size."""
    net = ElementTree.parse(graph_path)
    stored = weights_path.read_bytes()
    layers = {layer.attrib["id"]: layer for layer in net.iterfind("layers/layer")}
    sources: dict[str, list[str]] = {name: [] for name in layers}
    for edge in sorted(net.iterfind("edges/edge"), key=lambda edge: int(edge.attrib["to-port"])):
        sources[edge.attrib["to-layer"]].append(edge.attrib["from-layer"])

    constants: dict[str, Array] = {}
    nodes, inputs, outputs = [], [], []
    for name in TopologicalSorter(sources).static_order():
        layer = layers[name]
        reads = sources[name]
        kind = layer.attrib["type"]
        if kind == "Parameter":
            shape: list[str | int] = ["B", *_ints(_data_of(layer)["shape"])[1:]]
            inputs.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
        elif kind == "Result":
            outputs.append(helper.make_tensor_value_info(reads[0], onnx.TensorProto.FLOAT, None))
        elif kind == "Const":
            constants[name] = _read_constant(_data_of(layer), stored)
        elif kind == "Convert" and reads[0] in constants:
            constants[name] = constants[reads[0]]
        else:
            nodes.append(_to_node(layer, reads, constants))
    used = dict.fromkeys(name for node in nodes for name in node.input if name in constants)
    initializers = [numpy_helper.from_array(constants[name], name) for name in used]
    graph = helper.make_graph(nodes, graph_path.stem, inputs, outputs, initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_ONNX_IR_VERSION)


def _data_of(layer: ElementTree.Element) -> Mapping[str, str]:
    data = layer.find("data")
    return {} if data is None else data.attrib


def _read_constant(data: Mapping[str, str], stored: bytes) -> Array:
    start = int(data["offset"])
    end = start + int(data["size"])
    values = np.frombuffer(stored[start:end], _ELEMENT_TYPES[data["element_type"]])
    return values.reshape(_ints(data["shape"])).astype(np.float32)


def _to_node(layer: ElementTree.Element, reads: list[str], constants: dict[str, Array]) -> onnx.NodeProto:
    """Translates a layer that computes. Weights that ONNX needs in another shape are added to `constants`."""
    name = layer.attrib["id"]
    kind = layer.attrib["type"]
    operator, attributes = _operator(layer)
    if kind == "GroupConvolution":
        weights = constants[reads[1]]  # (groups, outputs in each, inputs in each, H, W)
        attributes["group"] = len(weights)
        constants[f"{name}/weights"] = weights.reshape(-1, *weights.shape[2:])
        reads = [reads[0], f"{name}/weights"]
    elif kind == "PReLU" and constants[reads[1]].ndim == 1:  # ONNX would lay the slopes along the width
        constants[f"{name}/slopes"] = constants[reads[1]][:, None, None]
        reads = [reads[0], f"{name}/slopes"]
    return helper.make_node(operator, reads, [name], **attributes)


def _operator(layer: ElementTree.Element) -> tuple[str, dict[str, Any]]:
    """The ONNX operator for a layer, and its attributes."""
    kind = layer.attrib["type"]
    data = _data_of(layer)
    if kind in _PLAIN_OPERATORS:
        return _PLAIN_OPERATORS[kind], {}
    if kind in ("Convolution", "GroupConvolution", "AvgPool") and data.get("auto_pad", "explicit") == "explicit":
        pads = _ints(data["pads_begin"]) + _ints(data["pads_end"])
        if kind != "AvgPool":
            return "Conv", {"strides": _ints(data["strides"]), "dilations": _ints(data["dilations"]), "pads": pads}
        input_shape = [int(str(dimension.text)) for dimension in layer.iterfind("input/port/dim")]  # B, C, H, W
        if _ints(data["kernel"]) == input_shape[2:] and not any(pads):
            return "GlobalAveragePool", {}
    raise ValueError(f"AEGIS does not read its {kind} layer; convert the network to ONNX")


def _ints(text: str) -> list[int]:
    return [int(part) for part in text.split(",") if part]
