"""glTF with KHR_gaussian_splatting. Inputs are built here from the specification, and not by the format's encoder."""

import base64
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

import aegis
from aegis.avatar.extras import ColourCopies
from aegis.avatar.gaussians import SH_C0
from aegis.avatar.mark import Mark
from aegis.avatar.mask import Mask
from aegis.core.error_codes import Code
from aegis.formats.avatar_file import FlameFiles
from aegis.formats.gltf.accessors import AccessorReader
from aegis.formats.gltf.container import join_glb, split_glb
from aegis.formats.registry import encode_as, list_avatars, open_avatar, open_contents
from aegis.jobs.worker import stored_source
from aegis.render.sh import sh_basis
from refusals import refused_input
from synthetic import GlbWriter, covariances, lam_members, mask_of, random_gaussians, waves

KHR = "KHR_gaussian_splatting"
ROTATION, SCALE, OPACITY = (f"{KHR}:{name}" for name in ("ROTATION", "SCALE", "OPACITY"))
DC, *REST = (f"{KHR}:SH_DEGREE_{degree}_COEF_{n}" for degree in range(4) for n in range(2 * degree + 1))
CLOUD = random_gaussians(400, degree=3)
RGB = SH_C0 * CLOUD.dc + 0.5
MASKED = (CLOUD.dc + np.random.default_rng(1).uniform(-0.3, 0.3, (400, 3))).astype(np.float32)
TURN = Rotation.from_rotvec([0.4, -1.1, 0.7])


class Scene(GlbWriter):
    """One primitive of Gaussians, for a test to change."""

    def __init__(self, cloud=CLOUD, **node):
        super().__init__()
        self.primitive = self.splats(cloud)
        self.attributes, self.settings = self.primitive["attributes"], self.primitive["extensions"][KHR]
        self.nodes, self.meshes = [{"mesh": 0, **node}], [{"primitives": [self.primitive]}]
        self.document = {"nodes": self.nodes, "meshes": self.meshes, "scenes": [{"nodes": [0]}]}

    def splats(self, cloud):
        columns = {"POSITION": cloud.means, ROTATION: cloud.quats[:, [1, 2, 3, 0]], SCALE: cloud.scales, DC: cloud.dc}
        columns |= {OPACITY: cloud.opacities} | dict(zip(REST, cloud.sh_rest.transpose(1, 0, 2)))
        settings = {"kernel": "ellipse", "colorSpace": "srgb_rec709_display"}
        attributes = {name: self.accessor(values) for name, values in columns.items()}
        return {"attributes": attributes, "mode": 0, "extensions": {KHR: settings}}

    def put(self, name, *values, **fields):
        self.attributes[name] = self.accessor(*values, **fields)

    def bytes(self):
        return self.encode(extensionsUsed=[KHR], **self.document)

    def open(self):
        return reopen(self.bytes())


def reopen(contents):
    return open_contents(Path("a.glb"), contents)


def gaussians_of(file):
    return file.read(FlameFiles()).gaussians


def attribute(contents, name):
    reader = AccessorReader.from_glb(contents)
    return reader.finite_values(reader.document["meshes"][0]["primitives"][0]["attributes"][name])


def linear(dc):
    rgb = (SH_C0 * dc + 0.5).clip(0, 1)
    return np.where(rgb < 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)


def blocking(file, delivered=MASKED):
    return [each for each in file.extras(ColourCopies(RGB, SH_C0 * delivered + 0.5)) if each.blocks]


def assert_same(found, expected):
    for name in ("means", "quats", "scales", "opacities", "dc", "sh_rest"):
        assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-6)


@pytest.mark.parametrize("name", ["b.glb", "b.GLTF"])
def test_a_file_is_read_converted_marked_and_cut_down(name, tmp_path):
    (tmp_path / "a.glb").write_bytes(Scene().bytes())
    aegis.convert(tmp_path / "a.glb", tmp_path / name)
    assert_same(gaussians_of(file := open_avatar(tmp_path / name)), CLOUD)
    file.mark = mark = Mark.made_on({"sface": "0ba9"})
    file.with_rows(rows := np.arange(400) % 3 > 0).write(mask_of(MASKED[rows]), tmp_path / f"masked-{name}")
    assert_same(gaussians_of(file := open_avatar(tmp_path / f"masked-{name}")), CLOUD.with_dc(MASKED).subset(rows))
    assert file.mark == mark and not file.extras(ColourCopies(RGB[rows], MASKED[rows]))
    file.mark = None
    assert b"aegis" not in file.recoloured(MASKED[rows])[0]


