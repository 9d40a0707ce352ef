"""Cross-validation's training and calibration. Nothing here is chosen by the images that a model is scored on."""

import time
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from imgtui.engine.arrays import Array, stratified_sample
from imgtui.engine.learn.calibration import MAX_IMAGES_FOR_FITTING, Calibrator, fit_calibrator
from imgtui.engine.learn.checkpoint import Checkpoint, Position
from imgtui.engine.learn.data import TrainData
from imgtui.engine.learn.devices import Device
from imgtui.engine.learn.examples import Examples, load_examples
from imgtui.engine.learn.fit import finish_epoch
from imgtui.engine.learn.networks import Classifier, to_float
from imgtui.engine.learn.observer import Observer
from imgtui.engine.learn.trainer import Trainer
from imgtui.engine.metrics.result import Predictions
from imgtui.engine.progress import Progress
from imgtui.engine.recipes.recipe import Recipe

SECONDS_BETWEEN_CHECKPOINTS = 10
PIXELS_FOR_STATISTICS = 2**22


def with_own_statistics(data: TrainData, recipe: Recipe, progress: Progress) -> TrainData:
    """The dataset's mean and std come from all its training images, and so from a fold's held-out ones too."""
    if recipe.is_pretrained:
        return data
    rows = data.sample_of_train(max(1, PIXELS_FOR_STATISTICS // (recipe.shape.width * recipe.shape.height)))
    std, mean = torch.std_mean(to_float(torch.from_numpy(data.pixels(recipe.shape, progress)[rows])), dim=(0, 2, 3))
    return replace(data, statistics=replace(data.statistics, mean=mean.tolist(), std=std.tolist()))


def train_to_the_end(
    data: TrainData, recipe: Recipe, model: Classifier, device: Device, observer: Observer
) -> Examples:
    """Every epoch is trained and the last is kept, so no image is needed to choose one."""
    examples = load_examples(data, recipe, model, device, observer.progress_or_stop)
    trainer, position = Trainer(model, recipe, examples, observer.note), Position()
    if checkpoint := observer.load_checkpoint():
        position = checkpoint.position
        trainer.restore(checkpoint.state)
    saved_at = time.monotonic()
    while position.epochs_done < recipe.epochs:
        finish_epoch(trainer, position, observer, "training")
        position = Position(epochs_done=position.epochs_done + 1)
        if time.monotonic() - saved_at > SECONDS_BETWEEN_CHECKPOINTS:
            observer.save_checkpoint(Checkpoint(position, trainer.state()))
            saved_at = time.monotonic()
    model.load_own_state(trainer.weights_to_keep())
    model.eval()
    return examples


def calibrate_on_folds(
    logits: Tensor, distances: Tensor, labels: Array, fold_of: Array, references: Tensor
) -> tuple[Calibrator, Predictions]:
    """The final model's calibrator, from all the folds, and each fold's predictions, calibrated on the others."""

    def fitted_on(rows: Array) -> Calibrator:
        rows = rows[stratified_sample(labels[rows], MAX_IMAGES_FOR_FITTING)]
        return fit_calibrator(logits[rows], distances[rows], labels[rows], references)

    probabilities, unsure = torch.empty_like(logits), torch.empty(len(labels), dtype=torch.bool)
    for fold in np.unique(fold_of):
        own = torch.from_numpy(fold_of == fold)
        calibrator = fitted_on(np.flatnonzero(fold_of != fold))
        probabilities[own], unsure[own] = calibrator.answers(logits[own], distances[own])
    confidence, predicted = probabilities.max(dim=1)
    predictions = Predictions(predicted.int().numpy(), confidence.numpy(), unsure.numpy(), probabilities.numpy())
    return fitted_on(np.arange(len(labels))), predictions
