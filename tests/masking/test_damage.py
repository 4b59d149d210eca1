"""Of two changes of the same size, the one that a person takes for damage must cost more."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from aegis.core.settings import MaskSettings
from aegis.masking.face import mesh
from aegis.masking.face.model import face_model
from aegis.masking.face.palette import RGB_TO_LUMINANCE_AND_CHROMA, Palette
from aegis.masking.face.parts import FaceParts
from aegis.masking.face.picture import SIZE
from aegis.masking.perceptual.visibility_loss import _SIZE, _blur_matrices, _ViewLoss

SKIN, BROW = np.array([0.85, 0.62, 0.5]), np.array([0.2, 0.19, 0.2])
# The eyes are one unit apart, which is 45 px.
X, Y = np.meshgrid((np.arange(_SIZE) - (_SIZE - 1) / 2) / 45, (80 - np.arange(_SIZE)) / 45)
SHAPE = face_model().mean_shape
RIGHT_EYE, LEFT_EYE = (outline.mean(axis=0) for outline in mesh.outlines(SHAPE, mesh.EYE))
PLACES = (RIGHT_EYE + LEFT_EYE) / 2 + np.linalg.norm(LEFT_EYE - RIGHT_EYE) * np.stack([X, -Y], axis=-1)
PARTS = FaceParts.of(np.full((SIZE, SIZE, 3), SKIN, np.float32), SHAPE).at(PLACES)
BROWS = (np.abs(np.abs(X) - 0.5) < 0.3) & (np.abs(Y - 0.3) < 0.06)
FACE = np.where(BROWS, BROW[:, None, None], SKIN[:, None, None])
COLOURS = np.tensordot(RGB_TO_LUMINANCE_AND_CHROMA, FACE, 1)
CHEEKS, EYES, NOSTRILS, LIPS = (0.85, -0.6), (0.5, 0), (0.2, -0.7), (0.25, -1.1)


def tensor(array):
    return torch.tensor(array, dtype=torch.float32)


PALETTE = Palette(tensor(COLOURS), PARTS.skin, 1 + 0 * X, tensor)


def spots(place, width=0.12):
    return np.exp(-0.5 * (np.hypot(np.abs(X) - place[0], Y - place[1]) / width) ** 2)


def loss_on(face, preset="subtle"):
    inputs = SimpleNamespace(tensor=tensor, settings=MaskSettings(preset=preset))
    return _ViewLoss(inputs, _blur_matrices(inputs), tensor(face), PARTS, 1 + 0 * X, np.array([0, 0, 448, 448]), True)


def damage(pattern, tint=(0, 0), faintness=0, preset="subtle"):
    """Of a shadow in the palette's colours plus a tint, for each unit of squared error."""
    darker = tensor(-0.05 * pattern)
    chroma = PALETTE.chroma_change(tensor(COLOURS[0]) + darker) + darker * tensor(tint)[:, None, None]
    change = torch.tensordot(tensor(np.linalg.inv(RGB_TO_LUMINANCE_AND_CHROMA)), torch.cat([darker[None], chroma]), 1)
    seen = loss_on(FACE, preset)(tensor(FACE) + change, faintness)
    return float((seen.tints + seen.damage) / seen.squared_error)


def test_a_lightened_brow_takes_the_colour_of_the_skin_around_it():
    skin = RGB_TO_LUMINANCE_AND_CHROMA @ SKIN
    chroma = COLOURS[1:] + PALETTE.chroma_change(tensor(skin[0] + 0 * X)).numpy()
    np.testing.assert_allclose(chroma[:, BROWS].mean(axis=1), skin[1:], atol=0.02)


@pytest.mark.parametrize("bruise", [(1, 0), (-1, 0), (0, 1), (0, -1)])
def test_a_tint_costs_more_than_a_shadow(bruise):
    assert damage(spots(CHEEKS, 0.2), bruise) > 5 * damage(spots(CHEEKS, 0.2))


@pytest.mark.parametrize("part", [EYES, NOSTRILS, LIPS])
def test_eyes_nostrils_and_lips_cost_more_than_cheeks(part):
    assert damage(spots(part, 0.2)) > 1.5 * damage(spots(CHEEKS, 0.2))


def test_a_scar_costs_more_than_a_shadow():
    assert damage(spots(CHEEKS, 0.2) * (np.abs(Y + 0.6) < 0.03)) > 5 * damage(spots(CHEEKS, 0.2))


def test_a_new_line_costs_more_than_a_fainter_brow():
    assert damage(np.roll(BROWS, -25, axis=0)) > 2 * damage(-1.0 * BROWS)


def test_a_fainter_brow_costs_more_where_a_stand_in_does_the_work():
    assert damage(-1.0 * BROWS, preset="balanced") > 1.5 * damage(-1.0 * BROWS)


def test_a_shadow_on_one_side_costs_more_than_on_both():
    assert damage(spots(CHEEKS, 0.2) * (X > 0)) > 1.5 * damage(spots(CHEEKS, 0.2))


@pytest.mark.parametrize("brightness", [1, 0.3], ids=["light skin", "dark skin"])
def test_a_blurred_nose_makes_a_face_faint_whatever_its_skin(brightness):
    clear, blurred = (
        brightness * FACE * (1 - depth * spots(NOSTRILS, width)) for depth, width in [(0.9, 0.06), (0.2, 0.15)]
    )
    assert loss_on(clear).faintness() == 0
    assert loss_on(blurred).faintness() > 3


@pytest.mark.parametrize("part", [CHEEKS, NOSTRILS])
def test_a_shadow_costs_more_on_a_faint_face(part):
    assert damage(spots(part, 0.2), faintness=5) > 2 * damage(spots(part, 0.2))