def test_what_is_written_has_the_values_and_bounds_of_the_specification():
    written, expected = encode_as(CLOUD, Path("a.glb")), Scene().bytes()
    for name in ("POSITION", ROTATION, SCALE, OPACITY, DC, *REST):
        assert_array_equal(attribute(written, name), attribute(expected, name))
    position = split_glb(written)[0]["accessors"][0]
    assert [position["min"], position["max"]] == [CLOUD.means.min(axis=0).tolist(), CLOUD.means.max(axis=0).tolist()]


def test_quantised_sparse_and_indexed_primitives_are_read_and_stay_as_stored():
    scene = Scene()
    scene.put(ROTATION, np.rint(32767 * CLOUD.quats[:, [1, 2, 3, 0]]), "<i2", normalized=True)
    scene.put(SCALE, np.rint(255 * CLOUD.scales), "u1", normalized=True)
    scene.put(OPACITY, np.rint(255 * CLOUD.opacities), "u1", normalized=True)
    scene.put(DC, CLOUD.dc, sparse=True)
    scene.primitive["indices"] = scene.accessor(np.arange(400)[::-1], "<u4")
    found = gaussians_of(scene.open())
    for name, step in {"quats": 1e-4, "scales": 0.002, "opacities": 0.002, "dc": 0}.items():
        assert_allclose(getattr(found, name), getattr(CLOUD, name), atol=step)
    (written,) = scene.open().recoloured(MASKED)
    assert_same(gaussians_of(reopen(written)), found.with_dc(MASKED))
    document = split_glb(written)[0]
    assert document["accessors"][scene.attributes[SCALE]]["componentType"] == 5121
    assert not any(view["byteOffset"] % 4 or view.get("byteStride", 0) % 4 for view in document["bufferViews"])


@pytest.mark.parametrize("scale", [[2, 2, 2], [1, 2, 3]])
def test_nodes_place_their_primitives_also_after_reshaping_and_stripping(scale):
    scene, other = Scene(scale=scale), random_gaussians(50, degree=1, seed=1)
    scene.meshes.append({"primitives": [scene.splats(other)]})
    scene.nodes += [{"children": [0], "rotation": TURN.as_quat().tolist(), "translation": [1, 2, 3]}, {"mesh": 1}]
    scene.document["scenes"] = [{"nodes": [1, 2]}]
    scene.put("NORMAL", CLOUD.means / np.linalg.norm(CLOUD.means, axis=1, keepdims=True))
    avatar, matrix = (file := scene.open()).read(FlameFiles()), TURN.as_matrix() * scale
    first, second = avatar.gaussians.subset(np.arange(400)), avatar.gaussians.subset(np.arange(400, 450))
    assert_allclose(first.means, CLOUD.means @ matrix.T + [1, 2, 3], atol=1e-5)
    assert_allclose(covariances(first), matrix @ covariances(CLOUD) @ matrix.T, atol=1e-5)
    rays = Rotation.random(20, 0).apply([1, 0, 0])
    turned, unturned = (sh_basis(each)[:, :15] for each in (TURN.apply(rays), rays))
    assert_allclose(turned @ first.sh_rest, unturned @ CLOUD.sh_rest, atol=1e-5)
    assert_same(second, replace(other, sh_rest=np.pad(other.sh_rest, ((0, 0), (0, 12), (0, 0)))))

    (written,) = file.reshaped(reshaping := waves(avatar)).recoloured(avatar.colours)
    assert_allclose(gaussians_of(reopen(written)).means, reshaping.after.means, atol=1e-5)
    assert_allclose(covariances(gaussians_of(reopen(written))), covariances(reshaping.after), atol=1e-5)
    moved = np.flatnonzero(reshaping.distances[:400] > 1e-4)
    for old in (CLOUD.means, attribute(scene.bytes(), "NORMAL")):
        assert len(moved) and not any(row.tobytes() in written for row in old[moved])
    file.strip_extras(ColourCopies(rgb := Mask.of(avatar).rgb, rgb))
    assert_same(gaussians_of(reopen(*file.recoloured(avatar.colours))), avatar.gaussians)


