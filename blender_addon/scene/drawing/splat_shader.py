"""Draws Gaussians with the gpu module, as 3DGS does: sorted, view-dependent, and blended in sRGB values."""

from functools import cache, lru_cache

import bpy
import gpu
import numpy as np
from gpu_extras.batch import batch_for_shader
from mathutils import Matrix

from ...client.job import Array
from ..data import attributes

_TEXTURE_WIDTH = 4096

_SPLAT_VERTEX = """
ivec2 texel(int index) { return ivec2(index % TEXTURE_WIDTH, index / TEXTURE_WIDTH); }

vec3 quat_rotate(vec4 wxyz, vec3 v) { return v + 2.0 * cross(wxyz.yzw, cross(wxyz.yzw, v) + wxyz.x * v); }

void main() {
  int row = int(texelFetch(order, texel(gl_InstanceID), 0).r);
  vec4 centre = texelFetch(splats, texel(4 * row), 0);  /* w is the opacity */
  vec4 rotation = texelFetch(splats, texel(4 * row + 1), 0);
  vec3 scale = texelFetch(splats, texel(4 * row + 2), 0).xyz;
  vec3 rgb = texelFetch(splats, texel(4 * row + 3), 0).xyz;

  vec4 clip = to_clip * vec4(centre.xyz, 1.0);
  vec2 ndc = clip.xy / clip.w;
  vec3 covariance = vec3(0.3, 0.0, 0.3);  /* xx, xy, yy in pixels */
  for (int k = 0; k < 3; k++) {
    vec3 axis = vec3(0.0);
    axis[k] = scale[k];
    vec4 along = to_clip * vec4(quat_rotate(rotation, axis), 0.0);
    vec2 pixels = (along.xy - clamp(ndc, -1.3, 1.3) * along.w) / clip.w * half_size;
    covariance += pixels.xxy * pixels.xyy;
  }
  float width = sqrt(covariance.x);
  float shear = covariance.y / width;
  float height = sqrt(max(covariance.z - shear * shear, 0.0));
  spot = corner * sqrt(2.0 * log(max(255.0 * centre.w, 1.0)));
  vec2 offset = vec2(width * spot.x, shear * spot.x + height * spot.y) / half_size;
  gl_Position = clip.w > 0.0 ? vec4(ndc + offset, clip.z / clip.w, 1.0) : vec4(0.0, 0.0, 2.0, 1.0);

  vec3 direction = normalize(centre.xyz * eye.w - eye.xyz);
  float x = direction.x, y = direction.y, z = direction.z, xx = x * x, yy = y * y, zz = z * z;
  float basis[24];
  basis[0] = -0.4886025 * y;
  basis[1] = 0.4886025 * z;
  basis[2] = -0.4886025 * x;
  basis[3] = 1.0925484 * x * y;
  basis[4] = -1.0925484 * y * z;
  basis[5] = 0.3153916 * (3.0 * zz - 1.0);
  basis[6] = -1.0925484 * x * z;
  basis[7] = 0.5462742 * (xx - yy);
  basis[8] = -0.5900436 * y * (3.0 * xx - yy);
  basis[9] = 2.8906114 * x * y * z;
  basis[10] = -0.4570458 * y * (5.0 * zz - 1.0);
  basis[11] = 0.3731763 * z * (5.0 * zz - 3.0);
  basis[12] = -0.4570458 * x * (5.0 * zz - 1.0);
  basis[13] = 1.4453057 * z * (xx - yy);
  basis[14] = -0.5900436 * x * (xx - 3.0 * yy);
  basis[15] = 2.5033429 * x * y * (xx - yy);
  basis[16] = -1.7701308 * y * z * (3.0 * xx - yy);
  basis[17] = 0.9461747 * x * y * (7.0 * zz - 1.0);
  basis[18] = -0.6690465 * y * z * (7.0 * zz - 3.0);
  basis[19] = 0.1057855 * (zz * (35.0 * zz - 30.0) + 3.0);
  basis[20] = -0.6690465 * x * z * (7.0 * zz - 3.0);
  basis[21] = 0.4730873 * (xx - yy) * (7.0 * zz - 1.0);
  basis[22] = -1.7701308 * x * z * (xx - 3.0 * yy);
  basis[23] = 0.6258357 * (xx * (xx - 3.0 * yy) - yy * (3.0 * xx - yy));
  for (int k = 0; k < sh_count; k++) {
    rgb += basis[k] * texelFetch(harmonics, texel(sh_count * row + k), 0).xyz;
  }
  colour = vec4(max(rgb, vec3(0.0)), centre.w);
}
"""

