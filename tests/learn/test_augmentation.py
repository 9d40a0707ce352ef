"""Random changes to a batch of pictures."""

import pytest
import torch
from torchvision.transforms.v2 import functional

from imgtui.engine.learn.augment import ACROSS, DRAWS, FLIP, TURN, augment, random_draws
from imgtui.engine.learn.networks import to_float
from imgtui.engine.recipes.recipe import Augmentation


@pytest.mark.parametrize(
    "augmentation",
    [Augmentation(flip=True, rotate=10, shift=0.1), Augmentation(flip=True, pixel_shift=2), Augmentation(colour=True)],
    ids=["warp", "nudge", "colour"],
)
def test_each_image_has_its_own_draw_and_a_neutral_draw_changes_nothing(augmentation):
    torch.manual_seed(0)
    pixels = torch.randint(0, 256, (1, 12, 20, 3), dtype=torch.uint8)
    sixteen_times = pixels.expand(16, -1, -1, -1)
    augmented = augment(sixteen_times, random_draws(16, "cpu"), augmentation)
    assert len(augmented.unique(dim=0)) > 10
    neutral = augment(pixels, torch.zeros(1, DRAWS), augmentation)
    assert torch.allclose(neutral, to_float(pixels), atol=1e-4)


def test_warping_matches_torchvision():
    pixels = torch.randint(0, 256, (1, 20, 30, 1), dtype=torch.uint8)
    augmentation = Augmentation(flip=True, rotate=10, shift=0.1)
    plain = to_float(pixels)
    expected = {
        FLIP: plain.flip(3),
        TURN: functional.rotate(plain, -10, functional.InterpolationMode.BILINEAR),
        ACROSS: functional.affine(plain, angle=0, translate=[3, 0], scale=1, shear=[0, 0]),
    }
    for column, picture in expected.items():
        draws = torch.zeros(1, DRAWS)
        draws[0, column] = -1
        assert torch.allclose(augment(pixels, draws, augmentation), picture, atol=1e-3), column
