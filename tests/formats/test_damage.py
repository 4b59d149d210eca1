"""Damaged and oversized files of every format get a message, never a crash or numbers that cannot be drawn."""

import gzip
import io
import json
import struct
import tracemalloc
import zipfile
from dataclasses import astuple, replace
from pathlib import Path

import numpy as np
import pytest

import synthetic
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.formats.avatar_file import FlameFiles
from aegis.formats.flame.motion import read_motion
from aegis.formats.gltf.container import join_glb, split_glb
from aegis.formats.registry import encode_as, open_contents
from refusals import refused_input

NAMES = ["a.ply", "a.splat", "a.compressed.ply", "a.spz", "v4.spz", "a.sog", "a.zip", "a.glb", "a.gltf"]
TRIALS = 40


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, contents in members.items():
            archive.writestr(name, contents)
    return buffer.getvalue()


def unzipped(contents):
    archive = zipfile.ZipFile(io.BytesIO(contents))
    return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture(scope="module")
def files():
    files = {name: encode_as(synthetic.random_gaussians(20, 1), Path(name)) for name in NAMES if name != "a.zip"}
    return files | {"v4.spz": synthetic.spz_version_4(files["a.spz"]), "a.zip": zipped(synthetic.lam_members(100))}


def read(name, contents):
    return open_contents(Path(name), contents).read(FlameFiles())


@pytest.mark.parametrize("name", NAMES)
def test_a_file_cut_anywhere_is_refused(files, name):
    for kept in [0, *np.random.default_rng(0).integers(len(files[name]), size=TRIALS)]:
        if name != "a.splat" or kept % 32 or not kept:  # whole rows are a valid .splat
            with pytest.raises(InputError, match=name):
                read(name, files[name][:kept])


def scrambled(contents, random):
    damaged = np.frombuffer(contents, np.uint8).copy()
    # Most of the damage goes near the start, where headers are.
    places = (len(damaged) * random.random(random.integers(1, 4)) ** 2).astype(int)
    damaged[places] = random.choice([*b"09-\x00\xff\x7f", random.integers(256)], len(places))
    return damaged.tobytes()


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning:pygltflib")
@pytest.mark.parametrize("name", NAMES)
def test_scrambled_bytes_give_a_message_or_usable_gaussians(files, name):
    random, noticed = np.random.default_rng(1), 0
    for _ in range(TRIALS):
        # Damage is put beneath the checksums, which would catch it all.
        if name == "a.spz":
            contents = gzip.compress(scrambled(gzip.decompress(files[name]), random))
        elif name in ("a.sog", "a.zip"):
            members = unzipped(files[name])
            member = random.choice(list(members))
            contents = zipped(members | {member: scrambled(members[member], random)})
        else:
            contents = scrambled(files[name], random)
        try:
            file = open_contents(Path(name), contents)
            gaussians = file.read(FlameFiles()).gaussians
        except InputError:
            noticed += 1
        else:
            noticed += bool(file.warnings)
            assert all(np.isfinite(part).all() for part in astuple(replace(gaussians, opacity_logits=0)))
            assert np.isfinite(gaussians.opacities).all() and (gaussians.scales >= 0).all()
    assert noticed


def oversized(files, name):
    contents = files[name]
    if name.endswith(".ply"):
        return contents.replace(b"vertex 20", b"vertex 2000000000")
    if name.endswith(".spz"):
        stored = bytearray(contents if name == "v4.spz" else gzip.decompress(contents))
        struct.pack_into("<I", stored, 8, 2_000_000_000)
        return bytes(stored) if name == "v4.spz" else gzip.compress(stored)
    if name in ("a.glb", "a.gltf"):
        document, chunks = split_glb(contents) if name == "a.glb" else (json.loads(contents), None)
        for accessor in document["accessors"]:
            accessor["count"] = 2 * 10**9
        return json.dumps(document).encode() if chunks is None else join_glb(document, chunks)
    if name == "a.sog":
        members = unzipped(contents)
        return zipped(members | {"meta.json": json.dumps(json.loads(members["meta.json"]) | {"count": 2 * 10**9})})
    stored = bytearray(contents)
    struct.pack_into("<I", stored, stored.index(b"PK\x01\x02") + 24, 3 << 30)  # the first member's unpacked size
    return bytes(stored)


@pytest.mark.parametrize("name", [name for name in NAMES if name != "a.splat"])
def test_a_size_past_the_limits_is_refused_before_memory_is_taken(files, name):
    contents = oversized(files, name)
    read(name, files[name])  # for the imports
    tracemalloc.start()
    try:
        with refused_input(Code.TOO_LARGE):
            read(name, contents)
        assert tracemalloc.get_traced_memory()[1] < 10 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("shape", "message"), [((10**9, 100), "200,000 frames"), ((10, 10**12), "2 GB")])
def test_a_motion_that_declares_too_much_is_refused(tmp_path, shape, message):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": shape})
    (tmp_path / "a.npz").write_bytes(zipped({"expr.npy": header.getvalue()}))
    with refused_input(Code.TOO_LARGE, message):
        read_motion(tmp_path / "a.npz")