@pytest.mark.parametrize("top", [255, 1])
def test_the_fallback_follows_the_mask_and_a_blend_keeps_no_trace_of_the_colours(top, tmp_path):
    def scene_with(dc, fallback):
        scene, rgba = Scene(CLOUD.with_dc(dc)), np.column_stack([linear(fallback), CLOUD.opacities])
        scene.put("COLOR_0", *((np.rint(255 * rgba), "u1") if top == 255 else (rgba,)), normalized=top == 255)
        return scene

    file = scene_with(CLOUD.dc, CLOUD.dc).open()
    assert not blocking(file, CLOUD.dc)
    blob = stored_source.pack(file, 400)
    other = stored_source.pack(scene_with(MASKED, MASKED).open(), 400)
    (written,) = stored_source.unpack(blob, tmp_path / "a").recoloured(MASKED)
    stored_source.unpack(other, tmp_path / "b")
    assert (tmp_path / "a/avatar.glb").read_bytes() == (tmp_path / "b/avatar.glb").read_bytes()
    assert_allclose(attribute(written, "COLOR_0"), np.column_stack([linear(MASKED), CLOUD.opacities]), atol=0.002)
    assert not blocking(reopen(written))
    (stale,) = blocking(scene_with(MASKED, CLOUD.dc).open())
    assert (stale.name, stale.kind) == ("a copy of the original colours in the attribute COLOR_0", "unmasked")


def triangles(scene):
    return {"attributes": {"POSITION": scene.attributes["POSITION"], "COLOR_0": scene.attributes[DC]}}


PICTURE = "data:image/png;base64," + base64.b64encode(CLOUD.dc.tobytes()).decode()
EXTRAS = {
    "attribute _RGB": lambda scene: scene.put("_RGB", np.rint(255 * RGB.clip(0, 1)), "u1"),
    "attribute COLOR_1": lambda scene: scene.attributes.update(COLOR_1=scene.attributes[DC]),
    "images": lambda scene: scene.document.update(images=[scene._view(CLOUD.dc)]),
    "image": lambda scene: scene.document.update(images=[{"uri": PICTURE}]),
    "other meshes": lambda scene: scene.meshes[0]["primitives"].append(triangles(scene)),
    "outside the scene": lambda scene: scene.meshes.append({"primitives": [scene.splats(CLOUD)]}),
    "morph targets": lambda scene: scene.primitive.update(targets=[{"COLOR_0": scene.accessor(CLOUD.dc)}]),
    "bytes of data": lambda scene: scene.accessor(CLOUD.dc),
    "do not use": lambda scene: scene._view(CLOUD.dc),
    "EXT_unknown": lambda scene: scene.settings.update(extensions={"EXT_unknown": {}}),
    "in the JSON": lambda scene: scene.nodes[0].update(extras={"values": RGB.tolist()}),
    "encoded data": lambda scene: scene.primitive.update(preview=PICTURE),
    "colours or": lambda scene: scene.primitive.update(values=RGB.tolist()),
    "the JSON": lambda scene: scene.settings.update(palette=RGB.tolist()),
    "or encoded": lambda scene: scene.document.update(materials=[{"emissiveFactor": each} for each in RGB.tolist()]),
    "attribute COLOR_0": lambda scene: scene.put("COLOR_0", np.column_stack([linear(CLOUD.dc), RGB[:, 1]])),
    "kernel box": lambda scene: scene.settings.update(kernel="box"),
    "colorSpace p3": lambda scene: scene.settings.update(colorSpace="p3"),
    "projection fisheye": lambda scene: scene.settings.update(projection="fisheye"),
    "sortingMethod none": lambda scene: scene.settings.update(sortingMethod="none"),
}


@pytest.mark.parametrize("name", EXTRAS)
def test_what_could_show_the_owner_withholds_the_pass_until_it_is_stripped(name):
    EXTRAS[name](scene := Scene())
    (extra,) = blocking(reopen(*(file := scene.open()).recoloured(MASKED)))
    assert name in extra.name and extra.kind == ("unmasked" if "attribute" in name else "unchecked")
    for each in (file, plain := Scene().open()):
        each.strip_extras(ColourCopies(RGB, RGB))
    assert file.recoloured(MASKED) == plain.recoloured(MASKED)


def test_texts_are_listed_and_stripped_and_a_harmless_attribute_stays():
    scene = Scene(name="Ann's head", extras={"phone": 555})
    scene.put("_CONFIDENCE", confidence := np.random.default_rng(5).random((400, 1), np.float32))
    document, rest = split_glb(scene.bytes())
    document["asset"] |= {"copyright": "Ann Lee", "extras": "Ann's scan"}
    (file := reopen(join_glb(document, rest))).mark = Mark()
    extras = reopen(*file.recoloured(MASKED)).extras(copies := ColourCopies(RGB, RGB))
    assert {each.kind for each in extras} == {"listed"}
    assert all(text in str(extras) for text in ("head", "555", "Ann Lee", "scan"))
    file.strip_extras(copies)
    (written,) = file.recoloured(MASKED)
    assert "Ann" not in str(split_glb(written)[0]) and not reopen(written).extras(copies) and reopen(written).mark
    assert_array_equal(attribute(written, "_CONFIDENCE"), confidence)


