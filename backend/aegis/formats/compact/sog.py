"""PlayCanvas' SOG, versions 2 and 3: meta.json, and lossless pictures with a pixel for each Gaussian."""

import io
import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import ZipInfo

import numpy as np

from aegis.avatar import quaternions
from aegis.avatar.avatar import Avatar
from aegis.avatar.extras import ColourCopies, Extra
from aegis.avatar.gaussians import SH_C0, ColourCoding, Gaussians
from aegis.avatar.mark import Mark
from aegis.avatar.reshaping import Reshaping
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Array
from aegis.files.access import entries, find_file, parsing, read_whole
from aegis.files.limits import MAX_GAUSSIANS, check_gaussians
from aegis.formats.avatar_file import FlameFiles, Format
from aegis.formats.bundle import Bundle, BundleFile, zipped
from aegis.formats.json_extras import may_show_a_face
from aegis.formats.values import quantising
from aegis.formats.values.numbers import check_colours, finite, unit_quats

if TYPE_CHECKING:
    from PIL import Image

SOG_NAME = "meta.json"

_MARK_KEY = "aegis"
_META_KEYS = ("version", "count", "antialias", "means", "scales", "quats", "sh0", "shN", "blind")
_LEVELS = 256
_QUAT_TAG = 252  # plus which component is the largest
_PALETTE_COLUMNS = 64
_PALETTE_SIZE = 1 << 16


def _fit_codebook(values: Array) -> tuple[Array, Array]:  # (...) -> codebook (256,) float32, indices (...) uint8
    """Quantises to 256 entries: exactly if that many suffice, and otherwise to within 1/255 of the range."""
    values = values.astype(np.float32)
    codebook, counts = np.unique(values, return_counts=True)
    if len(codebook) > _LEVELS:
        # Half of the entries go where the values are, and half are spread evenly.
        shares = np.cumsum(counts) - counts[0]
        places = shares / shares[-1] + quantising.fractions_of(codebook, codebook[:1], codebook[-1:])
        codebook = np.unique(np.interp(np.linspace(0, 2, _LEVELS), places, codebook).astype(np.float32))
    indices = np.searchsorted((codebook[1:].astype(np.float64) + codebook[:-1]) / 2, values)
    return np.pad(codebook, (0, _LEVELS - len(codebook)), "edge"), indices.astype(np.uint8)


def _nearest_in_codebook(colours: Array) -> Array:
    codebook, indices = _fit_codebook(colours)
    return codebook[indices]


# The codebook is fitted to the colours on every write: the old one would limit a mask, and reveal the old colours.
_CODING = ColourCoding(gain=SH_C0, bias=0.5, rounding=_nearest_in_codebook)


def _read_meta(contents: bytes, name: Path) -> tuple[dict[str, Any], list[str]]:
    """The document, and the names of the pictures that it lists."""
    with parsing(name, "a SOG avatar"):
        meta = json.loads(contents)
        parts = [meta["means"], meta["scales"], meta["quats"], meta["sh0"], meta.get("shN"), *meta.get("blind", ())]
        if (version := meta.get("version", 1)) not in (2, 3):
            raise InputError(
                Code.UNSUPPORTED,
                f"{name} is SOG version {version}, and AEGIS reads 2 and 3.",
                "Export it again, or as a PLY.",
            )
        check_gaussians(name, int(meta["count"]))
        return meta, list(dict.fromkeys(str(file) for part in parts if part for file in part["files"]))


def _find_meta(folder: Path) -> Path | None:
    # A folder of frames may have a meta.json too.
    return find_file(folder, SOG_NAME) if any(path.stem.lower() == "means_l" for path in entries(folder)) else None


