"""glTF with KHR_gaussian_splatting as JSON, which is written with its buffer inside."""

from aegis.formats.gltf.glb import gltf_format

FORMAT = gltf_format(".gltf")
