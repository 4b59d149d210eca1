"""Colours with which Gaussians, blended in linear light, look as they do when their sRGB values are blended.

Converting each colour by itself turns a few light Gaussians in a dark beard into white streaks. So the nodes draw the
camera's view on a coarse grid, as 3DGS does, and fit the colours to that picture. A fragment is one Gaussian in one
cell of the grid. Nothing is stored, so the fit follows every mask, pose and crop.
"""

from collections.abc import Callable
from math import e

import bpy

from ..data import attributes
from .formulas import Graph, Socket, part
from .quad_nodes import REACH

# Attributes that describe each Gaussian in the image plane.
CENTRE = "aegis_image_centre"  # z is 1 in front of the camera, and otherwise 0
FOOTPRINT = "aegis_image_footprint"  # the width, shear and height of its Cholesky factor

# In standard deviations of the centres that are in the picture.
_CELL = 1 / 20
_GRID_REACH = 4.0
_GRID_SIDE = 1024  # cells, more than that gives

_STEPS = 8
_OVERSHOOT = 1.5  # of each step, which then converges sooner
_NEIGHBOURHOOD = 0.05  # the weight of the picture at a Gaussian's centre, for one that falls between the cells
_DAMPING = 0.5  # likewise, of the colour that it has before a step
_DARKEST = 0.1  # the sRGB value below which errors count no more than there
_SLIGHTEST = 1e-3  # a fragment with less weight is dropped

# Attributes of the fragments.
_GAUSSIAN = "gaussian"
_CELL_NUMBER = "cell"
_WEIGHT = "weight"
_NEARNESS = "nearness"  # of the cell to the Gaussian's centre
_IS_FIRST = "is_first"  # of its Gaussian
_COVER = "cover"
_PICTURE = "picture"
_LIGHT = "light"
_TARGET = "target"
_IMPORTANCE = "importance"
_STIFFNESS = "stiffness"


def parts() -> list[Callable[[], bpy.types.NodeTree]]:
    return [_to_linear, _in_cells, _fragments, _first_guess, _step, fitted]


@part(
    "Linear Colours",
    {"Points": "Geometry", "Pixel": "Float", "Half Frame": "Float"},
    {"Points": "Geometry"},
)
def fitted(graph: Graph, points: Socket, pixel: Socket, half_frame: Socket) -> list[Socket]:
    """The points, sorted far to near, with light in place of their sRGB colours."""
    in_cells, low, high = graph.group(_in_cells(), points, pixel, half_frame)
    (fragments,) = graph.group(_fragments(), in_cells, low, high)
    (fragments,) = graph.group(_first_guess(), fragments, points)
    for _ in range(_STEPS):
        (fragments,) = graph.group(_step(), fragments)
    firsts = graph.node("GeometryNodeSeparateGeometry", fragments, graph.attribute(_IS_FIRST, "BOOLEAN"))
    light = graph.sample(firsts, "FLOAT_VECTOR", graph.attribute(_LIGHT), graph.node("GeometryNodeInputIndex"))
    return [graph.store(points, attributes.RGB, "FLOAT_VECTOR", light)]


@part(
    "Grid",
    {"Points": "Geometry", "Pixel": "Float", "Half Frame": "Float"},
    {"Points": "Geometry", "Low": "Vector", "High": "Vector"},
)
def _in_cells(graph: Graph, points: Socket, pixel: Socket, half_frame: Socket) -> list[Socket]:
    """Measures the Gaussians in cells, and gives the grid's corners. The grid moves with the avatar."""
    centre = graph.attribute(CENTRE)
    x, y, is_in_front = centre
    is_in_frame = graph.math(
        "LESS_THAN", graph.math("MAXIMUM", *(graph.math("ABSOLUTE", it) for it in (x, y))), half_frame
    )
    is_shown = is_in_frame * is_in_front * graph.math("GREATER_THAN", graph.attribute(REACH, "FLOAT"), 0)
    spread = graph.outputs("GeometryNodeAttributeStatistic", points, is_shown, centre, data_type="FLOAT_VECTOR")
    wide, tall, _ = spread["Standard Deviation"]
    cell = graph.math("MAXIMUM", graph.math("SQRT", (wide * wide + tall * tall) / 2) * _CELL, pixel)
    points = graph.store(points, FOOTPRINT, "FLOAT_VECTOR", graph.attribute(FOOTPRINT) / cell)
    points = graph.store(points, REACH, "FLOAT", graph.attribute(REACH, "FLOAT") * is_in_front)
    points = graph.store(points, CENTRE, "FLOAT_VECTOR", (centre - spread["Mean"]) / cell)
    high = graph.math("CEIL", graph.vector(wide, tall, 0) * _GRID_REACH / cell)
    return [points, high * -1, high]