def _open_unpacked(meta_path: Path) -> "SogFile | None":
    if meta_path.name.lower() != SOG_NAME:
        return None
    files = [meta_path]
    for name in _read_meta(read_whole(meta_path), meta_path)[1]:
        # A name with a folder in it could lead anywhere.
        if not (path := Path(name).name == name and find_file(meta_path.parent, name)):
            raise InputError(
                Code.MISSING_PART,
                f"{meta_path} lists {name}, which does not lie beside it.",
                "Copy the whole avatar again.",
            )
        files.append(path)
    return SogFile(Bundle.gather(files))


class SogFile(BundleFile):
    kind = "SOG"
    suffix = ".sog"
    colour_step = "1/255 of the avatar's range"

    def __init__(self, bundle: Bundle) -> None:
        super().__init__(bundle, bundle.only(SOG_NAME, "a SOG avatar"))
        self._path = bundle.path
        self._meta, names = _read_meta(bundle.members[self._main], bundle.path)
        self._count = int(self._meta["count"])
        self._pictures: dict[str, ZipInfo] = {}
        for name in names:
            if not (member := bundle.beside(self._main, name)):
                raise InputError(
                    Code.MISSING_PART,
                    f"{self._path} lacks {name}, which its {SOG_NAME} lists.",
                    "Copy or export it again.",
                )
            self._pictures[name] = member
        self._own.update(self._pictures.values())
        self.mark = Mark.decode(self._meta.pop(_MARK_KEY, None))

    def extras(self, copies: ColourCopies) -> list[Extra]:
        extras = [
            Extra(f"the entry {key} in {SOG_NAME}", "unchecked")
            if may_show_a_face({key: value}, copies)
            else Extra(f"the entry {key}: {json.dumps(value, ensure_ascii=False)} in {SOG_NAME}", "listed")
            for key, value in self._meta.items()
            if key not in _META_KEYS
        ]
        return extras + super().extras(copies)

    def strip_extras(self, copies: ColourCopies) -> None:
        self._meta = {key: value for key, value in self._meta.items() if key in _META_KEYS}
        super().strip_extras(copies)

    def _open(self, part: str, number: int = 0) -> "Image.Image":
        from PIL import Image  # slow to load, and other formats do without

        name = self._meta[part]["files"][number]
        with parsing(f"{name} in {self._path}", "a lossless WebP or PNG"):
            picture = Image.open(io.BytesIO(self._bundle.members[self._pictures[name]]), formats=("WEBP", "PNG"))
            if picture.width * picture.height > 2 * MAX_GAUSSIANS:
                raise ValueError(f"it has {picture.width} x {picture.height} pixels")
            picture.load()
            return picture

    def _pixels(self, part: str, number: int = 0) -> Array:  # (N, 4)
        pixels = np.asarray(self._open(part, number).convert("RGBA")).reshape(-1, 4)
        if len(pixels) < self._count:
            raise ValueError(f"the picture of its {part} has {len(pixels)} pixels for {self._count} Gaussians")
        return pixels[: self._count]

    def _look_up(self, part: str, indices: Array) -> Array:
        return np.array(self._meta[part]["codebook"], np.float64)[indices]

    def read(self, flame: FlameFiles) -> Avatar:
        with parsing(self._path, "a SOG avatar"), np.errstate(over="ignore", invalid="ignore"):
            steps = self._pixels("means")[:, :3] + 256.0 * self._pixels("means", 1)[:, :3]
            low, high = (np.array(self._meta["means"][end], np.float64).reshape(3) for end in ("mins", "maxs"))
            squashed = quantising.lerp(low, high, steps / 65535)
            base, rotations = self._pixels("sh0"), self._pixels("quats")
            if self._meta["version"] == 2:
                quats = quantising.restore_largest(rotations[:, 3] % 4, rotations[:, :3] / 127.5 - 1)
                quats[rotations[:, 3] < _QUAT_TAG] = 0
                opacities = base[:, 3] / 255
            else:
                quats = quaternions.from_rotation_vectors(np.pi * (rotations[:, :3].T - 128.0) / 127).T
                opacities = (base[:, 3] / 204) ** 2
            colours = finite(self._path, "the colour", self._look_up("sh0", base[:, :3]))
            gaussians = Gaussians(
                means=finite(self._path, "the position", np.sign(squashed) * np.expm1(np.abs(squashed))),
                quats=unit_quats(quats),
                scales=finite(self._path, "the scale", np.exp(self._look_up("scales", self._pixels("scales")[:, :3]))),
                opacity_logits=quantising.logits(opacities, margin=1e-6),
                dc=_CODING.to_dc(colours),
                sh_rest=finite(self._path, "the view-dependent colour", self._rest()),
            )
        return Avatar(gaussians, colours, _CODING)

    def _rest(self) -> Array:  # (N, K, 3)
        if not self._meta.get("shN"):
            return np.zeros((self._count, 0, 3), np.float32)
        centroids = np.asarray(self._open("shN").convert("RGBA"))[..., :3]
        width, spare = divmod(centroids.shape[1], _PALETTE_COLUMNS)
        if spare or width not in (3, 8, 15):
            raise ValueError(f"its palette is {centroids.shape[1]} pixels wide, which is no SH degree from 1 to 3")
        labels = self._pixels("shN", 1)[:, :3] @ [1, 1 << 8, 1 << 16 if self._meta["version"] == 3 else 0]
        return self._look_up("shN", centroids.reshape(-1, width, 3)).astype(np.float32)[labels]

    def _set_shape(self, reshaping: Reshaping) -> None:
        new, means, squashed = reshaping.after, self._meta["means"], _squashed(reshaping.after.means)
        # The range only grows, so that Gaussians which stay keep their place unless it has to.
        low, high = np.minimum(squashed.min(axis=0), means["mins"]), np.maximum(squashed.max(axis=0), means["maxs"])
        means.update(mins=low.tolist(), maxs=high.tolist())
        steps = quantising.to_steps(quantising.fractions_of(squashed, low, high), 65535)
        codebook, scales = _fit_codebook(quantising.log_scales(new.scales))
        self._meta["scales"]["codebook"] = codebook.tolist()
        everything = np.ones(self._count, bool)
        for part, number, values, changed in (
            ("means", 0, steps & 255, everything),
            ("means", 1, steps >> 8, everything),
            ("scales", 0, scales, everything),
            ("quats", 0, _quat_pixels(new.quats, self._meta["version"]), reshaping.changed("quats")),
        ):
            old, pixels = self._open(part, number), self._pixels(part, number).copy()
            pixels[changed, : values.shape[1]] = values[changed]
            member = self._pictures[self._meta[part]["files"][number]]
            self._bundle.members[member] = _picture(pixels, old.size, str(old.format))

    def _changed_members(self, colours: Array) -> dict[ZipInfo, bytes]:
        check_colours(self._path, colours, self._count)
        codebook, indices = _fit_codebook(colours)
        old, sh0 = self._open("sh0"), self._meta["sh0"]
        picture = _picture(np.column_stack([indices, self._pixels("sh0")[:, 3]]), old.size, str(old.format))
        meta = self._meta | {"sh0": sh0 | {"codebook": codebook.tolist()}}
        meta |= {_MARK_KEY: self.mark.encode()} if self.mark else {}
        return {self._main: json.dumps(meta).encode(), self._pictures[sh0["files"][0]]: picture}


