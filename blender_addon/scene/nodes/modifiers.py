"""An avatar's Geometry Nodes modifiers, found by their trees' roles since artists may rename them."""

from collections.abc import Iterator
from typing import Any

import bpy

from .formulas import ROLE

CROP = "Crop"
POSE = "Pose"
RENDER = "Render"
NATIVE = "Native"

_SWITCHES = {"DIFFERENCE": "Show Difference", "ORIGINAL": "Show Original"}


def find(root: bpy.types.Object, role: str) -> bpy.types.NodesModifier | None:
    for modifier in root.modifiers:
        if modifier.type == "NODES" and modifier.node_group and modifier.node_group.get(ROLE) == role:
            return modifier
    return None


def add(root: bpy.types.Object, tree: bpy.types.NodeTree) -> bpy.types.NodesModifier:
    modifier = root.modifiers.new(f"AEGIS {tree[ROLE]}", "NODES")
    modifier.node_group = tree
    return modifier


def replace_tree(modifier: bpy.types.NodesModifier, tree: bpy.types.NodeTree) -> None:
    """Gives the modifier another tree, and keeps the values of the inputs that both trees have."""
    names = [item.name for item in modifier.node_group.interface.items_tree if item.name != "Geometry"]
    values = {name: get_input(modifier, name) for name in names if name in tree.interface.items_tree}
    values = {name: value[:] if hasattr(value, "__len__") else value for name, value in values.items()}  # not views
    modifier.node_group = tree
    for name, value in values.items():
        set_input(modifier, name, value)


def get_input(modifier: bpy.types.NodesModifier, name: str) -> Any:
    key = _identifier(modifier, name)
    if hasattr(modifier, "properties"):  # Blender 5.2 and later
        return getattr(modifier.properties.inputs, key).value
    return modifier[key]


def set_input(modifier: bpy.types.NodesModifier, name: str, value: object) -> None:
    key = _identifier(modifier, name)
    if hasattr(modifier, "properties"):  # Blender 5.2 and later
        getattr(modifier.properties.inputs, key).value = value
    else:
        modifier[key] = value
    modifier.id_data.update_tag()


def inputs(modifier: bpy.types.NodesModifier) -> Iterator[tuple[Any, str, Any]]:
    """The owner, property name and value of each input but the switches for the colours to show."""
    tree = modifier.node_group
    if tree is None:
        return
    for item in tree.interface.items_tree:
        if item.item_type != "SOCKET" or (ROLE in tree and item.name in _SWITCHES.values()):
            continue
        if not hasattr(modifier, "properties"):
            yield modifier, item.identifier, modifier.get(item.identifier)
        elif owner := getattr(modifier.properties.inputs, item.identifier, None):
            yield owner, "value", getattr(owner, "value", None)


def switches(pose: bpy.types.NodesModifier, colours: str) -> dict[str, bool]:
    """The inputs that show these colours, by their identifiers."""
    return {_identifier(pose, name): candidate == colours for candidate, name in _SWITCHES.items()}


def shown(root: bpy.types.Object) -> str:
    """Which colours the avatar shows: MASKED, ORIGINAL or DIFFERENCE."""
    pose = find(root, POSE)
    for colours, name in _SWITCHES.items():
        if pose and get_input(pose, name):
            return colours
    return "MASKED"


def switch_keys(pose: bpy.types.NodesModifier) -> list[str]:
    """The identifiers of the inputs that choose the colours."""
    return [_identifier(pose, name) for name in _SWITCHES.values()]


def show(root: bpy.types.Object, colours: str) -> None:
    if pose := find(root, POSE):
        for candidate, name in _SWITCHES.items():
            set_input(pose, name, candidate == colours)


def _identifier(modifier: bpy.types.NodesModifier, name: str) -> str:
    return modifier.node_group.interface.items_tree[name].identifier
