"""An avatar in a .glb or .gltf. It is written as one file, with the rest of its scene."""

import copy
import logging
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np

from aegis.avatar.avatar import Avatar
from aegis.avatar.extras import ColourCopies, Extra
from aegis.avatar.gaussians import SH_CODING
from aegis.avatar.mark import Mark
from aegis.avatar.reshaping import Reshaping
from aegis.core.types import Array
from aegis.files.access import parsing, read_stream
from aegis.formats.avatar_file import AvatarFile, FlameFiles
from aegis.formats.gltf import splats
from aegis.formats.gltf.container import Json
from aegis.formats.gltf.linear_light import LinearRounding
from aegis.formats.gltf.loading import read_asset, read_document
from aegis.formats.gltf.names import strip_names
from aegis.formats.gltf.splat_extras import find_extras, without_extras
from aegis.formats.gltf.splat_parts import (
    COLOUR,
    FALLBACK,
    SH_REST,
    Part,
    check_document,
    find_parts,
    gaussian_count,
    unusual_settings,
)
from aegis.formats.values.numbers import check_colours

log = logging.getLogger(__name__)

_MARK_KEY = "aegis"  # in asset.extras


def _pop_mark(document: Json) -> Mark | None:
    """Takes the mark out of the document."""
    extras = document["asset"].get("extras")
    if not isinstance(extras, dict):
        return None
    mark = Mark.decode(extras.get(_MARK_KEY))
    if mark:
        del extras[_MARK_KEY]
        if not extras:
            del document["asset"]["extras"]
    return mark


def _add_mark(document: Json, mark: Mark) -> None:
    extras = document["asset"].get("extras", {})
    if not isinstance(extras, dict):
        extras = {"value": extras}
    document["asset"]["extras"] = extras | {_MARK_KEY: mark.encode()}


class GltfFile(AvatarFile):
    kind = "glTF"

    def __init__(self, path: Path, stream: IO[bytes]) -> None:
        self._path = path
        self.suffix = path.suffix.lower()
        contents = read_stream(path, stream)
        with self._parsing():
            document, chunks = read_document(path, contents)
            check_document(path, document)
            self._asset = read_asset(path, document, chunks)
            self._log_caveats()
            self.mark = _pop_mark(document)
        self.inputs = (path, *self._asset.side_files)

    def _parsing(self) -> AbstractContextManager[None]:
        return parsing(self._path, "a glTF file")

    def _parts(self) -> list[Part]:
        return find_parts(self._path, self._asset.document)

    def _log_caveats(self) -> None:
        parts = self._parts()
        name = self._path.name
        settings = unusual_settings(parts)
        if settings:
            linear = any(part.is_linear for part in parts)
            viewers = "blend it in linear light, which weakens a mask" if linear else "may differ"
            log.warning(f"{name} has {', '.join(settings)}. AEGIS draws ellipses blended in sRGB. Viewers {viewers}.")
        if any(COLOUR not in part.attributes for part in parts):
            log.warning(f"{name} lacks SH of degree 0, so its colours are taken from {FALLBACK}. Viewers may differ.")
        if any(splats.has_log_scales(self._asset, part) for part in parts):
            log.info(f"{name} has negative scales, so they are read as logarithms, as in a draft of its format.")

    def read(self, flame: FlameFiles) -> Avatar:
        with self._parsing():
            gaussians = splats.read_gaussians(self._path, self._asset)
        linear_rows = tuple(part.rows for part in self._parts() if part.is_linear)
        rounding = LinearRounding(linear_rows) if linear_rows else None
        return Avatar(gaussians, gaussians.dc, replace(SH_CODING, rounding=rounding))

    def extras(self, copies: ColourCopies) -> list[Extra]:
        with self._parsing():
            return find_extras(self._asset, self._parts(), copies)

    def strip_extras(self, copies: ColourCopies) -> None:
        with self._parsing():
            self._asset = without_extras(self._asset, self._parts(), copies)

    def strip_names(self) -> None:
        with self._parsing():
            strip_names(self._asset.document, keeps_unknown_extensions=True)  # which withhold the pass

    def drop_harmonics(self) -> None:
        for part in self._parts():
            for name in part.attributes.keys() & SH_REST:
                zeros = np.zeros(self._asset.arrays[part.attributes[name]].shape, "<f4")
                self._asset.set_attribute(part.attributes, name, zeros)

    def _set_shape(self, reshaping: Reshaping) -> None:
        moved = reshaping.changed("means")
        deformed = reshaping.changed("quats") | reshaping.changed("scales")  # a node's stretch mixes the two
        with self._parsing():
            for part in self._parts():
                gaussians = reshaping.after.subset(np.r_[part.rows])
                splats.set_geometry(self._asset, part, gaussians, moved[part.rows], deformed[part.rows])

    def recoloured(self, colours: Array) -> list[bytes]:
        asset = copy.deepcopy(self._asset)
        with self._parsing():
            parts = find_parts(self._path, asset.document)
            check_colours(self._path, colours, gaussian_count(parts))
            for part in parts:
                splats.set_colours(asset, part, colours[part.rows])
            if self.mark:
                _add_mark(asset.document, self.mark)
            return [asset.encode(self.suffix)]
