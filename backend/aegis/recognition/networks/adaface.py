"""AdaFace's IR-50 and IR-101, built here so that a checkpoint supplies numbers only."""

import pickle
from pathlib import Path
from typing import cast

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from aegis.recognition.networks.batch_norm import FrozenBatchNorm
from aegis.recognition.networks.feature_momentum import MIDDLE_DEPTH
from aegis.recognition.networks.prelu import FrozenPrelu

_STAGE_WIDTHS = (64, 128, 256, 512)
_STAGE_LENGTHS = {50: (3, 4, 14, 3), 101: (3, 13, 30, 3)}
_LAST_MAP_SIDE = 7  # of the last stage's activations, for a crop of 112 px
_EMBEDDING_SIZE = 512
_FIRST_WEIGHT = "input_layer.0.weight"


# Attribute names and positions are those of the published checkpoints.
class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.shortcut_layer = _shortcut(inputs, outputs, stride)
        self.res_layer = nn.Sequential(
            nn.BatchNorm2d(inputs),
            *_convolution(inputs, outputs, stride=1),
            nn.PReLU(outputs),
            *_convolution(outputs, outputs, stride),
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.shortcut_layer(x) + self.res_layer(x)


def _shortcut(inputs: int, outputs: int, stride: int) -> nn.Module:
    if inputs != outputs:
        return nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs))
    if stride > 1:
        return nn.MaxPool2d(1, stride)
    return nn.Identity()


def _convolution(inputs: int, outputs: int, stride: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False), nn.BatchNorm2d(outputs)]


class IResNet(nn.Module):
    def __init__(self, depth: int) -> None:
        super().__init__()
        width = _STAGE_WIDTHS[0]
        self.input_layer = nn.Sequential(*_convolution(3, width, stride=1), nn.PReLU(width))
        self.body = nn.Sequential()
        for stage_width, length in zip(_STAGE_WIDTHS, _STAGE_LENGTHS[depth]):
            for position in range(length):
                self.body.append(_Block(width, stage_width, stride=2 if position == 0 else 1))
                width = stage_width
        self.output_layer = nn.Sequential(
            nn.BatchNorm2d(width),
            nn.Identity(),  # dropout, in training
            nn.Flatten(),
            nn.Linear(width * _LAST_MAP_SIDE**2, _EMBEDDING_SIZE),
            nn.BatchNorm1d(_EMBEDDING_SIZE, affine=False),
        )

    @property
    def middle(self) -> nn.Module:
        return self.body[int(MIDDLE_DEPTH * len(self.body))]

    def fused_for_input_gradients(self) -> "IResNet":
        """Folds or freezes every batch norm, and prepares for gradients to the input alone."""
        sequences = [module for module in self.modules() if isinstance(module, nn.Sequential)]
        for layers in sequences:
            _fuse_layers(layers)
        return self.requires_grad_(False).to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def store_weights_as(self, dtype: torch.dtype) -> None:
        """Converts the weights once, which autocast would otherwise do on every pass."""
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                layer.to(dtype)

    def forward(self, x: Tensor) -> Tensor:  # (B, 3, 112, 112) -> (B, 512)
        return self.output_layer(self.body(self.input_layer(x)))


def _fuse_layers(layers: nn.Sequential) -> None:
    """Folds each convolution's batch norm into it, and freezes the PReLUs and the other batch norms."""
    for number in reversed(range(len(layers))):
        layer = layers[number]
        if isinstance(layer, nn.PReLU):
            layers[number] = FrozenPrelu(layer.weight)
        elif isinstance(layer, nn.Conv2d):
            norm = cast(nn.BatchNorm2d, layers.pop(number + 1))
            layers[number] = fuse_conv_bn_eval(layer, norm)
    for number, layer in enumerate(list(layers)):
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
            layers[number] = FrozenBatchNorm(layer)


class _Ignored:
    """Stands in for the training framework's objects when a checkpoint is unpickled."""

    def __init__(self, *arguments: object) -> None:
        """Keeps nothing."""


def _read_tensors(path: Path) -> dict[str, Tensor]:
    if path.suffix.lower() == ".safetensors":
        return safetensors.torch.load_file(path)
    foreign = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    try:
        with torch.serialization.safe_globals([(_Ignored, name) for name in foreign]):
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:  # torch's own message advises running the code
        raise ValueError("it cannot be read without running its code; use the weights as .safetensors") from error
    return checkpoint.get("state_dict", checkpoint)


def load_adaface(path: Path) -> IResNet:
    """Loads a checkpoint of either depth, whatever prefix its training framework gave the keys."""
    tensors = _read_tensors(path)
    prefix = next((key.removesuffix(_FIRST_WEIGHT) for key in tensors if key.endswith(_FIRST_WEIGHT)), None)
    if prefix is None:
        raise ValueError(f"it has no {_FIRST_WEIGHT}")
    layers = tuple(prefix + layer for layer in ("input_layer.", "body.", "output_layer."))
    weights = {key.removeprefix(prefix): value for key, value in tensors.items() if key.startswith(layers)}
    blocks = len({key.split(".")[1] for key in weights if key.startswith("body.")})
    depth = next((depth for depth, lengths in _STAGE_LENGTHS.items() if sum(lengths) == blocks), None)
    if depth is None:
        raise ValueError(f"it has {blocks} blocks, which fits neither IR-50 nor IR-101")
    network = IResNet(depth)
    network.load_state_dict(weights)
    return network.eval().requires_grad_(False)
