"""Downloads a model from its maker. A file reaches its final name only once its hash is right."""

import logging
import math
import os
import shutil
import tempfile
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

import requests
from filelock import FileLock

from aegis.core.error_codes import Code
from aegis.core.errors import AegisError
from aegis.core.types import Progress
from aegis.files.access import file_hash
from aegis.files.user_folders import cache_folder
from aegis.recognition.catalogue import transfer
from aegis.recognition.catalogue.specs import ModelFile

log = logging.getLogger(__name__)

_HUB = "https://huggingface.co"
_BAD_ANSWER_ERRORS = (KeyError, zipfile.BadZipFile, zlib.error)  # KeyError: a header or a zip's member is missing


class _WrongHash(AegisError):
    """The bytes that arrived are not the model's."""


def download(name: str, spec: ModelFile, target: Path, progress: Progress) -> None:
    """Downloads a model's file to `target`, and resumes what an earlier run has left."""
    hub = os.environ.get("HF_ENDPOINT", _HUB).rstrip("/")
    url = str(spec.url).replace(_HUB, hub)
    log.info(f"Downloading {name} from {url}. Licence: {spec.terms}.")
    # Kept out of the models' folder, which people copy to other computers.
    partial_file = cache_folder() / "downloads" / f"{target.name}.part"

    def report(done: int, total: int) -> None:
        progress(f"Downloading {name} (kB)", math.ceil(done / 1024), math.ceil(total / 1024))

    def fetch(expected_hash: str) -> None:
        transfer.resume_download(url, partial_file, report)
        # The cache's folders may be on two disks, and only a move within one is atomic.
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            file = Path(shutil.move(partial_file, Path(scratch, "download")))
            if url.endswith(".zip"):
                file = _extract(file, spec.file)
            found_hash = file_hash(file)
            if found_hash != expected_hash.lower():
                raise _WrongHash(
                    Code.DOWNLOAD_FAILED,
                    f"The download of {name} has the SHA-256 {found_hash}, not {expected_hash}, and was discarded.",
                )
            file.replace(target)

    try:
        expected_hash = spec.sha256 or transfer.read_header(url, "X-Linked-Etag").strip('"')
        for folder in (partial_file.parent, target.parent):
            folder.mkdir(parents=True, exist_ok=True)
        # Two Blenders, or the workers of a farm, may want the same model at once.
        with FileLock(partial_file.with_suffix(".lock")):
            if transfer.file_size(partial_file):
                with suppress(_WrongHash, *_BAD_ANSWER_ERRORS):  # an earlier run may have left part of another file
                    fetch(expected_hash)
            if not target.exists():
                fetch(expected_hash)
    except requests.RequestException as error:
        failure = transfer.explain(error)
        fix = list(failure.fix)
        if transfer.file_size(partial_file):
            fix.append("Try again: the part that has arrived is kept. ")
        raise AegisError(Code.DOWNLOAD_FAILED, f"Cannot download {name} from {url}: {failure.cause}.", *fix) from error
    except (OSError, *_BAD_ANSWER_ERRORS) as error:
        cause = f"the answer lacks {error}" if isinstance(error, KeyError) else error
        raise AegisError(Code.DOWNLOAD_FAILED, f"Cannot download {name} from {url}: {cause}.") from error


def _extract(file: Path, name: str) -> Path:
    """Unpacks the member called `name` into the zip's own folder, and returns its path."""
    with zipfile.ZipFile(file) as archive:
        members = {Path(member).name: member for member in archive.namelist()}
        return Path(archive.extract(members[name], file.parent))
