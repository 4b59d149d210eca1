"""LAM avatars: offset.ply, whose rows follow the vertices of skin.glb, in a zip or a folder."""

import copy
import io
import json
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING
from zipfile import ZipInfo

import numpy as np

from aegis.avatar.avatar import Avatar, Rigging
from aegis.avatar.binding import Binding
from aegis.avatar.extras import ColourCopies, Extra
from aegis.avatar.gaussians import RGB_CODING, Gaussians
from aegis.avatar.mask import Mask
from aegis.avatar.reshaping import Reshaping
from aegis.avatar.rig import Clip, Rig, expression_numbers
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Array
from aegis.files.access import entries, find_file, parsing
from aegis.formats.avatar_file import AvatarFile, FlameFiles, Format
from aegis.formats.bundle import Bundle, BundleFile, base_name, new_member
from aegis.formats.flame.motion import clip_for_rig, own_motion
from aegis.formats.flame.npz import JsonArrays
from aegis.formats.gltf.container import split_glb
from aegis.formats.gltf.mesh_extras import holds_colours, without_colours
from aegis.formats.ply.dialect import Dialect
from aegis.formats.ply.splat_table import SplatTable

if TYPE_CHECKING:
    from aegis.formats.lam.lam_rig import LamSkin

log = logging.getLogger(__name__)

MAIN_FILES = ("offset.ply", "skin.glb")
# Whatever else a folder holds may be anything, such as the rest of Downloads.
_FILES = (
    *(*MAIN_FILES, "animation.glb", "bsData.json", "vertex_order.json", "iris_occlusion.json"),
    *("flame_params.json", "lbs_weight_20k.json", "bone_tree.json"),  # of a FLAME export
)
_FILES_OF_OTHER_VIEWERS = ("relocated_idx.json", "photo_silhouette_xhalf.json")
_FOLDER = "avatar/"  # LAM's viewer needs one in a zip


def _find_offsets(folder: Path) -> Path | None:
    offsets, skin = (find_file(folder, name) for name in MAIN_FILES)
    return offsets if skin else None


def _open_unpacked(main: Path) -> "LamFile | None":
    folder = main.parent
    if main.name.lower() not in MAIN_FILES or not _find_offsets(folder):
        return None
    found = [find_file(folder, name) for name in _FILES]
    files = [path for path in found if path]
    others = [path.name for path in entries(folder) if path not in files]
    if others:
        log.info(f"Not part of the LAM avatar, so never copied with it: {shorten(', '.join(others), 200)}")
    return LamFile(Bundle.gather(files, _FOLDER))


def _new_vertex_order(order: list[int], vertices: Array) -> list[int]:  # (V, 3)
    """Sorts the new vertices along the axis that `order` follows.

    LAM sorts the owner's own mesh, also where the skin is a stock one, so the old order would reveal its heights.
    """
    trends = np.linspace(-1, 1, len(order)) @ vertices[order]  # (3,)
    axis = np.abs(trends).argmax()
    return np.argsort(np.sign(trends[axis]) * vertices[:, axis], kind="stable").tolist()


def _has_expressions(skin_glb: bytes) -> bool:
    """Whether the skin's shapes are FLAME's. Reading the rig reports what is wrong with it."""
    with suppress(InputError), parsing("skin.glb", "a binary glTF"):
        meshes = split_glb(skin_glb)[0]["meshes"]
        return any(expression_numbers(mesh.get("extras", {}).get("targetNames", ())) for mesh in meshes)
    return False


