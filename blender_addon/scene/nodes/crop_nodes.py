"""The node tree that fades an avatar out below a neckline. scene/avatar/crop.py mirrors it."""

import bpy

from ..data import attributes
from .formulas import Graph, Socket, geometry_tree
from .modifiers import CROP

HEIGHT = "Height"
TILT = "Tilt"
SIDES = "Sides"
SOFTNESS = "Softness"
CONTROLS = (HEIGHT, TILT, SIDES, SOFTNESS)
# In the file's axes: the lowest point under the head, and directions that measure in the avatar's heights.
FRAME = ("Base", "Right", "Up", "Front")

LEAST_SOFTNESS = 1e-4
LEAST_SHARE = 0.02  # of its opacity; a fainter Gaussian is cut


def crop_tree() -> bpy.types.NodeTree:
    hidden = dict.fromkeys(FRAME, (0, 0, 0))
    inputs = dict.fromkeys(CONTROLS, "Float") | dict.fromkeys(hidden, "Vector")
    return geometry_tree(CROP, "neckline", _build, inputs, hidden)


def _build(graph: Graph, inputs: dict[str, Socket]) -> Socket:
    place = graph.attribute(attributes.REST) - inputs["Base"]
    right, up, front = (graph.math("DOT_PRODUCT", place, inputs[name]) for name in FRAME[1:])
    rise = graph.math("ABSOLUTE", right) * graph.math("TANGENT", inputs[SIDES])
    line = inputs[HEIGHT] + rise - front * graph.math("TANGENT", inputs[TILT])
    ramp = graph.node("ShaderNodeClamp", (up - line) / graph.math("MAXIMUM", inputs[SOFTNESS], LEAST_SOFTNESS))
    share = ramp * ramp * (ramp * -2 + 3)
    share = share * graph.math("GREATER_THAN", share, LEAST_SHARE)
    opacity = graph.attribute(attributes.OPACITY, "FLOAT") * share
    return graph.store(inputs["Geometry"], attributes.OPACITY, "FLOAT", opacity)
