"""The rig and clips of a LAM avatar: skin.glb, animation.glb, bsData.json and bone_tree.json."""

import json
import logging
from dataclasses import replace
from functools import reduce

import numpy as np
from scipy.spatial.transform import Rotation

from aegis.avatar.rig import Clip, Rig
from aegis.core.memory import remembered
from aegis.core.types import Array
from aegis.files.limits import check_frames, check_unpacked
from aegis.formats.gltf.accessors import AccessorReader
from aegis.formats.gltf.container import Json
from aegis.formats.gltf.curves import sample_curve
from aegis.formats.gltf.nodes import ancestor_chains, node_matrices
from aegis.formats.takes.clips import shape_weights
from aegis.formats.takes.reading import lam_frames

log = logging.getLogger(__name__)

PERFORMANCE = "performance"  # the clip of animation.glb that belongs with bsData.json
FLAME_FPS = 30.0  # at which LAM's viewer plays flame_params.json

_SKELETAL_FPS = 24.0


def skinned_node(document: Json) -> Json:
    for node in document["nodes"]:
        if "mesh" in node and "skin" in node:
            return node
    raise ValueError("it has no skinned mesh")


def _skin_weights(reader: AccessorReader, primitive: Json, vertex_count: int, joint_count: int) -> Array:  # (V, J)
    joints = reader.finite_values(primitive["attributes"]["JOINTS_0"])  # (V, 4)
    amounts = reader.finite_values(primitive["attributes"]["WEIGHTS_0"])  # (V, 4)
    weights = np.zeros((vertex_count, joint_count))
    np.add.at(weights, (np.arange(vertex_count)[:, None], joints), amounts)
    if not weights.sum(axis=1).all():
        raise ValueError("a vertex follows no joint")
    return weights


def _morph_targets(reader: AccessorReader, mesh: Json, vertex_count: int) -> tuple[tuple[str, ...], Array]:
    """Their names, and their offsets (S, V, 3)."""
    targets = mesh["primitives"][0].get("targets", ())
    shapes = np.array([reader.finite_values(target["POSITION"]) for target in targets], np.float32)
    shapes = shapes.reshape(-1, vertex_count, 3)
    names = mesh.get("extras", {}).get("targetNames", [f"shape_{number}" for number in range(len(shapes))])
    if len(names) != len(shapes):
        raise ValueError(f"it names {len(names)} shapes and has {len(shapes)}")
    return tuple(map(str, names)), shapes


def _parent_joint(chain: list[int], joint_nodes: list[int]) -> int:
    """The number of the nearest joint above the chain's first node, or -1."""
    for node in chain[1:]:
        if node in joint_nodes:
            return joint_nodes.index(node)
    return -1


def with_bone_tree(rig: Rig, bone_tree: bytes) -> Rig:
    """The rig with the pivots that LAM's viewer uses. Those in the skin of a FLAME export are in other axes."""
    joints = rig.joints.copy()
    bones = list(json.loads(bone_tree)["bones"])
    while bones:
        bone = bones.pop()
        bones += bone.get("children", ())
        if bone["name"] in rig.joint_names:
            joints[rig.joint_names.index(bone["name"])] = bone["position"]
    if not np.isfinite(joints).all():
        raise ValueError("a position is not finite")
    return replace(rig, joints=joints)


