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
from aegis.formats.gltf.linear_light import LinearRounding
from aegis.formats.gltf.loading import read_asset, read_document
from aegis.formats.gltf.splat_extras import find_extras, without_extras
from aegis.formats.gltf.splats import COLOUR, FALLBACK, POSITION, ROTATION, SCALE, Part
from aegis.formats.values.numbers import check_colours
from aegis.formats.values.placing import placed
from aegis.formats.values.quantising import log_scales

log = logging.getLogger(__name__)

_MARK_KEY = "aegis"  # in asset.extras


class GltfFile(AvatarFile):
    kind = "glTF"

    def __init__(self, path: Path, stream: IO[bytes]) -> None:
        self._path, self.suffix, contents = path, path.suffix.lower(), read_stream(path, stream)
        with self._parsing():
            document, chunks = read_document(path, contents)
            splats.check_document(path, document)
            self._asset = read_asset(path, document, chunks)
            self._log_caveats()
            extras = document["asset"].get("extras")
            self.mark = Mark.decode(extras.get(_MARK_KEY)) if isinstance(extras, dict) else None
            if self.mark:
                del extras[_MARK_KEY]
                if not extras:
                    del document["asset"]["extras"]
        self.inputs = (path, *self._asset.side_files)

    def _parsing(self) -> AbstractContextManager[None]:
        return parsing(self._path, "a glTF file")

    def _parts(self) -> list[Part]:
        return splats.parts(self._path, self._asset.document)

    def _log_caveats(self) -> None:
        asset, parts, name = self._asset, self._parts(), self._path.name
        if others := splats.other_settings(parts):
            linear = any(part.is_linear for part in parts)
            viewers = "blend it in linear light, which weakens a mask" if linear else "may differ"
            log.warning(f"{name} has {', '.join(others)}. AEGIS draws ellipses blended in sRGB. Viewers {viewers}.")
        if any(COLOUR not in part.attributes for part in parts):
            log.warning(f"{name} lacks SH of degree 0, so its colours are taken from {FALLBACK}. Viewers may differ.")
        if any(splats.has_log_scales(asset, part) for part in parts):
            log.info(f"{name} has negative scales, so they are read as logarithms, as in a draft of its format.")

    def read(self, flame: FlameFiles) -> Avatar:
        with self._parsing():
            gaussians = splats.read_gaussians(self._path, self._asset)
        linear = tuple(part.rows for part in self._parts() if part.is_linear)
        return Avatar(gaussians, gaussians.dc, replace(SH_CODING, rounding=LinearRounding(linear) if linear else None))

    def extras(self, copies: ColourCopies) -> list[Extra]:
        with self._parsing():
            return find_extras(self._asset, self._parts(), copies)

    def strip_extras(self, copies: ColourCopies) -> None:
        with self._parsing():
            self._asset = without_extras(self._asset, self._parts(), copies)

    def _set_shape(self, reshaping: Reshaping) -> None:
        asset, moved, turned = self._asset, reshaping.changed("means"), reshaping.changed("quats")
        deformed = turned | reshaping.changed("scales")  # a node's stretch mixes the two
        with self._parsing():
            for part in self._parts():
                local = splats.geometry(placed(reshaping.after.subset(np.r_[part.rows]), np.linalg.inv(part.matrix)))
                if splats.has_log_scales(asset, part):
                    if (logs := log_scales(local[SCALE])).min() < 0:
                        local[SCALE] = logs
                    else:  # they would no longer be known for logarithms
                        asset.set_attribute(part.attributes, SCALE, local[SCALE].astype("<f4"))
                for name, changed in ((POSITION, moved), (ROTATION, deformed), (SCALE, deformed)):
                    values = np.where(changed[part.rows, None], local[name], asset.values(part.attributes[name]))
                    asset.set_attribute(part.attributes, name, values.astype("<f4"))
                # These tell of the old shape, and Gaussians are drawn without them.
                for name in part.attributes.keys() & {"NORMAL", "TANGENT"}:
                    asset.set_attribute(part.attributes, name, np.zeros_like(asset.arrays[part.attributes[name]]))
                    del part.attributes[name]

    def recoloured(self, colours: Array) -> list[bytes]:
        asset = copy.deepcopy(self._asset)
        with self._parsing():
            parts = splats.parts(self._path, asset.document)
            check_colours(self._path, colours, parts[-1].rows.stop)
            for part in parts:
                splats.set_colours(asset, part, colours[part.rows])
            if self.mark:
                extras = asset.document["asset"].get("extras", {})
                extras = extras if isinstance(extras, dict) else {"value": extras}
                asset.document["asset"]["extras"] = extras | {_MARK_KEY: self.mark.encode()}
            return [asset.encode(self.suffix)]
