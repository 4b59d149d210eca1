"""AEGIS hides the identity of 3D Gaussian head avatars from face recognizers.

The names in `__all__` and the `aegis` command are public. The modules of this package are internal.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from aegis.core.errors import AegisError, InputError

if TYPE_CHECKING:
    from aegis.api import Avatar, convert, load, mask, preview, stand_ins, verify
    from aegis.verification.verdict import Verdict

__version__ = "0.4.0"
__all__ = [
    "AegisError",
    "Avatar",
    "InputError",
    "Verdict",
    "__version__",
    "convert",
    "load",
    "mask",
    "preview",
    "stand_ins",
    "verify",
]

# torch reads this as it loads. Its threads otherwise spin while they wait, which makes masking several times slower
# as soon as anything else, such as Blender, wants a core.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
# So do those of NumPy's BLAS and of OpenCV.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
os.environ.setdefault("OPENCV_THREAD_POOL_ACTIVE_WAIT_WORKER", "0")
os.environ.setdefault("OPENCV_THREAD_POOL_ACTIVE_WAIT_MAIN", "0")
# OpenCV 5 warns on every start that YuNet chooses a target.
os.environ.setdefault("OPENCV_LOG_LEVEL", "ERROR")

if not TYPE_CHECKING:  # a type checker would take any misspelt name for one of these

    def __getattr__(name: str) -> object:
        """Imports the API on first use, so that `aegis --help` does without NumPy."""
        if name not in __all__:
            raise AttributeError(f"module 'aegis' has no attribute {name!r}")
        return getattr(import_module("aegis.api"), name)

    def __dir__() -> list[str]:
        return __all__