class LamSkin:
    """The skinned mesh, with only those of its 262 joints that carry weight."""

    def __init__(self, skin_glb: bytes) -> None:
        self.fingerprint = skin_glb
        reader = AccessorReader.from_glb(skin_glb)
        self._nodes = reader.document["nodes"]
        mesh_node = skinned_node(reader.document)
        mesh = reader.document["meshes"][mesh_node["mesh"]]
        skin = reader.document["skins"][mesh_node["skin"]]
        (primitive,) = mesh["primitives"]
        vertices = reader.finite_values(primitive["attributes"]["POSITION"])  # (V, 3)
        check_unpacked("skin.glb", 8 * len(vertices) * (len(skin["joints"]) + 3 * len(primitive.get("targets", ()))))

        weights = _skin_weights(reader, primitive, len(vertices), len(skin["joints"]))
        chains = ancestor_chains(self._nodes)
        # Sorting by depth puts parents before their children.
        used = sorted(np.flatnonzero(weights.any(axis=0)), key=lambda joint: len(chains[skin["joints"][joint]]))
        joint_nodes = [skin["joints"][joint] for joint in used]
        self._chains = [chains[node] for node in joint_nodes]
        inverse_binds = reader.finite_values(skin["inverseBindMatrices"]).reshape(-1, 4, 4)
        self._inverse_binds = inverse_binds[used].transpose(0, 2, 1)  # (J, 4, 4)

        shape_names, shapes = _morph_targets(reader, mesh, len(vertices))
        self.rig = Rig(
            vertices=vertices,
            triangles=reader.finite_values(primitive["indices"]).reshape(-1, 3).astype(np.int32),
            shape_names=shape_names,
            shapes=shapes,
            joint_names=tuple(str(self._nodes[node].get("name", f"joint_{node}")) for node in joint_nodes),
            parents=np.array([_parent_joint(chain, joint_nodes) for chain in self._chains]),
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
        shape_names = {name.casefold() for name in self.rig.shape_names}
        if shape_names.isdisjoint(map(str.casefold, take.channels)):
            log.warning("bsData.json names none of the avatar's shapes, so its clip does not move the face.")
        frames = len(document["frames"])
        still = np.zeros((frames, *self.rig.joints.shape))
        return Clip("face", take.fps, shape_weights(take.channels, self.rig.shape_names, frames), still, still)

    @remembered
    def skeletal_clips(self, animation_glb: bytes, performance_fps: float | None) -> list[Clip]:
        reader = AccessorReader.from_glb(animation_glb)
        animations = reader.document.get("animations", ())
        clips = []
        for number, animation in enumerate(animations):
            name = str(animation.get("name", f"clip_{number}"))
            fps = performance_fps if name == PERFORMANCE and performance_fps else _SKELETAL_FPS
            clips.append(self._clip(reader, animation, name, fps))
        return clips

    def local_matrices(self, clip: Clip) -> dict[str, Array]:  # (T, 4, 4) by the joints' names
        """Each joint's transform in its parent node, as glTF animates it."""
        rig = self.rig
        turns = Rotation.from_rotvec(clip.rotations.reshape(-1, 3)).as_matrix().reshape(len(clip), -1, 3, 3)
        moves = np.tile(np.eye(4), (len(clip), len(rig.joints), 1, 1))  # (T, J, 4, 4) from rest to posed
        moves[..., :3, :3] = turns
        moves[..., :3, 3] = rig.joints + clip.translations - np.einsum("tjab,jb->tja", turns, rig.joints)
        local: dict[int, Array] = {}  # by node
        for joint, (node, *ancestors) in enumerate(self._chains):
            if rig.parents[joint] >= 0:
                moves[:, joint] = moves[:, rig.parents[joint]] @ moves[:, joint]
            above = [local.get(index, node_matrices(self._nodes[index], {}, 1)) for index in reversed(ancestors)]
            world = moves[:, joint] @ np.linalg.inv(self._inverse_binds[joint])
            local[node] = np.linalg.inv(reduce(np.matmul, above, np.eye(4))) @ world
        return dict(zip(rig.joint_names, local.values()))

    def _clip(self, reader: AccessorReader, animation: Json, name: str, fps: float) -> Clip:
        accessors = reader.document["accessors"]
        duration = max(accessors[sampler["input"]]["max"][0] for sampler in animation["samplers"])
        frames = round(duration * fps) + 1
        check_frames("A clip of animation.glb", frames)
        times = np.arange(frames) / fps  # (T,)

        moves = self._world_matrices(reader, animation, times) @ self._inverse_binds  # (T, J, 4, 4) from rest to posed
        has_parent = self.rig.parents >= 0
        parent_moves = np.where(has_parent[:, None, None], moves[:, self.rig.parents], np.eye(4))
        relative = np.linalg.solve(parent_moves, moves)
        rotations = relative[..., :3, :3]
        joints = self.rig.joints
        return Clip(
            name=name,
            fps=fps,
            shape_weights=np.zeros((len(times), len(self.rig.shapes))),
            rotations=Rotation.from_matrix(rotations.reshape(-1, 3, 3)).as_rotvec().reshape(len(times), -1, 3),
            translations=np.einsum("tjab,jb->tja", rotations, joints) + relative[..., :3, 3] - joints,
        )

    def _world_matrices(self, reader: AccessorReader, animation: Json, times: Array) -> Array:  # (T, J, 4, 4)
        # The clips target another skeleton, whose joints correspond by name.
        nodes = {index: self._nodes[index] for chain in self._chains for index in chain}
        curves: dict[str | None, dict[str, Array]] = {node.get("name"): {} for node in nodes.values()}
        for channel in animation["channels"]:
            name = reader.document["nodes"][channel["target"]["node"]].get("name")
            path = channel["target"]["path"]
            if name and name in curves and path != "weights":
                sampler = animation["samplers"][channel["sampler"]]
                curves[name][path] = sample_curve(reader, sampler, times, is_rotation=path == "rotation")
        local = {index: node_matrices(node, curves[node.get("name")], len(times)) for index, node in nodes.items()}
        world = [reduce(np.matmul, [local[index] for index in reversed(chain)]) for chain in self._chains]
        return np.stack(world, axis=1)
