"""Small rigged avatars made from the sample head, so that tests need no licensed data.

`python tests/synthetic.py FOLDER` writes lam.zip, flame.pkl, flame_masks.pkl and flame_avatar/.
"""

import argparse
import gzip
import io
import json
import pickle
import struct
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.lib.recfunctions import append_fields
from plyfile import PlyData, PlyElement
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csc_matrix
from scipy.spatial import ConvexHull, KDTree
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from aegis.avatar import flame
from aegis.avatar.binding import triangle_frames
from aegis.avatar.gaussians import SH_C0, SH_CODING, Gaussians
from aegis.avatar.mask import Mask
from aegis.avatar.reshaping import Reshaping
from aegis.formats.flame.pickles import read_flame_model
from aegis.formats.ply.ply_file import encode_ply
from egg_head import egg_head

GAUSSIAN_COUNT = 8000
HEAD_CENTRE = np.array([0.0, 1.6, 0.0])  # of the egg-shaped head; the FLAME-shaped one is at the origin

# Places on the face, from the head's centre. Left and right are the avatar's own.
LEFT_EYE, RIGHT_EYE = np.array([0.031, 0.008, 0.078]), np.array([-0.031, 0.008, 0.078])
NOSE, MOUTH, CHIN = np.array([0, -0.026, 0.1]), np.array([0, -0.058, 0.085]), np.array([0, -0.094, 0.07])

LAM_JOINTS = {"hip": (0, 1.0, 0), "neckUpper": (0, 1.48, -0.02), "head": (0, 1.56, -0.01)}  # the hip has no weight
# Each shape's centre, its reach, and how far it moves the centre.
LAM_SHAPES = {
    "jawOpen": (CHIN, 0.05, (0, -0.02, -0.004)),
    "mouthSmileLeft": (np.add(MOUTH, (0.026, 0, -0.01)), 0.025, (0.006, 0.008, 0)),
    "mouthSmileRight": (np.add(MOUTH, (-0.026, 0, -0.01)), 0.025, (-0.006, 0.008, 0)),
    "eyeBlinkLeft": (LEFT_EYE, 0.02, (0, -0.005, 0)),
}
# Each skeletal clip lasts a second, and turns one joint steadily from rest to this rotation vector in world axes.
LAM_CLIPS = {"turn": ("head", (0, 0.4, 0)), "nod": ("neckUpper", (0.3, 0, 0))}
FACE_FRAMES = 10
FLAME_FRAMES = 6

# As in LAM's files, the skeleton hangs under a root that scales by 0.01 and turns by 90 degrees.
_ROOT_TURN, _ROOT_SCALE = Rotation.from_euler("x", 90, degrees=True), 0.01


def mask_of(colours):
    """For tests of writing, which reads only a mask's stored colours."""
    return Mask(colours, SH_CODING)


def waves(avatar, height=0.004, seed=0):
    """Stands in for an optimised field: waves over the front half of the head, with the rig's mesh following."""
    random, middle = np.random.default_rng(seed), np.median(avatar.gaussians.means, axis=0)
    frequencies, phases = random.normal(0, 25, (3, 3)), random.uniform(0, 6, 3)

    def shifts(points):
        centred = points.astype(float) - middle
        return height / np.sqrt(3) * np.sin(centred @ frequencies + phases) * (centred[:, 2:] / 0.04 + 0.5).clip(0, 1)

    means = avatar.gaussians.means
    gradients = np.stack([shifts(means + step) - shifts(means - step) for step in 1e-4 * np.eye(3)], axis=2) / 2e-4
    vertex_shifts = shifts(avatar.rigging.rig.vertices) if avatar.rigging else None
    return Reshaping.of(avatar, shifts(means), np.eye(3) + gradients, vertex_shifts)


def covariances(gaussians):
    axes = Rotation.from_quat(gaussians.quats, scalar_first=True).as_matrix() * gaussians.scales[:, None]
    return axes @ axes.transpose(0, 2, 1)


def random_gaussians(count, degree=0, seed=0):
    """A cloud within about a unit of the origin, with every value different."""
    random = np.random.default_rng(seed)
    arrays = (
        random.normal(0, 0.4, (count, 3)),
        Rotation.from_quat(random.normal(size=(count, 4))).as_quat(),
        random.uniform(0.02, 0.2, (count, 3)),
        random.normal(0, 3, count),
        random.normal(0, 1, (count, 3)),
        random.normal(0, 0.2, (count, (degree + 1) ** 2 - 1, 3)),
    )
    return Gaussians(*(array.astype(np.float32) for array in arrays))


