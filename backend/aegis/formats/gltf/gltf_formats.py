"""The two glTF formats: binary .glb, and JSON .gltf, which is written with its buffer inside.

They stand apart from the code that reads them, so that listing the formats loads neither SciPy nor pygltflib.
"""

from pathlib import Path
from typing import IO

from aegis.avatar.gaussians import Gaussians
from aegis.formats.avatar_file import AvatarFile, Format


def _gltf_format(suffix: str) -> Format:
    def open_file(path: Path, stream: IO[bytes]) -> AvatarFile:
        from aegis.formats.gltf.gltf_file import GltfFile

        return GltfFile(path, stream)

    def encode(gaussians: Gaussians) -> bytes:
        from aegis.formats.gltf.splats import new_asset

        return new_asset(gaussians).encode(suffix)

    return Format(name=f"a splat {suffix}", suffix=suffix, open=open_file, encode=encode)


GLB_FORMAT = _gltf_format(".glb")
GLTF_FORMAT = _gltf_format(".gltf")
