import numpy as np
import onnx
import pytest

from aegis.recognition.networks.onnx_files import open_session
from aegis.recognition.networks.onnx_rewrites import use_clip, use_depthwise_prelu, use_leaky_relu


@pytest.mark.parametrize(
    ("shape", "is_rewritten"), [((4, 1, 1), True), ((1, 4, 1, 1), True), ((1, 1, 1), True), ((4,), False)]
)
def test_a_rewritten_prelu_gives_the_same_results(monkeypatch, shape, is_rewritten):
    monkeypatch.setattr("platform.machine", lambda: "AMD64")
    body = "a = Conv(x, weight) y = PRelu(a, slopes)"
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : 17]> small (float[1,3,6,6] x) => (float[1,4,4,4] y) {{ {body} }}'
    )
    random = np.random.default_rng(0)
    weight, slopes, x = (random.normal(0, 2, size).astype(np.float32) for size in ((4, 3, 3, 3), shape, (1, 3, 6, 6)))
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, (weight, slopes), ("weight", "slopes")))
    (expected,) = open_session(model).run(None, {"x": x})
    use_leaky_relu(model)
    use_depthwise_prelu(model)
    assert all(node.op_type != "PRelu" for node in model.graph.node) == is_rewritten
    np.testing.assert_allclose(open_session(model).run(None, {"x": x})[0], expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("body", "operators"),
    [
        ("r = Relu(x) u = Min(r, six) y = Max(u, zero)", ["Clip"]),
        ("r = Relu(x) u = Min(r, six) y = Max(u, six)", ["Relu", "Min", "Max"]),
        ("r = Relu(x) u = Min(r, below) y = Max(u, zero)", ["Relu", "Min", "Max"]),
        ("r = Relu(x) u = Min(r, six) v = Max(u, zero) y = Add(v, r)", ["Relu", "Min", "Max", "Add"]),
    ],
)
def test_only_a_relu6_becomes_a_clip_and_the_results_stay(body, operators):
    numbers = "<float zero = {0}, float[1] six = {6}, float below = {-1}>"
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : 17]> small (float[21] x) => (float[21] y) {numbers} {{ {body} }}'
    )
    x = np.arange(-10, 11, dtype=np.float32)
    (expected,) = open_session(model).run(None, {"x": x})
    use_clip(model)
    assert [node.op_type for node in model.graph.node] == operators
    np.testing.assert_array_equal(open_session(model).run(None, {"x": x})[0], expected)
