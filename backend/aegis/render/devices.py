"""Chooses where masking runs, and with which renderer."""

import logging
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass

import numpy as np
import torch

from aegis.avatar.sample import sample_head
from aegis.errors import InputError
from aegis.render.camera import facing_camera
from aegis.render.crops import CropRenderer
from aegis.render.sparse_crops import SparseCrops
from aegis.render.warp import Warp

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Device:
    torch_device: torch.device
    new_renderer: Callable[[], CropRenderer]
    description: str


def choose_device(name: str) -> Device:
    """`name` is auto, cpu or cuda."""
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("This PyTorch finds no CUDA device. Use --device cpu, or install a CUDA build of torch.")
    if name == "cpu" or not torch.cuda.is_available():
        return Device(torch.device("cpu"), SparseCrops, "CPU, sparse matrices")
    cuda = torch.device("cuda")
    try:
        # gsplat reports its compiling on standard output, which is for results.
        with redirect_stdout(sys.stderr):
            from aegis.render.gsplat_crops import GsplatCrops

            trial_render(GsplatCrops(cuda), cuda)
    except Exception as error:  # without a compiler, gsplat fails in arbitrary ways
        log.warning(f"gsplat does not run here ({error}). It needs the CUDA toolkit; using sparse matrices instead.")
        return Device(cuda, SparseCrops, "CUDA recognizers, sparse matrices")
    return Device(cuda, lambda: GsplatCrops(cuda), "CUDA, gsplat")


def trial_render(renderer: CropRenderer, device: torch.device) -> None:
    """Renders a tiny head forward and backward, and raises if no gradient arrives."""
    head = sample_head(200)
    camera = facing_camera(head.means.mean(axis=0), np.eye(3), distance=1.0, field_of_view=0.35, size=32)
    renderer.add_view(head, camera, {"whole": Warp(np.eye(2, 3), camera.width)})
    dc = torch.tensor(head.dc, device=device, requires_grad=True)
    (gradient,) = torch.autograd.grad(renderer.crops(dc, [0])["whole"].sum(), dc)
    if not gradient.sum() > 0:
        raise RuntimeError("the trial render is empty")
