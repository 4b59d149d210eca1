import pickle
import sys
from dataclasses import astuple
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import synthetic
from aegis.core.error_codes import Code
from aegis.formats.flame.pickles import read_flame_masks, read_flame_model
from refusals import refused_input


@pytest.fixture(scope="module")
def entries():
    return synthetic.flame_entries()


def test_a_model_with_chumpy_arrays_and_old_names_needs_no_chumpy(entries, flame_model, tmp_path, monkeypatch, caplog):
    chumpy_array = type("Ch", (), {"__module__": "chumpy.ch"})()
    chumpy_array.x, chumpy_array._dirty_vars = entries["posedirs"], set()
    with monkeypatch.context() as patch:
        for module in ("chumpy", "chumpy.ch"):
            patch.setitem(sys.modules, module, SimpleNamespace(Ch=type(chumpy_array)))
        data = pickle.dumps(entries | {"posedirs": chumpy_array, "bs_style": "lbs"}, protocol=2)
    (tmp_path / "old.pkl").write_bytes(data.replace(b"scipy.sparse._csc\n", b"scipy.sparse.csc\n"))

    model = read_flame_model(tmp_path / "old.pkl")
    for old, new in zip(astuple(model), astuple(read_flame_model(flame_model))):
        assert_array_equal(old, new)
    assert_array_equal(model.joint_regressor, entries["J_regressor"].toarray())
    assert_array_equal(model.parents, [-1, 0, 1, 1, 1])
    assert not caplog.messages


def test_the_open_edition_gets_a_warning(entries, tmp_path, caplog):
    read_flame_model(synthetic.write_flame_model(tmp_path / "open.pkl", entries | {"supr_expression_metadata": {}}))
    assert "FLAME 2023 Open" in caplog.text


@pytest.mark.parametrize("read", [read_flame_model, read_flame_masks])
def test_a_pickle_that_asks_for_other_code_is_refused(tmp_path, read):
    class MakesAFile:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (tmp_path / "a.pkl").write_bytes(pickle.dumps({"f": MakesAFile()}))
    with refused_input(Code.DAMAGED, r"asks to run _?io\.open"):
        read(tmp_path / "a.pkl")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"v_template": np.zeros((6890, 3))}, r"v_template .* \(6890, 3\)"),
        ({"f": np.full((9976, 3), 5023)}, "out of range"),
        ({"kintree_table": np.array([[0, 2, 1, 1, 1], range(5)])}, "out of range"),
    ],
)
def test_another_model_is_refused(entries, tmp_path, change, message):
    with refused_input(Code.DAMAGED, message):
        read_flame_model(synthetic.write_flame_model(tmp_path / "a.pkl", entries | change))


def test_swapped_or_missing_files_are_named(flame_model, tmp_path):
    with refused_input(Code.DAMAGED, "not a FLAME 2020 or 2023 model"):
        read_flame_model(synthetic.write_flame_masks(tmp_path / "masks.pkl"))
    with refused_input(Code.DAMAGED, r"not FLAME_masks\.pkl"):
        read_flame_masks(flame_model)
    with refused_input(Code.UNREADABLE, r"absent\.pkl"):
        read_flame_model(tmp_path / "absent.pkl")
