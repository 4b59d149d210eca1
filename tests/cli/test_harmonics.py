"""View-dependent colours, which may hold the owner's face, and which many viewers drop."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from aegis.avatar.gaussians import SH_C0
from aegis.core.memory import Memory
from aegis.core.settings import MaskSettings
from aegis.core.sizes import Sizes
from aegis.formats.ply.ply_file import encode_ply
from aegis.masking.perceptual.patches import varied_pool
from aegis.pipeline import avatar_io
from aegis.pipeline.session import AvatarSession
from aegis.render.raster import render_image

pytestmark = pytest.mark.slow

QUICK = ("--method", "momentum", "--epsilon", 0.3, "--steps", 1, "--json")
TOWARDS_FRONT = -0.4886  # the second harmonic, for a camera on +z


@pytest.fixture(scope="module", autouse=True)
def _remembering():
    with Memory(1 << 30).for_job("tests"):
        yield


@pytest.fixture(autouse=True)
def _few_views(aegis, test_models, monkeypatch):
    monkeypatch.setenv("AEGIS_MODELS", str(test_models))
    aegis.sizes = Sizes(pgd_views=2, check_views=2, search_trials=0)


def read(path):
    return avatar_io.load(path, MaskSettings())[1]


@pytest.fixture
def write(sample_ply, tmp_path):
    """Writes the sample head with other base colours, and with this second harmonic."""
    head = read(sample_ply).gaussians

    def write(name, dc, second):
        rest = np.zeros((len(head), 3, 3), np.float32)
        rest[:, 1] = second
        (tmp_path / name).write_bytes(encode_ply(replace(head, dc=dc.astype(np.float32), sh_rest=rest)))
        return tmp_path / name

    write.dc = head.dc
    write.stripes = np.sin(150 * head.means[:, :2].sum(axis=1, keepdims=True)) * np.ones(3)
    return write


def test_a_mask_that_holds_only_with_the_harmonics_is_seen_through_without_them(aegis, write):
    # The harmonics darken the whole face, so that the mask leaves it black. Without them, it is only darker.
    original = write("original.ply", write.dc + 4, -4 * SH_C0 / TOWARDS_FRONT)
    masked = write("masked.ply", write.dc, -4 * SH_C0 / TOWARDS_FRONT)
    found = aegis("verify", masked, "--original", original, "--json").json()
    assert (found["status"], found["checked"]) == ("not_protected", "2 new views without view-dependent colours")
    assert not found["criteria"]["no_match"]


def test_harmonics_that_show_the_owner_block_a_pass_and_a_mask_folds_them_in(aegis, write, tmp_path):
    original = write("original.ply", write.dc / 2, write.dc / 2 * SH_C0 / TOWARDS_FRONT)
    original.write_bytes(original.read_bytes().replace(b"element vertex", b"comment Jane Doe\nelement vertex", 1))
    kept = aegis("verify", original, "--original", original, "--json", "--report", tmp_path / "report.html").json()
    assert not kept["criteria"]["nothing_unmasked_delivered"]
    assert "--strip-extras" not in kept["verdict"] and "Jane Doe" in kept["warnings"][-1]
    report = (tmp_path / "report.json").read_text()
    assert "Jane Doe" not in report + (tmp_path / "report.html").read_text()
    assert json.loads(report)["extras"][0]["name"] == "a comment"

    made = aegis("mask", original, "-o", tmp_path / "out.ply", *QUICK)
    masked = read(made.json()["output"]).gaussians
    assert made.json()["criteria"]["nothing_unmasked_delivered"] and "so they are left out" in made.err
    assert (masked.sh_degree, masked.has_harmonics) == (1, False)
    again = aegis("verify", made.json()["output"], "--original", original, "--json").json()
    assert again["recognizers"] == made.json()["recognizers"]


@pytest.mark.parametrize("name", ["out.ply", "out.splat"])
def test_folding_keeps_the_look_from_the_front(aegis, write, tmp_path, name):
    original = write("original.ply", write.dc / 2, write.dc / 2 * SH_C0 / TOWARDS_FRONT)
    made = aegis("mask", original, "-o", tmp_path / name, *QUICK, "--epsilon", 0).json()
    camera = AvatarSession(read(original), MaskSettings().with_environment()).subject.head.camera()
    before, after = (render_image(read(path).gaussians, camera).astype(int) for path in (original, made["output"]))
    assert np.abs(after - before).mean() < 0.5


def test_harmless_harmonics_are_kept_and_the_mask_is_made_with_and_without_them(aegis, write, tmp_path):
    original = write("original.ply", write.dc, 0.05 * write.stripes)
    made = aegis("mask", original, "-o", tmp_path / "out.ply", *QUICK).json()
    assert made["criteria"]["nothing_unmasked_delivered"]
    assert np.array_equal(read(Path(made["output"])).gaussians.sh_rest, read(original).gaussians.sh_rest)

    settings = MaskSettings(device="cpu", sizes=Sizes(pool_views=8)).with_environment()
    pool = [it.view for it in varied_pool(AvatarSession(read(original), settings).mask_inputs(settings))]
    kinds = {(view.is_standard, view.gaussians.has_harmonics) for view in pool}
    assert len(kinds) == 4
