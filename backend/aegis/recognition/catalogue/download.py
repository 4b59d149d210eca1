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
_DAMAGE = (KeyError, zipfile.BadZipFile, zlib.error)


class _WrongHash(AegisError):
    """The bytes that arrived are not the model's."""


def download(name: str, spec: ModelFile, target: Path, progress: Progress) -> None:
    url = str(spec.url).replace(_HUB, os.environ.get("HF_ENDPOINT", _HUB).rstrip("/"))
    log.info(f"Downloading {name} from {url}. Licence: {spec.terms}.")
    # Apart from the models, whose folder people copy to other computers.
    draft = cache_folder() / "downloads" / f"{target.name}.part"

    def report(done: int, total: int) -> None:
        progress(f"Downloading {name} (kB)", math.ceil(done / 1024), math.ceil(total / 1024))

    def fetch(expected: str) -> None:
        transfer.complete(url, draft, report)
        # The cache's folders may be on two disks, and only a move within one is atomic.
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            file = Path(shutil.move(draft, Path(scratch, "download")))
            file = _extract(file, spec.file) if url.endswith(".zip") else file
            if (found := file_hash(file)) != expected.lower():
                raise _WrongHash(
                    Code.DOWNLOAD_FAILED,
                    f"The download of {name} has the SHA-256 {found}, not {expected}, and was discarded.",
                )
            file.replace(target)

    try:
        expected = spec.sha256 or transfer.read_header(url, "X-Linked-Etag").strip('"')
        for folder in (draft.parent, target.parent):
            folder.mkdir(parents=True, exist_ok=True)
        # Two Blenders, or the workers of a farm, may want the same model at once.
        with FileLock(draft.with_suffix(".lock")):
            if transfer.bytes_in(draft):
                with suppress(_WrongHash, *_DAMAGE):  # an earlier run may have left part of another file
                    fetch(expected)
            if not target.exists():
                fetch(expected)
    except requests.RequestException as error:
        failure = transfer.explain(error)
        resume = ["Try again: the part that has arrived is kept. "] if transfer.bytes_in(draft) else []
        raise AegisError(
            Code.DOWNLOAD_FAILED, f"Cannot download {name} from {url}: {failure.cause}.", *failure.fix, *resume
        ) from error
    except (OSError, *_DAMAGE) as error:
        cause = f"the answer lacks {error}" if isinstance(error, KeyError) else error
        raise AegisError(Code.DOWNLOAD_FAILED, f"Cannot download {name} from {url}: {cause}.") from error


def _extract(file: Path, name: str) -> Path:
    """Unpacks the zip's member of that name beside it."""
    with zipfile.ZipFile(file) as archive:
        members = {Path(member).name: member for member in archive.namelist()}
        return Path(archive.extract(members[name], file.parent))
