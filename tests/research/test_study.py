import json
import shutil

import numpy as np
import pytest

from aegis.avatar.gaussians import SH_C0
from aegis.cli.research import study as research_study
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.formats.ply.ply_file import encode_ply
from aegis.research import publishing
from aegis.research.folder import StudyFolder
from aegis.research.trials import STUDIES, UNMASKED, Trial, trials_of
from egg_head import egg_head

pytestmark = pytest.mark.slow

PGD, EFN = Trial("pgd", 0.1, "sface"), Trial("pgd", 0.2, "sface", "EFN")
FGSM, PIXEL_DP = Trial("l2-fgsm", 10, "sface"), Trial("pixel-dp", 5)
OPACITY, CLOAK = Trial("opacity", 0.1, "sface"), Trial("cloak", 0.3, "sface", tracked=True, grid=True)
# One of each kind. The others differ from these by a number.
FEW = {Trial("references"), UNMASKED, PGD, EFN, FGSM, PIXEL_DP, OPACITY, CLOAK, Trial("sh", 0.1, "sface")}


@pytest.fixture(scope="module")
def study(aegis, people, tmp_path_factory):
    root = tmp_path_factory.mktemp("study")
    (root / "head.ply").write_bytes(encode_ply(egg_head(3000)))

    def run(names, *options, avatar=root / "head.ply", output=root / "out"):
        settings = ("--gallery", people, "--steps", 1, "--views", 2, "--device", "cpu", "--json")
        return aegis("study", names, *([avatar] if avatar else []), "-o", output, *settings, *options)

    with pytest.MonkeyPatch.context() as patch:
        for module in (research_study, publishing):
            patch.setattr(module, "trials_of", lambda *arguments: [it for it in trials_of(*arguments) if it in FEW])
        run.root, run.tables = root, run("all", "--renders").json()["studies"]
        yield run


def rows(table):
    return {row["method"]: row for row in table["rows"]}


def change(study, trial):
    return np.load(study.root / "out" / "changes" / "head" / f"{trial.change_key}.npz")["change"]


def test_trials_have_their_own_files_and_share_their_changes():
    trials = {trial for name in STUDIES for trial in trials_of(name, ["a/b", "c"])}
    assert len({trial.key for trial in trials}) == len(trials) == 37
    assert len({trial.change_key for trial in trials if trial.recognizer}) == 25
    assert not any("/" in trial.key for trial in trials)


def test_each_table_has_its_rows_and_figures(study):
    sweep, optimisers = rows(study.tables["sweep"]), rows(study.tables["optimisers"])
    assert list(sweep) == ["References", "Unmasked", PGD.label, EFN.label, PIXEL_DP.label]
    assert (sweep["Unmasked"]["match_rate"], sweep["Unmasked"]["ssim"], sweep["Unmasked"]["pictures"]) == (1, 1, 2)
    assert sweep[PIXEL_DP.label]["psnr"] == pytest.approx(12.7, abs=1)  # the paper's
    assert optimisers[FGSM.label]["similarity"] < optimisers["Unmasked"]["similarity"] - 0.1
    assert rows(study.tables["components"])[OPACITY.label]["ssim"] < 1
    assert study.tables["components"]["missing"] == {"sh_0.1_sface": ["head"]}
    names = {path.name for path in (study.root / "out").iterdir()}
    assert {"sweep-faces.jpg", "transfer.csv", "cloak-head.jpg", "cloak-histogram.png", "optimisers.md"} <= names


def test_changes_keep_their_budgets_and_regions(study):
    assert 5 < np.linalg.norm(change(study, FGSM)) <= 10.001
    assert np.abs(change(study, OPACITY)).max() == pytest.approx(0.1 / 30)
    assert np.abs(change(study, CLOAK)).max() == pytest.approx(SH_C0 * 0.3 / 30)
    assert 0 < np.count_nonzero(change(study, EFN)) < 0.6 * np.count_nonzero(change(study, PGD))


def test_a_run_passes_over_what_another_holds_and_goes_on_where_it_stopped(study, tmp_path):
    folder = StudyFolder(shutil.copytree(study.root / "out", tmp_path / "out"))
    path = folder.result_path("head", PGD)
    before = json.loads(path.read_bytes())
    path.unlink()
    with folder.lock("head", PGD.key):
        assert study("sweep", "--no-tables", output=folder.path).status == 0
    assert study("sweep", avatar=None, output=folder.path).json()["studies"]["sweep"]["missing"] == {PGD.key: ["head"]}

    run = study("sweep", output=folder.path)
    assert "Masking" not in run.err
    assert json.loads(path.read_bytes()) == before


def test_a_folder_never_mixes_settings_avatars_or_other_files(study, people, tmp_path):
    (tmp_path / "head.ply").write_bytes(encode_ply(egg_head(300)))
    for run, message in (
        (study("sweep", "--seed", 1), "other settings (seed)"),
        (study("sweep", "--held-out", "sface"), "Every recognizer is held out"),
        (study("sweep", "--front", "-z"), "'head' with other front"),
        (study("sweep", avatar=tmp_path / "head.ply"), "'head' with other files"),
        (study("sweep", output=tmp_path), "holds other files"),
        (study("sweep", "--references", people), "no reference photos in"),
    ):
        assert (run.status, message in run.err) == (2, True)


def test_the_named_front_reaches_the_search_for_the_face(study, aegis, people, tmp_path, monkeypatch):
    def find_head(gaussians, detector, **directions):
        raise InputError(Code.NO_FACE, json.dumps(directions))

    monkeypatch.setattr("aegis.pipeline.session.find_head", find_head)
    head, named = study.root / "head.ply", ("--front", "-z", "--up", "y")
    for run in (
        study("sweep", *named, output=tmp_path / "out"),
        aegis("evaluate", head, "--original", head, "--gallery", people, *named),
    ):
        assert '{"front": [0.0, 0.0, -1.0], "up": [0.0, 1.0, 0.0]}' in run.err


def test_evaluate_agrees_with_the_study_on_an_avatar_and_on_its_renders(study, aegis, people, tmp_path):
    out, head = study.root / "out", egg_head(3000)
    (tmp_path / "masked.ply").write_bytes(encode_ply(head.with_dc(head.dc + change(study, FGSM))))
    common, expected = ("--gallery", people, "--views", 2, "--json"), rows(study.tables["optimisers"])
    avatars = rows(aegis("evaluate", tmp_path / "masked.ply", "--original", study.root / "head.ply", *common).json())
    pictures = rows(
        aegis("evaluate", "--pictures", out / "renders", "--references", out / "references", *common).json()
    )
    for row, label in ((avatars["Masked"], FGSM.label), (pictures["renders"], "Unmasked")):
        assert row["similarity"] == pytest.approx(expected[label]["similarity"], abs=0.01)
        assert row["rank"] == expected[label]["rank"]
