"""An ONNX network as a frozen torch module, so that gradients reach its input."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor

from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.recognition.networks.batch_norm import fold_statistics
from aegis.recognition.networks.feature_momentum import MIDDLE_DEPTH
from aegis.recognition.networks.onnx_files import open_session
from aegis.recognition.networks.onnx_ops import OPERATORS, READS_NUMBERS

_LAYERS = ("Conv", "Gemm", "MatMul")
_OMITTED = ""  # ONNX's name for an optional input that is left out


@dataclass
class _Step:
    operator: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]


class OnnxModule(torch.nn.Module):
    def __init__(self, model: onnx.ModelProto, output: str, device: torch.device) -> None:
        super().__init__()
        self._input = model.graph.input[0].name
        self._output = output
        nodes = _nodes_between(model, self._input, output)
        unknown = sorted({node.op_type for node in nodes} - OPERATORS.keys())
        if unknown:
            raise InputError(
                Code.UNUSABLE_MODEL,
                f"This recognizer uses ONNX operators that AEGIS cannot differentiate ({', '.join(unknown)}).",
                "It can still verify, as a held-out recognizer.",
            )
        self._steps = [_to_step(node, device) for node in nodes]
        computed = {_OMITTED, self._input, *(name for step in self._steps for name in step.outputs)}
        weights = _evaluate_constants(model, {name for step in self._steps for name in step.inputs} - computed)
        self._constants = {name: torch.tensor(value, device=device) for name, value in weights.items()}
        self._simplify()
        self._place_constants()
        self.middle = torch.nn.Identity()  # all that the input contributes passes through here, so hooks see it
        self._before_middle = self._find_middle()

    def _find_middle(self) -> _Step | None:
        """The step nearest to MIDDLE_DEPTH that no skip connection bypasses."""
        cuts = self._cut_points()
        if not cuts:
            return None
        depths = np.cumsum([step.operator in _LAYERS and step.inputs[1] in self._constants for step in self._steps])
        middle_depth = MIDDLE_DEPTH * depths[-1]
        nearest = min(reversed(cuts), key=lambda cut: abs(depths[cut] - middle_depth))
        return self._steps[nearest]

    def _cut_points(self) -> list[int]:
        """The numbers of the steps whose one output is all that later steps read."""
        last_reads = {name: number for number, step in enumerate(self._steps) for name in step.inputs}
        needed_until = last_reads.get(self._input, 0)
        cuts = []
        for number, step in enumerate(self._steps[:-1]):
            if needed_until <= number and len(step.outputs) == 1:
                cuts.append(number)
            needed_until = max(needed_until, *(last_reads.get(name, 0) for name in step.outputs))
        return cuts

    def _simplify(self) -> None:
        """Merges what follows a convolution into it, which saves passes over the activations both ways."""
        readers = Counter([self._output, *(name for step in self._steps for name in step.inputs)])
        producers: dict[str, _Step] = {}
        kept = []
        for step in self._steps:
            source = step.inputs[0]
            before = producers.get(source) if readers[source] == 1 else None
            has_constant_operands = all(name in self._constants for name in step.inputs[1:])
            if has_constant_operands and step.operator == "BatchNormalization":
                self._fold_statistics(step)
            if before and has_constant_operands and self._merge_into_conv(before, step):
                before.outputs = step.outputs
                producers[step.outputs[0]] = before
            else:
                kept.append(step)
                producers[step.outputs[0]] = step
        self._steps = kept
        still_read = [name for step in kept for name in step.inputs if name in self._constants]
        self._constants = {name: self._constants[name] for name in still_read}

    def _place_constants(self) -> None:
        """Moves plain numbers to the CPU, and lays out convolutions' weights channels-last."""
        for step in self._steps:
            for position, name in enumerate(step.inputs[1:], 1):
                constant = self._constants.get(name)
                if constant is None:
                    continue
                if step.operator in READS_NUMBERS:
                    # Reading them from a GPU would make every pass wait for it.
                    host_name = f"{name}/on the host"
                    step.inputs[position] = host_name
                    self._constants[host_name] = constant.cpu()
                elif step.operator == "Conv" and constant.ndim == 4:
                    self._constants[name] = constant.contiguous(memory_format=torch.channels_last)

    def store_weights_as(self, dtype: torch.dtype) -> None:
        """Converts the weights once, which autocast would otherwise do on every pass."""
        for step in self._steps:
            if step.operator in _LAYERS and step.attributes.get("group", 1) == 1:
                weight_name = step.inputs[1]
                if weight_name in self._constants:
                    self._constants[weight_name] = self._constants[weight_name].to(dtype)

    def _fold_statistics(self, norm: _Step) -> None:
        gain, offset, mean, variance = (self._constants[name] for name in norm.inputs[1:])
        folded = fold_statistics(gain, offset, mean, variance, norm.attributes.get("epsilon", 1e-5))
        norm.inputs[1:] = [f"{norm.outputs[0]}/scale", f"{norm.outputs[0]}/shift"]
        self._constants.update(zip(norm.inputs[1:], folded))

    def _merge_into_conv(self, conv: _Step, step: _Step) -> bool:
        """Folds a batch norm, or a factor or a shift for each channel, into a convolution, if it can."""
        if conv.operator != "Conv" or not all(name in self._constants for name in conv.inputs[1:]):
            return False
        weight, *biases = (self._constants[name] for name in conv.inputs[1:])
        operands = [self._constants[name] for name in step.inputs[1:]]
        channels = len(weight)
        per_channel_shapes = ((channels, 1, 1), (1, channels, 1, 1))
        if step.operator == "BatchNormalization":
            scale, shift = operands
        elif step.operator == "Add" and operands[0].shape in per_channel_shapes:
            scale = weight.new_ones(channels)
            shift = operands[0].flatten()
        elif step.operator == "Mul" and operands[0].shape in per_channel_shapes:
            scale = operands[0].flatten()
            shift = weight.new_zeros(channels)
        else:
            return False
        conv.inputs[1:] = [f"{step.outputs[0]}/merged weight", f"{step.outputs[0]}/merged bias"]
        self._constants[conv.inputs[1]] = weight * scale[:, None, None, None]
        self._constants[conv.inputs[2]] = sum(biases) * scale + shift
        return True

    def forward(self, x: Tensor) -> Tensor:
        values: dict[str, Any] = {**self._constants, _OMITTED: None, self._input: x}
        for step in self._steps:
            result = OPERATORS[step.operator](*(values[name] for name in step.inputs), **step.attributes)
            if step is self._before_middle:
                result = self.middle(result)
            results = (result,) if isinstance(result, Tensor) else result
            values.update(zip(step.outputs, results))
        return values[self._output]