class LamFile(BundleFile):
    kind = "LAM zip"
    suffix = ".zip"

    def __init__(self, bundle: Bundle) -> None:
        super().__init__(bundle, bundle.only_member("offset.ply", "a LAM avatar"))
        if bundle.loose_files:
            self.kind = "LAM folder"
        self._path = bundle.path
        self._table = SplatTable(io.BytesIO(bundle.members[self._main]), f"offset.ply in {self._path}", Dialect("rgb"))
        self.mark = self._table.mark
        self.warnings = self._table.warnings
        rigs = [bundle.beside(self._main, name) for name in ("skin.glb", "animation.glb")]
        self._rigs = [member for member in rigs if member]
        self._avatar_members.update(self._rigs)
        self.rig_kind = "flame" if _has_expressions(self._sibling("skin.glb") or b"") else "arkit"

    def stored_gaussians(self) -> Gaussians:
        return self._table.gaussians()

    def _set_shape(self, reshaping: Reshaping) -> None:
        from aegis.formats.lam.skin_vertices import with_vertices  # loads SciPy and pygltflib

        assert reshaping.rigging
        self._table.set_geometry(reshaping)
        rig = reshaping.rigging.rig
        members = self._bundle.members
        skin = self._rigs[0]
        with parsing(f"skin.glb in {self._path}", "a skinned glTF mesh"):
            members[skin] = with_vertices(members[skin], rig.vertices, rig.triangles)
        order_member = self._bundle.beside(self._main, "vertex_order.json")
        if order_member:
            with parsing(f"vertex_order.json in {self._path}", "a list of the Gaussians' numbers"):
                order = _new_vertex_order(json.loads(members[order_member]), rig.vertices)
                members[order_member] = json.dumps(order).encode()

    def extras(self, copies: ColourCopies) -> list[Extra]:
        coloured = [member.filename for member in self._coloured_rigs()]
        extras = self._table.extras(copies)
        for name in coloured:
            extras.append(Extra(f"textures or vertex colours in {name}", "colours in its rig", "unchecked"))
        extras += super().extras(copies)
        if copies.counts_shape:
            for name in self._unreshaped_json_names():
                extras.append(Extra(f"{name}, which is not reshaped", "JSON that is not reshaped", "listed"))
        return extras

    def _unreshaped_json_names(self) -> list[str]:
        """The JSON files that may tell of the old shape: the joints, and what other tools added, such as an outline."""
        names = [base_name(member) for member in self._bundle.members]
        names = [name for name in names if name.endswith(".json") and not name.startswith(".")]
        return [name for name in names if name not in _FILES or name == "bone_tree.json"]

    def strip_extras(self, copies: ColourCopies) -> None:
        self._table.strip_extras(copies)
        self._table.blank_unusable()  # each vertex needs its row
        for member in self._coloured_rigs():
            with parsing(f"{member.filename} in {self._path}", "a binary glTF"):
                self._bundle.members[member] = without_colours(self._bundle.members[member])
        super().strip_extras(copies)

    def strip_names(self) -> None:
        from aegis.formats.lam.lam_names import NeutralNames  # loads pygltflib

        self._table.strip_names()
        members = self._bundle.members
        found = {self._bundle.beside(self._main, name): name for name in (*_FILES, *_FILES_OF_OTHER_VIEWERS)}
        names = {member: name for member, name in found.items() if member}
        neutral = NeutralNames()
        for member, name in names.items():
            with parsing(f"{name} in {self._path}", "a part of a LAM avatar"):
                members[member] = neutral.cleaned(name, members[member])
        moved = self._rename_members(names, _FOLDER)
        self._rigs = [moved[member] for member in self._rigs]

    def drop_harmonics(self) -> None:
        self._table.drop_harmonics()

    def with_rows(self, rows: Array) -> AvatarFile:
        self._table.empty_rows(~rows)  # each vertex needs its row
        return self

    def trimmed(self, shares: Array, mask: Mask) -> tuple[AvatarFile, Array]:
        smaller = copy.deepcopy(self)
        smaller._table.fade(shares)
        return smaller.with_rows(shares > 0), mask.colours[shares > 0]

    def _coloured_rigs(self) -> list[ZipInfo]:
        with parsing(f"The rig in {self._path}", "a binary glTF"):
            return [member for member in self._rigs if holds_colours(self._bundle.members[member])]

    def _sibling(self, name: str) -> bytes | None:
        member = self._bundle.beside(self._main, name)
        return self._bundle.members[member] if member else None

    def _skin(self) -> "LamSkin":
        from aegis.formats.lam.lam_rig import LamSkin  # loads SciPy and pygltflib

        skin_glb = self._sibling("skin.glb")
        if skin_glb is None:
            raise InputError(
                Code.MISSING_PART,
                f"{self._path} has no skin.glb beside offset.ply, so its Gaussians cannot be placed.",
                "Use the whole zip that LAM exported.",
            )
        with parsing(f"skin.glb in {self._path}", "a skinned glTF mesh"):
            return LamSkin(skin_glb)

    def read(self, flame: FlameFiles) -> Avatar:
        from aegis.formats.lam.lam_rig import with_bone_tree

        skin = self._skin()
        rig = skin.rig
        bone_tree = self._sibling("bone_tree.json")
        if bone_tree is not None and rig.is_flame:
            with parsing(f"bone_tree.json in {self._path}", "a tree of joints"):
                rig = with_bone_tree(rig, bone_tree)
        count = self._table.row_count
        if len(rig.vertices) != count:
            raise InputError(
                Code.PARTS_DO_NOT_FIT,
                f"{self._path}: offset.ply has {count} Gaussians and skin.glb {len(rig.vertices)} vertices.",
                "They must come from the same avatar.",
            )
        binding = Binding("vertex", np.arange(count)[self._table.usable.index], self._table.gaussians())
        rigging = Rigging(rig, binding, self._clips(skin, rig))
        return Avatar(binding.apply(rig, rig.rest_pose()), self._table.colours(), RGB_CODING, rigging)

    def _clips(self, skin: "LamSkin", rig: Rig) -> tuple[Clip, ...]:
        from aegis.formats.lam.lam_rig import PERFORMANCE

        face = None
        bs_data = self._sibling("bsData.json")
        if bs_data is not None:
            with parsing(f"bsData.json in {self._path}", "a recording of ARKit weights"):
                face = skin.face_clip(bs_data)
        bodies = []
        animation = self._sibling("animation.glb")
        if animation is not None:
            with parsing(f"animation.glb in {self._path}", "a glTF animation"):
                bodies = skin.skeletal_clips(animation, face.fps if face else None)
        performed = next((body for body in bodies if body.name == PERFORMANCE), None)
        if face and performed:
            joints = performed.at_frames(np.arange(len(face)))
            face = replace(face, rotations=joints.rotations, translations=joints.translations)
        others = [body for body in bodies if body is not performed]
        return tuple(clip for clip in (self._flame_clip(rig), face or performed, *others) if clip)

    def _flame_clip(self, rig: Rig) -> Clip | None:
        from aegis.formats.lam.lam_rig import FLAME_FPS

        parameters = self._sibling("flame_params.json")
        if parameters is None or not rig.is_flame:
            return None
        with parsing(f"flame_params.json in {self._path}", "a FLAME motion"):
            clip = own_motion(JsonArrays(self._path / "flame_params.json", json.loads(parameters)))
        return clip_for_rig(replace(clip, fps=FLAME_FPS), rig)[0]

    def set_performance(self, performance: Clip, rig: Rig, clips: Sequence[Clip]) -> bool:
        from aegis.formats.lam.lam_performance import performance_files  # loads SciPy and pygltflib

        with parsing(f"animation.glb in {self._path}", "a glTF animation"):
            files = performance_files(performance, rig, clips, self._skin(), self._sibling("animation.glb"))
        folder = self._main.filename.removesuffix(base_name(self._main))
        for name, contents in files.items():
            member = self._bundle.beside(self._main, name) or new_member(folder + name)
            self._bundle.members[member] = contents
            if name == "animation.glb" and member not in self._rigs:
                self._rigs.append(member)
                self._avatar_members.add(member)
        return bool(files)

    def _changed_members(self, colours: Array) -> dict[ZipInfo, bytes]:
        return {self._main: self._table.recoloured(colours, self.mark)}


FORMAT = Format(
    name="a LAM .zip or folder",
    suffix=LamFile.suffix,
    open=lambda path, stream: LamFile(Bundle.unzip(path, stream)),
    find_in_folder=_find_offsets,
    open_unpacked=_open_unpacked,
)
