"""Small graphs, in ONNX's text form, through torch and through onnxruntime."""

import re

import numpy as np
import onnx
import pytest
import torch
from numpy.testing import assert_allclose

from aegis.recognition.networks.onnx_files import load_model, open_session
from aegis.recognition.networks.onnx_ops import OPERATORS
from aegis.recognition.networks.onnx_torch import OnnxModule

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(2, 4, 7, 6)).astype(np.float32)
SHAPES = {"w": (4, 4, 3, 3), "depthwise": (4, 1, 2, 2), "b": 4, "c": (4, 1, 1), "row": 6, "m": (5, 168), "five": 5}
WEIGHTS = {name: RANDOM.normal(size=shape).astype(np.float32) for name, shape in SHAPES.items()} | {
    "positive": RANDOM.uniform(0.5, 2, 4).astype(np.float32),
    "quantised": RANDOM.integers(-128, 128, (4, 4, 1, 1), np.int8),
    "low": np.float32(-0.5),
    "high": np.float32(0.75),
}

UNARY = "Abs Elu Erf Exp Gelu GlobalAveragePool GlobalMaxPool HardSigmoid HardSwish Identity LeakyRelu Neg Reciprocal"
UNARY += " Relu Sigmoid Softmax Softplus Tanh Dropout Transpose Flatten LpNormalization ReduceSum"
# A list of integers in an operator's inputs stands for a constant.
GRAPHS = [
    *(f"y = {operator}(x)" for operator in UNARY.split()),
    *(f"y = {operator}(x, c)" for operator in ("Add", "Sub", "Mul", "Div", "Min", "Max", "Sum", "PRelu")),
    *(f"y = Reduce{kind}<keepdims = 0>(x, [1, -1])" for kind in ("L2", "Max", "Mean", "Sum")),
    "a = Abs(x) l = Log(a) s = Sqrt(a) p = Pow(a, high) y = Sum(l, s, p)",
    "y = Elu<alpha = 0.3>(x)",
    "y = LeakyRelu<alpha = 0.3>(x)",
    'y = Gelu<approximate = "tanh">(x)',
    "y = Softmax<axis = 1>(x)",
    "y = LpNormalization<axis = 1, p = 1>(x)",
    "y = PRelu(x, row)",
    "y = PRelu(x, high)",
    "s = GlobalAveragePool(x) t = Slice(s, [0], [1]) y = PRelu(x, t)",
    "y = Clip(x, low, high)",
    "y = Clip(x, low)",
    "y = Clip(x, , high)",
    "y = Conv<pads = [1, 1, 1, 1], strides = [2, 1]>(x, w, b)",
    "y = Conv<pads = [0, 1, 2, 0], dilations = [2, 1]>(x, w)",
    'y = Conv<auto_pad = "SAME_UPPER", strides = [2, 2]>(x, w)',
    'y = Conv<auto_pad = "SAME_LOWER", group = 4>(x, depthwise)',
    'y = Conv<auto_pad = "VALID">(x, w)',
    "y = MaxPool<kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1>(x)",
    "y = MaxPool<kernel_shape = [3, 2], pads = [2, 0, 2, 1]>(x)",
    "y = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(x)",
    "y = AveragePool<kernel_shape = [3, 3], pads = [1, 0, 0, 1], count_include_pad = 1>(x)",
    'y = AveragePool<kernel_shape = [2, 2], strides = [2, 2], auto_pad = "SAME_UPPER">(x)',
    "y = BatchNormalization<epsilon = 0.1>(x, b, positive, b, positive)",
    "v = ReduceMax<keepdims = 0>(x, [0, 2, 3]) y = BatchNormalization(x, b, positive, b, v)",
    "f = ReduceMean<keepdims = 0>(x, [2, 3]) y = BatchNormalization(f, b, positive, b, positive)",
    "y = InstanceNormalization<epsilon = 0.1>(x, positive, b)",
    "y = LayerNormalization(x, row, row)",
    "f = Flatten(x) y = Gemm<transB = 1, alpha = 0.5, beta = 2.0>(f, m, five)",
    "f = Flatten(x) t = Transpose(m) y = MatMul(f, t)",
    "y = Transpose<perm = [0, 2, 3, 1]>(x)",
    "y = Reshape(x, [0, -1, 3])",
    "y = Slice(x, [1, -4], [99, -1], [1, 3])",
    "y = Slice(x, [-1], [-99], [1], [-1])",
    "y = Slice(x, [1], [7], [2], [2])",
    "y = Gather<axis = -2>(x, [3, -1])",
    "u = Unsqueeze(x, [-1, 1]) y = Squeeze(u, [1])",
    "p, q = Split<axis = 1, num_outputs = 2>(x) y = Max(p, q)",
    "p, q = Split<axis = 2>(x, [2, 5]) y = Concat<axis = 2>(q, p)",
    "y = Pad(x, [0, 1, 2, 0, 0, 0, 1, 3], high)",
    "y = Pad(x, [1, 0, 2, 3], , [-1, 2])",
    'y = Pad<mode = "reflect">(x, [0, 0, 2, 0, 0, 0, 1, 3])',
    'y = Pad<mode = "edge">(x, [0, 0, 2, 0, 0, 0, 1, 3])',
    "g = GlobalAveragePool(x) s = Shape(x) y = Expand(g, s)",
    "s = Shape<end = 1>(x) h = Div(s, [2]) t = Concat<axis = 0>(h, [-1]) y = Reshape(x, t)",
    "s = Shape(x) z = ConstantOfShape(s) r = Relu(x) e = Equal(r, z) y = Where(e, high, x)",
    "s = Shape<start = 3>(x) f = Cast<to = 1>(s) y = Div(x, f)",
    # Steps that are merged, and steps that must not be.
    "d = DequantizeLinear(quantised, high) y = Conv(x, d)",
    "k = Conv(x, w, b) n = BatchNormalization(k, b, positive, b, positive) s = Mul(n, c) y = Add(s, c)",
    "k = Conv(x, w) n = Add(k, c) y = Mul(n, k)",
    "k = Conv<pads = [1, 1, 1, 1]>(x, w) y = Add(k, row)",
]
OLD_GRAPHS = [
    "y = Clip<min = -0.5, max = 0.5>(x)",
    "y = Pad<pads = [0, 0, 1, 0, 0, 0, 0, 2], value = 3.0>(x)",
    "y = Slice<starts = [1], ends = [3], axes = [2]>(x)",
    "r = ReduceMean<axes = [2, 3]>(x) s = Squeeze<axes = [2, 3]>(r) y = Unsqueeze<axes = [0]>(s)",
    "f = Flatten(x) y = Softmax(f)",
]


