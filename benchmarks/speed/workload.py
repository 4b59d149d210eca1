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
from aegis.core.types import Array
from aegis.formats.avatar_file import FlameFiles
from aegis.formats.ply.ply_file import encode_ply
from aegis.formats.registry import open_avatar
from aegis.pipeline.session import AvatarSession, head_of
from aegis.recognition.networks.adaface import IResNet
from aegis.render.projection import DILATION
from aegis.views.head import Head

IR50, R100 = "timing_ir50", "timing_r100"

_SPLIT_POWER = 0.5  # of its area, to which the number of a Gaussian's children is proportional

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
    baseline: str  # a commit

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
            gaussians = read(self.source).gaussians
            head = head_of(gaussians, CheckSettings(models=self.models))
            path.write_bytes(encode_ply(split(gaussians, head, times * self.count)))
        return path

    def session(self, *recognizers: str) -> AvatarSession:
        return AvatarSession(read(self.ply()), CheckSettings(models=self.models, recognizers=recognizers))


def read(path: Path) -> Avatar:
    return open_avatar(path).read(FlameFiles())


def split(parents: Gaussians, head: Head, count: int) -> Gaussians:
    """Splits them into `count` of SH degree 3 that show the same face. As in training, large ones split most."""
    random = np.random.default_rng(0)
    camera = head.camera()
    pixel = camera.depths(head.landmarks).mean() / camera.intrinsics[0, 0]  # its side, in the avatar's units
    spare = max(count - len(parents), 0)
    weights = _areas(parents.scales, 0).astype(float) ** _SPLIT_POWER
    children = 1 + random.multinomial(spare, weights / weights.sum())  # (parents,)
    rows = np.repeat(np.arange(len(parents)), children)
    shrink = children[rows, None] ** -0.5
    scales = shrink * parents.scales[rows]
    spread = random.normal(size=scales.shape) * (1 - shrink**2) ** 0.5 * parents.scales[rows]
    means = parents.means[rows] + Rotation.from_quat(parents.quats[rows], scalar_first=True).apply(spread)
    # A renderer widens every Gaussian, so small ones would cover far more than their parent unless they are fainter.
    widening = DILATION * pixel**2
    coverage = _areas(parents.scales, widening)[rows] / (children[rows] * _areas(scales, widening))
    colour_noise = 0.005 * random.standard_normal(scales.shape)  # exact copies would count as a second head
    return Gaussians(
        means.astype(np.float32),
        parents.quats[rows],
        scales.astype(np.float32),
        parents.opacity_logits[rows],
        (parents.dc[rows] + colour_noise).astype(np.float32),
        0.02 * random.standard_normal((len(rows), 15, 3), np.float32),
    ).faded(coverage)


def _areas(scales: Array, widening: float) -> Array:  # (N, 3) -> (N,)
    x, y, z = np.sqrt(scales**2 + widening).T
    return x * y + y * z + z * x
