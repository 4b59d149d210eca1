"""Times masking against an earlier commit, the recognizers alone and the paper's loop, and measures its memory."""

import argparse
import os
import tempfile
from pathlib import Path

import aegis  # noqa: F401 (sets torch's thread policy before it loads)

# isort: split
import torch

from aegis.core.device_policy import DEVICE_POLICIES
from aegis.masking.gpu.device_proof import choose_device
from benchmarks.release import LAST_RELEASE, LAST_RELEASE_COMMIT, SHARED
from benchmarks.speed.commands import against_baseline, against_cpu, scaling, warm_start
from benchmarks.speed.masks import default_mask, reshaping, time_to_protection
from benchmarks.speed.steps import full_run, steps
from benchmarks.speed.workload import Workload

PARTS = {
    "command": against_baseline,
    "again": warm_start,
    "steps": steps,
    "mask": default_mask,
    "reshape": reshaping,
    "protection": time_to_protection,
    "scaling": scaling,
    "gpu": full_run,
    "cpu": against_cpu,
}
_NEED_CUDA = ("gpu", "cpu")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("avatar", nargs="?", type=Path, default=SHARED / "avatars/james.zip")
    parser.add_argument("--part", action="append", choices=PARTS, help="repeatable (default: all that suit the device)")
    parser.add_argument("--count", type=int, default=100_000, help="Gaussians to split it into (default: %(default)s)")
    parser.add_argument("--models", type=Path, default=os.environ.get("AEGIS_MODELS", SHARED / "recognizers"))
    parser.add_argument("--device", choices=DEVICE_POLICIES, default="cpu")
    baseline = f"the baseline of the part `command` (default: that of {LAST_RELEASE})"
    parser.add_argument("--against", default=LAST_RELEASE_COMMIT, metavar="COMMIT", help=baseline)
    options = parser.parse_args()
    if missing := [path for path in (options.avatar, options.models) if not path.exists()]:
        raise SystemExit(f"{missing[0]} does not exist. Name your own avatar, and a model folder with --models.")
    device = choose_device(options.device)
    torch.backends.cudnn.enabled = False  # masks run without it, so what they are compared with must too
    on_cuda = device.torch_device.type == "cuda"
    hardware = torch.cuda.get_device_name() if on_cuda else torch.backends.cpu.get_cpu_capability()
    print(f"{device.description}: {hardware}, {torch.get_num_threads()} threads, torch {torch.__version__}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        workload = Workload(options.avatar, options.count, Path(folder), options.device, options.against)
        workload.copy_models(options.models)
        for part in options.part or [name for name in PARTS if on_cuda or name not in _NEED_CUDA]:
            for line in PARTS[part](workload):
                print(line, flush=True)


if __name__ == "__main__":
    main()
