from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from aegis.avatar.gaussians import SH_C0
from aegis.render.camera import facing_camera
from aegis.render.raster import Raster, render_image
from synthetic import random_gaussians

CLOUD = random_gaussians(200)
SCENES = {
    "cloud": CLOUD,
    "opaque": replace(CLOUD, opacity_logits=CLOUD.opacity_logits + 6),
    "around the camera": replace(CLOUD, means=5 * CLOUD.means),
    "needles": replace(CLOUD, scales=CLOUD.scales * np.float32([5, 0.01, 0])),
}


@pytest.mark.parametrize("scene", SCENES)
def test_the_image_agrees_with_the_reference(camera, reference_render, scene):
    colours = np.random.default_rng(1).random((len(CLOUD), 4))
    image, transmittance = Raster(SCENES[scene], camera).blend(colours)
    expected_image, expected_transmittance = reference_render(SCENES[scene], colours, camera)
    assert transmittance.min() < 0.1
    assert_allclose(image, expected_image, atol=2e-4)
    assert_allclose(transmittance, expected_transmittance, atol=2e-4)


def test_the_matrix_is_the_references_jacobian_at_the_wanted_pixels(camera, reference_render):
    wanted = np.random.default_rng(0).random((camera.height, camera.width)) < 0.5
    wanted[:16] = False
    weights, transmittance = Raster(CLOUD, camera).matrix(wanted)
    expected, expected_transmittance = (part.numpy() for part in reference_render(CLOUD, np.eye(len(CLOUD)), camera))
    assert_allclose(weights.toarray().reshape(expected.shape), expected * wanted[..., None], atol=1e-5)
    assert_allclose(transmittance[wanted], expected_transmittance[wanted], atol=1e-5)


def test_one_gaussian_gives_its_formula_with_right_and_up_as_seen():
    camera = facing_camera(np.zeros(3), np.eye(3), distance=2, field_of_view=np.pi / 2, size=40)  # 10 px a unit
    dot = replace(
        random_gaussians(1),
        means=np.float32([[0.05, 0.15, 0]]),
        quats=np.float32([[1, 0, 0, 0]]),
        scales=np.float32([[0.3, 0.1, 0]]),
        opacity_logits=np.float32([0]),
    )
    rows, columns = np.mgrid[:40, :40]
    alpha = 0.5 * np.exp(-0.5 * ((columns - 20) ** 2 / 9.3 + (rows - 18) ** 2 / 1.3))
    assert_allclose(Raster(dot, camera).blend(np.ones((1, 1)))[0][..., 0], alpha * (alpha >= 1 / 255), atol=1e-6)


def test_an_empty_view_is_background(camera):
    hidden = replace(CLOUD, opacity_logits=np.full(len(CLOUD), -np.inf, np.float32))
    assert_array_equal(render_image(hidden, camera), np.full((40, 48, 3), 255))
    assert_array_equal(render_image(hidden, camera, background=0.2), np.full((40, 48, 3), 51))


def test_variants_are_8_bit_renders_of_clamped_colours_on_white(camera, reference_render):
    variants = [CLOUD.with_dc(3 * CLOUD.dc), CLOUD.with_dc(-CLOUD.dc)]
    images = Raster(CLOUD, camera).pictures([variant.dc for variant in variants])
    for image, gaussians in zip(images, variants, strict=True):
        blended, transmittance = reference_render(gaussians, np.maximum(SH_C0 * gaussians.dc + 0.5, 0), camera)
        assert image.dtype == np.uint8
        assert_allclose(image, 255 * (blended + transmittance[..., None]).clamp(max=1), atol=0.52)


def test_unprojecting_undoes_projecting(camera):
    seen = CLOUD.means @ camera.world_to_camera[:3, :3].T + camera.world_to_camera[:3, 3]
    pixels = (seen @ camera.intrinsics.T)[:, :2] / seen[:, 2:]
    assert_allclose(camera.unproject(pixels, camera.depths(CLOUD.means)), CLOUD.means, atol=1e-9)
