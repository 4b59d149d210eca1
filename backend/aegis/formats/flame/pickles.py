"""FLAME's model and mask pickles, read without chumpy and without running their code."""

import logging
import pickle
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csc_matrix

from aegis.avatar import flame
from aegis.core.types import Array
from aegis.files.access import parsing

log = logging.getLogger(__name__)


class _StateOnly:
    """Stands in for a chumpy array or a sparse matrix in a pickle. It keeps their state and runs none of their code."""

    state: dict[str, Any]

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.state = state


def _latin1(text: str, encoding: str) -> bytes:
    return text.encode("latin1")


def _new_state_only(*ignored: object) -> _StateOnly:
    return _StateOnly()


# NumPy moved its pickling helpers between versions, so ask it for the current ones.
_NUMPY_HELPERS = {
    "multiarray._reconstruct": np.zeros(1).__reduce__()[0],
    "multiarray.scalar": np.float64(0).__reduce__()[0],
    "numeric._frombuffer": np.zeros(1).__reduce_ex__(5)[0],
}
_ADMITTED: dict[str, Any] = {
    **{f"numpy.{core}.{name}": helper for core in ("core", "_core") for name, helper in _NUMPY_HELPERS.items()},
    "numpy.ndarray": np.ndarray,
    "numpy.dtype": np.dtype,
    "_codecs.encode": _latin1,
    "__builtin__.set": set,
    "builtins.set": set,
    "__builtin__.object": object,
    "copy_reg._reconstructor": _new_state_only,
    "chumpy.ch.Ch": _StateOnly,
    "scipy.sparse.csc.csc_matrix": _StateOnly,
    "scipy.sparse._csc.csc_matrix": _StateOnly,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _ADMITTED:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}, which FLAME files do not need")
        return _ADMITTED[f"{module}.{name}"]


def _load(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        return dict(_Unpickler(file, encoding="latin1").load())


def _array(entries: dict[str, Any], key: str, shape: tuple[int, ...]) -> Array:
    if key not in entries:
        raise ValueError(f"it has no {key}")
    value = entries[key]
    if isinstance(value, _StateOnly) and "indptr" in value.state:
        matrix = csc_matrix((value.state["data"], value.state["indices"], value.state["indptr"]), shape=shape)
        matrix.check_format()
        value = matrix.toarray()
    elif isinstance(value, _StateOnly):
        value = value.state["x"]
    array = np.asarray(value, dtype=np.float64)
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"{key} should be finite and of shape {shape}, and has shape {array.shape}")
    return array


def read_flame_model(path: Path) -> flame.FlameModel:
    vertices = flame.VERTEX_COUNT
    joints = len(flame.JOINT_NAMES)
    with parsing(path, "a FLAME 2020 or 2023 model"):
        entries = _load(path)
        triangles = _array(entries, "f", (flame.TRIANGLE_COUNT, 3)).astype(np.int32)
        parents = np.append(-1, _array(entries, "kintree_table", (2, joints))[0, 1:]).astype(np.int32)
        if triangles.min() < 0 or triangles.max() >= vertices or (parents >= np.arange(joints)).any():
            raise ValueError("its triangles or joints are out of range")
        model = flame.FlameModel(
            template=_array(entries, "v_template", (vertices, 3)),
            triangles=triangles,
            shape_directions=_array(entries, "shapedirs", (vertices, 3, flame.SHAPE_COUNT + flame.EXPRESSION_COUNT)),
            pose_directions=_array(entries, "posedirs", (vertices, 3, 9 * (joints - 1))),
            weights=_array(entries, "weights", (vertices, joints)),
            joint_regressor=_array(entries, "J_regressor", (joints, vertices)),
            parents=parents,
        )
    if "supr_expression_metadata" in entries:
        log.warning(
            f"{path.name} is FLAME 2023 Open, whose expressions differ from those that GaussianAvatars trains with. "
            "Recorded expressions will look wrong; flame2023.pkl poses them correctly."
        )
    return model


def read_flame_masks(path: Path) -> dict[str, Array]:
    """Each region's vertex indices."""
    with parsing(path, "FLAME_masks.pkl"):
        return {name: np.asarray(indices, dtype=np.int64).ravel() for name, indices in _load(path).items()}
