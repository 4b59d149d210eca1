"""The node tree that EEVEE and Cycles see: each Gaussian as a quad that faces the camera, sorted far to near."""

from collections.abc import Callable
from functools import partial, reduce
from math import e, isqrt, pi, sqrt

import bpy

from ..data import attributes
from . import linear_colours, placement_nodes, quad_nodes
from .formulas import Graph, Socket, geometry_tree, part
from .modifiers import RENDER
from .quad_nodes import ACROSS, REACH, SCENE_LIGHTS, SMOOTHING, UP

DILATION = 0.3  # px², which 3DGS adds to each projected covariance
# A scene property that says whether the view transform is Raw. Drivers cannot read that by name.
RAW_FLAG = "aegis_raw_view"


def render_parts(sh_count: int) -> list[Callable[[], bpy.types.NodeTree]]:
    """The groups that the tree uses, which can be built beforehand."""
    return [_footprint, *linear_colours.parts(), *quad_nodes.parts(), *_bands(sh_count)]


def render_tree(sh_count: int) -> bpy.types.NodeTree:
    inputs = {SCENE_LIGHTS: "Float", SMOOTHING: "Float"} | placement_nodes.INPUTS
    return geometry_tree(RENDER, f"{sh_count} SH", partial(_build, sh_count), inputs, placement_nodes.COLUMNS)


def _build(sh_count: int, graph: Graph, inputs: dict[str, Socket]) -> Socket:
    camera = graph.outputs("GeometryNodeObjectInfo", graph.node("GeometryNodeInputActiveCamera"))
    camera_to_world = graph.node("FunctionNodeCombineTransform", camera["Location"], camera["Rotation"])
    to_world = graph.outputs("GeometryNodeObjectInfo", graph.node("GeometryNodeSelfObject"))["Transform"]
    world_to_camera = graph.node("FunctionNodeInvertMatrix", camera_to_world)
    to_camera = graph.node("FunctionNodeMatrixMultiply", world_to_camera, to_world)
    from_camera = graph.node("FunctionNodeInvertMatrix", to_camera)

    centre = graph.node("FunctionNodeTransformPoint", graph.node("GeometryNodeInputPosition"), to_camera)
    *_, z = centre
    orthographic = graph.from_scene("kind == 1", kind=("camera.data.type", 0))
    ray = graph.switch("VECTOR", orthographic, (0, 0, -1), centre / (z * -1))  # to the centre, one unit deep
    depth = graph.switch("FLOAT", orthographic, 1, z * -1)
    pixel = _pixel_size(graph)
    file_to_camera = graph.node("FunctionNodeMatrixMultiply", to_camera, placement_nodes.file_to_object(graph, inputs))
    across, up = graph.group(_footprint(), file_to_camera, ray, pixel * depth * pixel * depth * DILATION)

    def in_object(direction: Socket) -> Socket:
        return graph.node("FunctionNodeTransformDirection", direction, from_camera)

    # In standard deviations, out to where alpha falls under 1/255.
    levels = graph.math("MAXIMUM", graph.attribute(attributes.OPACITY, "FLOAT") * 255, 1)
    reach = graph.math("SQRT", graph.math("LOGARITHM", levels, e) * 2)
    in_file = graph.node("FunctionNodeTransformDirection", ray, graph.node("FunctionNodeInvertMatrix", file_to_camera))
    colour = _colour(graph, graph.math("NORMALIZE", in_file), sh_count)
    points = graph.store(inputs["Geometry"], ACROSS, "FLOAT_VECTOR", in_object(across))
    points = graph.store(points, UP, "FLOAT_VECTOR", in_object(up))
    points = graph.store(points, REACH, "FLOAT", reach)
    points = graph.store(points, attributes.RGB, "FLOAT_VECTOR", colour)
    # EEVEE blends a mesh's faces in their order.
    points = graph.node("GeometryNodeSortElements", points, named={"Sort Weight": z})
    # Splats hold sRGB values. Raw shows them as they are; any other view transform expects linear light.
    in_image = centre * (1, 1, 0) / depth + graph.vector(0, 0, graph.math("LESS_THAN", z, 0))
    seen = graph.store(points, linear_colours.CENTRE, "FLOAT_VECTOR", in_image)
    footprint = (across + graph.vector(0, 0, graph.math("LENGTH", up))) / depth
    seen = graph.store(seen, linear_colours.FOOTPRINT, "FLOAT_VECTOR", footprint)
    (linear,) = graph.group(linear_colours.fitted(), seen, pixel, pixel * _half_frame(graph))
    points = graph.switch("GEOMETRY", graph.from_scene("raw", raw=(f'["{RAW_FLAG}"]', 0)), points, linear)
    (rendered,) = graph.group(
        quad_nodes.shaded_quads(), points, in_object(ray), inputs[SCENE_LIGHTS], inputs[SMOOTHING]
    )
    # In the viewport the object stays its posed Gaussians, which the add-on reads and draws.
    beside = graph.join(inputs["Geometry"], graph.node("GeometryNodeGeometryToInstance", rendered))
    return graph.switch("GEOMETRY", graph.node("GeometryNodeIsViewport"), beside, rendered)


