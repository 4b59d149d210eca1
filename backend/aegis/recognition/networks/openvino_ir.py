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
_PLAIN_OPERATORS = {"Add": "Add", "Multiply": "Mul", "Sigmoid": "Sigmoid", "ReLU": "Relu"}


def load_ir(graph_path: Path, weights_path: Path) -> onnx.ModelProto:
    """The network in float32, for batches of any size."""
    net, stored = ElementTree.parse(graph_path), weights_path.read_bytes()
    layers = {layer.attrib["id"]: layer for layer in net.iterfind("layers/layer")}
    sources: dict[str, list[str]] = {name: [] for name in layers}
    for edge in sorted(net.iterfind("edges/edge"), key=lambda edge: int(edge.attrib["to-port"])):
        sources[edge.attrib["to-layer"]].append(edge.attrib["from-layer"])

    constants: dict[str, Array] = {}
    nodes, inputs, outputs = [], [], []
    for name in TopologicalSorter(sources).static_order():
        layer, reads = layers[name], sources[name]
        kind, data = layer.attrib["type"], next((each.attrib for each in layer.iterfind("data")), {})
        if kind == "Parameter":
            inputs.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["B", *_ints(data["shape"])[1:]]))
        elif kind == "Result":
            outputs.append(helper.make_tensor_value_info(reads[0], onnx.TensorProto.FLOAT, None))
        elif kind == "Const":
            start, size = int(data["offset"]), int(data["size"])
            values = np.frombuffer(stored[start : start + size], _ELEMENT_TYPES[data["element_type"]])
            constants[name] = values.reshape(_ints(data["shape"])).astype(np.float32)
        elif kind == "Convert" and reads[0] in constants:
            constants[name] = constants[reads[0]]
        else:
            operator, attributes = _operator(kind, data, layer)
            if kind == "GroupConvolution":  # (groups, outputs in each, inputs in each, H, W)
                weights = constants[reads[1]]
                attributes["group"], reads = len(weights), [reads[0], f"{name}/weights"]
                constants[reads[1]] = weights.reshape(-1, *weights.shape[2:])
            elif kind == "PReLU" and constants[reads[1]].ndim == 1:  # ONNX would lay the slopes along the width
                constants[f"{name}/slopes"], reads = constants[reads[1]][:, None, None], [reads[0], f"{name}/slopes"]
            nodes.append(helper.make_node(operator, reads, [name], **attributes))
    used = dict.fromkeys(name for node in nodes for name in node.input if name in constants)
    initializers = [numpy_helper.from_array(constants[name], name) for name in used]
    graph = helper.make_graph(nodes, graph_path.stem, inputs, outputs, initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)


def _operator(kind: str, data: Mapping[str, str], layer: ElementTree.Element) -> tuple[str, dict[str, Any]]:
    """The ONNX operator for a layer, and its attributes."""
    if kind in _PLAIN_OPERATORS:
        return _PLAIN_OPERATORS[kind], {}
    if kind == "PReLU":
        return "PRelu", {}
    if kind in ("Convolution", "GroupConvolution", "AvgPool") and data.get("auto_pad", "explicit") == "explicit":
        pads = _ints(data["pads_begin"]) + _ints(data["pads_end"])
        if kind != "AvgPool":
            return "Conv", {"strides": _ints(data["strides"]), "dilations": _ints(data["dilations"]), "pads": pads}
        sides = [int(str(each.text)) for each in layer.iterfind("input/port/dim")][2:]
        if _ints(data["kernel"]) == sides and not any(pads):
            return "GlobalAveragePool", {}
    raise ValueError(f"AEGIS does not read its {kind} layer; convert the network to ONNX")


def _ints(text: str) -> list[int]:
    return [int(part) for part in text.split(",") if part]
