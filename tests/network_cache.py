"""Runs a face network only once on the same input in a test run, whose tests show it the same few heads."""

import hashlib
import os
import pickle
import tempfile
from pathlib import Path

from aegis.recognition.detection.detectors import Scrfd, YuNet
from aegis.recognition.recognizers import OnnxRecognizer

NETWORKS = {
    OnnxRecognizer: lambda self: (self.sha256, self.output),
    YuNet: lambda self: hashlib.sha256(self._weights).hexdigest(),
    Scrfd: lambda self: len(self._model.session._model_bytes),
}


def cached(run, identity, folder):
    def cached_run(self, pixels, *options):
        key = repr((identity(self), pixels.shape, options)).encode() + pixels.tobytes()
        path = folder / hashlib.sha256(key).hexdigest()
        if path.exists():
            return pickle.loads(path.read_bytes())
        result = run(self, pixels, *options)
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as partial:
            pickle.dump(result, partial)
        Path(partial.name).replace(path)
        return result

    return cached_run


def install(set_attribute=setattr):
    for kind, identity in NETWORKS.items():
        set_attribute(kind, "_run", cached(kind._run, identity, Path(os.environ["AEGIS_TEST_NETWORK_CACHE"])))
