"""The rig and clips of a LAM avatar: skin.glb, animation.glb and bsData.json."""

import json
import logging
from functools import reduce
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from aegis.avatar.rig import Clip, Rig
from aegis.core.types import Array
from aegis.files.limits import check_frames, check_unpacked
from aegis.formats.gltf.accessors import Glb, node_matrices
from aegis.formats.takes.clips import shape_weights
from aegis.formats.takes.reading import lam_frames

log = logging.getLogger(__name__)

_SKELETAL_FPS = 24.0


def skinned_node(document: dict[str, Any]) -> dict[str, Any]:
    for node in document["nodes"]:
        if "mesh" in node and "skin" in node:
            return node
    raise ValueError("it has no skinned mesh")


class LamSkin:
    """The skinned mesh, with only those of its 262 joints that carry weight."""

    def __init__(self, skin_glb: bytes) -> None:
        glb = Glb.load_from_bytes(skin_glb)
        self._nodes = glb.document["nodes"]
        node = skinned_node(glb.document)
        mesh, skin = glb.document["meshes"][node["mesh"]], glb.document["skins"][node["skin"]]
        (primitive,) = mesh["primitives"]
        vertices = glb.accessor(primitive["attributes"]["POSITION"])  # (V, 3)
        check_unpacked("skin.glb", 8 * len(vertices) * (len(skin["joints"]) + 3 * len(primitive.get("targets", ()))))

        weights = np.zeros((len(vertices), len(skin["joints"])))
        influences = glb.accessor(primitive["attributes"]["JOINTS_0"])  # (V, 4)
        np.add.at(
            weights, (np.arange(len(vertices))[:, None], influences), glb.accessor(primitive["attributes"]["WEIGHTS_0"])
        )
        if not weights.sum(axis=1).all():
            raise ValueError("a vertex follows no joint")
        ancestors = glb.ancestors()
        used = sorted(np.flatnonzero(weights.any(axis=0)), key=lambda joint: len(ancestors[skin["joints"][joint]]))
        joint_nodes = [skin["joints"][joint] for joint in used]
        self._ancestors = [ancestors[node] for node in joint_nodes]
        self._inverse_binds = glb.accessor(skin["inverseBindMatrices"]).reshape(-1, 4, 4)[used].transpose(0, 2, 1)

        shapes = np.array([glb.accessor(target["POSITION"]) for target in primitive.get("targets", ())], np.float32)
        shapes = shapes.reshape(-1, len(vertices), 3)
        names = mesh.get("extras", {}).get("targetNames", [f"shape_{number}" for number in range(len(shapes))])
        if len(names) != len(shapes):
            raise ValueError(f"it names {len(names)} shapes and has {len(shapes)}")
        parents = [next((joint_nodes.index(n) for n in chain[1:] if n in joint_nodes), -1) for chain in self._ancestors]
        self.rig = Rig(
            vertices=vertices,
            triangles=glb.accessor(primitive["indices"]).reshape(-1, 3).astype(np.int32),
            shape_names=tuple(map(str, names)),
            shapes=shapes,
            joint_names=tuple(str(self._nodes[node].get("name", f"joint_{node}")) for node in joint_nodes),
            parents=np.array(parents),
            joints=np.linalg.inv(self._inverse_binds)[:, :3, 3].astype(np.float64),
            joint_shapes=np.zeros((len(shapes), len(used), 3)),
            weights=weights[:, used] / weights.sum(axis=1, keepdims=True),
            correctives=np.zeros((0, len(vertices), 3), dtype=np.float32),
        )
        if self.rig.triangles.max() >= len(vertices):
            raise ValueError("a triangle names a vertex that does not exist")

    def face_clip(self, bs_data: bytes) -> Clip:
        """The ARKit weights of bsData.json. A name that the mesh has no shape for is left out."""
        document = json.loads(bs_data)
        take = lam_frames("bsData.json", document)
        if not {*map(str.casefold, take.channels)} & {*map(str.casefold, self.rig.shape_names)}:
            log.warning("bsData.json names none of the avatar's shapes, so its clip does not move the face.")
        still = np.zeros((len(document["frames"]), *self.rig.joints.shape))
        return Clip("face", take.fps, shape_weights(take.channels, self.rig, len(still)), still, still)

    def skeletal_clips(self, animation_glb: bytes) -> list[Clip]:
        glb = Glb.load_from_bytes(animation_glb)
        animations = glb.document.get("animations", ())
        return [self._clip(glb, animation, f"clip_{number}") for number, animation in enumerate(animations)]

    def _clip(self, glb: Glb, animation: dict[str, Any], fallback_name: str) -> Clip:
        duration = max(glb.document["accessors"][sampler["input"]]["max"][0] for sampler in animation["samplers"])
        frames = round(duration * _SKELETAL_FPS) + 1
        check_frames("A clip of animation.glb", frames)
        times = np.arange(frames) / _SKELETAL_FPS  # (T,)

        # The clips target another skeleton, whose joints correspond by name.
        needed = {node for chain in self._ancestors for node in chain}
        curves: dict[str | None, dict[str, Array]] = {self._nodes[node].get("name"): {} for node in needed}
        for channel in animation["channels"]:
            name, path = glb.document["nodes"][channel["target"]["node"]].get("name"), channel["target"]["path"]
            if name and name in curves and path != "weights":
                curves[name][path] = glb.sample(animation["samplers"][channel["sampler"]], times, path == "rotation")
        local = {n: node_matrices(self._nodes[n], curves[self._nodes[n].get("name")], len(times)) for n in needed}
        world = np.stack([reduce(np.matmul, [local[n] for n in reversed(chain)]) for chain in self._ancestors], axis=1)
        moves = world @ self._inverse_binds  # (T, J, 4, 4) from rest to posed

        parent_moves = np.where((self.rig.parents >= 0)[:, None, None], moves[:, self.rig.parents], np.eye(4))
        relative = np.linalg.solve(parent_moves, moves)
        rotations, joints = relative[..., :3, :3], self.rig.joints
        return Clip(
            name=str(animation.get("name", fallback_name)),
            fps=_SKELETAL_FPS,
            shape_weights=np.zeros((len(times), len(self.rig.shapes))),
            rotations=Rotation.from_matrix(rotations.reshape(-1, 3, 3)).as_rotvec().reshape(len(times), -1, 3),
            translations=np.einsum("tjab,jb->tja", rotations, joints) + relative[..., :3, 3] - joints,
        )
