"""PlayCanvas' SOG, versions 2 and 3: meta.json, and lossless pictures with a pixel for each Gaussian."""

import io
import json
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
from aegis.formats.bundle import Bundle, BundleFile
from aegis.formats.compact.sog_encoding import (
    META_NAME,
    PALETTE_COLUMNS,
    POSITION_STEPS,
    QUAT_TAG,
    encode_picture,
    encode_sog,
    fit_codebook,
    log_positions,
    position_bytes,
    quat_pixels,
)
from aegis.formats.json_extras import may_show_a_face
from aegis.formats.values import quantising
from aegis.formats.values.numbers import check_colours, finite, unit_quats

if TYPE_CHECKING:
    from PIL import Image


_MARK_KEY = "aegis"
_META_KEYS = ("version", "count", "antialias", "model", "means", "scales", "quats", "sh0", "shN", "blind")
_MODELS = ("default", "antialiased", "2dgs")  # how viewers are to draw it
_PART_KEYS = ("files", "mins", "maxs", "codebook", "count", "bands")
_ONLY_PIXELS = {"loop", "background", "timestamp", "duration"}  # what Pillow tells of a picture without metadata
_PICTURE_NAMES = {
    "means": ("means_l", "means_u"),
    "scales": ("scales",),
    "quats": ("quats",),
    "sh0": ("sh0",),
    "shN": ("shN_centroids", "shN_labels"),
}


def _nearest_in_codebook(colours: Array) -> Array:
    codebook, indices = fit_codebook(colours)
    return codebook[indices]


# The codebook is fitted to the colours on every write: the old one would limit a mask, and reveal the old colours.
_CODING = ColourCoding(gain=SH_C0, bias=0.5, rounding=_nearest_in_codebook)


def _read_meta(contents: bytes, name: Path) -> tuple[dict[str, Any], list[str]]:
    """The document, and the names of the pictures that it lists."""
    with parsing(name, "a SOG avatar"):
        meta = json.loads(contents)
        parts = [meta["means"], meta["scales"], meta["quats"], meta["sh0"], meta.get("shN"), *meta.get("blind", ())]
        version = meta.get("version", 1)
        if version not in (2, 3):
            raise InputError(
                Code.UNSUPPORTED,
                f"{name} is SOG version {version}, and AEGIS reads 2 and 3.",
                "Export it again, or as a PLY.",
            )
        check_gaussians(name, int(meta["count"]))
        names = [str(file) for part in parts if part for file in part["files"]]
        return meta, list(dict.fromkeys(names))


def _find_meta(folder: Path) -> Path | None:
    # A folder of frames may have a meta.json too.
    has_positions = any(path.stem.lower().endswith("means_l") for path in entries(folder))
    return find_file(folder, META_NAME) if has_positions else None


def _open_unpacked(meta_path: Path) -> "SogFile | None":
    if meta_path.name.lower() != META_NAME:
        return None
    files = [meta_path]
    _, names = _read_meta(read_whole(meta_path), meta_path)
    for name in names:
        is_bare_name = Path(name).name == name  # one with a folder in it could lead anywhere
        path = find_file(meta_path.parent, name) if is_bare_name else None
        if path is None:
            raise InputError(
                Code.MISSING_PART,
                f"{meta_path} lists {name}, which does not lie beside it.",
                "Copy the whole avatar again.",
            )
        files.append(path)
    return SogFile(Bundle.gather(files))


def _entry_extra(key: str, value: object, copies: ColourCopies) -> Extra:
    if may_show_a_face({key: value}, copies):
        return Extra(f"the entry {key} in {META_NAME}", f"colours in {META_NAME}", "unchecked")
    name = f"the entry {key}: {json.dumps(value, ensure_ascii=False)} in {META_NAME}"
    return Extra(name, f"a further entry in {META_NAME}", "listed")


