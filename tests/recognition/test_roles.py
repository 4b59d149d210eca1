"""Which recognizers take part in a mask and its verdict."""

import shutil

import pytest

from aegis.avatar.mark import Mark
from aegis.batch.fingerprints import judging_fingerprint, models_fingerprint
from aegis.core.settings import MaskSettings, ModelSettings
from aegis.core.types import no_progress
from aegis.recognition.models import load_models, load_models_for_checking
from aegis.recognition.thresholds import measured_least_alike


@pytest.fixture
def folder(test_models, tmp_path):
    """The test models, whose list optimises on sface, with `other` in a file of its own and `twin` in sface's."""
    folder = shutil.copytree(test_models, tmp_path / "models")
    (sface,) = folder.glob("*sface*.onnx")
    (folder / "other.onnx").write_bytes(sface.read_bytes() + b"\x32\x01x")  # a doc string, which changes the hash
    entry = '\n[recognizers.{}]\nfile = "{}"\nchannels = "rgb"\nmean = 0\nstd = 1\nthreshold = 0.3\nleast_alike = {}\n'
    with (folder / "models.toml").open("a") as listing:
        listing.write(entry.format("other", "other.onnx", -0.3) + entry.format("twin", sface.name, -0.05))
    return folder


def roles(models):
    return models.optimised.names, models.held_out.names


def test_the_lists_recognizers_keep_judging_when_another_is_named(folder):
    settings = ModelSettings(models=folder, recognizers=["other"])
    made = load_models(settings)
    assert roles(made) == (["other"], ["sface"]) and made.set_aside == ("sface",)
    for mark in (made.mark, Mark(), None):
        assert roles(load_models_for_checking(settings, mark, no_progress)) == (["other"], ["sface"])


def test_the_same_network_under_another_name_is_no_held_out_judge(folder):
    assert roles(load_models(ModelSettings(models=folder, recognizers=["twin"]))) == (["twin", "sface"], [])


def test_earlier_judges_take_part_or_are_named_as_missing(folder):
    settings = ModelSettings(models=folder, earlier_judges=["sface", "other", "gone", "arcface"], offline=True)
    made = load_models(settings)
    for models in (made, load_models_for_checking(settings, made.mark, no_progress)):
        assert (roles(models), models.missing_judges) == ((["sface"], ["other"]), ("gone", "arcface"))


def test_a_batch_keeps_its_masks_when_only_a_judge_that_was_set_aside_joins(folder):
    settings = MaskSettings(models=folder, recognizers=["other"])
    now, in_0_3_0 = load_models(settings), load_models(settings, also_judging="held_out")
    assert models_fingerprint(now) == models_fingerprint(in_0_3_0)
    assert judging_fingerprint(now, settings) != judging_fingerprint(in_0_3_0, settings)


def test_the_stricter_limit_of_the_list_and_the_catalogue_counts(folder):
    def limits():
        models = load_models(ModelSettings(models=folder, recognizers=["twin", "other"]))
        return [measured_least_alike(recognizer) for recognizer in models.recognizers]

    assert limits() == [-0.05, -0.3, -0.11]
    listing = folder / "models.toml"
    listing.write_text(listing.read_text().replace("-0.05", "-0.9"))
    assert limits()[0] == -0.11


def test_the_shared_pair_has_measured_limits(shared):
    models = load_models(ModelSettings(models=shared / "recognizers"))
    assert [measured_least_alike(recognizer) for recognizer in models.optimised] == [-0.11, -0.2]
