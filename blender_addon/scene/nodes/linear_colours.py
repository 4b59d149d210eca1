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
_FIRST_CELL = "aegis_first_cell"
_SPAN = "aegis_span"  # in columns and rows

# In standard deviations of the centres that are in the picture.
_CELL = 1 / 20
_GRID_REACH = 4.0
_GRID_SIDE = 1024  # cells, far more than those give. A Gaussian that reaches none has its fragment half that far out

_STEPS = 8
_OVERSHOOT = 1.5  # of each step, which then converges sooner
_NEIGHBOURHOOD = 0.05  # the weight of the picture at a Gaussian's centre, for one that falls between the cells
_DAMPING = 0.5  # likewise, of the colour that it has before a step
_DARKEST = 0.1  # the sRGB value below which errors count no more than there
_SLIGHTEST = 2e-4  # a fragment with less weight is dropped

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
    return [_to_linear, _in_cells, _with_spans, _fragments, _with_alphas, _blended, _first_guess, _step, fitted]


@part(
    "Linear Colours",
    {"Points": "Geometry", "Pixel": "Float", "Half Frame": "Float"},
    {"Points": "Geometry"},
)
def fitted(graph: Graph, points: Socket, pixel: Socket, half_frame: Socket) -> list[Socket]:
    """The points, sorted far to near, with light in place of their sRGB colours."""
    in_cells, low, high = graph.group(_in_cells(), points, pixel, half_frame)
    (in_cells,) = graph.group(_with_spans(), in_cells, low, high)
    (fragments,) = graph.group(_fragments(), in_cells)
    (fragments,) = graph.group(_with_alphas(), fragments, in_cells)
    (fragments,) = graph.group(_blended(), fragments)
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


@part("Spans", {"Points": "Geometry", "Low": "Vector", "High": "Vector"}, {"Points": "Geometry"})
def _with_spans(graph: Graph, points: Socket, low: Socket, high: Socket) -> list[Socket]:
    """Finds the cells that each Gaussian may reach, which include those around its centre."""
    centre = graph.attribute(CENTRE)
    reach = graph.attribute(REACH, "FLOAT")
    width, shear, height = graph.attribute(FOOTPRINT)
    extent = graph.vector(width, graph.math("SQRT", shear * shear + height * height), 0) * reach
    extent = graph.math("MAXIMUM", extent, (1, 1, 0))
    first = graph.math("MAXIMUM", graph.math("CEIL", centre - extent), low)
    last = graph.math("MINIMUM", graph.math("FLOOR", centre + extent), high)
    span = graph.math("MAXIMUM", last - first + 1, 0) * graph.math("GREATER_THAN", reach, 0)
    points = graph.store(points, _FIRST_CELL, "FLOAT_VECTOR", first)
    return [graph.store(points, _SPAN, "FLOAT_VECTOR", span)]


@part("Fragments", {"Points": "Geometry"}, {"Fragments": "Geometry"})
def _fragments(graph: Graph, points: Socket) -> list[Socket]:
    """One for each of those cells, and at least one for each Gaussian. Its position is its cell."""
    index = graph.node("GeometryNodeInputIndex")
    bare = graph.node("GeometryNodePoints", graph.node("GeometryNodeAttributeDomainSize", points, component="MESH"))
    bare = graph.store(bare, _GAUSSIAN, "INT", index)
    columns, rows, _ = _of_gaussian(graph, points, _SPAN)
    amount = graph.math("MAXIMUM", columns * rows, 1)
    copies = graph.outputs("GeometryNodeDuplicateElements", bare, named={"Amount": amount}, domain="POINT")
    number = copies["Duplicate Index"]
    row = graph.math("FLOOR", (number + 0.5) / columns)
    cell = _of_gaussian(graph, points, _FIRST_CELL) + graph.vector(number - row * columns, row, 0)
    cell = graph.switch("VECTOR", columns * rows, cell, (_GRID_SIDE / 2, _GRID_SIDE / 2, 0))
    fragments = graph.node("GeometryNodeSetPosition", copies["Geometry"], named={"Position": cell})
    return [graph.store(fragments, _IS_FIRST, "BOOLEAN", graph.math("LESS_THAN", number, 0.5))]


