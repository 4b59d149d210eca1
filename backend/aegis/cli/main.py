"""Runs a command, and turns its failures into a message and an exit status."""

import atexit
import gc
import importlib
import io
import logging
import os
import sys
from collections.abc import Iterator, Sequence

from aegis.cli.parser import build_parser
from aegis.core.errors import AegisError, Message, explaining_system_errors
from aegis.core.options import DIRECTION
from aegis.core.parallel import GPU_HAS_FAILED
from aegis.core.settings import MaskSettings, as_flag
from aegis.core.sizes import FULL_SIZES, Sizes

_INTERRUPTED = 130


class _FlagFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return Message.of(record.msg).worded(as_flag)


def run() -> int:
    """As `main`, for a process of its own. The collector would spend a second on the libraries' objects."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    status = main()
    if GPU_HAS_FAILED.is_set():
        # An orderly exit could wait for a GPU that has stalled, or abort if it wakes.
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)
    return status


def main(arguments: Sequence[str] | None = None, sizes: Sizes = FULL_SIZES) -> int:
    # A file's name may not fit the encoding, such as a Windows code page. It stays the encoding, since that is what a
    # program which reads the output expects. Python treats standard error so already.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    options = build_parser().parse_args(list(_with_directions_joined(sys.argv[1:] if arguments is None else arguments)))
    options.sizes = sizes
    from tqdm.contrib.logging import logging_redirect_tqdm  # which --help does without

    logger, console = logging.getLogger("aegis"), logging.StreamHandler()
    console.setFormatter(_FlagFormatter())
    logger.setLevel(logging.INFO)
    logger.addHandler(console)  # tqdm replaces it, and keeps its formatter
    # A command's module is imported only when it runs, which keeps torch out of the light ones.
    module, function = options.handler.rsplit(".", 1)
    try:
        with explaining_system_errors(), logging_redirect_tqdm([logger]):
            return getattr(importlib.import_module(f"aegis.cli.{module}"), function)(options)
    except AegisError as error:
        return _fail(error.message.worded(as_flag), error.exit_status)
    except KeyboardInterrupt:
        return _fail("Cancelled.", _INTERRUPTED)
    finally:
        logger.removeHandler(console)


def _fail(message: str, status: int) -> int:
    print(f"aegis: {message}", file=sys.stderr)
    return status


def _with_directions_joined(arguments: Sequence[str]) -> Iterator[str]:
    """Writes `--front -z` as `--front=-z`, since argparse would take -z for an option."""
    flags, rest = [spec.flag for spec in MaskSettings.specs() if spec.kind is DIRECTION], iter(arguments)
    for argument in rest:
        yield f"{argument}={next(rest, '')}" if argument in flags else argument
