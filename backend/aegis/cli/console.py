"""Results go to standard output, and progress to standard error."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

from aegis.core.types import Progress

NOT_SHOWN_PROTECTED = 3  # an exit status

_SECONDS_BETWEEN_LOG_UPDATES = 10


def show(options: Namespace, result: Mapping[str, Any], lines: Iterable[str]) -> None:
    print(json.dumps(result, indent=2, allow_nan=False) if options.json else "\n".join(lines))


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """One bar for each stage in turn."""
    bar: Any = None

    def report(stage: str, done: int, total: int) -> None:
        nonlocal bar
        if bar is None or bar.desc != stage:
            close()
            interval = 0.1 if sys.stderr.isatty() else _SECONDS_BETWEEN_LOG_UPDATES
            layout = "{desc}: {percentage:3.0f}% |{bar}| {n}/{total} [{elapsed}<{remaining}]"
            bar = tqdm(desc=stage, total=total, mininterval=interval, bar_format=layout)
        bar.total = total  # masking learns on the way how many steps it needs
        bar.update(done - bar.n)
        if done >= total:
            close()

    def close() -> None:
        nonlocal bar
        if bar is not None:
            bar.close()
        bar = None

    try:
        yield report
    finally:
        close()
