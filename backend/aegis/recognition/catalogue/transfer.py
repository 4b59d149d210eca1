"""Fetches a file over HTTP. It tries again after a passing fault, and goes on from the bytes that it has."""

import logging
import ssl
import time
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import TypeVar

import requests

from aegis.core.errors import Message

log = logging.getLogger(__name__)

_Result = TypeVar("_Result")

_TIMEOUTS = (5, 30)  # seconds to connect, and between bytes
_PAUSES = (1, 2, 4)  # seconds between tries that get no further
_CHUNK = 1 << 18
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_BROKEN = (requests.ConnectionError, requests.Timeout, requests.exceptions.ChunkedEncodingError)


def read_header(url: str, name: str) -> str:
    """From the server's first answer, which may be a redirection."""

    def ask() -> str:
        response = requests.head(url, timeout=_TIMEOUTS)
        response.raise_for_status()
        return response.headers[name]

    return _retrying(ask)


def complete(url: str, file: Path, report: Callable[[int, int], None]) -> None:
    """Adds what `file` lacks, and reports the bytes done and in all. Only a hash can tell that the pieces fit."""
    _retrying(partial(_add_rest, url, file, report), partial(bytes_in, file))


def bytes_in(file: Path) -> int:
    """0 for a file that does not exist."""
    try:
        return file.stat().st_size
    except FileNotFoundError:
        return 0


def explain(error: requests.RequestException) -> Message:
    """The cause is a clause."""
    if refusal := _certificate_refusal(error):
        return Message(
            f"the server's certificate was refused ({refusal.verify_message.rstrip('.')})",
            "Check this computer's date. If your network's proxy or a virus scanner signs certificates, set the "
            "environment variable REQUESTS_CA_BUNDLE to a .pem file with its root certificate. ",
        )
    if error.response is not None:
        return Message(f"the server answered {error.response.status_code}")
    if isinstance(error, requests.exceptions.ProxyError):
        return Message("the proxy cannot be reached, or refused")
    if isinstance(error, requests.exceptions.SSLError):
        return Message("the encrypted connection failed")
    return Message("the server cannot be reached, or broke off" if isinstance(error, _BROKEN) else str(error))


def _add_rest(url: str, file: Path, report: Callable[[int, int], None]) -> None:
    done = bytes_in(file)
    # A range of a compressed answer would count other bytes than the file's.
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={done}-"} if done else {})
    with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUTS) as response:
        if done and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # nothing is left
            return
        response.raise_for_status()
        if response.status_code != HTTPStatus.PARTIAL_CONTENT:  # a server may ignore the range
            done = 0
        length = response.headers.get("Content-Length", "")
        total = done + int(length) if length.isdecimal() else 0
        with file.open("ab" if done else "wb") as stream:
            for chunk in response.iter_content(_CHUNK):
                done += stream.write(chunk)
                report(done, max(total, done))


def _retrying(attempt: Callable[[], _Result], reached: Callable[[], int] = lambda: 0) -> _Result:
    """Gives up when the pauses are spent. A try that has `reached` further than any before brings them all back."""
    pauses, furthest = iter(_PAUSES), reached()
    while True:
        try:
            return attempt()
        except requests.RequestException as error:
            if reached() > furthest:
                pauses, furthest = iter(_PAUSES), reached()
            if not _may_pass(error) or (pause := next(pauses, None)) is None:
                raise
            log.info(f"Trying the download again: {explain(error).cause}.")
            time.sleep(pause)


def _may_pass(error: requests.RequestException) -> bool:
    if error.response is not None:
        return error.response.status_code in _PASSING_STATUSES
    return isinstance(error, _BROKEN) and not _certificate_refusal(error)


def _certificate_refusal(error: BaseException | None) -> ssl.SSLCertVerificationError | None:
    """requests has one error type for a refused certificate and for an encrypted connection that broke."""
    while error is not None and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__context__
    return error
