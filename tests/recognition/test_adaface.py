"""Random weights under the published checkpoints' keys. They test loading, and say nothing about recognition."""

import argparse
import collections
import os
import pathlib

import numpy as np
import pytest
import safetensors.torch
import torch
from torch.nn import functional

from aegis.core.error_codes import Code
from aegis.recognition.differentiable import DifferentiableRecognizer
from aegis.recognition.networks.adaface import load_adaface
from aegis.recognition.recognizers import load_recognizer, probe_crops
from refusals import refused_input

pytestmark = pytest.mark.slow

STAGES = {50: (3, 4, 14, 3), 101: (3, 13, 30, 3)}
CROP = probe_crops(112)[0]


def random_network(depth):
    """A state dict, and the unit embedding of CROP in BGR. Each layer makes up its weights as the crop reaches it."""
    state, generator = {}, torch.manual_seed(depth)

    def weight(key, *shape, mean=0.0, spread=0.1):
        state[key] = mean + spread * (2 * torch.rand(shape, generator=generator) - 1)
        return state[key]

    def conv(x, name, width, size=3, stride=1):
        kernel = weight(f"{name}.weight", width, x.shape[1], size, size, spread=1 / (size * x.shape[1] ** 0.5))
        return functional.conv2d(x, kernel, stride=stride, padding=size // 2)

    def norm(x, name, affine=True):
        state[f"{name}.num_batches_tracked"] = torch.tensor(1)
        means = {"running_mean": 0, "running_var": 1} | ({"weight": 1, "bias": 0} if affine else {})
        return functional.batch_norm(x, *(weight(f"{name}.{key}", x.shape[1], mean=at) for key, at in means.items()))

    def prelu(x, name):
        return functional.prelu(x, weight(f"{name}.weight", x.shape[1], mean=0.25))

    x = torch.tensor(CROP[None, ..., ::-1] / 127.5 - 1).float().permute(0, 3, 1, 2)
    x = prelu(norm(conv(x, "input_layer.0", 64), "input_layer.1"), "input_layer.2")
    blocks = [(64 << stage, 1 if at else 2) for stage, length in enumerate(STAGES[depth]) for at in range(length)]
    for number, (width, stride) in enumerate(blocks):
        res, short = f"body.{number}.res_layer", f"body.{number}.shortcut_layer"
        y = prelu(norm(conv(norm(x, f"{res}.0"), f"{res}.1", width), f"{res}.2"), f"{res}.3")
        y = norm(conv(y, f"{res}.4", width, stride=stride), f"{res}.5")
        widens = width != x.shape[1]
        x = y + (norm(conv(x, f"{short}.0", width, 1, stride), f"{short}.1") if widens else x[..., ::stride, ::stride])
    x = norm(x, "output_layer.0").flatten(1)
    x = functional.linear(x, weight("output_layer.3.weight", 512, 25088), weight("output_layer.3.bias", 512))
    return state, functional.normalize(norm(x, "output_layer.4", affine=False))[0].numpy()


@pytest.fixture(scope="module", params=STAGES)
def network(request):
    return random_network(request.param)


class TrainingCallback:
    def __init__(self):
        self.best = 0.5


@pytest.mark.parametrize("file", ["model.safetensors", "model.ckpt"])
def test_both_depths_load_from_both_kinds_of_file(network, folder_store, tmp_path, file):
    state, expected = network
    if file.endswith(".ckpt"):
        weights = {f"model.{key}": value for key, value in state.items()} | {"head.kernel": torch.zeros(512, 9)}
        extras = {"callbacks": {TrainingCallback: {"best": torch.ones(1)}}, "hyper_parameters": argparse.Namespace(a=1)}
        torch.save({"epoch": 24, "state_dict": collections.OrderedDict(weights), **extras}, tmp_path / file)
    else:
        safetensors.torch.save_file({f"model.net.{key}": value for key, value in state.items()}, tmp_path / file)
    store = folder_store(f"[recognizers.a]\nkind='adaface'\nfile='{file}'\nchannels='bgr'\nmean=127.5\nstd=127.5")
    recognizer = load_recognizer(store, "a")
    (tmp_path / file).unlink()  # 200 MB, and pytest keeps its temporary folders
    np.testing.assert_allclose(recognizer.embed([CROP])[0], expected, atol=1e-5)


@pytest.mark.parametrize("network", [50], indirect=True)
def test_it_is_differentiable_without_torchs_batch_norm(network, folder_store, tmp_path, backward_steps):
    torch.save(network[0], tmp_path / "a.pt")
    store = folder_store("[recognizers.a]\nkind='adaface'\nfile='a.pt'\nchannels='bgr'\nmean=127.5\nstd=127.5")
    differentiable = DifferentiableRecognizer(load_recognizer(store, "a"), torch.device("cpu"))
    (tmp_path / "a.pt").unlink()
    crops = torch.tensor(CROP[None] / 255).float().permute(0, 3, 1, 2).requires_grad_()
    (embedding,) = differentiable(crops)
    assert embedding.detach().numpy() @ network[1] > 0.9999
    steps = backward_steps(embedding)
    assert "Convolution" in steps and "BatchNorm" not in steps
    (gradient,) = torch.autograd.grad(embedding[0], crops)
    step = 0.01 * gradient / gradient.norm()
    rise = (differentiable(crops + step) - differentiable(crops - step))[0, 0]
    assert rise.item() / 0.02 == pytest.approx(gradient.norm().item(), rel=0.05)


@pytest.mark.parametrize("function", [os.mkdir, pathlib.Path.touch])
def test_a_checkpoints_code_is_not_run(folder_store, tmp_path, function):
    class LeavesAMark:
        def __reduce__(self):
            return function, (tmp_path / "ran",)

    torch.save({"state_dict": {}, "callback": LeavesAMark()}, tmp_path / "a.ckpt")
    store = folder_store("[recognizers.a]\nkind='adaface'\nfile='a.ckpt'\nchannels='bgr'\nmean=0\nstd=1")
    with refused_input(Code.UNUSABLE_MODEL) as refusal:
        load_recognizer(store, "a")
    assert not (tmp_path / "ran").exists()
    assert "weights_only" not in str(refusal.value), "torch's advice to run the code must not reach users"


def test_another_depth_is_named(tmp_path):
    keys = ["input_layer.0.weight", *(f"body.{block}.res_layer.0.bias" for block in range(8))]
    torch.save(dict.fromkeys(keys, torch.zeros(1)), tmp_path / "ir18.ckpt")
    with pytest.raises(ValueError, match="8 blocks"):
        load_adaface(tmp_path / "ir18.ckpt")
