"""Rewrites a network's PReLUs, which take a third of a small recognizer's time. Its results stay the same."""

import platform
from collections.abc import Callable

import onnx
from onnx import helper, numpy_helper

from aegis.core.types import Array

# Takes a PReLU's node and slopes, and gives the nodes that replace it.
_Rewrite = Callable[[onnx.NodeProto, Array], list[onnx.NodeProto]]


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
