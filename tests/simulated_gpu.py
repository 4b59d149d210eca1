"""A second torch device that computes on the CPU, and that `install` makes AEGIS take for an NVIDIA card.

Like CUDA, it refuses to mix its tensors with the host's, or to hand them to NumPy. It cannot show faults of real
kernels. As a program, it runs the `aegis` command on a card that hangs for good in its first backward pass.
"""

import sys
import threading
from dataclasses import dataclass, field, replace
from functools import cache, partial

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from aegis.masking.gpu import gpu_watch
from aegis.render import devices
from aegis.render.sparse_crops import TorchSparseCrops

aten = torch.ops.aten
NAME = "simulated"
CONVOLUTION_GRADIENT = aten.convolution_backward.default
_TAKE_HOST_INDICES = (aten.index.Tensor, aten.index_put_.default, aten._index_put_impl_.default)


@dataclass
class Card:
    """What the device has done, and how it misbehaves."""

    driver: str | None = "580.1"
    fault: object = None  # is given each operator and its result on the host, and returns the result to use
    gradients: int = 0  # of convolutions
    threads: set = field(default_factory=set)  # the names of those that have used it
    met_cudnn: bool = False
    late_error: Exception | None = None

    def compute(self, operator, arguments, keywords):
        self.threads.add(threading.current_thread().name)
        self.met_cudnn |= torch.backends.cudnn.enabled
        self.gradients += operator is CONVOLUTION_GRADIENT
        result = operator(*arguments, **keywords)
        try:
            result = self.fault(operator, result) if self.fault else result
        except Exception as error:
            self.late_error = error
        # torch aborts if a device written in Python raises in a backward pass. CUDA's errors come late as well.
        if self.late_error and torch._C._current_graph_task_id() == -1:
            error, self.late_error = self.late_error, None
            raise error
        return result


class CardTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    card = Card()

    @staticmethod
    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset(), "dtype": values.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, values.shape, device=_device(), **layout)
        tensor.values_on_host = values
        return tensor

    def tolist(self):
        return self.cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, operator, types, arguments=(), keywords=None):
        keywords = keywords or {}
        _refuse_mixed_devices(operator, arguments, keywords)
        host_arguments, host_keywords = pytree.tree_map_only(cls, _on_host, (arguments, keywords))
        target = keywords.get("device")
        if target is not None:
            host_keywords["device"] = torch.device("cpu")
        result = cls.card.compute(operator, host_arguments, host_keywords)
        if target is not None and target.type == "cpu":
            return result
        if torch.Tag.inplace_view in operator.tags:
            return return_and_correct_aliasing(operator, arguments, keywords, cls(result))
        if operator._schema.name.endswith("_"):  # it has changed its first argument
            return None if result is None else arguments[0]
        return pytree.tree_map_only(torch.Tensor, cls, result)


def _on_host(tensor):
    return tensor.values_on_host if isinstance(tensor, CardTensor) else tensor


def _refuse_mixed_devices(operator, arguments, keywords):
    if operator is aten.copy_.default or (operator in _TAKE_HOST_INDICES and isinstance(arguments[0], CardTensor)):
        return
    for value in pytree.tree_leaves((arguments, keywords)):
        is_on_host = isinstance(value, torch.Tensor) and not isinstance(value, CardTensor)
        if is_on_host and not (value.ndim == 0 and torch.Tag.pointwise in operator.tags):
            raise RuntimeError(f"Expected all tensors to be on the same device, in {operator}")


def _allocate(operator, *arguments, **keywords):
    return CardTensor(CardTensor.card.compute(operator, arguments, keywords | {"device": "cpu"}))


def _copy(source, target, non_blocking=False):
    _on_host(target).copy_(_on_host(source))
    return target


_KERNELS = torch.library.Library("aten", "IMPL", "PrivateUse1")


@cache
def _device():
    """Registers the device, which lasts as long as the process."""
    _setup_privateuseone_for_python_backend(NAME)
    _KERNELS.impl("empty.memory_format", partial(_allocate, aten.empty.memory_format))
    _KERNELS.impl("empty_strided", partial(_allocate, aten.empty_strided.default))
    _KERNELS.impl("_copy_from", _copy)
    return torch.device(NAME, 0)


def install(set_attribute=setattr):
    """Puts a new, sound card in the place of CUDA's, and returns it."""
    card, device = Card(), _device()
    on_card = replace(
        devices.ON_CUDA_SPARSE,
        torch_device=device,
        recognizer_device=device,
        new_renderer=partial(TorchSparseCrops, device),
        identify=lambda: card.driver and f"Simulated, driver {card.driver}",
    )
    set_attribute(CardTensor, "card", card)
    set_attribute(torch.cuda, "is_available", lambda: True)
    set_attribute(devices, "is_gsplat_built", lambda: False)
    set_attribute(devices, "ON_CUDA_SPARSE", on_card)
    return card


if __name__ == "__main__":
    from aegis.cli.main import run

    def hang(operator, result):
        if operator is CONVOLUTION_GRADIENT:
            threading.Event().wait()
        return result

    install().fault = hang
    gpu_watch.STALL_SECONDS = 5
    sys.exit(run())