class SogFile(BundleFile):
    kind = "SOG"
    suffix = ".sog"
    colour_step = "1/255 of the avatar's range"

    def __init__(self, bundle: Bundle) -> None:
        super().__init__(bundle, bundle.only_member(META_NAME, "a SOG avatar"))
        self._path = bundle.path
        self._meta, names = _read_meta(bundle.members[self._main], bundle.path)
        self._count = int(self._meta["count"])
        self._pictures: dict[str, ZipInfo] = {}
        for name in names:
            member = bundle.beside(self._main, name)
            if member is None:
                raise InputError(
                    Code.MISSING_PART,
                    f"{self._path} lacks {name}, which its {META_NAME} lists.",
                    "Copy or export it again.",
                )
            self._pictures[name] = member
        self._avatar_members.update(self._pictures.values())
        self.mark = Mark.decode(self._meta.pop(_MARK_KEY, None))

    def extras(self, copies: ColourCopies) -> list[Extra]:
        extras = [_entry_extra(key, value, copies) for key, value in self._meta.items() if key not in _META_KEYS]
        return extras + super().extras(copies)

    def strip_extras(self, copies: ColourCopies) -> None:
        self._meta = {key: value for key, value in self._meta.items() if key in _META_KEYS}
        super().strip_extras(copies)

    def strip_names(self) -> None:
        meta = {key: value for key, value in self._meta.items() if key in _META_KEYS}
        if meta.get("model") not in _MODELS:
            meta.pop("model", None)
        names = {self._main: META_NAME}
        for part, stems in _PICTURE_NAMES.items():
            if meta.get(part):
                renamed = {
                    self._pictures[old]: self._clean_picture(old, stem) for old, stem in zip(meta[part]["files"], stems)
                }
                meta[part] = {key: value for key, value in meta[part].items() if key in _PART_KEYS}
                meta[part]["files"] = list(renamed.values())
                names |= renamed
        blind = [str(name) for part in meta.get("blind", ()) for name in part["files"]]
        names |= {self._pictures[name]: name for name in blind}  # only their own tool knows what it needs of them
        self._avatar_members = set(names)
        moved = self._rename_members(names)
        self._meta = meta
        self._pictures = {name: moved[member] for member, name in names.items() if name != META_NAME}

    def _clean_picture(self, name: str, stem: str) -> str:
        """Encodes a picture again if it has metadata, such as EXIF. Returns its new name."""
        picture = self._open_named(name)
        if not _ONLY_PIXELS.issuperset(picture.info) or getattr(picture, "text", None):
            pixels = np.asarray(picture.convert("RGBA")).reshape(-1, 4)
            self._bundle.members[self._pictures[name]] = encode_picture(pixels, picture.size, str(picture.format))
        return f"{stem}.{str(picture.format).lower()}"

    def drop_harmonics(self) -> None:
        for name in self._meta.pop("shN")["files"]:
            del self._bundle.members[self._pictures.pop(name)]

    def _open_picture(self, part: str, number: int = 0) -> "Image.Image":
        return self._open_named(self._meta[part]["files"][number])

    def _open_named(self, name: str) -> "Image.Image":
        from PIL import Image  # slow to load, and other formats do without

        with parsing(f"{name} in {self._path}", "a lossless WebP or PNG"):
            picture = Image.open(io.BytesIO(self._bundle.members[self._pictures[name]]), formats=("WEBP", "PNG"))
            if picture.width * picture.height > 2 * MAX_GAUSSIANS:
                raise ValueError(f"it has {picture.width} x {picture.height} pixels")
            picture.load()
            return picture

    def _pixels(self, part: str, number: int = 0) -> Array:  # (N, 4)
        pixels = np.asarray(self._open_picture(part, number).convert("RGBA")).reshape(-1, 4)
        if len(pixels) < self._count:
            raise ValueError(f"the picture of its {part} has {len(pixels)} pixels for {self._count} Gaussians")
        return pixels[: self._count]

    def _look_up(self, part: str, indices: Array) -> Array:
        return np.array(self._meta[part]["codebook"], np.float64)[indices]

    def read(self, flame: FlameFiles) -> Avatar:
        with parsing(self._path, "a SOG avatar"), np.errstate(over="ignore", invalid="ignore"):
            means = self._means()
            base = self._pixels("sh0")  # the colours' indices, and the opacity
            quats = self._quats()
            opacities = base[:, 3] / 255 if self._meta["version"] == 2 else (base[:, 3] / 204) ** 2
            colours = finite(self._path, "the colour", self._look_up("sh0", base[:, :3]))
            gaussians = Gaussians(
                means=finite(self._path, "the position", means),
                quats=unit_quats(quats),
                scales=finite(self._path, "the scale", self._scales()),
                opacity_logits=quantising.logits(opacities, margin=1e-6),
                dc=_CODING.to_dc(colours),
                sh_rest=finite(self._path, "the view-dependent colour", self._rest()),
            )
        return Avatar(gaussians, colours, _CODING)

    def _means(self) -> Array:  # (N, 3)
        steps = self._pixels("means")[:, :3] + 256.0 * self._pixels("means", 1)[:, :3]
        low, high = (np.array(self._meta["means"][end], np.float64).reshape(3) for end in ("mins", "maxs"))
        logs = quantising.lerp(low, high, steps / POSITION_STEPS)
        return np.sign(logs) * np.expm1(np.abs(logs))

    def _quats(self) -> Array:  # (N, 4)
        pixels = self._pixels("quats")
        if self._meta["version"] == 3:
            return quaternions.from_rotation_vectors(np.pi * (pixels[:, :3].T - 128.0) / 127).T
        quats = quantising.restore_largest(pixels[:, 3] % 4, pixels[:, :3] / 127.5 - 1)
        quats[pixels[:, 3] < QUAT_TAG] = 0
        return quats

    def _scales(self) -> Array:  # (N, 3)
        return np.exp(self._look_up("scales", self._pixels("scales")[:, :3]))

    def _rest(self) -> Array:  # (N, K, 3)
        if not self._meta.get("shN"):
            return np.zeros((self._count, 0, 3), np.float32)
        centroids = np.asarray(self._open_picture("shN").convert("RGBA"))[..., :3]
        width, spare = divmod(centroids.shape[1], PALETTE_COLUMNS)
        if spare or width not in (3, 8, 15):
            raise ValueError(f"its palette is {centroids.shape[1]} pixels wide, which is no SH degree from 1 to 3")
        third_byte = 1 << 16 if self._meta["version"] == 3 else 0  # version 2 has 16-bit labels
        labels = self._pixels("shN", 1)[:, :3] @ [1, 1 << 8, third_byte]
        return self._look_up("shN", centroids.reshape(-1, width, 3)).astype(np.float32)[labels]

    def _set_shape(self, reshaping: Reshaping) -> None:
        new = reshaping.after
        logs = log_positions(new.means)
        # The range only grows, so that Gaussians which stay keep their place unless it has to.
        low = np.minimum(logs.min(axis=0), self._meta["means"]["mins"])
        high = np.maximum(logs.max(axis=0), self._meta["means"]["maxs"])
        self._meta["means"].update(mins=low.tolist(), maxs=high.tolist())
        lower, upper = position_bytes(logs, low, high)
        self._set_pixels("means", 0, lower)
        self._set_pixels("means", 1, upper)

        codebook, scales = fit_codebook(quantising.log_scales(new.scales))
        self._meta["scales"]["codebook"] = codebook.tolist()
        self._set_pixels("scales", 0, scales)
        self._set_pixels("quats", 0, quat_pixels(new.quats, self._meta["version"]), reshaping.changed("quats"))

    def _set_pixels(self, part: str, number: int, values: Array, rows: Array | slice = slice(None)) -> None:
        """Writes these rows of `values` (N, 3 or 4) into the first channels of one of a part's pictures."""
        pixels = self._pixels(part, number).copy()
        pixels[rows, : values.shape[1]] = values[rows]
        self._bundle.members.update(self._encoded(part, number, pixels))

    def _encoded(self, part: str, number: int, pixels: Array) -> dict[ZipInfo, bytes]:  # (N, 4)
        """One of a part's members with new pixels, in the size and the file type that it has."""
        old = self._open_picture(part, number)
        member = self._pictures[self._meta[part]["files"][number]]
        return {member: encode_picture(pixels, old.size, str(old.format))}

    def _changed_members(self, colours: Array) -> dict[ZipInfo, bytes]:
        check_colours(self._path, colours, self._count)
        codebook, indices = fit_codebook(colours)
        pixels = np.column_stack([indices, self._pixels("sh0")[:, 3]])
        meta = self._meta | {"sh0": self._meta["sh0"] | {"codebook": codebook.tolist()}}
        if self.mark:
            meta[_MARK_KEY] = self.mark.encode()
        return {self._main: json.dumps(meta).encode()} | self._encoded("sh0", 0, pixels)


FORMAT = Format(
    name="a .sog or its folder",
    suffix=SogFile.suffix,
    open=lambda path, stream: SogFile(Bundle.unzip(path, stream)),
    encode=encode_sog,
    find_in_folder=_find_meta,
    open_unpacked=_open_unpacked,
)