def _nodes_between(model: onnx.ModelProto, source: str, output: str) -> list[onnx.NodeProto]:
    """The nodes that depend on `source` and that `output` needs."""
    reached = {source}
    varying = []
    for node in model.graph.node:
        if reached.intersection(node.input):
            reached.update(node.output)
            varying.append(node)
    return _nodes_needed_for(varying, {output})


def _nodes_needed_for(candidates: Sequence[onnx.NodeProto], outputs: Iterable[str]) -> list[onnx.NodeProto]:
    wanted = set(outputs)
    nodes = []
    for node in reversed(candidates):
        if wanted.intersection(node.output):
            wanted.update(node.input)
            nodes.append(node)
    return nodes[::-1]


def _to_step(node: onnx.NodeProto, device: torch.device) -> _Step:
    attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    for name, value in attributes.items():
        if isinstance(value, onnx.TensorProto):
            attributes[name] = torch.tensor(numpy_helper.to_array(value), device=device)
    if node.op_type == "Split":
        attributes["num_outputs"] = len(node.output)
    return _Step(node.op_type, list(node.input), list(node.output), attributes)


def _evaluate_constants(model: onnx.ModelProto, names: set[str]) -> dict[str, Any]:
    """Values that do not depend on the input. onnxruntime computes those not stored, such as dequantised weights."""
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    values = {name: numpy_helper.to_array(stored[name]) for name in names if name in stored}
    derived = sorted(names - stored.keys())
    if derived:
        nodes = _nodes_needed_for(model.graph.node, derived)
        sources = {name: stored[name] for node in nodes for name in node.input if name in stored}
        outputs = [helper.make_empty_tensor_value_info(name) for name in derived]
        graph = helper.make_graph(nodes, "constants", [], outputs, list(sources.values()))
        constants = helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
        values.update(zip(derived, open_session(constants).run(derived, {})))
    return values
