"""Times one step of the paper's method with an IR-50.

It is compared with the floor, which is the network's forward and backward pass alone, and with the baseline, which is
the loop as the paper's authors run it.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch.nn import functional

from aegis.core.settings import MaskSettings
from aegis.masking.inputs import MaskInputs
from aegis.masking.pgd import LOGIT_SCALE, VIEWS_PER_STEP, pgd
from aegis.recognition.catalogue.store import ModelStore
from aegis.recognition.detection.alignment import landmark_warp
from aegis.recognition.detection.detectors import load_detector
from aegis.recognition.networks.adaface import load_adaface
from aegis.render.raster import Raster, to_8_bit
from aegis.render.warp import Warp
from benchmarks.speed.clock import StepClock, forward_and_backward, seconds
from benchmarks.speed.workload import IR50, Workload

_STEPS = 12
_WIDTH, _HEIGHT = 960, 540


def steps(workload: Workload) -> Iterator[str]:
    inputs = workload.session(IR50).mask_inputs(MaskSettings(method="pgd", steps=_STEPS, device=workload.device))
    device = inputs.device.recognizer_device
    frozen = load_adaface(inputs.recognizers[0].path)
    frozen.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    floor = forward_and_backward(frozen, VIEWS_PER_STEP, 112, device)
    scrfd = load_detector(ModelStore(workload.models), "scrfd")
    baseline = _papers_step(replace(inputs, detector=scrfd))

    for name, variant in (("in float32", replace(inputs, allow_bf16=False)), ("as shipped", inputs)):
        clock = StepClock(floor)
        pgd(replace(variant, progress=clock))
        yield f"A step {name}, against the floor: {clock.median_step / clock.median_reference:.2f}x ({_times(clock)})"

    clock = StepClock(baseline, every=3)
    pgd(replace(inputs, progress=clock))
    speed_up = clock.median_reference / clock.median_step
    yield f"A step as shipped, against the baseline: {speed_up:.1f}x faster ({_times(clock)})"


def _times(clock: StepClock) -> str:
    return f"{1000 * clock.median_step:.1f} ms against {1000 * clock.median_reference:.1f} ms"


def full_run(workload: Workload) -> Iterator[str]:
    """300 steps, which only a GPU does in a benchmark's time."""
    for names in ((IR50,), ()):
        inputs = workload.session(*names).mask_inputs(MaskSettings(method="pgd", device=workload.device))
        pgd(replace(inputs, steps=2))  # warms up
        clock = StepClock()
        whole = seconds(partial(pgd, replace(inputs, progress=clock)))
        recognizers = " and ".join(recognizer.name for recognizer in inputs.recognizers)
        title = f"{inputs.steps} steps of {VIEWS_PER_STEP} views with {recognizers}"
        yield f"{title}: {clock.seconds_for_steps(inputs.steps):.2f} s, and {whole:.1f} s with building the views"


def _papers_step(inputs: MaskInputs) -> Callable[[], object]:
    """For each view: a render of 960 x 540 with gradients, the detector, and the unfrozen recognizer on one crop."""
    device = inputs.device.torch_device
    gaussians = inputs.subject.avatar.gaussians
    network = load_adaface(inputs.recognizers[0].path).to(device).requires_grad_(True)
    dc = inputs.tensor(gaussians.dc).requires_grad_()
    reference = functional.normalize(torch.ones(512, device=device), dim=0)
    views = inputs.subject.views(np.random.default_rng(0), posed=False)

    def similarity() -> torch.Tensor:
        camera = next(views).camera
        lens = np.diag([_HEIGHT / camera.height] * 2 + [1]) @ camera.intrinsics
        lens[0, 2] = _WIDTH / 2
        renderer = inputs.device.new_renderer()
        wide_camera = replace(camera, intrinsics=lens, width=_WIDTH, height=_HEIGHT)
        renderer.add_view(Raster(gaussians, wide_camera), {"all": Warp(np.eye(2, 3), _WIDTH)})
        frame = renderer.crops(dc, [0])["all"][:, :, :_HEIGHT]  # (1, 3, H, W)
        face = inputs.detector.detect(to_8_bit(frame[0].detach().permute(1, 2, 0).cpu().numpy()))[0]
        grid = inputs.tensor((2 * landmark_warp(face.landmarks).sample_points()[None] + 1) / [_WIDTH, _HEIGHT] - 1)
        crop = functional.grid_sample(frame, grid, align_corners=False)
        return functional.normalize(network(2 * crop - 1)[0], dim=0) @ reference

    def step() -> None:
        mean = torch.stack([similarity() for _ in range(VIEWS_PER_STEP)]).mean()
        functional.softplus(-2 * LOGIT_SCALE * mean).backward()

    return step
