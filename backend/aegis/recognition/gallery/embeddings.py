"""The embeddings of many photos. They stay on disk, under the hashes of the photo and the models."""

import hashlib
import logging
import random
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from aegis.core.error_codes import Code
from aegis.core.errors import AegisError, InputError, ShellHint
from aegis.core.types import Array, Progress
from aegis.files.access import file_hash, parsing
from aegis.files.images import read_image
from aegis.files.user_folders import cache_folder
from aegis.recognition.detection.detectors import central_face
from aegis.recognition.detection.face_search import find_in_photo
from aegis.recognition.ensemble import Ensemble, Portrait
from aegis.recognition.gallery.photos import Photo
from aegis.recognition.models import Models
from aegis.recognition.recognizers import Recognizer

log = logging.getLogger(__name__)

_BLOCK = 2048  # embeddings in memory at once
_BATCH = 4  # photos embedded between two writes
_NO_FACE = b""
# Ends a key. A key without it is from one pass of the detector, so only its faces are trusted, and not their absence.
_SEARCHED = b"2"


@contextmanager
def _database() -> Iterator[sqlite3.Connection]:
    path = cache_folder() / "embeddings-v1.sqlite"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=600)) as database:
            database.execute("CREATE TABLE IF NOT EXISTS embeddings (key BLOB PRIMARY KEY, vector BLOB NOT NULL)")
            yield database
    except (sqlite3.Error, OSError) as error:
        raise AegisError(
            Code.CANNOT_WRITE, f"Cannot use the cache {path}: {error}.", "Delete it.", ShellHint(" Or set AEGIS_CACHE.")
        ) from error


def _photo_hash(path: Path) -> bytes:
    with parsing(path, "a photo"):
        return bytes.fromhex(file_hash(path))[:16]


def _key_prefix(detector_sha256: str, recognizer: Recognizer) -> bytes:
    description = f"{detector_sha256} {recognizer.sha256} {recognizer.spec.describe_input()}"
    return hashlib.sha256(description.encode()).digest()[:16]


class Gallery:
    """Photos of known people with their embeddings. Those without a face are left out."""

    def __init__(self, photos: Sequence[Photo], models: Models, progress: Progress) -> None:
        self._models = models
        detector = models.detector.file.sha256
        self._prefixes = {recognizer.name: _key_prefix(detector, recognizer) for recognizer in models.recognizers}
        hashes = []
        for photo in photos:
            hashes.append(_photo_hash(photo.path))
            progress("Reading photos", len(hashes), len(photos))
        with _database() as database:
            self._fill(database, {key: photo.path for key, photo in zip(hashes, photos)}, progress)
            has_face = [self._stored(database, models.recognizers[0].name, key) != _NO_FACE for key in hashes]
        self.photos = [photo for photo, found in zip(photos, has_face) if found]
        self._hashes = [key for key, found in zip(hashes, has_face) if found]
        self.people = np.array([photo.person for photo in self.photos])  # (G,)
        self.digest = hashlib.sha256(b"".join(sorted(hashes))).hexdigest()
        self.faceless = [photo.path for photo, found in zip(photos, has_face) if not found]
        if not self.photos:
            raise InputError(Code.NO_FACE, f"No face was found in {photos[0].path} or any photo with it.")
        if self.faceless:
            log.warning(f"Left out {len(self.faceless)} photos in which no face was found, such as {self.faceless[0]}.")

    @property
    def fingerprint(self) -> object:
        return self._hashes, self.people, self._prefixes

    def embeddings(self, recognizer: str, rows: Sequence[int] | Array) -> Array:  # (rows, D)
        with _database() as database:
            vectors = [self._stored(database, recognizer, self._hashes[row]) or _NO_FACE for row in rows]
        return np.stack([np.frombuffer(vector, "<f4") for vector in vectors])

    def of_person(self, person: str) -> dict[str, Array]:  # (R, D) for each recognizer
        rows = np.flatnonzero(self.people == person)
        return {name: self.embeddings(name, rows) for name in self._prefixes}

    def blocks(self, recognizer: str) -> Iterator[tuple[Array, Array]]:
        """All the people (B,) and embeddings (B, D), a few at a time."""
        for start in range(0, len(self.photos), _BLOCK):
            people = self.people[start : start + _BLOCK]
            yield people, self.embeddings(recognizer, range(start, start + len(people)))

    def _stored(self, database: sqlite3.Connection, recognizer: str, photo: bytes) -> bytes | None:
        key = self._prefixes[recognizer] + photo
        found = dict(database.execute("SELECT key, vector FROM embeddings WHERE key IN (?, ?)", [key, key + _SEARCHED]))
        return found.get(key) or found.get(key + _SEARCHED)

    def _fill(self, database: sqlite3.Connection, paths: dict[bytes, Path], progress: Progress) -> None:
        def lacking(key: bytes) -> list[Recognizer]:
            recognizers = self._models.recognizers
            return [recognizer for recognizer in recognizers if self._stored(database, recognizer.name, key) is None]

        missing = [key for key in paths if lacking(key)]
        random.shuffle(missing)  # so that processes on one gallery share the work instead of repeating it
        for start in range(0, len(missing), _BATCH):
            batch = missing[start : start + _BATCH]
            rows = [row for key in batch for row in self._embed(key, paths[key], lacking(key))]
            with database:
                database.executemany("INSERT OR IGNORE INTO embeddings VALUES (?, ?)", rows)
            progress("Embedding photos", start + len(batch), len(missing))

    def _embed(self, key: bytes, path: Path, recognizers: Sequence[Recognizer]) -> Iterator[tuple[bytes, bytes]]:
        if not recognizers:
            return
        image = read_image(path)
        faces = find_in_photo(self._models.detector, image)
        embeddings = Ensemble(recognizers).embed([Portrait(image, central_face(faces, image))] if faces else [])
        for recognizer in recognizers:
            vector = embeddings[recognizer.name].astype("<f4").tobytes() if faces else _NO_FACE
            yield self._prefixes[recognizer.name] + key + _SEARCHED, vector
