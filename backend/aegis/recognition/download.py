"""Downloads a model from its maker. A file reaches its final name only once its hash is right."""

import logging
import math
import os
import tempfile
import zipfile
import zlib
from pathlib import Path

import pooch
import requests

from aegis.common import Progress
from aegis.errors import AegisError
from aegis.files.access import file_hash
from aegis.recognition.specs import ModelFile

log = logging.getLogger(__name__)

_HUB = "https://huggingface.co"
_TIMEOUTS = (5, 30)  # seconds to connect, and between bytes


class _ProgressBar:
    """The part of tqdm's interface that pooch calls."""

    def __init__(self, stage: str, progress: Progress) -> None:
        self._stage, self._progress = stage, progress
        self.total = self._done = 0

    def update(self, count: int) -> None:
        self._done += count
        # A server need not state the size, and then the total is 0.
        done = min(self._done, self.total) if self.total else self._done
        self._progress(self._stage, math.ceil(done / 1024), math.ceil(max(self.total, done) / 1024))

    def reset(self) -> None:
        """pooch fills the bar again at the end, and it is full already."""

    def close(self) -> None:
        """There is nothing to release."""


def download(name: str, spec: ModelFile, target: Path, progress: Progress) -> None:
    url = str(spec.url).replace(_HUB, os.environ.get("HF_ENDPOINT", _HUB).rstrip("/"))
    log.info(f"Downloading {name} from {url}. Licence: {spec.licence}.")
    pooch.get_logger().setLevel(logging.WARNING)
    bar = _ProgressBar(f"Downloading {name} (kB)", progress)
    downloader = pooch.HTTPDownloader(progressbar=bar, chunk_size=1 << 18, timeout=_TIMEOUTS)
    try:
        expected = spec.sha256 or _hash_on_hub(url)
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            file = Path(pooch.retrieve(url, None, fname="download", path=scratch, downloader=downloader))
            if url.endswith(".zip"):
                with zipfile.ZipFile(file) as archive:
                    members = {Path(member).name: member for member in archive.namelist()}
                    file = Path(archive.extract(members[spec.file], scratch))
            if (found := file_hash(file)) != expected.lower():
                raise AegisError(f"The download of {name} has the SHA-256 {found}, not {expected}, and was discarded.")
            file.replace(target)
    except (OSError, KeyError, zipfile.BadZipFile, zlib.error) as error:
        raise AegisError(f"Cannot download {name} from {url}: {_cause(error)}.") from error


def _hash_on_hub(url: str) -> str:
    response = requests.head(url, timeout=_TIMEOUTS)
    response.raise_for_status()
    return response.headers["X-Linked-Etag"].strip('"')


def _cause(error: Exception) -> str:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"the server answered {error.response.status_code}"
    if isinstance(error, requests.RequestException):
        return "the server cannot be reached, or broke off"
    if isinstance(error, KeyError):
        return f"the answer lacks {error}"
    return str(error)
