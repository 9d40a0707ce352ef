"""Training images as augmentation will show them, for a caller that must not import torch."""

import threading
from pathlib import Path

import numpy as np

from imgtui.engine.arrays import Array, stratified_sample
from imgtui.engine.dataset.dataset import Dataset
from imgtui.engine.dataset.manifest import TRAIN, Manifest
from imgtui.engine.helper import Helper
from imgtui.engine.recipes.recipe import Augmentation, Recipe

__all__ = ["Previewer"]


class Previewer:
    """A helper process does the augmenting. It is kept, since torch takes seconds to import."""

    def __init__(self) -> None:
        self._helper: Helper | None = None
        self._lock = threading.Lock()
        self._recipe: Recipe | None = None
        self._allowed = Augmentation()

    def augmented(self, dataset: Dataset, recipe: Recipe, images: Manifest) -> Array:
        """uint8 (images, height, width, channels)."""
        pixels = images.pixels(dataset.root, recipe.shape)[np.arange(len(images))]
        with self._lock:
            self._helper = self._helper or Helper()
            if recipe != self._recipe:
                training = dataset.manifest.only(TRAIN)
                sample = training.take(stratified_sample(training.labels, 1000))
                self._allowed = self._helper.call(allowed_augmentation, dataset.root, sample, recipe)
                self._recipe = recipe
            return self._helper.call(augmented, pixels, self._allowed)

    def close(self) -> None:
        if self._helper:
            self._helper.close()


def allowed_augmentation(root: Path, sample: Manifest, recipe: Recipe) -> Augmentation:
    from imgtui.engine.jobs import preview

    return preview.allowed_augmentation(root, sample, recipe)


def augmented(pixels: Array, augmentation: Augmentation) -> Array:
    from imgtui.engine.jobs import preview

    return preview.augmented(pixels, augmentation)