def spz_version_4(version_3, extensions=b""):
    import zstandard

    stored = gzip.decompress(version_3)
    count, degree, fraction_bits = struct.unpack_from("<IBB", stored, 8)
    rest = io.BytesIO(stored[16:])
    blocks = [rest.read(count * width) for width in (9, 1, 3, 3, 4, 3 * degree * (degree + 2)) if width]
    streams = list(map(zstandard.compress, blocks))
    fields = 4, count, degree, fraction_bits, 2 * bool(extensions), len(blocks), 32 + len(extensions)
    table = [struct.pack("<QQ", len(stream), len(block)) for stream, block in zip(streams, blocks)]
    return b"".join([b"NGSP", struct.pack("<IIBBBBI12x", *fields), extensions, *table, *streams])


def _bump(points, centre, reach):  # (V, 3) -> (V,) 1 at the centre, and exactly 0 beyond the reach
    return np.clip(1 - (np.linalg.norm(points - centre, axis=1) / reach) ** 2, 0, 1) ** 2


def _surface(points):  # (V, 3) around the origin -> (2 V - 4, 3) facing outwards
    directions = points / np.linalg.norm(points, axis=1, keepdims=True)
    triangles = ConvexHull(directions).simplices
    return np.where((np.linalg.det(directions[triangles]) > 0)[:, None], triangles, triangles[:, ::-1])


class GlbWriter:
    def __init__(self):
        self._blob, self._views, self._accessors = b"", [], []

    def _view(self, values):
        self._views.append({"buffer": 0, "byteOffset": len(self._blob), "byteLength": values.nbytes})
        self._blob += values.tobytes() + bytes(-values.nbytes % 4)
        return {"bufferView": len(self._views) - 1}

    def accessor(self, values, dtype="<f4", sparse=False, **fields):
        values = np.asarray(values, dtype).reshape(len(values), -1)
        entry = {
            "componentType": {"u1": 5121, "<i2": 5122, "<u4": 5125, "<f4": 5126}[dtype],
            "type": {1: "SCALAR", 3: "VEC3", 4: "VEC4", 16: "MAT4"}[values.shape[1]],
            "count": len(values),
            "min": values.min(axis=0).tolist(),
            "max": values.max(axis=0).tolist(),
        }
        if sparse:
            rows = np.flatnonzero(values.any(axis=1))
            indices = self._view(rows.astype("<u2")) | {"componentType": 5123}
            entry["sparse"] = {"count": len(rows), "indices": indices, "values": self._view(values[rows])}
        else:
            entry |= self._view(values)
        self._accessors.append(entry | fields)
        return len(self._accessors) - 1

    def encode(self, **document):
        document |= {"asset": {"version": "2.0"}, "buffers": [{"byteLength": len(self._blob)}]}
        text = json.dumps(document | {"bufferViews": self._views, "accessors": self._accessors}).encode()
        text += b" " * (-len(text) % 4)
        chunks = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(self._blob), b"BIN")
        return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks) + len(self._blob)) + chunks + self._blob


def _skin_glb(vertices):
    glb, centred = GlbWriter(), vertices - HEAD_CENTRE
    places = np.array(list(LAM_JOINTS.values()))  # (3, 3)
    steps = _ROOT_TURN.inv().apply(np.diff(places, axis=0, prepend=0)) / _ROOT_SCALE
    nodes = [{"name": name, "translation": step.tolist()} for name, step in zip(LAM_JOINTS, steps)]
    nodes[0]["children"], nodes[1]["children"] = [1], [2]
    root = {"name": "Armature", "rotation": _ROOT_TURN.as_quat().tolist(), "scale": [_ROOT_SCALE] * 3}
    nodes += [{"name": "head_final", "mesh": 0, "skin": 0}, root | {"children": [0, 3]}]
    binds = np.tile(np.eye(4), (len(places), 1, 1))
    binds[:, :3, :3], binds[:, :3, 3] = _ROOT_SCALE * _ROOT_TURN.as_matrix(), places

    on_head = np.clip((centred[:, 1] + 0.116) / 0.04, 0, 1)  # (V,) the lowest 4 cm also follow the neck
    attributes = {
        "POSITION": glb.accessor(vertices),
        "JOINTS_0": glb.accessor(np.tile([0, 2, 0, 0], (len(vertices), 1)), "u1"),
        "WEIGHTS_0": glb.accessor(np.column_stack([on_head, 1 - on_head, np.zeros((len(vertices), 2))])),
    }
    targets = [
        {"POSITION": glb.accessor(np.outer(_bump(centred, centre, reach), move), sparse=True)}
        for centre, reach, move in LAM_SHAPES.values()
    ]
    indices = glb.accessor(_surface(centred).ravel(), "<u4")
    primitive = {"attributes": attributes, "indices": indices, "targets": targets}
    order = [2, 0, 1]  # a skin may list a child before its parent
    return glb.encode(
        scenes=[{"nodes": [4]}],
        nodes=nodes,
        meshes=[{"primitives": [primitive], "extras": {"targetNames": list(LAM_SHAPES)}}],
        skins=[{"joints": order, "inverseBindMatrices": glb.accessor(np.linalg.inv(binds)[order].transpose(0, 2, 1))}],
    )


