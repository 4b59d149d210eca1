import hashlib
import io
import logging
import random
import shutil
import socket
import ssl
import subprocess
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from aegis.core.error_codes import Code
from aegis.core.settings import ModelSettings
from aegis.core.types import no_progress
from aegis.recognition.catalogue import transfer
from aegis.recognition.catalogue.download import download
from aegis.recognition.catalogue.specs import ModelFile
from aegis.recognition.catalogue.store import ModelStore
from aegis.recognition.models import load_models
from refusals import refused, refused_input

WEIGHTS = random.Random(0).randbytes(1_024_000)
PIECE = 1 << 18
SHA256 = hashlib.sha256(WEIGHTS).hexdigest()


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append(f"{self.command} {self.path}")
        self.server.body = self.server.files.get(self.path.rpartition("/")[2], self.server.body)
        start = int(self.headers.get("Range", "0").removeprefix("bytes=").rstrip("-"))
        self.server.starts.append(start)
        self.script = self.server.scripts.pop(0) if self.server.scripts else {}
        status, self.body = self.script.get("status", self.server.status), self.server.body
        if start and status == 200 and self.server.takes_ranges:
            status, self.body = 206 if self.body[start:] else 416, self.body[start:]
        self.send_response(status)
        for name, value in ({"Content-Length": len(self.body)} | self.server.headers).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.body[: self.script.get("cut")])

    def log_message(self, *arguments):
        """Stays quiet."""


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The pauses between tries, which are noted and not waited for."""
    noted = []
    monkeypatch.setattr(transfer, "time", SimpleNamespace(sleep=noted.append))
    return noted


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("AEGIS_CACHE", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path / "models"


@pytest.fixture
def hub(cache, monkeypatch):
    """A loopback server in the hub's place, which answers every path alike, unless it names one of `files`.

    Each of `scripts` spoils one answer, with a "status" or a "cut" after so many bytes. `starts` notes the ranges.
    """
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.body, server.status, server.headers, server.requests = WEIGHTS, 200, {}, []
        server.url, server.files = f"http://127.0.0.1:{server.server_port}", {}
        server.scripts, server.starts, server.takes_ranges = [], [], True
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def fetch(name, **options):
    store = ModelStore(**options)
    return store.fetch(name, store.recognizer_spec(name))


def fetch_weights(hub, cache, progress=no_progress):
    download("a", ModelFile(file="a.onnx", url=f"{hub.url}/a.onnx", sha256=SHA256), cache / "a.onnx", progress)
    assert (cache / "a.onnx").read_bytes() == WEIGHTS
    assert not list(cache.parent.rglob("*.part"))


@pytest.mark.parametrize("headers", [{}, {"Content-Length": None}], ids=["size stated", "size unknown"])
def test_a_download_shows_its_licence_and_progress(hub, cache, caplog, headers):
    hub.headers, reports = headers, []
    spec = ModelFile(file="a.onnx", url=f"{hub.url}/a.onnx", sha256=SHA256, licence="MIT", licence_caveat="ask")
    with caplog.at_level(logging.INFO, "aegis"):
        download("a", spec, cache / "a.onnx", lambda stage, done, total: reports.append((done, total)))
    assert {path.name: path.read_bytes() for path in cache.iterdir()} == {"a.onnx": WEIGHTS}
    assert "Licence: MIT, but ask." in caplog.text
    assert reports == sorted(reports)
    assert 0 < reports[0][0] < 1000 <= reports[-1][0] == reports[-1][1]


def test_a_download_goes_on_for_as_long_as_it_gets_further(hub, cache, pauses):
    hub.scripts, reports = [{"status": 503}, {"cut": PIECE}, {"status": 429}, {"cut": 0}, {"cut": PIECE}], []
    fetch_weights(hub, cache, lambda stage, done, total: reports.append((done, total)))
    assert (hub.starts, pauses) == ([0, 0, PIECE, PIECE, PIECE, 2 * PIECE], [1, 1, 2, 4, 1])
    assert reports == [(256, 1000), (512, 1000), (768, 1000), (1000, 1000)]


def test_a_server_that_ignores_ranges_sends_it_all_again_but_not_for_ever(hub, cache):
    hub.takes_ranges, hub.scripts = False, [{"cut": PIECE}] * 5
    with refused(Code.DOWNLOAD_FAILED, match="broke off"):
        fetch_weights(hub, cache)
    assert len(hub.requests) == 4
    fetch_weights(hub, cache)
    assert len(hub.requests) == 6


@pytest.mark.parametrize(("status", "tries"), [(503, 4), (404, 1)])
@pytest.mark.parametrize("name", ["sface", "adaface"], ids=["the file", "its hash"])
def test_only_a_fault_that_may_pass_is_tried_again(hub, name, status, tries):
    hub.status = status
    with refused(Code.DOWNLOAD_FAILED, match=f"answered {status}. On a computer"):
        fetch(name)
    assert len(hub.requests) == tries


def test_the_next_run_goes_on_where_one_stopped(hub, cache):
    hub.scripts = [{"cut": PIECE}, {"status": 403}]
    with refused(Code.DOWNLOAD_FAILED, match="has arrived is kept"):
        fetch_weights(hub, cache)
    assert not list(cache.iterdir())
    fetch_weights(hub, cache)
    assert hub.starts == [0, PIECE, PIECE]


@pytest.mark.parametrize(
    ("left", "starts"),
    [(WEIGHTS, [len(WEIGHTS)]), (b"other", [5, 0]), (WEIGHTS + b"!", [len(WEIGHTS) + 1, 0])],
    ids=["all of it", "another file", "too much"],
)
def test_what_an_earlier_run_left_is_used_only_if_it_fits(hub, cache, left, starts):
    cache.with_name("downloads").mkdir()
    (cache.with_name("downloads") / "a.onnx.part").write_bytes(left)
    fetch_weights(hub, cache)
    assert hub.starts == starts


def test_two_runs_at_once_download_once(hub, cache):
    with ThreadPoolExecutor() as pool:
        list(pool.map(fetch_weights, [hub] * 2, [cache] * 2))
    assert hub.starts == [0]


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_a_refused_certificate_is_named_and_the_fix_works(hub, cache, tmp_path, monkeypatch, pauses):
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out root.pem"
    subject = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(f"{command} {subject}".split(), cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "root.pem", tmp_path / "key")
    hub.get_request = lambda: (context.wrap_socket(hub.socket.accept()[0], server_side=True), ("127.0.0.1", 0))
    hub.url = hub.url.replace("http:", "https:")
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    with refused(Code.DOWNLOAD_FAILED, match=r"certificate was refused \(self.signed.*REQUESTS_CA_BUNDLE.*`models`"):
        fetch("sface")
    assert not pauses
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "root.pem"))
    fetch_weights(hub, cache)


def test_one_member_is_taken_from_a_zip(hub, cache):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("pack/other.onnx", b"other")
        archive.writestr("pack/a.onnx", WEIGHTS)
    hub.body = buffer.getvalue()
    download("a", ModelFile(file="a.onnx", url=f"{hub.url}/pack.zip", sha256=SHA256), cache / "a.onnx", no_progress)
    with refused(Code.DOWNLOAD_FAILED, match=r"lacks 'b\.onnx'"):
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
    with refused(Code.DOWNLOAD_FAILED, match=f"{message}.*models.toml.*`models`"):
        fetch(name)
    assert not list(cache.glob("*"))


def test_an_unreachable_hub_names_the_folder_route_and_the_smoke_test(cache, monkeypatch):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{unanswered.getsockname()[1]}")
        with refused(Code.DOWNLOAD_FAILED, match=r"cannot be reached.*`models`.*demo --test-models"):
            fetch("sface")


def test_a_proxy_that_refuses_is_named(hub, monkeypatch):
    monkeypatch.setenv("https_proxy", hub.url)  # which answers 501 to a request for a tunnel
    monkeypatch.setenv("HF_ENDPOINT", f"https://localhost:{hub.server_port}")
    with refused(Code.DOWNLOAD_FAILED, match="the proxy cannot be reached, or refused"):
        fetch("sface")


def test_offline_nothing_is_asked_for(hub):
    with refused(Code.MODEL_MISSING, match="online access is off"):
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
    with refused(Code.MODEL_MISSING) as error:
        load_models(ModelSettings(offline=True))
    address = store.recognizer_spec("intel").url.removesuffix(".xml")
    assert f"fetch {address}.xml and {address}.bin, and copy the files into {cache}." in str(error.value)


def test_an_offline_mask_is_told_of_the_landmarker_with_the_other_models(cache):
    with refused(Code.MODEL_MISSING, match=r"yunet.*face_landmarker\.task"):
        load_models(ModelSettings(offline=True), fetch_landmarker=True)


def test_a_damaged_file_in_the_cache_is_noticed(hub, cache):
    cache.mkdir()
    (cache / ModelStore().recognizer_spec("sface").file).write_bytes(b"half")
    with refused_input(Code.DAMAGED, match="Delete it"):
        fetch("sface")


def test_a_folders_own_url_is_never_fetched(hub, folder_store):
    store = folder_store(f"[detectors.own]\nkind = 'yunet'\nfile = 'a.onnx'\nurl = '{hub.url}/a.onnx'")
    with refused_input(Code.MODEL_MISSING, match=r"a\.onnx does not exist"):
        store.fetch("own", store.detector_spec("own"))
    assert not hub.requests
