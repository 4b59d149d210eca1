"""ONNX operators as torch functions. Each takes a node's inputs by position and its attributes by keyword."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import torch
from onnx.helper import tensor_dtype_to_np_dtype
from torch import Tensor
from torch.nn import functional

from aegis.recognition.networks.batch_norm import fold_statistics, scale_and_shift
from aegis.recognition.networks.prelu import frozen_prelu

Ints = Sequence[int] | Tensor


def _ints(values: Ints) -> list[int]:
    return [int(value) for value in values]


def _axes_or_all(x: Tensor, axes: Ints | None) -> list[int]:
    return _ints(range(x.ndim) if axes is None else axes)


def _onnx_pads(x: Tensor, kernel: Sequence[int], attributes: dict[str, Any]) -> list[int]:
    """A window's padding at the top, left, bottom and right, as it is listed or as `auto_pad` implies."""
    mode = attributes.get("auto_pad", b"NOTSET")
    if not mode.startswith(b"SAME"):
        return attributes.get("pads", [0, 0, 0, 0])
    strides = attributes.get("strides", (1, 1))
    dilations = attributes.get("dilations", (1, 1))
    smaller, larger = [], []
    for length, kernel_length, stride, dilation in zip(x.shape[2:], kernel, strides, dilations):
        last_start = (math.ceil(length / stride) - 1) * stride
        window_length = (kernel_length - 1) * dilation + 1
        total = max(0, last_start + window_length - length)
        smaller.append(total // 2)
        larger.append(total - total // 2)
    return smaller + larger if mode == b"SAME_UPPER" else larger + smaller


def _window_padding(
    x: Tensor, kernel: Sequence[int], attributes: dict[str, Any], fill: float = 0.0
) -> tuple[Tensor, list[int]]:
    """Applies uneven padding, which torch's windows do not take. Returns the input and the padding still to apply."""
    top, left, bottom, right = _onnx_pads(x, kernel, attributes)
    if (top, left) == (bottom, right):
        return x, [top, left]
    return functional.pad(x, (left, right, top, bottom), value=fill), [0, 0]


def _conv(x: Tensor, weight: Tensor, bias: Tensor | None = None, **attributes: Any) -> Tensor:
    x, padding = _window_padding(x, weight.shape[2:], attributes)
    stride = attributes.get("strides", 1)
    dilation = attributes.get("dilations", 1)
    groups = attributes.get("group", 1)
    if groups > 1 and x.dtype == torch.bfloat16 and max(attributes.get("strides", [1])) > 1:
        # oneDNN has no fast bfloat16 gradient for a grouped convolution with a stride.
        with torch.autocast(x.device.type, enabled=False):
            return functional.conv2d(x.float(), weight, bias, stride, padding, dilation, groups).to(x.dtype)
    return functional.conv2d(x, weight, bias, stride, padding, dilation, groups)


def _max_pool(x: Tensor, *, kernel_shape: list[int], ceil_mode: int = 0, **attributes: Any) -> Tensor:
    x, padding = _window_padding(x, kernel_shape, attributes, fill=-math.inf)
    stride = attributes.get("strides", 1)
    dilation = attributes.get("dilations", 1)
    return functional.max_pool2d(x, kernel_shape, stride, padding, dilation, bool(ceil_mode))


def _average_pool(x: Tensor, *, kernel_shape: list[int], ceil_mode: int = 0, **attributes: Any) -> Tensor:
    def pool(values: Tensor) -> Tensor:
        values, padding = _window_padding(values, kernel_shape, attributes)
        return functional.avg_pool2d(values, kernel_shape, attributes.get("strides", 1), padding, bool(ceil_mode))

    if attributes.get("count_include_pad"):
        return pool(x)
    share_inside = pool(torch.ones_like(x[:1, :1]))
    return pool(x) / share_inside


def _batch_norm(x: Tensor, scale: Tensor, bias: Tensor, *statistics: Tensor, epsilon: float = 1e-5, **_: Any) -> Tensor:
    """`statistics` are the mean and the variance, or nothing if they are folded into `scale` and `bias` already."""
    if statistics:
        scale, bias = fold_statistics(scale, bias, statistics[0], statistics[1], epsilon)
    return scale_and_shift(x, scale, bias)


def _layer_norm(
    x: Tensor, scale: Tensor, bias: Tensor | None = None, *, axis: int = -1, epsilon: float = 1e-5, **_: Any
) -> Tensor:
    return functional.layer_norm(x, x.shape[axis:], scale, bias, epsilon)


def _prelu(x: Tensor, slope: Tensor) -> Tensor:
    channel_axis = 1 - x.ndim  # from the end, as broadcasting counts
    is_per_channel = x.ndim > 1 and slope.ndim >= x.ndim - 1 and slope.numel() == slope.shape[channel_axis]
    if is_per_channel and not slope.requires_grad:
        return frozen_prelu(x, slope.flatten())
    return torch.where(x < 0, x * slope, x)


def _gemm(a: Tensor, b: Tensor, c: Tensor | None = None, *, alpha: float = 1, beta: float = 1, **flags: int) -> Tensor:
    if flags.get("transA"):
        a = a.T
    if flags.get("transB"):
        b = b.T
    product = alpha * (a @ b)
    return product if c is None else product + beta * c


def _reshape(x: Tensor, shape: Ints, *, allowzero: int = 0) -> Tensor:
    lengths = _ints(shape)
    if not allowzero:  # 0 keeps an axis's length
        lengths = [length or x.shape[axis] for axis, length in enumerate(lengths)]
    return x.reshape(lengths)


def _slice(x: Tensor, starts: Ints, ends: Ints, axes: Ints | None = None, steps: Ints | None = None) -> Tensor:
    if axes is None:
        axes = range(len(starts))
    if steps is None:
        steps = [1] * len(starts)
    for axis, start, end, step in zip(_ints(axes), _ints(starts), _ints(ends), _ints(steps)):
        kept = range(x.shape[axis])[start:end:step]
        if step == 1:
            x = x.narrow(axis, kept.start, len(kept))
        else:
            x = x.index_select(axis, torch.tensor(kept, device=x.device))
    return x


def _gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    index: list[slice | Tensor] = [slice(None)] * x.ndim
    index[axis] = indices.long()
    return x[tuple(index)]


def _unsqueeze(x: Tensor, axes: Ints) -> Tensor:
    rank = x.ndim + len(axes)
    return reduce(torch.unsqueeze, sorted(axis % rank for axis in _ints(axes)), x)


def _split(x: Tensor, split: Ints | None = None, *, axis: int = 0, num_outputs: int = 1) -> Sequence[Tensor]:
    return x.chunk(num_outputs, axis) if split is None else x.split(_ints(split), axis)


def _pad(x: Tensor, pads: Ints, value: Any = None, axes: Ints | None = None, *, mode: bytes = b"constant") -> Tensor:
    pads = _ints(pads)  # all axes' starts, and then their ends
    axes = _axes_or_all(x, axes)
    sides = {axis % x.ndim: pads[position :: len(axes)] for position, axis in enumerate(axes)}
    last_axis_first = [pad for axis in reversed(range(x.ndim)) for pad in sides.get(axis, (0, 0))]
    if mode == b"constant":
        return functional.pad(x, last_axis_first, value=0.0 if value is None else float(value))
    torch_mode = {b"reflect": "reflect", b"edge": "replicate"}[mode]
    return functional.pad(x, last_axis_first[:4], torch_mode)  # torch takes these modes only for the last two axes


def _clip(x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    if not x.is_floating_point():
        return x.clamp(*(None if limit is None else int(limit) for limit in (min, max)))
    low = -math.inf if min is None else float(min)
    high = math.inf if max is None else float(max)
    return functional.hardtanh(x, low, high)  # the same as clamp, with a faster gradient


def _reduction(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def run(x: Tensor, axes: Ints | None = None, *, keepdims: int = 1, **_: Any) -> Tensor:
        return function(x, dim=_axes_or_all(x, axes), keepdim=bool(keepdims))

    return run


def _cast(x: Tensor, *, to: int, **_: Any) -> Tensor:
    return x.to(getattr(torch, tensor_dtype_to_np_dtype(to).name))


def _constant_of_shape(shape: Tensor, value: Tensor | None = None) -> Tensor:
    if value is None:
        value = shape.new_zeros(1).float()
    return value.expand(_ints(shape))


# These take all inputs after the first as plain numbers.
READS_NUMBERS = {
    "Clip",
    "Expand",
    "Pad",
    "ReduceL2",
    "ReduceMax",
    "ReduceMean",
    "ReduceSum",
    "Reshape",
    "Slice",
    "Split",
    "Squeeze",
    "Unsqueeze",
}

OPERATORS: dict[str, Callable[..., Any]] = {
    "Abs": torch.abs,
    "Add": torch.add,
    "AveragePool": _average_pool,
    "BatchNormalization": _batch_norm,
    "Cast": _cast,
    "Clip": _clip,
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "ConstantOfShape": _constant_of_shape,
    "Conv": _conv,
    "Div": lambda a, b: torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc"),
    "Dropout": lambda x, *ignored, **_: x,
    "Elu": functional.elu,
    "Equal": torch.eq,
    "Erf": torch.erf,
    "Exp": torch.exp,
    "Expand": lambda x, shape: x.expand(torch.broadcast_shapes(x.shape, _ints(shape))),
    "Flatten": lambda x, axis=1: x.reshape(math.prod(x.shape[:axis]), -1),
    "Gather": _gather,
    "Gelu": lambda x, approximate=b"none": functional.gelu(x, approximate=approximate.decode()),
    "Gemm": _gemm,
    "GlobalAveragePool": lambda x: x.mean((2, 3), keepdim=True),
    "GlobalMaxPool": lambda x: x.amax((2, 3), keepdim=True),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: (alpha * x + beta).clamp(0, 1),
    "HardSwish": functional.hardswish,
    "Identity": lambda x: x,
    "InstanceNormalization": lambda x, scale, bias, epsilon=1e-5: functional.instance_norm(
        x, weight=scale, bias=bias, eps=epsilon
    ),
    "LayerNormalization": _layer_norm,
    "LeakyRelu": lambda x, alpha=0.01: functional.leaky_relu(x, alpha),
    "Log": torch.log,
    "LpNormalization": lambda x, axis=-1, p=2: functional.normalize(x, p, axis),
    "MatMul": torch.matmul,
    "Max": lambda *parts: reduce(torch.maximum, parts),
    "MaxPool": _max_pool,
    "Min": lambda *parts: reduce(torch.minimum, parts),
    "Mul": torch.mul,
    "Neg": torch.neg,
    "Pad": _pad,
    "Pow": torch.pow,
    "PRelu": _prelu,
    "Reciprocal": torch.reciprocal,
    "ReduceL2": _reduction(torch.linalg.vector_norm),
    "ReduceMax": _reduction(torch.amax),
    "ReduceMean": _reduction(torch.mean),
    "ReduceSum": _reduction(torch.sum),
    "Relu": torch.relu,
    "Reshape": _reshape,
    "Shape": lambda x, start=0, end=None: torch.tensor(x.shape[start:end], device=x.device),
    "Sigmoid": torch.sigmoid,
    "Slice": _slice,
    "Softmax": lambda x, axis=-1: x.softmax(axis),
    "Softplus": functional.softplus,
    "Split": _split,
    "Sqrt": torch.sqrt,
    "Squeeze": lambda x, axes=None: x.squeeze() if axes is None else x.squeeze(_ints(axes)),
    "Sub": torch.sub,
    "Sum": lambda *parts: reduce(torch.add, parts),
    "Tanh": torch.tanh,
    "Transpose": lambda x, perm=None: x.permute(perm or list(reversed(range(x.ndim)))),
    "Unsqueeze": _unsqueeze,
    "Where": torch.where,
}