@part("Fragments", {"Points": "Geometry", "Low": "Vector", "High": "Vector"}, {"Fragments": "Geometry"})
def _fragments(graph: Graph, points: Socket, low: Socket, high: Socket) -> list[Socket]:
    """Those that show, with their blending weights, and at least one of each Gaussian."""
    centre = graph.attribute(CENTRE)
    width, shear, height = graph.attribute(FOOTPRINT)
    extent = graph.vector(width, graph.math("SQRT", shear * shear + height * height), 0) * graph.attribute(
        REACH, "FLOAT"
    )
    extent = graph.math("MAXIMUM", extent, (1, 1, 0))
    first = graph.math("MAXIMUM", graph.math("CEIL", centre - extent), low)
    last = graph.math("MINIMUM", graph.math("FLOOR", centre + extent), high)
    columns, rows, _ = graph.math("MAXIMUM", last - first + 1, 0)
    count = columns * rows * graph.math("GREATER_THAN", graph.attribute(REACH, "FLOAT"), 0)

    index = graph.node("GeometryNodeInputIndex")
    bare = graph.node("GeometryNodePoints", graph.node("GeometryNodeAttributeDomainSize", points, component="MESH"))
    bare = graph.store(
        graph.node("GeometryNodeRemoveAttribute", bare, named={"Name": "radius"}), _GAUSSIAN, "INT", index
    )
    amount = graph.sample(points, "FLOAT", graph.math("MAXIMUM", count, 1), index)
    copies = graph.outputs("GeometryNodeDuplicateElements", bare, named={"Amount": amount}, domain="POINT")
    number = copies["Duplicate Index"]

    def own(value: Socket, data_type: str = "FLOAT_VECTOR") -> Socket:
        return graph.sample(points, data_type, value, graph.attribute(_GAUSSIAN, "INT"))

    own_columns, _, own_count = own(graph.vector(graph.math("MAXIMUM", columns, 1), 0, count))
    row = graph.math("FLOOR", (number + 0.5) / own_columns)
    cell = own(first) + graph.vector(number - row * own_columns, row, 0)
    dx, dy, _ = cell - own(centre)
    own_width, own_shear, own_height = own(graph.attribute(FOOTPRINT))
    across = dx / own_width
    up = (dy - own_shear * across) / own_height
    is_real = graph.math("GREATER_THAN", own_count, 0)
    alpha = own(graph.attribute(attributes.OPACITY, "FLOAT"), "FLOAT") * graph.math(
        "EXPONENT", (across * across + up * up) * -0.5
    )
    alpha = graph.math("MINIMUM", alpha, 0.999) * graph.math("GREATER_THAN", alpha, 1 / 255) * is_real
    near_x, near_y = (graph.math("MAXIMUM", graph.math("ABSOLUTE", it) * -1 + 1, 0) for it in (dx, dy))
    cell_number = graph.math("DOT_PRODUCT", cell - low, (1, _GRID_SIDE, 0))

    fragments = graph.store(copies["Geometry"], _WEIGHT, "FLOAT", alpha)
    fragments = graph.store(fragments, _NEARNESS, "FLOAT", near_x * near_y * is_real)
    fragments = graph.store(fragments, _CELL_NUMBER, "INT", cell_number * is_real + 0.25)
    fragments = graph.store(fragments, _IS_FIRST, "BOOLEAN", graph.math("LESS_THAN", number, 0.5))
    weight = graph.attribute(_WEIGHT, "FLOAT")
    matters = weight + graph.attribute(_NEARNESS, "FLOAT") + graph.attribute(_IS_FIRST, "FLOAT")
    fragments = graph.node("GeometryNodeDeleteGeometry", fragments, graph.math("LESS_THAN", matters, _SLIGHTEST))
    passed = _sums(graph, graph.math("LOGARITHM", weight * -1 + 1, e), _CELL_NUMBER)
    in_front = graph.math("EXPONENT", passed["Total"] - passed["Leading"])
    fragments = graph.store(fragments, _WEIGHT, "FLOAT", weight * in_front)
    return [graph.node("GeometryNodeDeleteGeometry", fragments, graph.math("LESS_THAN", matters, _SLIGHTEST / 10))]


