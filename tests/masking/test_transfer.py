"""The tricks that carry a mask over to other networks, on convolutional and attention networks."""

import numpy as np
import onnx
import pytest
import torch
from skimage import data

from aegis.masking.perceptual.gain_jitter import AGREEMENT, GainJitter
from aegis.recognition.catalogue.store import ModelStore
from aegis.recognition.differentiable import DifferentiableRecognizer
from aegis.recognition.networks.adaface import IResNet
from aegis.recognition.networks.onnx_torch import OnnxModule
from aegis.recognition.recognizers import load_recognizer

pytestmark = pytest.mark.slow

CPU = torch.device("cpu")
BLOCKS, WIDTH = 10, 8


def face_crops():
    return torch.tensor(data.astronaut()[60:172, 170:282] / 255, dtype=torch.float32).permute(2, 0, 1)[None]


@pytest.fixture(params=["sface", "edgeface"])
def recognizer(request, test_models):
    folder = test_models if request.param == "sface" else request.getfixturevalue("shared") / "recognizers"
    return load_recognizer(ModelStore(folder), request.param)


@pytest.fixture
def transformer():
    """A vision transformer, whose only convolution is its first layer."""
    random = np.random.default_rng(0)
    weights = {"patches": random.normal(0, 0.05, (WIDTH, 3, 16, 16))}
    lines = ["p = Conv<strides = [16, 16]>(x, patches)", "r = Reshape(p, shape)", "t0 = Transpose<perm = [0, 2, 1]>(r)"]
    for n in range(BLOCKS):
        weights |= {f"{name}{n}": random.normal(0, 0.2, (WIDTH, WIDTH)) for name in ("wq", "wv")}
        lines += [
            f"q{n} = MatMul(t{n}, wq{n}) v{n} = MatMul(t{n}, wv{n}) k{n} = Transpose<perm = [0, 2, 1]>(t{n})",
            f"s{n} = MatMul(q{n}, k{n}) a{n} = Softmax(s{n}) o{n} = MatMul(a{n}, v{n}) t{n + 1} = Add(t{n}, o{n})",
        ]
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 13]> net (float[B, 3, 112, 112] x) => (float[B, D] y) '
        f"<int64[3] shape = {{0, {WIDTH}, -1}}> {{ {' '.join(lines)} y = Flatten(t{BLOCKS}) }}"
    )
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.float32(w), name) for name, w in weights.items())
    return OnnxModule(model, "y", CPU)


def test_jittered_gains_move_each_recognizer_about_as_far(recognizer):
    network, crops = DifferentiableRecognizer(recognizer, CPU), face_crops()
    jittered, passes = GainJitter(network, np.random.default_rng(0), crops), []
    for _ in range(12):
        jittered.resample()
        passes.append(float(jittered(crops) @ network(crops).T))
    assert np.mean(passes) == pytest.approx(AGREEMENT, abs=0.08)
    assert len(set(passes)) == len(passes)


def test_gain_jitter_also_wraps_adaface():
    torch.manual_seed(0)
    network, crops = IResNet(50).eval().requires_grad_(False), face_crops()
    assert not torch.allclose(GainJitter(network, np.random.default_rng(0), crops)(crops), network(crops))


def test_a_transformers_linear_layers_are_jittered_and_its_attention_products_are_not(transformer):
    assert GainJitter(transformer, np.random.default_rng(0), face_crops()).widths == [WIDTH] * (1 + 2 * BLOCKS)


def test_a_transformers_momentum_is_at_seven_tenths_of_its_blocks(transformer):
    assert transformer._before_middle.outputs == ["t7"]


def test_feature_momentum_remembers_earlier_passes_until_it_ends(recognizer):
    network = DifferentiableRecognizer(recognizer, CPU)

    def gradient(axis):
        crops = face_crops().requires_grad_()
        return torch.autograd.grad(network(crops)[0, axis], crops)[0].flatten()

    def last_gradient(earlier_axis):
        with network.feature_momentum():
            gradient(earlier_axis)
            return gradient(0)

    exact = gradient(0)
    assert 0.5 < torch.cosine_similarity(last_gradient(0), last_gradient(1), dim=0) < 0.99
    assert torch.equal(gradient(0), exact)