def _animation_glb():
    glb = GlbWriter()
    names = ["head", "lHand", "neckUpper"]  # another skeleton than the skin's
    times = glb.accessor([0, 1])
    animations = []
    for clip, (joint, turn) in LAM_CLIPS.items():
        keys = glb.accessor(Rotation.from_rotvec(_ROOT_TURN.inv().apply([(0, 0, 0), turn])).as_quat())
        targets = [{"node": names.index(name), "path": "rotation"} for name in (joint, "lHand")]
        channels = [{"sampler": 0, "target": target} for target in targets]
        animations.append({"name": clip, "samplers": [{"input": times, "output": keys}], "channels": channels})
    return glb.encode(nodes=[{"name": name} for name in names], animations=animations)


def _bs_data():
    """The jaw opens and the smile grows from 0 to 1 and 0.5. As in LAM's files, one name has no shape."""
    names = ["tongueOut", "mouthSmileLeft", "mouthSmileRight", "jawOpen"]
    frames = [{"weights": [1.0, at / 2, at / 2, at]} for at in np.linspace(0, 1, FACE_FRAMES)]
    return json.dumps({"names": names, "metadata": {"fps": 30.0}, "frames": frames}, indent=1).encode()


def lam_members(count=GAUSSIAN_COUNT):
    """The files of a LAM avatar, by name, whose Gaussians at rest are `egg_head(count)`."""
    head = egg_head(count)
    offsets = np.random.default_rng(0).normal(0, 3e-4, head.means.shape).astype(np.float32)
    return {
        "offset.ply": encode_ply(replace(head, means=offsets, dc=np.clip(SH_C0 * head.dc + 0.5, 0, 1))),
        "skin.glb": _skin_glb(head.means - offsets),
        "animation.glb": _animation_glb(),
        "bsData.json": _bs_data(),
        "vertex_order.json": json.dumps(np.argsort(head.means[:, 2]).tolist()).encode(),
    }


def write_lam(path, members=None):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.mkdir("avatar")
        archive.writestr("__MACOSX/avatar/._offset.ply", b"a resource fork")
        for name, contents in (members or lam_members()).items():
            archive.writestr(f"avatar/{name}", contents)
    return path


def _flame_template():  # (5023, 3)
    points = egg_head(flame.VERTEX_COUNT).means - HEAD_CENTRE
    # The teeth are built from the vertices that are FLAME's lips, so those numbers go to the mouth.
    lips = [*flame.UPPER_LIP, *flame.LOWER_LIP]
    places = [np.add(MOUTH, (x, y, -10 * x * x)) for y in (0.005, -0.005) for x in np.linspace(-0.03, 0.03, 15)]
    nearest = linear_sum_assignment(cdist(places, points, "sqeuclidean"))[1]
    template = np.empty_like(points)
    template[lips] = points[nearest]
    template[np.setdiff1d(np.arange(len(points)), lips)] = np.delete(points, nearest, axis=0)
    return template


def flame_entries():
    """What a FLAME pickle holds, with FLAME's sizes and made-up values."""
    random, template = np.random.default_rng(0), _flame_template()

    def smooth_fields(count, amplitude):  # (V, 3, count)
        waves = template.astype(np.float32) @ random.normal(0, 20, (3, 3 * count)).astype(np.float32)
        return amplitude * np.sin(waves + np.arange(3 * count, dtype=np.float32)).reshape(-1, 3, count)

    triangles = _surface(template)
    highest_first = np.argsort(-template[triangles, 1].mean(axis=1))  # the rest leave a hole for the neck
    jaw, eyes = _bump(template, CHIN, 0.055), [_bump(template, eye, 0.016) for eye in (LEFT_EYE, RIGHT_EYE)]
    root = _bump(template, (0, -0.116, -0.03), 0.05) * (1 - jaw)
    pivots = np.array([(0, -0.116, 0), (0, -0.09, -0.03), (0, -0.05, 0), LEFT_EYE, RIGHT_EYE])
    distances = cdist(pivots, template)  # (5, V)
    regressor = distances < distances.min(axis=1, keepdims=True) + 0.02
    return {
        "v_template": template,
        "f": triangles[highest_first[: flame.TRIANGLE_COUNT]].astype(np.uint32),
        "shapedirs": smooth_fields(flame.SHAPE_COUNT + flame.EXPRESSION_COUNT, 4e-4),
        "posedirs": smooth_fields(36, 4e-3),
        "weights": np.column_stack([root, 1 - root - jaw - sum(eyes), jaw, *eyes]),
        "J_regressor": csc_matrix(regressor / regressor.sum(axis=1, keepdims=True)),
        "kintree_table": np.array([[2**32 - 1, 0, 1, 1, 1], range(5)], np.uint32),
    }