def _squashed(means: Array) -> Array:  # (N, 3) twice
    return np.sign(means) * np.log1p(np.abs(means.astype(np.float64)))


def _quat_pixels(quats: Array, version: int) -> Array:  # (N, 4) -> (N, 4), or (N, 3) in version 3
    if version == 2:
        largest, others = quantising.drop_largest(quats)
        return np.column_stack([quantising.to_bytes((others + 1) / 2), _QUAT_TAG + largest])
    from scipy.spatial.transform import Rotation  # slow to load

    return np.rint(Rotation.from_quat(quats, scalar_first=True).as_rotvec() * 127 / np.pi + 128)


def _picture(rows: Array, size: tuple[int, int], kind: str = "WEBP") -> bytes:  # (up to W H, 3 or 4) bytes
    from PIL import Image

    pixels = np.pad(rows.astype(np.uint8), ((0, size[0] * size[1] - len(rows)), (0, 0))).reshape(size[1], size[0], -1)
    buffer = io.BytesIO()
    # Without `exact`, WebP drops the colour of a pixel whose alpha is 0.
    Image.fromarray(pixels).save(buffer, kind, lossless=True, exact=True, quality=50, method=3)
    return buffer.getvalue()


def _palette(rest: Array) -> tuple[Array, Array]:  # (N, K, 3) -> centroids (P, K, 3), labels (N,)
    """The means of equal groups of similar Gaussians. Up to 65,536 Gaussians each have an entry of their own."""
    count, size = len(rest), min(len(rest), _PALETTE_SIZE)
    order = quantising.spatial_order(rest.reshape(count, -1)) if count > size else np.arange(count)
    groups = np.arange(count, dtype=np.int64) * size // count
    centroids = np.add.reduceat(rest[order], np.searchsorted(groups, np.arange(size)))
    return centroids / np.bincount(groups)[:, None, None], groups[np.argsort(order)]


