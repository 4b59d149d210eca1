"""Writes node trees as formulas."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import bpy

# Part of each tree's name. Raise it when a tree changes, so that older files keep theirs.
VERSION = 4
ROLE = "aegis_role"


class Socket:
    """An output. Arithmetic on it adds Math or Vector Math nodes."""

    def __init__(self, graph: "Graph", output: bpy.types.NodeSocket) -> None:
        self.graph = graph
        self.output = output

    def __add__(self, other: "Value") -> "Socket":
        return self.graph.math("ADD", self, other)

    def __sub__(self, other: "Value") -> "Socket":
        return self.graph.math("SUBTRACT", self, other)

    def __mul__(self, other: "Value") -> "Socket":
        return self.graph.math("MULTIPLY", self, other)

    def __truediv__(self, other: "Value") -> "Socket":
        return self.graph.math("DIVIDE", self, other)

    def __iter__(self) -> Iterator["Socket"]:
        return iter(self.graph.outputs("ShaderNodeSeparateXYZ", self).values())


Value = Socket | float | tuple[float, float, float]


class Graph:
    def __init__(self, tree: bpy.types.NodeTree) -> None:
        self.tree = tree
        self._columns: dict[str, int] = {}
        self._rows: Counter[int] = Counter()

    def outputs(
        self, kind: str, *inputs: Any, named: dict[str, Any] | None = None, **options: Any
    ) -> dict[str, Socket]:
        """Adds a node, with inputs in their order or by name, and gives its outputs by name."""
        node = self.tree.nodes.new(kind)
        for option, value in options.items():
            setattr(node, option, value)
        sockets = [socket for socket in node.inputs if socket.enabled]
        by_name = {socket.name: socket for socket in sockets}
        assignments = list(zip(sockets, inputs))
        assignments += [(by_name[name], value) for name, value in (named or {}).items()]
        column = 0
        for socket, value in assignments:
            if isinstance(value, Socket):
                self.tree.links.new(value.output, socket)
                column = max(column, self._columns[value.output.node.name] + 1)
            elif socket.type == "VECTOR" and isinstance(value, int | float):
                socket.default_value = (value, value, value)
            else:
                socket.default_value = value
        self._columns[node.name] = column
        node.location = (200 * column, -220 * self._rows[column])
        self._rows[column] += 1
        return {output.name: Socket(self, output) for output in node.outputs if output.enabled}

    def node(self, kind: str, *inputs: Any, named: dict[str, Any] | None = None, **options: Any) -> Socket:
        """Adds a node, and gives its first output."""
        return next(iter(self.outputs(kind, *inputs, named=named, **options).values()))

    def math(self, operation: str, *inputs: Value) -> Socket:
        on_vectors = any(isinstance(value, Socket) and value.output.type == "VECTOR" for value in inputs)
        return self.node("ShaderNodeVectorMath" if on_vectors else "ShaderNodeMath", *inputs, operation=operation)

    def vector(self, x: Value, y: Value, z: Value) -> Socket:
        return self.node("ShaderNodeCombineXYZ", x, y, z)

    def switch(self, data_type: str, condition: Socket, if_true: object, if_false: object) -> Socket:
        return self.node("GeometryNodeSwitch", condition, if_false, if_true, input_type=data_type)

    def join(self, first: Socket, second: Socket) -> Socket:
        joined = self.node("GeometryNodeJoinGeometry", first)
        self.tree.links.new(second.output, joined.output.node.inputs[0])
        return joined

    def attribute(self, name: str, data_type: str = "FLOAT_VECTOR") -> Socket:
        return self.node("GeometryNodeInputNamedAttribute", name, data_type=data_type)

    def store(self, geometry: Socket, name: str, data_type: str, value: Value) -> Socket:
        inputs = {"Name": name, "Value": value}
        return self.node("GeometryNodeStoreNamedAttribute", geometry, named=inputs, data_type=data_type)

    def sample(self, geometry: Socket, data_type: str, value: Socket, index: Socket, domain: str = "POINT") -> Socket:
        return self.node("GeometryNodeSampleIndex", geometry, value, index, data_type=data_type, domain=domain)

    def group(self, tree: bpy.types.NodeTree, *inputs: Value) -> list[Socket]:
        return list(self.outputs("GeometryNodeGroup", *inputs, node_tree=tree).values())

    def from_scene(self, expression: str, owner: str = "ACTIVE_SCENE", /, **variables: tuple[str, float]) -> Socket:
        """A value driven by properties of the scene or view layer, each as a path and a value for when it is missing.

        Blender evaluates simple expressions itself, so these work where Python scripts may not run.
        """
        value = self.node("ShaderNodeValue")
        driver = value.output.driver_add("default_value").driver
        for name, (path, fallback) in variables.items():
            variable = driver.variables.new()
            variable.name = name
            variable.type = "CONTEXT_PROP"
            target = variable.targets[0]
            target.context_property = owner
            target.data_path = path
            target.use_fallback_value = True
            target.fallback_value = fallback
        driver.expression = expression
        return value


def geometry_tree(
    role: str,
    variant: str,
    build: Callable[[Graph, dict[str, Socket]], Socket],
    inputs: dict[str, str],
    hidden: Mapping[str, object],
) -> bpy.types.NodeTree:
    """The file's modifier tree of this role and variant.

    `inputs` maps names to socket types. Those that artists do not see have their defaults in `hidden`.
    """
    sockets = {"Geometry": "Geometry"}
    name = f"{role} ({variant})"
    return _tree(name, role, lambda graph, given: [build(graph, given)], sockets | inputs, sockets, hidden)


def is_current(tree: bpy.types.NodeTree) -> bool:
    """Blender adds a number to the name of a copy."""
    return re.search(rf" v{VERSION}(\.\d+)?$", tree.name) is not None


def part(
    name: str, inputs: dict[str, str], outputs: dict[str, str]
) -> Callable[[Callable[..., Sequence[Socket]]], Callable[[], bpy.types.NodeTree]]:
    """Turns a formula into a function that gives its node group.

    Blender updates a whole tree for each new node and link, so several small trees are far quicker than a large one.
    """

    def decorate(formula: Callable[..., Sequence[Socket]]) -> Callable[[], bpy.types.NodeTree]:
        def build(graph: Graph, given: dict[str, Socket]) -> Sequence[Socket]:
            return formula(graph, *(given[input_name] for input_name in inputs))

        return partial(_tree, name, "Part", build, inputs, outputs, {})

    return decorate


def _tree(
    name: str,
    role: str,
    build: Callable[[Graph, dict[str, Socket]], Sequence[Socket]],
    inputs: dict[str, str],
    outputs: dict[str, str],
    hidden: Mapping[str, object],
) -> bpy.types.NodeTree:
    """The file's tree of this name, which is built if it has none."""
    name = f"AEGIS {name} v{VERSION}"
    tree = bpy.data.node_groups.get((name, None))
    if tree is None or tree.get(ROLE) != role:
        tree = bpy.data.node_groups.new(name, "GeometryNodeTree")
        for side, sockets in (("OUTPUT", outputs), ("INPUT", inputs)):
            for socket, socket_type in sockets.items():
                item = tree.interface.new_socket(socket, in_out=side, socket_type=f"NodeSocket{socket_type}")
                if socket in hidden:
                    item.default_value = hidden[socket]
                    item.hide_in_modifier = True
        graph = Graph(tree)
        graph.outputs("NodeGroupOutput", *build(graph, graph.outputs("NodeGroupInput")))
        tree[ROLE] = role
    return tree
