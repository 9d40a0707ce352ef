"""What a candidate would cost on this device, from timing a few batches of it."""

import copy
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch

from imgtui.engine.learn.data import TrainData
from imgtui.engine.learn.devices import Device
from imgtui.engine.learn.examples import Examples
from imgtui.engine.learn.features import Embedder
from imgtui.engine.learn.inference import infer_batch, inference_batch_size
from imgtui.engine.learn.loader import Loader
from imgtui.engine.learn.networks import Classifier
from imgtui.engine.learn.trainer import Trainer
from imgtui.engine.progress import no_progress
from imgtui.engine.recipes.recipe import Recipe

# Of float32's time for a picture.
ROUGH_SHARE = 0.55
# Calibrating reads this many training images at most, and validation twice.
CALIBRATION_IMAGES = 1000
# To ask which augmentations keep the labels.
AUGMENTED_IMAGES = 960
SECONDS_OF_TIMING = 0.2


@dataclass(frozen=True)
class Cost:
    """In seconds."""

    before: float
    epoch: float
    after: float
    # For one picture, in float32.
    picture: float

    def total(self, epochs: int) -> float:
        return self.before + epochs * self.epoch + self.after


def estimate_cost(data: TrainData, recipe: Recipe, model: Classifier, device: Device) -> Cost:
    """Cached features cost nothing. The model is left as it was."""
    batch = _noise(recipe, inference_batch_size(recipe.shape, device))
    on_device = device.put(torch.from_numpy(batch))
    picture = _seconds(lambda: infer_batch(lambda pictures: [model(pictures)], on_device)[0].cpu()) / len(batch)
    embedder = Embedder(model, replace(recipe, tune="head"), data, device, no_progress)
    rough_picture = picture * (ROUGH_SHARE if embedder.rough_kind else 1)
    measured = len(data.val_rows) + len(data.measured_train_rows(recipe.tune))

    before = 0.0
    if recipe.is_pretrained:
        missing = embedder.share_not_cached()
        before = missing * (measured * picture + (len(data.manifest) - measured) * rough_picture)
        if recipe.augmentation:
            views = 2 * len(data.train_rows) if recipe.tune == "head" else 0
            before += (views + min(AUGMENTED_IMAGES, 4 * len(data.train_rows))) * rough_picture
    if recipe.tune == "head":
        return Cost(before, 0.0, 0.0, picture)
    epoch = len(data.train_rows) * _training_seconds(recipe, model, device) + measured * picture
    after = (min(CALIBRATION_IMAGES, len(data.train_rows)) + 3 * len(data.val_rows)) * picture
    return Cost(before, epoch, after, picture)


def _training_seconds(recipe: Recipe, model: Classifier, device: Device) -> float:
    """For one picture."""
    rows = np.arange(recipe.batch_size)
    examples = Examples(Loader(_noise(recipe, len(rows)), device), "pixels", np.zeros_like(rows), rows, rows[:0])
    trainer = Trainer(copy.deepcopy(model), replace(recipe, balance=False), examples, note=lambda text: None)

    def step() -> object:
        list(trainer.train_epoch(1))
        return trainer.model.linear.bias.cpu()  # That waits for a GPU.

    return _seconds(step) / len(rows)


def _seconds(work: Callable[[], object]) -> float:
    work()  # The first call chooses its kernels.
    began, calls = time.perf_counter(), 0
    while time.perf_counter() - began < SECONDS_OF_TIMING:
        work()
        calls += 1
    return (time.perf_counter() - began) / calls


def _noise(recipe: Recipe, images: int) -> np.ndarray:
    shape = recipe.shape
    return np.random.default_rng(0).integers(0, 256, (images, shape.height, shape.width, shape.channels), np.uint8)