@pytest.mark.parametrize("place", ["buffer", "view", "chunk"])
def test_stray_bytes_are_not_written_and_withhold_the_pass_of_a_file_that_has_them(place):
    scene, stray = Scene(), CLOUD.dc.tobytes()
    if place != "chunk":
        scene._blob += stray
        scene._views[-1]["byteLength"] += len(stray) * (place == "view")
    document, rest = split_glb(scene.bytes())
    rest += (len(stray).to_bytes(4, "little") + b"OLD\0" + stray) * (place == "chunk")
    file = reopen(join_glb(document, rest))
    assert not blocking(file, CLOUD.dc) and "bytes of data" in blocking(file)[0].name
    (written,) = file.recoloured(MASKED)
    assert stray[:12] not in written and not blocking(reopen(written))


def with_side_file(folder, uri):
    document, rest = split_glb(Scene().bytes())
    document["buffers"][0]["uri"] = uri
    (folder / "a.gltf").write_text(json.dumps(document), "utf-8-sig")
    return rest[8:]


def test_a_side_file_is_read_but_never_replaced_or_referred_to(tmp_path):
    (tmp_path / "data").mkdir()
    data = with_side_file(tmp_path, "data/my%20head.gltf")
    with refused_input(Code.MISSING_PART, r"my head\.gltf, which is missing"):
        open_avatar(tmp_path / "a.gltf")
    (side := tmp_path / "data/my head.gltf").write_bytes(data)
    with refused_input(Code.WOULD_OVERWRITE):
        (file := open_avatar(tmp_path / "a.gltf")).write(mask_of(MASKED), side)
    file.write(mask_of(MASKED), tmp_path / "masked.gltf")
    side.write_bytes(data[:-8])
    with refused_input(Code.DAMAGED, r"my head\.gltf is cut short"):
        open_avatar(tmp_path / "a.gltf")
    assert_same(gaussians_of(open_avatar(tmp_path / "masked.gltf")), CLOUD.with_dc(MASKED))


@pytest.mark.parametrize("uri", ["../a.bin", "%2E%2E/a.bin", "..\\a.bin", "{}/a.bin", "file://{}/a.bin", "link.bin"])
def test_data_outside_the_folder_is_not_read(uri, tmp_path):
    (folder := tmp_path / "inner").mkdir()
    (tmp_path / "a.bin").write_bytes(with_side_file(folder, uri.format(tmp_path)))
    if uri == "link.bin":
        (folder / uri).symlink_to(tmp_path / "a.bin")
    with refused_input(Code.UNSUPPORTED, "outside its own folder"):
        open_avatar(folder / "a.gltf")


