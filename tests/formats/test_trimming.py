"""Trimmed avatars: what is written of them, and how they are paired with their originals."""

import zipfile
from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
from numpy.testing import assert_allclose
from plyfile import PlyData

import synthetic
from aegis.avatar.avatar import Avatar
from aegis.avatar.gaussians import SH_CODING
from aegis.avatar.mask import Mask
from aegis.core.error_codes import Code
from aegis.formats.avatar_file import FlameFiles
from aegis.formats.registry import encode_as, open_avatar
from aegis.verification.matching.same_avatar import separate_mask
from aegis.verification.matching.trimmed_copy import trimmed_like
from egg_head import egg_head
from refusals import refused_input

PLAIN = ["head.ply", "head.compressed.ply", "head.splat", "head.spz", "head.sog", "head.glb"]


@pytest.fixture
def read(synthetic_files):
    return lambda path: open_avatar(path).read(FlameFiles(synthetic_files / "flame.pkl"))


@pytest.fixture
def source(request, synthetic_files, tmp_path):
    if request.param not in PLAIN:
        return synthetic_files / request.param
    head = egg_head(4000)
    head = replace(head, opacity_logits=np.random.default_rng(0).normal(1, 1, len(head)).astype(np.float32))
    (tmp_path / request.param).write_bytes(encode_as(head, tmp_path / request.param))
    return tmp_path / request.param


def neckline(avatar):
    """Cuts the lowest fifth, and fades the next tenth."""
    heights = avatar.gaussians.means[:, 1]
    low, high = np.quantile(heights, [0.2, 0.3])
    shares = ((heights - low) / (high - low)).clip(0, 1).astype(np.float64)
    return shares * (shares > 0.05)


def write_trimmed(source, original, tmp_path, reshaping=None):
    file = open_avatar(source)
    file.trim = neckline(original)
    mask = replace(Mask.from_dc_change(original, np.full_like(original.colours, -0.2)), reshaping=reshaping)
    file.write(mask, tmp_path / f"out{file.suffix}")
    return tmp_path / f"out{file.suffix}", mask


@pytest.mark.parametrize("source", [*PLAIN, "lam.zip", "flame_avatar"], indirect=True)
def test_what_is_cut_is_not_written_and_the_rest_is_known_for_a_copy(source, read, tmp_path):
    original = read(source)
    output, mask = write_trimmed(source, original, tmp_path)
    written, shares = read(output), neckline(original)
    kept = shares > 0
    assert len(written.gaussians) == kept.sum() < 0.8 * len(shares)
    assert_allclose(written.gaussians.means, original.gaussians.means[kept], atol=5e-4)
    assert_allclose(written.gaussians.opacities, (original.gaussians.opacities * shares)[kept], atol=0.005)
    assert_allclose(Mask.of(written).rgb, mask.rgb[kept], atol=0.012)
    if original.rigging:
        assert_allclose(written.at_frame(3).means, original.at_frame(3).means[kept], atol=1e-6)
        assert open_avatar(source).is_same_avatar(output)

    for unmasked in (original.with_trim(shares), trimmed_like(original, written)):
        paired, _ = separate_mask(unmasked, written)
        assert_allclose(Mask.of(paired).rgb, Mask.of(original).rgb[kept], atol=1e-5)


@pytest.mark.parametrize("source", ["head.ply", "head.spz", "lam.zip", "flame_avatar"], indirect=True)
def test_a_reshaped_and_trimmed_copy_is_paired_too(source, read, tmp_path):
    original = read(source)
    file = open_avatar(source)
    file.read(FlameFiles(source.parent / "flame.pkl"))
    file.trim = neckline(original)
    file.write(replace(Mask.of(original), reshaping=synthetic.waves(original)), tmp_path / f"out{file.suffix}")
    written = read(tmp_path / f"out{file.suffix}")
    paired, mask = separate_mask(trimmed_like(original, written), written)
    is_right = np.abs(paired.gaussians.means - original.gaussians.means[file.trim > 0]).max(axis=1) < 1e-5
    assert mask.reshaping
    assert is_right.mean() > 0.97


def test_lam_keeps_its_rows_and_empties_those_that_are_cut(synthetic_files, read, tmp_path):
    original = read(synthetic_files / "lam.zip")
    output, _ = write_trimmed(synthetic_files / "lam.zip", original, tmp_path)
    rows = PlyData.read(BytesIO(zipfile.ZipFile(output).read("avatar/offset.ply")))["vertex"].data
    (empty,) = np.unique(rows[neckline(original) == 0])
    assert (len(rows), empty["opacity"], empty["x"], empty["f_dc_0"]) == (len(original.colours), -100, 0, 0)
    assert not open_avatar(output).warnings


@pytest.mark.parametrize("source", ["head.ply"], indirect=True)
def test_a_part_of_another_avatar_is_no_trimmed_copy(source, read):
    original = read(source)
    part = original.subset(neckline(original) > 0)
    random = np.random.default_rng(1)
    for name, change in (("opacity_logits", random.normal(0, 1, len(part.colours))), ("means", None), ("scales", 1e-3)):
        values = getattr(part.gaussians, name)
        changed = values + (random.normal(0, 2e-3, values.shape) if change is None else change)
        other = replace(part, gaussians=replace(part.gaussians, **{name: changed.astype(np.float32)}))
        with refused_input(Code.ANOTHER_AVATAR):
            separate_mask(trimmed_like(original, other) or original, other)


@pytest.mark.parametrize("count", [3000, 6000])
def test_the_same_surface_with_other_gaussians_is_no_trimmed_copy(count):
    whole, sparser = (Avatar(head, head.dc, SH_CODING) for head in (egg_head(8000), egg_head(count)))
    assert trimmed_like(whole, sparser) is None
