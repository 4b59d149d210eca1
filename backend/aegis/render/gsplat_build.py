"""Loads gsplat's kernels, and compiles them if need be, unless that cannot work or has failed already."""

import hashlib
import logging
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from contextlib import redirect_stdout, suppress
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.metadata import version
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path

from filelock import FileLock

from aegis.core.error_codes import Code
from aegis.core.errors import AegisError, Message, Option
from aegis.files.access import write_atomically
from aegis.files.user_folders import cache_folder

log = logging.getLogger(__name__)

_KERNELS = "gsplat.csrc"  # the module of a precompiled wheel, which gsplat looks for first
_LIBRARY = "gsplat_cuda"  # what it compiles otherwise
_HEADER_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH")
_BUILD_VARIABLES = (*_HEADER_VARIABLES, "CC", "CXX", "MAX_JOBS", "NVCC_APPEND_FLAGS", "TORCH_CUDA_ARCH_LIST")
_INSTEAD = "To do without, use ", Option("device", "cuda-sparse"), "."


def is_gsplat_built() -> bool:
    """Whether `load_gsplat` can do without compiling."""
    return _is_precompiled() or _earlier_build() is not None


def load_gsplat(may_compile: bool = True) -> None:
    """Raises an AegisError that names the cause, unless gsplat's kernels are ready.

    With `may_compile`, an earlier build is brought up to date, as it must be for another card.
    """
    try:
        if _is_precompiled():
            import_module(_KERNELS)
        elif may_compile:
            _compile()
        elif library := _earlier_build():
            _load_as_precompiled(library)
        else:
            raise AegisError(Code.NO_GSPLAT, "gsplat has not been compiled.")
    except (ImportError, OSError) as error:  # such as kernels for another version of torch
        raise AegisError(Code.NO_GSPLAT, f"gsplat's kernels do not load ({error}).") from error


def _is_precompiled() -> bool:
    return _KERNELS in sys.modules or PathFinder.find_spec(_KERNELS, [str(_folder_of("gsplat"))]) is not None


def _earlier_build() -> Path | None:
    """The library that this environment's gsplat has compiled for its torch. All environments share one folder."""
    from torch.utils.cpp_extension import _get_build_directory

    with suppress(OSError):
        folder = Path(_get_build_directory(_LIBRARY, verbose=False))
        library, commands = folder / f"{_LIBRARY}.so", (folder / "build.ninja").read_bytes()
        packages = [_folder_of("gsplat"), _folder_of("torch")]
        is_ours = all(os.fsencode(package) in commands for package in packages)
        installed = max((package / "__init__.py").stat().st_mtime for package in packages)
        if is_ours and library.stat().st_mtime >= installed:
            return library
    return None


def _folder_of(package: str) -> Path:
    """Found without importing the package."""
    spec = find_spec(package)
    assert spec and spec.origin
    return Path(spec.origin).parent


def _load_as_precompiled(library: Path) -> None:
    """gsplat's own way of loading it needs the CUDA toolkit, and compiles again if a flag has changed."""
    spec = spec_from_file_location(_LIBRARY, library)
    assert spec and spec.loader
    kernels = module_from_spec(spec)
    spec.loader.exec_module(kernels)
    sys.modules[_KERNELS] = kernels


def _compile() -> None:
    from torch.utils.cpp_extension import get_default_build_root

    failure = _failure_log(_build_tools())
    # torch looks for ninja on the PATH, which lacks this environment's programs unless a shell has activated it.
    os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])
    # Two first runs at once would delete each other's build. gsplat reports on standard output, which is for results.
    with FileLock(Path(get_default_build_root(), "gsplat.lock")), redirect_stdout(sys.stderr):
        if failure.is_file():
            raise _failed("did not compile earlier", failure.read_text(encoding="utf-8", errors="replace"), failure)
        log.info(Message("Loading gsplat. The first time, it compiles for some minutes.", *_INSTEAD))
        try:
            kernels = import_module("gsplat.cuda._backend")._C
        except Exception as error:  # whatever the compilers say
            if not _was_cancelled(error):
                with suppress(AegisError):  # the compiler's error matters more than a cache that is read-only
                    write_atomically({failure: str(error).encode(errors="replace")})
            raise _failed("does not compile here", str(error), failure) from error
    if kernels is None:
        raise AegisError(Code.NO_GSPLAT, "gsplat finds no CUDA toolkit.")


def _build_tools() -> list[Path]:
    """Python's header and the two compilers. The error names all that are missing."""
    from torch.utils import cpp_extension

    # Its build passes a flag that Microsoft's compiler refuses.
    if sys.platform == "win32":
        raise AegisError(Code.NO_GSPLAT, "On Windows, gsplat runs only from a precompiled wheel.")
    # Where torch tells the compiler to look, and where the user does.
    folders = [sysconfig.get_path("include", "posix_prefix")]
    folders += [folder for name in _HEADER_VARIABLES for folder in os.environ.get(name, "").split(os.pathsep) if folder]
    headers, toolkit = (Path(folder, "Python.h") for folder in folders), cpp_extension.CUDA_HOME
    tools = {
        "Python's C headers (Python.h), which Blender's own Python lacks": next(filter(Path.is_file, headers), None),
        "the CUDA toolkit": toolkit and shutil.which(Path(toolkit, "bin", "nvcc")),
        "a C++ compiler": shutil.which(cpp_extension.get_cxx_compiler().partition(" ")[0]),
    }
    if missing := [name for name, path in tools.items() if not path]:
        raise AegisError(Code.NO_GSPLAT, f"gsplat cannot be compiled without {', or without '.join(missing)}.")
    return [Path(str(path)).resolve() for path in tools.values()]


def _failure_log(tools: list[Path]) -> Path:
    """Its name changes with whatever could mend the build, so that a change brings another try."""
    setup = (
        [sys.prefix, version("torch"), version("gsplat")],
        [(str(path), path.stat().st_mtime_ns) for path in tools],
        [os.environ.get(name) for name in _BUILD_VARIABLES],
    )
    return cache_folder() / "gsplat-failures-v1" / f"{hashlib.sha256(ascii(setup).encode()).hexdigest()[:16]}.log"


def _was_cancelled(error: Exception) -> bool:
    """A job that is cancelled kills ninja, which torch reports as a failed build."""
    return isinstance(error.__cause__, subprocess.CalledProcessError) and error.__cause__.returncode < 0


def _failed(what: str, output: str, failure: Path) -> AegisError:
    # The output begins with ninja's command lines, and the cause is the compiler's first error.
    first_error = re.search(r"\b(?:error|fatal) *: +(.+)", output)
    cause = first_error[1] if first_error else output.strip().partition("\n")[0]
    fix = f"The compiler's output is in {failure}. Delete that file to try again." if failure.is_file() else ""
    return AegisError(Code.NO_GSPLAT, f"gsplat {what} ({cause.strip()[:200]}).", fix)
