"""Runs a command, and turns its failures into a message and an exit status."""

import errno
import importlib
import logging
import sys
from collections.abc import Iterator, Sequence

from aegis.cli.options import DIRECTION_FLAGS
from aegis.cli.parser import build_parser
from aegis.errors import AegisError, InputError

_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(list(_with_directions_joined(sys.argv[1:] if arguments is None else arguments)))
    from tqdm.contrib.logging import logging_redirect_tqdm  # which --help does without

    logger, console = logging.getLogger("aegis"), logging.StreamHandler()
    logger.setLevel(logging.INFO)
    logger.addHandler(console)  # for tqdm to take the place of
    # A command's module is imported only when it runs, which keeps torch out of the light ones.
    module, function = options.handler.rsplit(".", 1)
    try:
        with logging_redirect_tqdm([logger]):
            return getattr(importlib.import_module(f"aegis.cli.{module}"), function)(options)
    except AegisError as error:
        return _fail(str(error), error.exit_status)
    except MemoryError:
        return _fail("There is not enough memory. Close other programs, or crop the avatar to the head.")
    except OSError as error:  # such as a name that is too long, or a folder that may not be read
        status = (InputError if error.errno in (errno.ENAMETOOLONG, errno.EACCES) else AegisError).exit_status
        return _fail(f"{error.filename or 'The system refused'}: {error.strerror or error}.", status)
    except KeyboardInterrupt:
        return _fail("Cancelled.", _INTERRUPTED)
    finally:
        logger.removeHandler(console)


def _fail(message: str, status: int = AegisError.exit_status) -> int:
    print(f"aegis: {message}", file=sys.stderr)
    return status


def _with_directions_joined(arguments: Sequence[str]) -> Iterator[str]:
    """argparse would take the -z of `--front -z` for an option."""
    rest = iter(arguments)
    for argument in rest:
        yield f"{argument}={next(rest, '')}" if argument in DIRECTION_FLAGS else argument