def _pixel_size(graph: Graph) -> Socket:
    """A pixel's width: in an orthographic camera's view, or one unit in front of a perspective one."""
    return graph.from_scene(
        "(scale if kind == 1 else (tall if fit == 2 else wide) / lens)"
        " / ((x if fit == 1 else y if fit == 2 else max(x, y)) * percent / 100)",
        kind=("camera.data.type", 0),
        scale=("camera.data.ortho_scale", 1),
        fit=("camera.data.sensor_fit", 0),
        wide=("camera.data.sensor_width", 36),
        tall=("camera.data.sensor_height", 24),
        lens=("camera.data.lens", 50),
        x=("render.resolution_x", 1920),
        y=("render.resolution_y", 1080),
        percent=("render.resolution_percentage", 100),
    )


def _half_frame(graph: Graph) -> Socket:
    """How many pixels from the camera's axis the picture may reach."""
    return graph.from_scene(
        "max(x, y) * percent / 100 * (0.5 + max(abs(right), abs(up)))",
        x=("render.resolution_x", 1920),
        y=("render.resolution_y", 1080),
        percent=("render.resolution_percentage", 100),
        right=("camera.data.shift_x", 0),
        up=("camera.data.shift_y", 0),
    )


@part("Footprint", {"To Camera": "Matrix", "Ray": "Vector", "Dilation": "Float"}, {"Across": "Vector", "Up": "Vector"})
def _footprint(graph: Graph, to_camera: Socket, ray: Socket, dilation: Socket) -> tuple[Socket, Socket]:
    """The columns of the Cholesky factor of the covariance, flattened along the ray into the image plane."""
    rotation = graph.attribute(attributes.ROTATION, "QUATERNION")
    scale = graph.attribute(attributes.SCALE)
    xx, xy, yy = dilation, dilation * 0, dilation
    for unit in ((1, 0, 0), (0, 1, 0), (0, 0, 1)):
        axis = graph.node("FunctionNodeRotateVector", scale * unit, rotation)
        axis = graph.node("FunctionNodeTransformDirection", axis, to_camera)
        x, y, _ = axis + ray * graph.math("DOT_PRODUCT", axis, (0, 0, 1))
        xx, xy, yy = xx + x * x, xy + x * y, yy + y * y
    width = graph.math("SQRT", xx)
    shear = xy / width
    return graph.vector(width, shear, 0), graph.vector(0, graph.math("SQRT", yy - shear * shear), 0)


def _colour(graph: Graph, direction: Socket, sh_count: int) -> Socket:
    colour = graph.attribute(attributes.RGB)
    for band in _bands(sh_count):
        colour = colour + graph.group(band(), direction)[0]
    return graph.math("MAXIMUM", colour, 0)


def _bands(sh_count: int) -> list[Callable[[], bpy.types.NodeTree]]:
    return [
        part(f"Harmonics {degree}", {"Direction": "Vector"}, {"Colour": "Vector"})(partial(_band, degree))
        for degree in range(1, isqrt(sh_count + 1))
    ]


def _band(degree: int, graph: Graph, direction: Socket) -> list[Socket]:
    terms = [
        graph.attribute(attributes.sh(number)) * (term * (factor / sqrt(pi)))
        for number, (factor, term) in enumerate(_sh_basis(degree, *direction), start=degree**2 - 1)
    ]
    return [reduce(Socket.__add__, terms)]


def _sh_basis(degree: int, x: Socket, y: Socket, z: Socket) -> list[tuple[float, Socket]]:
    """The real spherical harmonics of one degree, each as a factor times sqrt(pi) and a polynomial."""
    if degree == 1:
        return [(-sqrt(3 / 4), y), (sqrt(3 / 4), z), (-sqrt(3 / 4), x)]
    xx, yy, zz = x * x, y * y, z * z
    if degree == 2:
        return [
            (sqrt(15 / 4), x * y),
            (-sqrt(15 / 4), y * z),
            (sqrt(5 / 16), zz * 3 - 1),
            (-sqrt(15 / 4), x * z),
            (sqrt(15 / 16), xx - yy),
        ]
    if degree == 4:
        even = zz * 7 - 1
        odd = z * (zz * 7 - 3)
        flat = xx - yy
        along_x = x * (xx - yy * 3)
        along_y = y * (xx * 3 - yy)
        return [
            (sqrt(315 / 16), x * y * flat),
            (-sqrt(315 / 32), z * along_y),
            (sqrt(45 / 16), x * y * even),
            (-sqrt(45 / 32), y * odd),
            (sqrt(9 / 256), zz * (zz * 35 - 30) + 3),
            (-sqrt(45 / 32), x * odd),
            (sqrt(45 / 64), flat * even),
            (-sqrt(315 / 32), z * along_x),
            (sqrt(315 / 256), x * along_x - y * along_y),
        ]
    tilt = zz * 5 - 1
    return [
        (-sqrt(35 / 32), y * (xx * 3 - yy)),
        (sqrt(105 / 4), x * y * z),
        (-sqrt(21 / 32), y * tilt),
        (sqrt(7 / 16), z * (tilt - 2)),
        (-sqrt(21 / 32), x * tilt),
        (sqrt(105 / 16), z * (xx - yy)),
        (-sqrt(35 / 32), x * (xx - yy * 3)),
    ]