REFUSED = {
    "mesh without Gaussians": (Code.NOT_AN_AVATAR, lambda scene: scene.primitive.pop("extensions")),
    "compressed with EXT_meshopt": (
        Code.UNSUPPORTED,
        lambda scene: scene.document.update(extensionsRequired=["EXT_meshopt_compression"]),
    ),
    "requires EXT_other": (
        Code.UNSUPPORTED,
        lambda scene: scene.document.update(extensionsRequired=[KHR, "EXT_other"]),
    ),
    "OPACITY, as early drafts": (Code.UNSUPPORTED, lambda scene: scene.attributes.pop(OPACITY)),
    "SCALE of row 0": (Code.INVALID_NUMBERS, lambda scene: scene.put(SCALE, np.tile([-1, 99, 0], (400, 1)))),
    "DEGREE_0_COEF_0, as early": (Code.UNSUPPORTED, lambda scene: scene.attributes.pop(DC)),
    "between 0 and 1": (Code.INVALID_NUMBERS, lambda scene: scene.put(OPACITY, CLOUD.opacity_logits)),
    "make up a degree": (Code.UNSUPPORTED, lambda scene: scene.attributes.pop(REST[4])),
    "wrong count": (Code.DAMAGED, lambda scene: scene.put(DC, CLOUD.dc[1:])),
    "does not fit": (Code.DAMAGED, lambda scene: scene.put(DC, CLOUD.dc, byteOffset=4)),
    "not a finite number": (Code.INVALID_NUMBERS, lambda scene: scene.put(DC, CLOUD.dc * np.nan)),
    "more than once": (
        Code.UNSUPPORTED,
        lambda scene: scene.nodes.append({"mesh": 0}) or scene.nodes[0].update(children=[1]),
    ),
    "form a tree": (Code.DAMAGED, lambda scene: scene.nodes[0].update(children=[0])),
    "mirrors": (Code.UNSUPPORTED, lambda scene: scene.nodes[0].update(scale=[1, -1, 1])),
    "none in its scene": (Code.EMPTY, lambda scene: scene.document.update(scenes=[{}])),
    "leave out or repeat": (
        Code.UNSUPPORTED,
        lambda scene: scene.primitive.update(indices=scene.accessor(np.arange(399), "<u4")),
    ),
    "the limit": (Code.TOO_LARGE, lambda scene: scene.accessor(CLOUD.dc, count=10**9)),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_drawn_is_refused_by_name(message):
    code, spoil = REFUSED[message]
    scene = Scene()
    spoil(scene)
    with refused_input(code, message):
        gaussians_of(scene.open())


def test_a_copy_in_one_of_several_primitives_is_found():
    scene, other = Scene(CLOUD.subset(np.arange(200))), CLOUD.subset(np.arange(200, 400))
    scene.meshes[0]["primitives"].append(second := scene.splats(other))
    scene.put("_DATA", RGB[:200])
    second["attributes"]["_DATA"] = scene.accessor(np.random.default_rng(7).random((200, 3)))
    assert [each.kind for each in blocking(reopen(*scene.open().recoloured(MASKED)))] == ["unmasked"]


def test_each_primitive_keeps_its_colour_space_and_its_untouched_bytes(caplog):
    stored = np.random.default_rng(2).uniform(-1.7, 1.7, (400, 3)).astype(np.float32)
    stored[1] = (np.array([-0.01, 0.2140411, 1.5]) - 0.5) / SH_C0
    scene = Scene(CLOUD.with_dc(stored))
    scene.settings["colorSpace"] = "lin_rec709_display"
    scene.put("COLOR_0", (SH_C0 * stored + 0.5).clip(0, 1))
    scene.meshes[0]["primitives"].append(scene.splats(CLOUD))
    avatar = (file := scene.open()).read(FlameFiles())
    assert "blend it in linear light" in caplog.text
    assert_allclose(Mask.of(avatar).rgb[1], [-0.1292, 0.5, 1.194177], atol=1e-6)
    assert_array_equal(avatar.colours[400:], CLOUD.dc)

    mask = Mask.from_dc_change(avatar, np.tile([[0.3], [0]], (400, 3)))
    (written,) = file.recoloured(mask.colours)
    assert_array_equal(gaussians_of(reopen(written)).dc, mask.dc)  # to the bit, or the list of masks would not know it
    assert_array_equal(mask.dc[1::2], avatar.colours[1::2])
    assert_allclose(attribute(written, "COLOR_0"), linear(mask.dc[:400]), atol=2e-6)
    assert_allclose((SH_C0 * attribute(written, DC) + 0.5).clip(0, 1), linear(mask.dc[:400]), atol=2e-6)
    for name in (DC, "COLOR_0"):
        assert attribute(written, name)[1::2].tobytes() == attribute(scene.bytes(), name)[1::2].tobytes()
    extras = reopen(written).extras(ColourCopies(Mask.of(avatar).rgb, mask.rgb))
    assert [(each.name, each.kind) for each in extras] == [("the colorSpace lin_rec709_display", "unchecked")]
    assert reopen(written).read(FlameFiles()).coding == avatar.coding


def test_stripping_stores_linear_colours_as_the_srgb_values_that_were_drawn():
    (scene := Scene()).settings["colorSpace"] = "lin_rec709_display"
    before = gaussians_of(file := scene.open())
    file.strip_extras(ColourCopies(RGB, RGB))
    assert_same(gaussians_of(file), before)
    assert not blocking(file) and b"lin_rec709" not in file.recoloured(MASKED)[0]


def test_colours_from_the_fallback_are_written_as_sh_too():
    scene = Scene(CLOUD.with_dc(np.zeros_like(CLOUD.dc)))
    scene.put("COLOR_0", np.rint(255 * linear(CLOUD.dc)), "u1", normalized=True)
    del scene.attributes[DC]
    assert_allclose(linear(gaussians_of(file := scene.open()).dc), linear(CLOUD.dc), atol=0.002)
    assert not blocking(file, CLOUD.dc) and "COLOR_0 in place of SH of degree 0" in str(blocking(file))
    (written,) = file.recoloured(MASKED)
    assert_array_equal(attribute(written, DC), MASKED)
    assert_allclose(attribute(written, "COLOR_0"), linear(MASKED), atol=0.002)
    assert not blocking(reopen(written))


def test_logarithmic_scales_stay_so_after_reshaping_unless_none_is_negative():
    (scene := Scene()).put(SCALE, np.log(CLOUD.scales))
    assert_same((avatar := (file := scene.open()).read(FlameFiles())).gaussians, CLOUD)
    (written,) = file.reshaped(reshaping := waves(avatar)).recoloured(MASKED)
    assert_allclose(attribute(written, SCALE), np.log(reshaping.after.scales), atol=1e-5)
    larger = replace(reshaping, after=replace(CLOUD, scales=CLOUD.scales + 1))
    assert_allclose(gaussians_of(file.reshaped(larger)).scales, CLOUD.scales + 1, atol=1e-6)


@pytest.mark.parametrize("suffix", [".glb", ".gltf"])
def test_the_conformance_matrix_has_the_values_of_its_accessors(suffix, shared, caplog):
    caplog.set_level("INFO", "aegis")
    found = gaussians_of(file := open_avatar(shared / f"cases/files/gltf/khr_conformance_matrix{suffix}"))
    assert "read as logarithms" in caplog.text
    # A row for each node: 3 types of rotation, 5 of scale, 3 of opacity, and SH of degree 0 to 3.
    logs = [[0, 0.5, -0.5]] * 15
    logs[3:8] = [0.2, -0.1, 0.7], [1, -2, 3], [1, 0, -1], [2, -3, 4], [1, 0, -1]
    assert_allclose(np.log(found.scales), logs, atol=1e-6)
    assert_allclose(found.opacities, [0.25] * 8 + [0.75, 64 / 255, 16384 / 65535] + [0.25] * 4, atol=1e-7)
    assert found.means.tolist() == [[1, 2, 3]] * 15
    assert found.quats.tolist() == [[0, 1, 0, 0]] * 15  # its writer meant no turn, but glTF's order is xyzw
    assert_allclose(found.dc[3], [0.1, 0.2, 0.3])  # the one in sRGB
    assert_allclose(linear(np.delete(found.dc, 3, axis=0)), [[0.528209, 0.556419, 0.584628]] * 14, atol=1e-6)
    for rest, count in zip(found.sh_rest, [0] * 12 + [3, 8, 15], strict=True):
        assert_allclose(rest, [[n + 0.1, n + 0.2, n + 0.3] if n <= count else [0] * 3 for n in range(1, 16)], 1e-6)
    written = open_contents(Path(f"a{suffix}"), *file.recoloured(found.dc))
    assert [each.tobytes() for each in written._asset.arrays] == [each.tobytes() for each in file._asset.arrays]


def test_an_unknown_kernel_is_drawn_as_an_ellipse_and_compression_is_refused(shared, caplog):
    found = gaussians_of(file := open_avatar(shared / "cases/files/gltf/khr_extensible_fallback.gltf"))
    assert "kernel customShape" in caplog.text and "taken from COLOR_0" in caplog.text
    assert_allclose(linear(found.dc), [[0.282095, 0.56419, 0.846285]], atol=1e-6)
    assert found.opacities.tolist() == [0.5] and not found.scales.any()  # zeros may be sizes, so they are
    copies = ColourCopies(np.zeros((1, 3)), np.ones((1, 3)))
    assert [each.kind for each in file.extras(copies)].count("unchecked") == 4
    file.strip_extras(copies)
    assert not file.extras(copies)
    assert_same(gaussians_of(file), found)
    with refused_input(Code.UNSUPPORTED, "compressed with KHR_gaussian_splatting_compression_spz_2"):
        open_avatar(shared / "cases/files/gltf/cesium_spz_basic.glb")


def test_a_lam_folders_rig_is_no_avatar_of_its_own(tmp_path):
    for name, contents in (lam_members(100) | {"other.glb": Scene().bytes()}).items():
        (tmp_path / name).write_bytes(contents)
    assert [path.name for path in list_avatars(tmp_path)] == ["offset.ply", "other.glb"]
    assert [open_avatar(tmp_path / name).kind for name in ("skin.glb", "other.glb")] == ["LAM folder", "glTF"]