def build(body, opset):
    weights = dict(WEIGHTS)

    def constant(match):
        weights[name := f"integers{len(weights)}"] = np.int64(match[1].split(","))
        return name

    body = re.sub(r"(?<!= )\[(.*?)\]", constant, body)
    model = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["" : {opset}]> graph (float[2,4,7,6] x) => (float[] y) {{ {body} }}'
    )
    model.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in weights.items())
    return model


@pytest.mark.parametrize(("body", "opset"), [*((body, 20) for body in GRAPHS), *((body, 9) for body in OLD_GRAPHS)])
def test_a_graph_agrees_with_onnxruntime_and_passes_gradients(body, opset):
    model, x = build(body, opset), torch.tensor(X, requires_grad=True)
    (expected,) = open_session(model).run(None, {"x": X})
    y = OnnxModule(model, "y", torch.device("cpu"))(x)
    assert y.shape == expected.shape
    assert_allclose(y.detach(), expected, rtol=1e-4, atol=1e-4)
    assert torch.autograd.grad(y.sum(), x)[0].isfinite().all()


@pytest.mark.parametrize("body", [body for body in GRAPHS if "BatchNormalization" in body])
def test_no_gradient_passes_through_torchs_batch_norm(body, backward_steps):
    y = OnnxModule(build(body, 20), "y", torch.device("cpu"))(torch.tensor(X, requires_grad=True))
    assert "BatchNorm" not in backward_steps(y)


def test_every_operator_has_a_graph():
    assert set(OPERATORS) <= {node.op_type for body in GRAPHS for node in build(body, 20).graph.node}


def test_weights_listed_as_inputs_are_not_asked_for(tmp_path):
    model = build("y = Add(x, c)", 9)
    model.ir_version = 3
    model.graph.input.insert(0, onnx.helper.make_tensor_value_info("c", onnx.TensorProto.FLOAT, SHAPES["c"]))
    onnx.save(model, tmp_path / "old.onnx")
    loaded = load_model(tmp_path / "old.onnx")
    assert_allclose(OnnxModule(loaded, "y", torch.device("cpu"))(torch.tensor(X)), X + WEIGHTS["c"])
