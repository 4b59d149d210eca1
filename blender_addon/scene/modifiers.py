"""An avatar's Geometry Nodes modifiers, found by their trees' roles since artists may rename them."""

from typing import Any

import bpy

from .nodes import ROLE

POSE, RENDER, NATIVE = "Pose", "Render", "Native"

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


def get_input(modifier: bpy.types.NodesModifier, name: str) -> Any:
    key = modifier.node_group.interface.items_tree[name].identifier
    return getattr(modifier.properties.inputs, key).value if hasattr(modifier, "properties") else modifier[key]


def set_input(modifier: bpy.types.NodesModifier, name: str, value: object) -> None:
    key = modifier.node_group.interface.items_tree[name].identifier
    if hasattr(modifier, "properties"):  # Blender 5.2 and later
        getattr(modifier.properties.inputs, key).value = value
    else:
        modifier[key] = value
    modifier.id_data.update_tag()


def shown(root: bpy.types.Object) -> str:
    """MASKED, ORIGINAL or DIFFERENCE."""
    pose = find(root, POSE)
    return next((colours for colours, name in _SWITCHES.items() if pose and get_input(pose, name)), "MASKED")


def show(root: bpy.types.Object, colours: str) -> None:
    if pose := find(root, POSE):
        for candidate, name in _SWITCHES.items():
            set_input(pose, name, candidate == colours)