def encode_sog(gaussians: Gaussians) -> bytes:
    """Version 2, which more viewers read than version 3."""
    width = 4 * math.ceil(math.sqrt(len(gaussians)) / 4)
    size = width, 4 * math.ceil(len(gaussians) / width / 4)
    squashed = _squashed(gaussians.means)
    low, high = squashed.min(axis=0), squashed.max(axis=0)
    steps = quantising.to_steps(quantising.fractions_of(squashed, low, high), 65535)
    scale_codebook, scales = _fit_codebook(quantising.log_scales(gaussians.scales))
    colour_codebook, colours = _fit_codebook(gaussians.dc)
    meta: dict[str, Any] = {"version": 2, "count": len(gaussians)}
    files: dict[str, bytes] = {}

    def add(part: str, pictures: dict[str, bytes], **fields: object) -> None:
        meta[part] = fields | {"files": list(pictures)}
        files.update(pictures)

    halves = {"means_l.webp": _picture(steps & 255, size), "means_u.webp": _picture(steps >> 8, size)}
    add("means", halves, mins=low.tolist(), maxs=high.tolist())
    add("scales", {"scales.webp": _picture(scales, size)}, codebook=scale_codebook.tolist())
    add("quats", {"quats.webp": _picture(_quat_pixels(gaussians.quats, 2), size)})
    base = np.column_stack([colours, quantising.to_bytes(gaussians.opacities)])
    add("sh0", {"sh0.webp": _picture(base, size)}, codebook=colour_codebook.tolist())
    if gaussians.sh_degree:
        centroids, labels = _palette(gaussians.sh_rest)
        codebook, indices = _fit_codebook(centroids)
        palette_size = _PALETTE_COLUMNS * centroids.shape[1], math.ceil(len(centroids) / _PALETTE_COLUMNS)
        pictures = {
            "shN_centroids.webp": _picture(indices.reshape(-1, 3), palette_size),
            "shN_labels.webp": _picture(labels[:, None] >> [0, 8, 16] & 255, size),
        }
        add("shN", pictures, count=len(centroids), bands=gaussians.sh_degree, codebook=codebook.tolist())
    files[SOG_NAME] = json.dumps(meta).encode()
    return zipped({ZipInfo(name): contents for name, contents in files.items()})


FORMAT = Format(
    "a .sog or its folder",
    SogFile.suffix,
    lambda path, stream: SogFile(Bundle.unzip(path, stream)),
    encode_sog,
    find_in_folder=_find_meta,
    open_unpacked=_open_unpacked,
)
