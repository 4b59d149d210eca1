"""Runs a command, and turns its failures into a message and an exit status."""

import importlib
import logging
import sys
from collections.abc import Sequence

from tqdm.contrib.logging import logging_redirect_tqdm

from aegis.cli.parser import build_parser
from aegis.errors import AegisError

_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    logger = logging.getLogger("aegis")
    logger.setLevel(logging.INFO)
    # A command's module is imported only when it runs, which keeps torch out of the light ones.
    module, function = options.handler.split(".")
    try:
        with logging_redirect_tqdm([logger]):
            return getattr(importlib.import_module(f"aegis.cli.{module}"), function)(options)
    except AegisError as error:
        print(f"aegis: {error}", file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        print("aegis: Cancelled.", file=sys.stderr)
        return _INTERRUPTED