@part("Alphas", {"Fragments": "Geometry", "Points": "Geometry"}, {"Fragments": "Geometry"})
def _with_alphas(graph: Graph, fragments: Socket, points: Socket) -> list[Socket]:
    cell = graph.node("GeometryNodeInputPosition")
    is_in_grid = graph.math("LESS_THAN", graph.math("DOT_PRODUCT", cell, (1, 0, 0)), _GRID_SIDE / 2)
    dx, dy, _ = cell - _of_gaussian(graph, points, CENTRE)
    width, shear, height = _of_gaussian(graph, points, FOOTPRINT)
    across = dx / width
    up = (dy - shear * across) / height
    falloff = graph.math("EXPONENT", (across * across + up * up) * -0.5)
    alpha = _of_gaussian(graph, points, attributes.OPACITY, "FLOAT") * falloff
    alpha = graph.math("MINIMUM", alpha, 0.999) * graph.math("GREATER_THAN", alpha, 1 / 255)
    near_x, near_y = (graph.math("MAXIMUM", graph.math("ABSOLUTE", offset) * -1 + 1, 0) for offset in (dx, dy))
    fragments = graph.store(fragments, _WEIGHT, "FLOAT", alpha * is_in_grid)
    fragments = graph.store(fragments, _NEARNESS, "FLOAT", near_x * near_y * is_in_grid)
    return [graph.store(fragments, _CELL_NUMBER, "INT", graph.math("DOT_PRODUCT", cell, (1, _GRID_SIDE, 0)))]


@part("Blending Weights", {"Fragments": "Geometry"}, {"Fragments": "Geometry"})
def _blended(graph: Graph, fragments: Socket) -> list[Socket]:
    """Turns alphas into weights, and drops the fragments that do not show."""
    weight = graph.attribute(_WEIGHT, "FLOAT")
    matters = weight + graph.attribute(_NEARNESS, "FLOAT") + graph.attribute(_IS_FIRST, "FLOAT")
    is_slight = graph.math("LESS_THAN", matters, _SLIGHTEST)
    fragments = graph.node("GeometryNodeDeleteGeometry", fragments, is_slight)
    passed = _sums(graph, graph.math("LOGARITHM", weight * -1 + 1, e), _CELL_NUMBER)
    in_front = graph.math("EXPONENT", passed["Total"] - passed["Leading"])
    fragments = graph.store(fragments, _WEIGHT, "FLOAT", weight * in_front)
    return [graph.node("GeometryNodeDeleteGeometry", fragments, is_slight)]


@part("First Guess", {"Fragments": "Geometry", "Points": "Geometry"}, {"Fragments": "Geometry"})
def _first_guess(graph: Graph, fragments: Socket, points: Socket) -> list[Socket]:
    """Converts each colour along sRGB's tangent at the mean of the picture where that Gaussian shows."""
    colour = _of_gaussian(graph, points, attributes.RGB)
    opacity = _of_gaussian(graph, points, attributes.OPACITY, "FLOAT")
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


def _of_gaussian(graph: Graph, points: Socket, name: str, data_type: str = "FLOAT_VECTOR") -> Socket:
    return graph.sample(points, data_type, graph.attribute(name, data_type), graph.attribute(_GAUSSIAN, "INT"))


def _sums(graph: Graph, value: Socket, group: str) -> dict[str, Socket]:
    data_type = "FLOAT_VECTOR" if value.output.type == "VECTOR" else "FLOAT"
    return graph.outputs("GeometryNodeAccumulateField", value, graph.attribute(group, "INT"), data_type=data_type)


def _total(graph: Graph, value: Socket, group: str) -> Socket:
    return _sums(graph, value, group)["Total"]