@part("First Guess", {"Fragments": "Geometry", "Points": "Geometry"}, {"Fragments": "Geometry"})
def _first_guess(graph: Graph, fragments: Socket, points: Socket) -> list[Socket]:
    """Converts each colour along sRGB's tangent at the mean of the picture where that Gaussian shows."""
    gaussian = graph.attribute(_GAUSSIAN, "INT")
    colour = graph.sample(points, "FLOAT_VECTOR", graph.attribute(attributes.RGB), gaussian)
    opacity = graph.sample(points, "FLOAT", graph.attribute(attributes.OPACITY, "FLOAT"), gaussian)
    weight = graph.attribute(_WEIGHT, "FLOAT")
    cover = graph.attribute(_COVER, "FLOAT")
    picture = graph.attribute(_PICTURE)
    fragments = graph.store(fragments, _COVER, "FLOAT", _total(graph, weight, _CELL_NUMBER))
    blended = graph.math("MINIMUM", _total(graph, colour * weight, _CELL_NUMBER) / cover, 1)
    fragments = graph.store(fragments, _PICTURE, "FLOAT_VECTOR", blended)

    # An opaque Gaussian hides what is around it, so its own colour counts too.
    own_share = (opacity / 2 + 0.01) * _NEIGHBOURHOOD
    share = weight + graph.attribute(_NEARNESS, "FLOAT") * cover * (own_share * -1 + _NEIGHBOURHOOD)
    mean = (_total(graph, picture * share, _GAUSSIAN) + colour * own_share) / (
        _total(graph, share, _GAUSSIAN) + own_share
    )
    fragments = graph.store(fragments, _LIGHT, "FLOAT_VECTOR", mean)
    mean = graph.attribute(_LIGHT)

    def importance(value: Socket) -> Socket:
        """An error in light shows less where the picture is lighter."""
        _, slope = graph.group(_to_linear(), graph.math("MAXIMUM", value, _DARKEST))
        return graph.vector(1, 1, 1) / (slope * slope)

    fragments = graph.store(fragments, _TARGET, "FLOAT_VECTOR", graph.group(_to_linear(), picture)[0])
    fragments = graph.store(fragments, _IMPORTANCE, "FLOAT_VECTOR", importance(picture) * weight)
    stiffness = _total(graph, graph.attribute(_IMPORTANCE), _GAUSSIAN) + importance(mean) * _DAMPING
    fragments = graph.store(fragments, _STIFFNESS, "FLOAT_VECTOR", stiffness)
    light, slope = graph.group(_to_linear(), mean)
    return [graph.store(fragments, _LIGHT, "FLOAT_VECTOR", graph.math("MAXIMUM", light + slope * (colour - mean), 0))]


@part("Fitting Step", {"Fragments": "Geometry"}, {"Fragments": "Geometry"})
def _step(graph: Graph, fragments: Socket) -> list[Socket]:
    """Adds to each Gaussian's light the mean of what the picture lacks where it shows. EEVEE has no negative light."""
    light = graph.attribute(_LIGHT)
    blended = _total(graph, light * graph.attribute(_WEIGHT, "FLOAT"), _CELL_NUMBER) / graph.attribute(_COVER, "FLOAT")
    lacking = _total(graph, (graph.attribute(_TARGET) - blended) * graph.attribute(_IMPORTANCE), _GAUSSIAN)
    return [
        graph.store(
            fragments,
            _LIGHT,
            "FLOAT_VECTOR",
            graph.math("MAXIMUM", light + lacking * _OVERSHOOT / graph.attribute(_STIFFNESS), 0),
        )
    ]


@part("To Linear", {"Colour": "Vector"}, {"Light": "Vector", "Slope": "Vector"})
def _to_linear(graph: Graph, colour: Socket) -> list[Socket]:
    lights, slopes = [], []
    for value in colour:
        is_dark = graph.math("LESS_THAN", value, 0.04045)
        lifted = (value + 0.055) / 1.055
        power = graph.math("POWER", lifted, 1.4)
        lights.append(graph.switch("FLOAT", is_dark, value / 12.92, power * lifted))
        slopes.append(graph.switch("FLOAT", is_dark, 1 / 12.92, power * (2.4 / 1.055)))
    return [graph.vector(*lights), graph.vector(*slopes)]


def _sums(graph: Graph, value: Socket, group: str) -> dict[str, Socket]:
    data_type = "FLOAT_VECTOR" if value.output.type == "VECTOR" else "FLOAT"
    return graph.outputs("GeometryNodeAccumulateField", value, graph.attribute(group, "INT"), data_type=data_type)


def _total(graph: Graph, value: Socket, group: str) -> Socket:
    return _sums(graph, value, group)["Total"]
