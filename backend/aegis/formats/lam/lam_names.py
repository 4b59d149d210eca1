"""Takes the names and metadata out of a LAM avatar's rig and JSON files.

Viewers find clips by their order, and joints and shapes by name. So a name stays if all its words are those of rigs,
and is otherwise replaced by a number, alike in all the files.
"""

import json
import re
from collections.abc import Mapping

from aegis.formats.flame.motion import MOTION_KEYS
from aegis.formats.gltf.container import Json, join_glb, split_glb
from aegis.formats.gltf.names import strip_names

_WORDS_OF_RIGS = re.compile(
    # Places
    "l|r|left|right|upper|lower|inner|outer|mid|middle|center|below|top|up|down|in|out|forward|end|root|joint|bone|rig"
    # Joints
    "|hips?|pelvis|spine|abdomen|chest|pectoral|collar|clavicle|shldr|shoulder|arm|fore|forearm|hand|carpal|thumb|index"
    "|ring|pinky|leg|thigh|shin|foot|metatarsals|toe|big|small|bend|twist|neck|head|face|ear|eyes?|eyelid|brow|cheek"
    "|nose|nostril|bridge|nasolabial|crease|mouth|lip|corner|teeth|tongue|jaw|clench|chin"
    # Shapes
    "|blink|look|squint|wide|open|close|puff|dimple|frown|funnel|press|pucker|roll|shrug|smile|stretch|sneer|expr"
    "|expression|shape"
    # Clips
    "|yumi|h|a|test|hello|idle|listen|speak|think|part|nod|turn|clip|performance",
    re.I,
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[^\W\d_]")
_NAMESPACE = re.compile(r".*[:|]|.*\.(?=[A-Za-z]{4})")  # as 3D programs write them: Jane:hip, or Jane_face.jawOpen
_TABLE_KEY = re.compile(r"(left|right)_iris(_north|_south)?|relocated_indices|[-\d.e]+")


class NeutralNames:
    """Cleans the files of one avatar."""

    def __init__(self) -> None:
        self._new_names: dict[tuple[str, str], str] = {}  # by their kind and old name

    def cleaned(self, file_name: str, contents: bytes) -> bytes:
        if file_name.endswith(".glb"):
            return self._rig(contents)
        if not file_name.endswith(".json"):
            return contents
        document = json.loads(contents)
        if file_name == "bsData.json":
            cleaned: object = self._take(document)
        elif file_name == "flame_params.json":  # its other keys may hold the performer's shape
            cleaned = _numbers_under(document, MOTION_KEYS)
        elif file_name == "bone_tree.json":
            cleaned = {"bones": list(map(self._bone, document["bones"]))}
        else:
            cleaned = _only_numbers(document)
        return contents if cleaned == document else json.dumps(cleaned).encode()

    def _name(self, kind: str, old: object) -> str:
        key = kind, str(old)
        if key not in self._new_names:
            new = _NAMESPACE.sub("", str(old))
            words = _WORD.findall(new)
            is_neutral = re.fullmatch(rf"{kind}_\d+", new) or (words and all(map(_WORDS_OF_RIGS.fullmatch, words)))
            taken = {name for (own_kind, _), name in self._new_names.items() if own_kind == kind}
            number = len(taken)
            while not is_neutral or new in taken:
                new, is_neutral = f"{kind}_{number}", True
                number += 1
            self._new_names[key] = new
        return self._new_names[key]

    def _rig(self, glb: bytes) -> bytes:
        document, chunks = split_glb(glb)
        named = [("node", node, node["name"]) for node in document.get("nodes", ()) if "name" in node]
        named += [("clip", clip, clip["name"]) for clip in document.get("animations", ()) if "name" in clip]
        shapes = [(mesh, mesh.get("extras", {}).get("targetNames")) for mesh in document.get("meshes", ())]
        strip_names(document, keeps_unknown_extensions=False)
        for kind, entry, name in named:
            entry["name"] = self._name(kind, name)
        for mesh, names in shapes:
            if names:
                mesh["extras"] = {"targetNames": [self._name("shape", name) for name in names]}
        return join_glb(document, chunks)

    def _bone(self, bone: Json) -> Json:
        cleaned = {"name": self._name("node", bone["name"]), **_numbers_under(bone, ("position",))}
        return cleaned | {"children": list(map(self._bone, bone["children"]))} if "children" in bone else cleaned

    def _take(self, take: Json) -> Json:
        names = [self._name("shape", name) for name in take["names"]]
        metadata = _numbers_under(take.get("metadata", {}), ("fps", "frame_count"))
        if "blendshape_names" in take.get("metadata", {}):
            metadata["blendshape_names"] = names
        frames = [_numbers_under(frame, ("weights", "time", "rotation")) for frame in take["frames"]]
        return {"names": names, "metadata": metadata, "frames": frames}


def _numbers_under(entry: Mapping[str, object], keys: tuple[str, ...]) -> Json:
    return {key: _only_numbers(value) for key, value in entry.items() if key in keys}


def _only_numbers(value: object) -> object:
    if isinstance(value, dict):
        return {key: _only_numbers(item) for key, item in value.items() if _TABLE_KEY.fullmatch(key)}
    if isinstance(value, list):
        return [_only_numbers(item) for item in value]
    return None if isinstance(value, str) and not re.fullmatch(r"[-\d.e:]*", value) else value
