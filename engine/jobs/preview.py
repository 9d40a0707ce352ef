"""Training images as augmentation will show them, for the Data screen."""

from pathlib import Path

import numpy as np
import torch

from imgtui.engine.arrays import Array
from imgtui.engine.dataset.manifest import Manifest
from imgtui.engine.learn.augment import augment, random_draws
from imgtui.engine.learn.invariance import allowed_by_pixels
from imgtui.engine.recipes.recipe import Augmentation, Recipe


def allowed_augmentation(root: Path, sample: Manifest, recipe: Recipe) -> Augmentation:
    """With the flips that a run from scratch will allow. A backbone decides its own, once it has seen the images."""
    assert recipe.augmentation
    if recipe.is_pretrained or recipe.is_reference:
        return recipe.augmentation
    pixels = sample.pixels(root, recipe.shape)
    return allowed_by_pixels(recipe.augmentation, pixels, sample.labels, np.arange(len(sample)))


def augmented(pixels: Array, augmentation: Augmentation) -> Array:
    pictures = augment(torch.from_numpy(pixels), random_draws(len(pixels), torch.device("cpu")), augmentation)
    return np.asarray((pictures * 255).round().byte().permute(0, 2, 3, 1).numpy())
