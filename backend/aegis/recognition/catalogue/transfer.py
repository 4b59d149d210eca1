"""Fetches a file over HTTP. It retries after a transient fault, and resumes from the bytes that it has."""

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
_RETRY_PAUSES = (1, 2, 4)  # seconds between tries that make no progress
_CHUNK_BYTES = 1 << 18
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
_CONNECTION_ERRORS = (requests.ConnectionError, requests.Timeout, requests.exceptions.ChunkedEncodingError)


def read_header(url: str, name: str) -> str:
    """Reads a header of the server's first answer, without following a redirection."""

    def ask() -> str:
        response = requests.head(url, timeout=_TIMEOUTS)
        response.raise_for_status()
        return response.headers[name]

    return _with_retries(ask)


def resume_download(url: str, file: Path, report: Callable[[int, int], None]) -> None:
    """Appends what `file` lacks, and reports the bytes done and in all. Only a hash can tell that the pieces fit."""
    _with_retries(partial(_append_rest, url, file, report), bytes_received=partial(file_size, file))


def file_size(file: Path) -> int:
    """The size in bytes, or 0 for a file that does not exist."""
    try:
        return file.stat().st_size
    except FileNotFoundError:
        return 0


def explain(error: requests.RequestException) -> Message:
    """Says why a request failed. The cause is a clause, for the caller to put in a sentence."""
    refusal = _certificate_refusal(error)
    if refusal:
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
    if isinstance(error, _CONNECTION_ERRORS):
        return Message("the server cannot be reached, or broke off")
    return Message(str(error))


def _append_rest(url: str, file: Path, report: Callable[[int, int], None]) -> None:
    done = file_size(file)
    # A range of a compressed answer would count other bytes than the file's.
    headers = {"Accept-Encoding": "identity"}
    if done:
        headers["Range"] = f"bytes={done}-"
    with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUTS) as response:
        if done and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # nothing is left
            return
        response.raise_for_status()
        if response.status_code != HTTPStatus.PARTIAL_CONTENT:  # a server may ignore the range
            done = 0
        length = response.headers.get("Content-Length", "")
        total = done + int(length) if length.isdecimal() else 0
        with file.open("ab" if done else "wb") as stream:
            for chunk in response.iter_content(_CHUNK_BYTES):
                done += stream.write(chunk)
                report(done, max(total, done))


def _with_retries(attempt: Callable[[], _Result], bytes_received: Callable[[], int] = lambda: 0) -> _Result:
    """Retries after a transient fault, once for each pause. Progress resets the retry count."""
    retries = 0
    most_received = bytes_received()
    while True:
        try:
            return attempt()
        except requests.RequestException as error:
            received = bytes_received()
            if received > most_received:
                most_received = received
                retries = 0
            if not _is_transient(error) or retries == len(_RETRY_PAUSES):
                raise
            log.info(f"Trying the download again: {explain(error).cause}.")
            time.sleep(_RETRY_PAUSES[retries])
            retries += 1


def _is_transient(error: requests.RequestException) -> bool:
    if error.response is not None:
        return error.response.status_code in _TRANSIENT_STATUSES
    return isinstance(error, _CONNECTION_ERRORS) and not _certificate_refusal(error)


def _certificate_refusal(error: BaseException | None) -> ssl.SSLCertVerificationError | None:
    """Finds a refused certificate among an error's causes. requests gives a broken encrypted link the same type."""
    while error is not None and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__context__
    return error