_SPLAT_FRAGMENT = """
void main() {
  float alpha = min(0.999, colour.a * exp(-0.5 * dot(spot, spot)));
  if (alpha < 1.0 / 255.0) {
    discard;
  }
  blended = vec4(colour.rgb, 1.0) * alpha;
  nearness = vec4(1.0 - gl_FragCoord.z, 0.0, 0.0, 1.0) * alpha;
}
"""

_LAYER_VERTEX = """
void main() {
  place = corner * 0.5 + 0.5;
  gl_Position = vec4(corner, 0.0, 1.0);
}
"""

_LAYER_FRAGMENT = """
void main() {
  vec4 layer = texture(colours, place);
  if (layer.a < 1.0 / 255.0) {
    discard;
  }
  vec2 near = texture(depths, place).ra;
  gl_FragDepth = 1.0 - near.x / near.y;
  vec3 srgb = layer.rgb / layer.a;
  vec3 light = mix(srgb / 12.92, pow((srgb + 0.055) / 1.055, vec3(2.4)), step(vec3(0.04045), srgb));
  shown = vec4(encoded ? srgb : light, 1.0) * layer.a * opacity;
}
"""


class Splats:
    """A posed mesh's Gaussians on the GPU."""

    def __init__(
        self,
        mesh: bpy.types.Mesh,
        means: Array,  # (N, 3) in the file's axes, as the other attributes are
        harmonics: "gpu.types.GPUTexture | None" = None,
        preview: Array | None = None,
    ) -> None:
        self._means = means
        table = np.zeros((len(self._means), 4, 4), np.float32)  # four texels for each Gaussian
        quats = attributes.read(mesh, attributes.ROTATION)
        scales = attributes.read(mesh, attributes.SCALE)
        if preview is None or len(preview) != len(table):
            preview = attributes.read(mesh, attributes.RGB)
        colours, shifts = preview[:, :3], preview[:, 3:]
        if shifts.size:
            self._means += scales.max(axis=1, keepdims=True) * _rotated(shifts, quats)
        table[:, 0, :3] = self._means
        table[:, 0, 3] = attributes.read(mesh, attributes.OPACITY)
        table[:, 1] = quats
        table[:, 2, :3] = scales
        table[:, 3, :3] = colours
        self._table = _texture(table.reshape(-1, 4), "RGBA32F")
        self._sh_count = attributes.sh_count(mesh)
        self.harmonics = harmonics or _harmonics(mesh, self._sh_count)
        self.centre = self._means.mean(axis=0).tolist()
        self._sorted_along: Array | None = None

    def __len__(self) -> int:
        return len(self._means)

    def render(self, to_view: Matrix, projection: Matrix, size: tuple[int, int]) -> "Layer":
        """Blends the Gaussians off screen, because the viewport would blend them in linear light."""
        backwards = np.array(to_view[2][:3], np.float32)
        if self._sorted_along is None or not np.array_equal(backwards, self._sorted_along):
            self._order = _texture(np.argsort(self._means @ backwards)[:, None], "R32F")
            self._sorted_along = backwards
        orthographic = projection[3][3] != 0
        # An orthographic camera is a point at infinity behind the view.
        eye = to_view.inverted_safe().col[2 if orthographic else 3]

        layer = _layer(size)
        shader, quad = _splat_program()
        with layer.framebuffer.bind():
            layer.framebuffer.clear(color=(0, 0, 0, 0))
            gpu.state.depth_test_set("NONE")
            gpu.state.blend_set("ALPHA_PREMULT")
            shader.bind()
            shader.uniform_float("to_clip", projection @ to_view)
            shader.uniform_float("eye", eye)
            shader.uniform_float("half_size", (size[0] / 2, size[1] / 2))
            shader.uniform_int("sh_count", self._sh_count)
            shader.uniform_sampler("splats", self._table)
            shader.uniform_sampler("harmonics", self.harmonics)
            shader.uniform_sampler("order", self._order)
            quad.draw_instanced(shader, instance_count=len(self))
        gpu.state.blend_set("NONE")
        return layer


