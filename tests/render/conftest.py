import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from aegis.render.camera import Camera
from aegis.render.torch_reference import render_reference


@pytest.fixture
def camera():
    """Askew, off centre, with unequal sides and focal lengths, so that no swapped axis goes unseen."""
    world_to_camera = np.eye(4)
    world_to_camera[:3, :3] = Rotation.from_rotvec([0.3, -0.5, 0.2]).as_matrix()
    world_to_camera[:3, 3] = 0.1, -0.05, 2.5
    return Camera(world_to_camera, np.array([[60.0, 0, 26], [0, 70, 18], [0, 0, 1]]), width=48, height=40)


@pytest.fixture
def reference_render():
    def render(gaussians, colours, camera):
        arrays = (gaussians.means, gaussians.quats, gaussians.scales, gaussians.opacities, colours)
        return render_reference(*(torch.as_tensor(array).double() for array in arrays), camera)

    return render
