"""Rewrites a network's activations, which can take a third of a small recognizer's time. Its results stay the same."""

import platform
from collections import Counter
from collections.abc import Callable

import onnx
from onnx import helper, numpy_helper

from aegis.core.types import Array

# Takes a PReLU's node and slopes, and gives the nodes that replace it.
_Rewrite = Callable[[onnx.NodeProto, Array], list[onnx.NodeProto]]

_OPSET_WITH_BOUNDS_AS_INPUTS = 11


def use_clip(model: onnx.ModelProto) -> None:
    """Replaces a Relu, a Min and a Max in a row, as some converters write ReLU6, with one Clip."""
    graph = model.graph
    if max(entry.version for entry in model.opset_import if not entry.domain) < _OPSET_WITH_BOUNDS_AS_INPUTS:
        return
    numbers = {
        tensor.name: numpy_helper.to_array(tensor).item()
        for tensor in graph.initializer
        if tensor.data_type == onnx.TensorProto.FLOAT and list(tensor.dims) in ([], [1])
    }
    read = [*(name for node in graph.node for name in node.input), *(output.name for output in graph.output)]
    readers = Counter(read)
    producers = {node.output[0]: node for node in graph.node if readers[node.output[0]] == 1}

    def bound_of(node: onnx.NodeProto | None, operator: str) -> float | None:
        return numbers.get(node.input[1]) if node and node.op_type == operator and len(node.input) == 2 else None

    for last in list(graph.node):
        if bound_of(last, "Max") != 0:
            continue
        middle = producers.get(last.input[0])
        high = bound_of(middle, "Min")
        first = producers.get(middle.input[0]) if middle else None
        if middle and first and first.op_type == "Relu" and high is not None and high >= 0:
            bounds = {f"{last.output[0]}/low": 0.0, f"{last.output[0]}/high": high}
            for name, bound in bounds.items():
                graph.initializer.append(helper.make_tensor(name, onnx.TensorProto.FLOAT, [], [bound]))
            last.CopyFrom(helper.make_node("Clip", [first.input[0], *bounds], last.output))
            graph.node.remove(first)
            graph.node.remove(middle)


def use_leaky_relu(model: onnx.ModelProto) -> None:
    """Replaces each PReLU that has one slope for all channels."""

    def rewrite(node: onnx.NodeProto, slopes: Array) -> list[onnx.NodeProto]:
        if slopes.size > 1:
            return [node]
        return [helper.make_node("LeakyRelu", node.input[:1], node.output, alpha=slopes.item())]

    _replace_prelu(model.graph, rewrite)


def use_depthwise_prelu(model: onnx.ModelProto) -> None:
    """Writes a PReLU as `slope * x + (1 - slope) * relu(x)`, with convolutions for the products.

    On x86, onnxruntime then keeps the activations in its convolutions' memory layout, which its own PReLU lacks.
    """
    graph = model.graph
    feature_maps = {node.output[0] for node in graph.node if node.op_type in ("Conv", "BatchNormalization")}

    def scaled(source: str, factors: Array, name: str) -> onnx.NodeProto:
        graph.initializer.append(numpy_helper.from_array(factors.reshape(-1, 1, 1, 1), f"{name} factors"))
        return helper.make_node("Conv", [source, f"{name} factors"], [name], group=factors.size, kernel_shape=[1, 1])

    def rewrite(node: onnx.NodeProto, slopes: Array) -> list[onnx.NodeProto]:
        x, output = node.input[0], node.output[0]
        is_per_channel = slopes.size != 1 and slopes.shape[-3:] == (slopes.size, 1, 1)
        if x not in feature_maps or not is_per_channel:
            return [node]
        return [
            helper.make_node("Relu", [x], [f"{output}/positive"]),
            scaled(f"{output}/positive", 1 - slopes, f"{output}/bend"),
            scaled(x, slopes, f"{output}/line"),
            helper.make_node("Add", [f"{output}/line", f"{output}/bend"], [output]),
        ]

    if platform.machine().lower() in ("x86_64", "amd64"):
        _replace_prelu(graph, rewrite)


def _replace_prelu(graph: onnx.GraphProto, rewrite: _Rewrite) -> None:
    stored = {tensor.name: tensor for tensor in graph.initializer if tensor.data_type == onnx.TensorProto.FLOAT}
    rewritten = onnx.GraphProto()
    for node in graph.node:
        if node.op_type == "PRelu" and node.input[1] in stored:
            slopes = numpy_helper.to_array(stored[node.input[1]])
            rewritten.node.extend(rewrite(node, slopes))
        else:
            rewritten.node.append(node)
    del graph.node[:]
    graph.node.extend(rewritten.node)