class Layer:
    """Premultiplied sRGB colours, and the mean depth of what each pixel shows."""

    def __init__(self, size: tuple[int, int]) -> None:
        self.colours = gpu.types.GPUTexture(size, format="RGBA16F")
        self._depths = gpu.types.GPUTexture(size, format="RGBA32F")
        self.framebuffer = gpu.types.GPUFrameBuffer(color_slots=(self.colours, self._depths))

    def show(self, opacity: float, behind_objects: bool, encoded: bool = False) -> None:
        """Draws the layer over the bound framebuffer: in linear light for a viewport, or `encoded` as sRGB values."""
        shader, quad = _layer_program()
        gpu.state.blend_set("ALPHA_PREMULT")
        gpu.state.depth_test_set("LESS_EQUAL" if behind_objects else "NONE")
        gpu.state.depth_mask_set(False)
        shader.bind()
        shader.uniform_sampler("colours", self.colours)
        shader.uniform_sampler("depths", self._depths)
        shader.uniform_float("opacity", opacity)
        shader.uniform_bool("encoded", [encoded])
        quad.draw(shader)
        gpu.state.depth_test_set("NONE")
        gpu.state.blend_set("NONE")


def release() -> None:
    """Frees what is cached on the GPU, while there still is one."""
    for cached in (_layer, _splat_program, _layer_program):
        cached.cache_clear()


@lru_cache(maxsize=4)  # one for each viewport in a usual layout
def _layer(size: tuple[int, int]) -> Layer:
    return Layer(size)


def _rotated(vectors: Array, quats: Array) -> Array:  # (N, 3), (N, 4) wxyz -> (N, 3)
    twice_cross = 2 * np.cross(quats[:, 1:], vectors)
    return vectors + quats[:, :1] * twice_cross + np.cross(quats[:, 1:], twice_cross)


def _texture(values: Array, texture_format: str) -> gpu.types.GPUTexture:  # (texels, channels)
    height = len(values) // _TEXTURE_WIDTH + 1
    padded = np.zeros((height * _TEXTURE_WIDTH, values.shape[1]), np.float32)
    padded[: len(values)] = values
    data = gpu.types.Buffer("FLOAT", padded.size, padded.ravel())
    return gpu.types.GPUTexture((_TEXTURE_WIDTH, height), format=texture_format, data=data)


def _harmonics(mesh: bpy.types.Mesh, count: int) -> gpu.types.GPUTexture:
    table = np.zeros((len(mesh.vertices), count, 4), np.float32)
    for number in range(count):
        table[:, number, :3] = attributes.read(mesh, attributes.sh(number))
    return _texture(table.reshape(-1, 4), "RGBA16F")


@cache
def _splat_program() -> tuple[gpu.types.GPUShader, gpu.types.GPUBatch]:
    interface = gpu.types.GPUStageInterfaceInfo("aegis_splat")
    interface.smooth("VEC2", "spot")
    interface.flat("VEC4", "colour")
    info = gpu.types.GPUShaderCreateInfo()
    info.define("TEXTURE_WIDTH", str(_TEXTURE_WIDTH))
    for kind, name in (("MAT4", "to_clip"), ("VEC4", "eye"), ("VEC2", "half_size"), ("INT", "sh_count")):
        info.push_constant(kind, name)
    info.fragment_out(0, "VEC4", "blended")
    info.fragment_out(1, "VEC4", "nearness")
    return _program(info, interface, ("splats", "harmonics", "order"), _SPLAT_VERTEX, _SPLAT_FRAGMENT)


@cache
def _layer_program() -> tuple[gpu.types.GPUShader, gpu.types.GPUBatch]:
    interface = gpu.types.GPUStageInterfaceInfo("aegis_layer")
    interface.smooth("VEC2", "place")
    info = gpu.types.GPUShaderCreateInfo()
    info.push_constant("FLOAT", "opacity")
    info.push_constant("BOOL", "encoded")
    info.fragment_out(0, "VEC4", "shown")
    if hasattr(info, "depth_write"):
        info.depth_write("ANY")
    return _program(info, interface, ("colours", "depths"), _LAYER_VERTEX, _LAYER_FRAGMENT)


def _program(
    info: gpu.types.GPUShaderCreateInfo,
    interface: gpu.types.GPUStageInterfaceInfo,
    samplers: tuple[str, ...],
    vertex: str,
    fragment: str,
) -> tuple[gpu.types.GPUShader, gpu.types.GPUBatch]:
    for slot, name in enumerate(samplers):
        info.sampler(slot, "FLOAT_2D", name)
    info.vertex_in(0, "VEC2", "corner")
    info.vertex_out(interface)
    info.vertex_source(vertex)
    info.fragment_source(fragment)
    shader = gpu.shader.create_from_info(info)
    return shader, batch_for_shader(shader, "TRI_STRIP", {"corner": [(-1, -1), (1, -1), (-1, 1), (1, 1)]})
