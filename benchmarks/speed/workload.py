"""What is timed: an avatar split into any number of Gaussians, and large networks beside the real recognizers."""

import shutil
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from scipy.spatial.transform import Rotation

from aegis.avatar.avatar import Avatar
from aegis.avatar.gaussians import Gaussians
from aegis.core.settings import CheckSettings
from aegis.formats.avatar_file import FlameFiles
from aegis.formats.ply.ply_file import encode_ply
from aegis.formats.registry import open_avatar
from aegis.pipeline.session import AvatarSession
from aegis.recognition.networks.adaface import IResNet

IR50, R100 = "timing_ir50", "timing_r100"

_IR50_ENTRY = f"""
[recognizers.{IR50}]
kind = "adaface"
file = "{IR50}.safetensors"
channels = "rgb"
mean = 127.5
std = 127.5
"""
_R100_ENTRY = f"""
[recognizers.{R100}]
file = "{R100}.onnx"
channels = "rgb"
mean = 127.5
std = 127.5
threshold = 0.3
"""


@dataclass(frozen=True)
class Workload:
    source: Path
    count: int
    folder: Path  # temporary
    device: str

    @property
    def models(self) -> Path:
        return self.folder / "models"

    def copy_models(self, models: Path) -> None:
        """Adds an IR-50 with random weights, which serve for timing and say nothing about privacy."""
        self.models.mkdir()
        for path in filter(Path.is_file, models.iterdir()):
            shutil.copyfile(path, self.models / path.name)
        listed = (models / "models.toml").read_text(encoding="utf-8")
        listed = listed.replace('"../', f'"{models.resolve().parent.as_posix()}/')  # files of a neighbouring folder
        (self.models / "models.toml").write_text(listed + _IR50_ENTRY, encoding="utf-8")
        torch.manual_seed(0)
        safetensors.torch.save_file(IResNet(50).state_dict(), self.models / f"{IR50}.safetensors")

    def add_r100(self) -> str:
        """Adds a network of AuraFace's size and format, with random weights. Returns its name."""
        if not (path := self.models / f"{R100}.onnx").exists():
            torch.manual_seed(0)
            with warnings.catch_warnings(action="ignore"):  # the newer exporter needs further packages
                torch.onnx.export(IResNet(101).eval(), (torch.zeros(1, 3, 112, 112),), path, dynamo=False)
            with (self.models / "models.toml").open("a", encoding="utf-8") as listed:
                listed.write(_R100_ENTRY)
        return R100

    def ply(self, times: int = 1) -> Path:
        """The avatar, split into `times * count` Gaussians."""
        path = self.folder / f"avatar_{times}.ply"
        if not path.exists():
            path.write_bytes(encode_ply(_split(read(self.source).gaussians, times * self.count)))
        return path

    def session(self, *recognizers: str) -> AvatarSession:
        return AvatarSession(read(self.ply()), CheckSettings(models=self.models, recognizers=recognizers))


def read(path: Path) -> Avatar:
    return open_avatar(path).read(FlameFiles())


def _split(parents: Gaussians, count: int) -> Gaussians:
    """Splits them into `count` smaller ones of SH degree 3, which look the same and overlap as much."""
    random = np.random.default_rng(0)
    rows = np.arange(count) % len(parents)
    shrink = min(1, len(parents) / count) ** 0.5
    spread = random.normal(0, (1 - shrink**2) ** 0.5, (count, 3)) * parents.scales[rows]
    means = parents.means[rows] + Rotation.from_quat(parents.quats[rows], scalar_first=True).apply(spread)
    return Gaussians(
        means.astype(np.float32),
        parents.quats[rows],
        shrink * parents.scales[rows],
        parents.opacity_logits[rows],
        parents.dc[rows],
        0.02 * random.standard_normal((count, 15, 3), np.float32),
    )
