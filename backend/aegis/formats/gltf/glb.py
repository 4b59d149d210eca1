"""Binary glTF with KHR_gaussian_splatting."""

from pathlib import Path
from typing import IO

from aegis.avatar.gaussians import Gaussians
from aegis.formats.avatar_file import AvatarFile
from aegis.formats.registry import Format


def gltf_format(suffix: str) -> Format:
    def open_file(path: Path, stream: IO[bytes]) -> AvatarFile:
        from aegis.formats.gltf.gltf_file import GltfFile  # loads SciPy and pygltflib

        return GltfFile(path, stream)

    def encode(gaussians: Gaussians) -> bytes:
        from aegis.formats.gltf.splats import new_asset

        return new_asset(gaussians).encode(suffix)

    return Format(f"a splat {suffix}", suffix, open_file, encode)


FORMAT = gltf_format(".glb")