def write_flame_model(path, entries=None):
    path.write_bytes(pickle.dumps(entries or flame_entries(), protocol=5))
    return path


def write_flame_masks(path):
    balls = {
        "face": ((0, -0.02, 0.08), 0.085),
        "forehead": ((0, 0.055, 0.08), 0.035),
        "nose": (NOSE, 0.024),
        "lips": (MOUTH, 0.022),
        "neck": ((0, -0.116, -0.02), 0.05),
        "boundary": ((0, -0.116, 0), 0.03),
        "scalp": ((0, 0.08, -0.06), 0.11),
    }
    for side, eye in (("left", LEFT_EYE), ("right", RIGHT_EYE)):
        ear = (np.sign(eye[0]) * 0.078, -0.01, 0)
        balls |= {f"{side}_eye_region": (eye, 0.022), f"{side}_eyeball": (eye, 0.012), f"{side}_ear": (ear, 0.025)}
    template = _flame_template()
    masks = {name: np.flatnonzero(_bump(template, *ball)) for name, ball in balls.items()}
    masks["eye_region"] = np.union1d(masks["left_eye_region"], masks["right_eye_region"])
    path.write_bytes(pickle.dumps(masks, protocol=2))
    return path


def flame_parameters(frames=FLAME_FRAMES, seed=0):
    """What flame_param.npz or a motion file holds. Frame 0 is the rest pose, and the jaw opens from there."""
    random, ramp = np.random.default_rng(seed), np.linspace(0, 1, frames)[:, None]
    spreads = {"expr": (100, 0.5), "rotation": (3, 0.1), "neck_pose": (3, 0.1), "eyes_pose": (6, 0.1)}
    parameters = {key: ramp * random.normal(0, spread, width) for key, (width, spread) in spreads.items()}
    parameters |= {
        "jaw_pose": ramp * [0.25, 0, 0],
        "translation": ramp * random.normal(0, 0.01, 3),
        "shape": random.normal(0, 0.1, flame.SHAPE_COUNT),
        "static_offset": random.normal(0, 5e-5, (1, flame.VERTEX_COUNT + flame.TEETH_VERTEX_COUNT, 3)),
    }
    return {key: values.astype(np.float32) for key, values in parameters.items()}


def write_flame_avatar(folder, model_path, count=GAUSSIAN_COUNT):
    """A GaussianAvatars folder of SH degree 3: `egg_head(count)` at the origin, then a Gaussian on each tooth."""
    parameters = flame_parameters()
    rig = read_flame_model(model_path).with_teeth().rig(parameters["shape"], parameters["static_offset"][0])
    origins, axes, sizes = triangle_frames(rig.vertices, rig.triangles)
    head = egg_head(count)
    means = head.means - HEAD_CENTRE
    index = KDTree(origins[: flame.TRIANGLE_COUNT]).query(means)[1]
    unturn, size = Rotation.from_matrix(axes[index]).inv(), sizes[index, None]
    teeth = np.arange(flame.TRIANGLE_COUNT, len(rig.triangles))

    def with_teeth(values, tooth):
        return np.concatenate([values, np.broadcast_to(tooth, (len(teeth), *values.shape[1:]))]).astype(np.float32)

    quats = (unturn * Rotation.from_quat(head.quats, scalar_first=True)).as_quat(scalar_first=True)
    local = Gaussians(
        means=with_teeth(unturn.apply(means - origins[index]) / size, 0),
        quats=with_teeth(quats, [1, 0, 0, 0]),
        scales=with_teeth(head.scales / size, 0.1),
        opacity_logits=with_teeth(head.opacity_logits, 1),
        dc=with_teeth(head.dc, 1.2),
        sh_rest=with_teeth(np.random.default_rng(0).normal(0, 0.01, (count, 15, 3)) + 0.02, 0),
    )
    rows = PlyData.read(io.BytesIO(encode_ply(local)))["vertex"].data
    rows = append_fields(rows, "binding_0", np.append(index, teeth).astype("<f4"), usemask=False)
    folder.mkdir(parents=True, exist_ok=True)
    PlyData([PlyElement.describe(rows, "vertex")]).write(folder / "point_cloud.ply")
    np.savez(folder / "flame_param.npz", **parameters)
    return folder


def write_all(folder):
    folder.mkdir(parents=True, exist_ok=True)
    write_lam(folder / "lam.zip")
    write_flame_masks(folder / "flame_masks.pkl")
    write_flame_avatar(folder / "flame_avatar", write_flame_model(folder / "flame.pkl"))
    return folder


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    write_all(parser.parse_args().folder)
