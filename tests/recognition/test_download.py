import hashlib
import io
import logging
import socket
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from aegis.common import no_progress
from aegis.errors import AegisError
from aegis.recognition.download import download
from aegis.recognition.models import load_models
from aegis.recognition.specs import ModelFile
from aegis.recognition.store import ModelStore
from aegis.settings import ModelSettings

WEIGHTS = bytes(range(256)) * 4000
SHA256 = hashlib.sha256(WEIGHTS).hexdigest()


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append(f"{self.command} {self.path}")
        self.server.body = self.server.files.get(self.path.rpartition("/")[2], self.server.body)
        self.send_response(self.server.status)
        for name, value in ({"Content-Length": len(self.server.body)} | self.server.headers).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.body)

    def log_message(self, *arguments):
        """Stays quiet."""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("AEGIS_CACHE", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path / "models"


@pytest.fixture
def hub(cache, monkeypatch):
    """A loopback server in the hub's place, which answers every path alike, unless it names one of `files`."""
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.body, server.status, server.headers, server.requests = WEIGHTS, 200, {}, []
        server.url, server.files = f"http://127.0.0.1:{server.server_port}", {}
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def fetch(name, **options):
    store = ModelStore(**options)
    return store.fetch(name, store.recognizer_spec(name))


@pytest.mark.parametrize("headers", [{}, {"Content-Length": None}], ids=["size stated", "size unknown"])
def test_a_download_shows_its_licence_and_progress(hub, cache, caplog, headers):
    hub.headers, reports = headers, []
    spec = ModelFile(file="a.onnx", url=f"{hub.url}/a.onnx", sha256=SHA256, licence="MIT")
    with caplog.at_level(logging.INFO, "aegis"):
        download("a", spec, cache / "a.onnx", lambda stage, done, total: reports.append((done, total)))
    assert {path.name: path.read_bytes() for path in cache.iterdir()} == {"a.onnx": WEIGHTS}
    assert "Licence: MIT" in caplog.text
    assert reports == sorted(reports)
    assert 0 < reports[0][0] < 1000 <= reports[-1][0] == reports[-1][1]


def test_one_member_is_taken_from_a_zip(hub, cache):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("pack/other.onnx", b"other")
        archive.writestr("pack/a.onnx", WEIGHTS)
    hub.body = buffer.getvalue()
    download("a", ModelFile(file="a.onnx", url=f"{hub.url}/pack.zip", sha256=SHA256), cache / "a.onnx", no_progress)
    with pytest.raises(AegisError, match=r"lacks 'b\.onnx'"):
        download("b", ModelFile(file="b.onnx", url=f"{hub.url}/pack.zip", sha256=SHA256), cache / "b.onnx", no_progress)
    assert {path.name: path.read_bytes() for path in cache.iterdir()} == {"a.onnx": WEIGHTS}


def test_a_model_without_a_pin_is_checked_against_the_hub_and_fetched_once(hub, cache):
    hub.headers = {"X-Linked-Etag": f'"{SHA256}"'}
    path = fetch("adaface")
    assert (path.parent, path.read_bytes()) == (cache, WEIGHTS)
    assert fetch("adaface", offline=True) == path
    address = "/minchul/cvlface_adaface_ir50_ms1mv2/resolve/main/model.safetensors"
    assert hub.requests == [f"HEAD {address}", f"GET {address}"]


@pytest.mark.parametrize(
    ("name", "status", "headers", "message"),
    [
        ("sface", 200, {}, f"SHA-256 {SHA256}, not 0ba9"),
        ("adaface", 200, {"X-Linked-Etag": "0" * 64}, "was discarded"),
        ("adaface", 200, {}, "lacks 'x-linked-etag'"),
        ("sface", 403, {}, "answered 403"),
        ("sface", 200, {"Content-Length": 2 * len(WEIGHTS)}, "broke off"),
    ],
)
def test_a_failed_download_leaves_nothing_and_names_the_folder_route(hub, cache, name, status, headers, message):
    hub.status, hub.headers = status, headers
    with pytest.raises(AegisError, match=f"{message}.*models.toml.*`models`"):
        fetch(name)
    assert not list(cache.glob("*"))


def test_an_unreachable_hub_names_the_folder_route_and_the_smoke_test(cache, monkeypatch):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{unanswered.getsockname()[1]}")
        with pytest.raises(AegisError, match=r"cannot be reached.*`models`.*demo --test-models"):
            fetch("sface")


def test_offline_nothing_is_asked_for(hub):
    with pytest.raises(AegisError, match="online access is off"):
        fetch("sface", offline=True)
    assert not hub.requests


def test_intels_two_files_are_fetched_once_and_match_their_pins(hub, cache, shared):
    hub.files = {path.name: path.read_bytes() for path in (shared / "recognizers").glob("face-reidentification-*")}
    store = ModelStore()
    spec = store.recognizer_spec("intel")
    spec = spec.model_copy(update={"url": spec.url.replace("https://storage.openvinotoolkit.org", hub.url)})
    assert spec.url.startswith(hub.url)
    assert store.fetch("intel", spec) == fetch("intel", offline=True)
    assert {path.name: path.read_bytes() for path in cache.iterdir()} == hub.files
    assert [request.rpartition("/")[2] for request in hub.requests] == sorted(hub.files, reverse=True)


def test_an_offline_install_of_0_2_0_is_told_the_two_files_that_it_lacks(cache):
    store = ModelStore()
    cache.mkdir()
    for spec in (store.detector_spec("yunet"), *map(store.recognizer_spec, ("sface", "auraface"))):
        (cache / spec.file).touch()
    with pytest.raises(AegisError) as error:
        load_models(ModelSettings(), offline=True)
    address = store.recognizer_spec("intel").url.removesuffix(".xml")
    assert f"fetch {address}.xml and {address}.bin, and copy the files into {cache}." in str(error.value)


def test_a_damaged_file_in_the_cache_is_noticed(hub, cache):
    cache.mkdir()
    (cache / ModelStore().recognizer_spec("sface").file).write_bytes(b"half")
    with pytest.raises(AegisError, match=r"is damaged.*Delete it"):
        fetch("sface")


def test_a_folders_own_url_is_never_fetched(hub, folder_store):
    store = folder_store(f"[detectors.own]\nkind = 'yunet'\nfile = 'a.onnx'\nurl = '{hub.url}/a.onnx'")
    with pytest.raises(AegisError, match=r"a\.onnx does not exist"):
        store.fetch("own", store.detector_spec("own"))
    assert not hub.requests
