import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial import KDTree

from aegis.avatar.flame import VERTEX_COUNT
from aegis.avatar.regions import flame_region, landmark_regions
from aegis.core.error_codes import Code
from aegis.core.settings import REGION_NAMES
from aegis.formats.avatar_file import FlameFiles
from aegis.formats.flame.pickles import read_flame_masks
from aegis.formats.registry import open_avatar
from aegis.recognition.catalogue.store import ModelStore
from aegis.recognition.detection.detectors import load_detector
from aegis.render.raster import Raster
from aegis.views.head_search import find_head
from egg_head import egg_head
from refusals import refused_input
from synthetic import CHIN, HEAD_CENTRE, LEFT_EYE, MOUTH, NOSE, RIGHT_EYE

LANDMARKS = np.array([RIGHT_EYE, LEFT_EYE, NOSE, *np.add(MOUTH, [(-0.025, 0, -0.01), (0.025, 0, -0.01)])])


def test_a_triangle_is_in_the_eyes_when_one_eye_has_all_its_vertices():
    masks = {"left_eye_region": [0, 1], "left_eyeball": [2], "right_eye_region": [3, 4], "right_eyeball": [5]}
    corners = np.array([[0, 1, 2], [5, 4, 3], [0, 1, 3], [0, 1, 9]])
    assert flame_region("eyes", masks, corners).tolist() == [True, True, False, False]
    with refused_input(Code.MISSING_PART, match="'nose'"):
        flame_region("nose", masks, corners)


@pytest.mark.parametrize(
    ("point", "expected"),
    [
        (LEFT_EYE, {"face", "eyes", "left_eyeball"}),
        (np.add(RIGHT_EYE, (0, 0.02, 0)), {"face", "eyes", "eye_region", "right_eye_region"}),
        (NOSE, {"face", "nose"}),
        (MOUTH, {"face", "lips"}),
        (CHIN, {"face"}),
        ((0, 0.06, 0.07), {"face", "forehead"}),
        ((0.078, -0.01, -0.015), {"left_ear"}),
        ((-0.078, -0.01, -0.015), {"right_ear"}),
        (LEFT_EYE * (1, 1, -1), {"scalp"}),
        ((0, -0.15, 0), {"neck"}),
        ((0, -0.22, 0), {"neck", "boundary"}),
    ],
)
def test_places_on_a_head_fall_in_their_regions(point, expected):
    assert {name for name in REGION_NAMES if landmark_regions([name], np.array([point]), LANDMARKS)[0]} == expected


def test_regions_unite_and_depend_on_neither_units_nor_the_mouths_depth():
    points = egg_head(2000).means - HEAD_CENTRE
    nose, lips = (landmark_regions([name], points, LANDMARKS) for name in ("nose", "lips"))
    open_mouth = LANDMARKS - np.outer([0, 0, 0, 1, 1], (0, 0, 0.06))
    assert_array_equal(landmark_regions(["nose", "lips"], 100 * points + 7, 100 * open_mouth + 7), nose | lips)
    with refused_input(Code.UNKNOWN_NAME, match="'chin'"):
        landmark_regions(["chin"], points, LANDMARKS)


@pytest.mark.parametrize("name", ["james", "ink"])
def test_estimated_regions_cover_what_flames_masks_cover(shared, name):
    avatar = open_avatar(shared / "avatars" / f"{name}.zip").read(FlameFiles())
    gaussians, vertices = avatar.gaussians, avatar.rigging.rig.vertices
    head = find_head(gaussians, load_detector(ModelStore(shared / "models"), "yunet"))
    masks = read_flame_masks(shared / "flame" / "standin_masks.pkl")
    masks["eyes"] = np.concatenate([masks[part] for part in ("eye_region", "left_eyeball", "right_eyeball")])
    # LAM's mesh starts with FLAME's vertices. Many of its Gaussians are hidden, so each counts as much as it shows.
    flame_vertex = KDTree(vertices[:VERTEX_COUNT]).query(vertices)[1]
    cameras = [head.camera(*angles, pixels=128) for angles in ((0, 0), (0.5, 0), (-0.5, 0), (0, 0.4), (0, -0.4))]
    shown = sum(Raster(gaussians, camera).matrix(np.ones((128, 128), bool))[0].sum(axis=0) for camera in cameras)
    for region in ("eyes", "forehead", "nose", "lips", "face", "neck"):
        true = np.isin(flame_vertex, masks[region])
        found = landmark_regions([region], gaussians.means @ head.axes, head.landmarks @ head.axes)
        assert shown[true & found].sum() / shown[true | found].sum() > 0.6, region
