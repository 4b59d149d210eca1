"""3D Gaussian Splatting PLY, with the columns of columns.py and the dialects of dialect.py."""

import copy
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib.recfunctions import unstructured_to_structured
from plyfile import PlyData, PlyElement

from aegis.avatar.avatar import Avatar
from aegis.avatar.extras import ColourCopies, Extra
from aegis.avatar.gaussians import MOST_SH_DEGREE, Gaussians
from aegis.avatar.mask import Mask
from aegis.avatar.reshaping import Reshaping
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Array
from aegis.files.access import find_file
from aegis.formats.avatar_file import AvatarFile, FlameFiles, Format
from aegis.formats.ply.columns import COLOUR, NORMAL, POSITION, ROTATION, SCALE, Columns, rest_columns, rest_to_columns
from aegis.formats.ply.dialect import Dialect
from aegis.formats.ply.elements import ply_bytes
from aegis.formats.ply.splat_table import SplatTable

SPLATS_NAME = "point_cloud.ply"  # in a training run

_RGB_AVATARS_BINDING = "face_id"

# In metres, as LAM has them: half of its offsets are shorter than this, where a head reaches 0.1 from its middle.
_LARGEST_TYPICAL_OFFSET = 0.03


class TableFile(AvatarFile):
    """An avatar whose main file is a SplatTable."""

    def __init__(self, path: Path, stream: IO[bytes], dialect: Dialect | None = None) -> None:
        table = SplatTable(stream, str(path), dialect)
        self._table = table
        self.inputs = (path,)
        self.mark = table.mark
        self.warnings = table.warnings
        self.was_misread = bool(table.columns.filter) or "plain" in (table.dialect.sizes, table.dialect.opacities)

    def stored_gaussians(self) -> Gaussians:
        return self._table.gaussians()

    def _set_shape(self, reshaping: Reshaping) -> None:
        self._table.set_geometry(reshaping)

    def extras(self, copies: ColourCopies) -> list[Extra]:
        return self._table.extras(copies)

    def strip_extras(self, copies: ColourCopies) -> None:
        self._table.strip_extras(copies)
        self._table.keep_rows()

    def strip_names(self) -> None:
        self._table.strip_names()

    def drop_harmonics(self) -> None:
        self._table.drop_harmonics()

    def with_rows(self, rows: Array) -> AvatarFile:
        self._table.keep_rows(rows)
        return self

    def trimmed(self, shares: Array, mask: Mask) -> tuple[AvatarFile, Array]:
        smaller = copy.deepcopy(self)
        smaller._table.fade(shares)
        return smaller.with_rows(shares > 0), mask.colours[shares > 0]


class PlyFile(TableFile):
    kind = "3DGS PLY"
    suffix = ".ply"

    def __init__(self, path: Path, stream: IO[bytes]) -> None:
        super().__init__(path, stream)
        if self._table.has_column(_RGB_AVATARS_BINDING):
            raise InputError(
                Code.UNSUPPORTED,
                f"{path} is bound to a mesh, as RGBAvatar saves it: its positions are offsets from the triangles in "
                f"{_RGB_AVATARS_BINDING}, and its expressions change its colours.",
                "Bake a frame to a plain PLY in the tool that made it.",
            )
        levels = self._table.columns.colour_levels
        self.colour_step = f"1/{levels}" if levels else None
        if _holds_lam_offsets(self._table):
            raise InputError(
                Code.MISSING_PART,
                f"{path} holds a LAM avatar's offsets, and the skin.glb that they start from is missing.",
                "Use the whole zip that LAM exported, or put both files in one folder as offset.ply and skin.glb.",
            )

    def targets(self, output: Path) -> list[Path]:
        if self.named_by_folder and output.suffix.lower() != self.suffix:
            return [self._as_folder(output) / self.inputs[0].name]
        return super().targets(output)

    def read(self, flame: FlameFiles) -> Avatar:
        return Avatar(self._table.gaussians(), self._table.colours(), self._table.coding)

    def recoloured(self, colours: Array) -> list[bytes]:
        return [self._table.recoloured(colours, self.mark)]


def _holds_lam_offsets(table: SplatTable) -> bool:
    """Whether the table is in LAM's dialect, with positions too small to be anything but offsets from a mesh."""
    if table.dialect != Dialect("rgb") or table.columns.has_point_colours:
        return False
    distances = np.linalg.norm(table.numbers(table.columns.position), axis=1)
    return bool(np.median(distances) < _LARGEST_TYPICAL_OFFSET)


def encode_ply(gaussians: Gaussians) -> bytes:
    """A standard binary PLY, with the columns that the original 3DGS code writes."""
    rest = rest_to_columns(gaussians.sh_rest)
    columns = [*POSITION, *NORMAL, *COLOUR, *rest_columns(rest.shape[1]), "opacity", *SCALE, *ROTATION]
    log_scales = np.log(np.maximum(gaussians.scales, np.finfo(np.float32).tiny))
    normals = np.zeros_like(gaussians.means)
    values = [gaussians.means, normals, gaussians.dc, rest, gaussians.opacity_logits, log_scales, gaussians.quats]
    rows = unstructured_to_structured(np.column_stack(values).astype("<f4"), names=columns)
    comments = Dialect().comments_for(rows, Columns("", rows.dtype))
    return ply_bytes(PlyData([PlyElement.describe(rows, "vertex")], byte_order="<", comments=comments))


def _find_in_training_run(folder: Path) -> Path | None:
    """The folder's own point_cloud.ply, or else that of its last iteration."""
    own = find_file(folder, SPLATS_NAME)
    if own:
        return own
    iterations = {}
    for parent in (folder, folder / "point_cloud"):
        for path in parent.glob(f"iteration_*/{SPLATS_NAME}"):
            number = path.parent.name.removeprefix("iteration_")
            if number.isdecimal():
                iterations[int(number)] = path
    return iterations[max(iterations)] if iterations else None


FORMAT = Format(
    name="a 3DGS .ply",
    suffix=PlyFile.suffix,
    open=PlyFile,
    encode=encode_ply,
    max_sh_degree=MOST_SH_DEGREE,
    find_in_folder=_find_in_training_run,
)
