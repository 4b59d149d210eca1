"""Encodes Gaussians as SOG's codebooks and pictures, for a new file or in place of a file's own."""

import io
import json
import math
from typing import Any
from zipfile import ZipInfo

import numpy as np

from aegis.avatar.gaussians import Gaussians
from aegis.core.types import Array
from aegis.formats.bundle import zipped
from aegis.formats.values import quantising

META_NAME = "meta.json"
QUAT_TAG = 252  # plus which component is the largest
PALETTE_COLUMNS = 64
POSITION_STEPS = 65535

_CODEBOOK_SIZE = 256


def fit_codebook(values: Array) -> tuple[Array, Array]:  # (...) -> codebook (256,) float32, indices (...) uint8
    """Quantises to 256 entries: exactly if that many suffice, and otherwise to within 1/255 of the range."""
    values = values.astype(np.float32)
    codebook, counts = np.unique(values, return_counts=True)
    if len(codebook) > _CODEBOOK_SIZE:
        # Half of the entries go where the values are, and half are spread evenly.
        ranks = np.cumsum(counts) - counts[0]
        places = ranks / ranks[-1] + quantising.fractions_of(codebook, codebook[:1], codebook[-1:])
        codebook = np.unique(np.interp(np.linspace(0, 2, _CODEBOOK_SIZE), places, codebook).astype(np.float32))
    midpoints = (codebook[1:].astype(np.float64) + codebook[:-1]) / 2
    indices = np.searchsorted(midpoints, values)
    return np.pad(codebook, (0, _CODEBOOK_SIZE - len(codebook)), "edge"), indices.astype(np.uint8)


def log_positions(means: Array) -> Array:  # (N, 3) twice
    """The signed logarithms that SOG quantises in place of positions."""
    return np.sign(means) * np.log1p(np.abs(means.astype(np.float64)))


def position_bytes(logs: Array, low: Array, high: Array) -> tuple[Array, Array]:  # (N, 3), (3,), (3,) -> (N, 3) twice
    """The lower and the upper bytes of the values' 16-bit steps between `low` and `high`."""
    steps = quantising.to_steps(quantising.fractions_of(logs, low, high), POSITION_STEPS)
    return steps & 255, steps >> 8


def quat_pixels(quats: Array, version: int) -> Array:  # (N, 4) -> (N, 4), or (N, 3) in version 3
    if version == 2:
        largest, others = quantising.drop_largest(quats)
        return np.column_stack([quantising.to_bytes((others + 1) / 2), QUAT_TAG + largest])
    from scipy.spatial.transform import Rotation  # slow to load

    return np.rint(Rotation.from_quat(quats, scalar_first=True).as_rotvec() * 127 / np.pi + 128)


def encode_picture(rows: Array, size: tuple[int, int], kind: str = "WEBP") -> bytes:  # (up to W H, 3 or 4) bytes
    from PIL import Image  # slow to load, and other formats do without

    width, height = size
    padded = np.pad(rows.astype(np.uint8), ((0, width * height - len(rows)), (0, 0)))
    picture = Image.fromarray(padded.reshape(height, width, -1))
    buffer = io.BytesIO()
    # Without `exact`, WebP drops the colour of a pixel whose alpha is 0.
    picture.save(buffer, kind, lossless=True, exact=True, quality=50, method=3)
    return buffer.getvalue()


def _palette(rest: Array, max_size: int) -> tuple[Array, Array]:  # (N, K, 3) -> centroids (P, K, 3), labels (N,)
    """The means of equal groups of similar Gaussians. Up to `max_size` Gaussians each have an entry of their own."""
    count = len(rest)
    size = min(count, max_size)
    order = quantising.spatial_order(rest.reshape(count, -1)) if count > size else np.arange(count)
    groups = np.arange(count, dtype=np.int64) * size // count
    sums = np.add.reduceat(rest[order], np.searchsorted(groups, np.arange(size)))
    return sums / np.bincount(groups)[:, None, None], groups[np.argsort(order)]


def encode_sog(gaussians: Gaussians, palette_size: int = 1 << 16) -> bytes:
    """Version 2, which more viewers read than version 3. Its labels allow up to 65,536 palette entries of higher SH."""
    width = 4 * math.ceil(math.sqrt(len(gaussians)) / 4)
    height = 4 * math.ceil(len(gaussians) / width / 4)
    size = (width, height)
    meta: dict[str, Any] = {"version": 2, "count": len(gaussians)}
    files: dict[str, bytes] = {}

    def add(part: str, pictures: dict[str, bytes], **fields: object) -> None:
        meta[part] = fields | {"files": list(pictures)}
        files.update(pictures)

    logs = log_positions(gaussians.means)
    low, high = logs.min(axis=0), logs.max(axis=0)
    lower, upper = position_bytes(logs, low, high)
    pictures = {"means_l.webp": encode_picture(lower, size), "means_u.webp": encode_picture(upper, size)}
    add("means", pictures, mins=low.tolist(), maxs=high.tolist())

    codebook, scales = fit_codebook(quantising.log_scales(gaussians.scales))
    add("scales", {"scales.webp": encode_picture(scales, size)}, codebook=codebook.tolist())
    add("quats", {"quats.webp": encode_picture(quat_pixels(gaussians.quats, 2), size)})

    codebook, colours = fit_codebook(gaussians.dc)
    rgba = np.column_stack([colours, quantising.to_bytes(gaussians.opacities)])
    add("sh0", {"sh0.webp": encode_picture(rgba, size)}, codebook=codebook.tolist())

    if gaussians.sh_degree:
        centroids, labels = _palette(gaussians.sh_rest, palette_size)
        codebook, indices = fit_codebook(centroids)
        centroids_size = (PALETTE_COLUMNS * centroids.shape[1], math.ceil(len(centroids) / PALETTE_COLUMNS))
        label_bytes = (labels[:, None] >> [0, 8, 16]) & 255
        pictures = {
            "shN_centroids.webp": encode_picture(indices.reshape(-1, 3), centroids_size),
            "shN_labels.webp": encode_picture(label_bytes, size),
        }
        add("shN", pictures, count=len(centroids), bands=gaussians.sh_degree, codebook=codebook.tolist())
    files[META_NAME] = json.dumps(meta).encode()
    return zipped({ZipInfo(name): contents for name, contents in files.items()})
