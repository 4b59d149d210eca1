"""Holds back the warnings of one try, so that only those of the mask that is kept are shown."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_HELD_LOGGERS = ("aegis.masking", "aegis.pipeline")
_GPU_LOGGER = "aegis.masking.gpu"  # its warnings are about the computer, and hold for every try


class _Holder(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.records: list[logging.LogRecord] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno < logging.WARNING or record.name.startswith(_GPU_LOGGER):
            show([record])
        else:
            self.records.append(record)


@contextmanager
def holding_warnings() -> Iterator[list[logging.LogRecord]]:
    """Yields the list that collects them."""
    holder = _Holder()
    loggers = [logging.getLogger(name) for name in _HELD_LOGGERS]
    for logger in loggers:
        logger.addHandler(holder)
        logger.propagate = False
    try:
        yield holder.records
    finally:
        for logger in loggers:
            logger.removeHandler(holder)
            logger.propagate = not any(isinstance(other, _Holder) for other in logger.handlers)  # another thread's


def show(records: Iterable[logging.LogRecord]) -> None:
    for record in records:
        logging.getLogger("aegis").handle(record)
