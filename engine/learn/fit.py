"""From data and a recipe to a calibrated model: the epochs, keeping the best, stopping and resuming."""

import math
import time
from dataclasses import dataclass, replace

import numpy as np

from imgtui.engine.arrays import Array
from imgtui.engine.errors import ImgtuiError, Stopped
from imgtui.engine.images.decode import Shape
from imgtui.engine.learn.calibration import CalibratedModel, calibrate
from imgtui.engine.learn.checkpoint import Checkpoint, Position
from imgtui.engine.learn.data import TrainData
from imgtui.engine.learn.devices import Device
from imgtui.engine.learn.examples import Examples, load_examples
from imgtui.engine.learn.inference import infer
from imgtui.engine.learn.models import new_model
from imgtui.engine.learn.networks import Classifier
from imgtui.engine.learn.observer import Observer
from imgtui.engine.learn.trainer import Measurement, Trainer
from imgtui.engine.metrics.epoch import Epoch, selection_score
from imgtui.engine.metrics.result import Predictions
from imgtui.engine.metrics.score import Score
from imgtui.engine.progress import Stage
from imgtui.engine.recipes.recipe import Recipe

# No working model is this wrong: it is what e^-1000 for the true class would cost.
DIVERGED_LOSS = 1000
# A quicker epoch gets a checkpoint only if it is the best: writing one would take a tenth of its time.
SECONDS_BETWEEN_CHECKPOINTS = 1
TRAINING = Stage("training", is_training=True)


@dataclass(frozen=True)
class Fitted:
    # With the weights of the best epoch.
    model: CalibratedModel
    # Its predictions on the validation rows.
    validation: Predictions
    examples: Examples
    shape: Shape

    def probabilities(self) -> Array:
        """float32 (validation images, classes)"""
        examples = self.examples
        (probabilities,) = infer(
            lambda inputs: self.model(inputs, examples.kind)[:1],
            examples.loader,
            examples.val_rows,
            examples.inference_batch_size(self.shape),
        )
        return np.asarray(probabilities.numpy())


def fit(
    data: TrainData, recipe: Recipe, device: Device, observer: Observer | None = None, model: Classifier | None = None
) -> Fitted:
    """`recipe` comes from `choose_recipe`. A `model` that is given must be untrained, and is trained in place."""
    observer = observer or Observer()
    model = model or new_model(data, recipe, device, observer.progress_or_stop)
    examples = train_epochs(data, recipe, device, observer, model)
    model.load_own_state(observer.load_best())
    return Fitted(*calibrate(model, examples, recipe.shape, observer.progress_or_stop), examples, recipe.shape)


def train_epochs(data: TrainData, recipe: Recipe, device: Device, observer: Observer, model: Classifier) -> Examples:
    """The part of `fit` that every rank takes part in. Only the leader goes on to calibrate."""
    examples = load_examples(data, recipe, model, device, observer.progress_or_stop)
    _EpochLoop(data, recipe, observer, Trainer(model, recipe, examples, observer.note)).run()
    return examples


def finish_epoch(trainer: Trainer, position: Position, observer: Observer, stage: str) -> None:
    """The steps that are left of the epoch at `position`. If it is asked to stop, it writes a checkpoint first."""
    images = trainer.images_per_epoch
    for steps_done in trainer.train_epoch(position.epochs_done + 1, position.steps_done):
        position.steps_done = steps_done
        done = position.epochs_done * images + images * steps_done // trainer.steps_per_epoch
        observer.show_progress(stage, done, trainer.epochs * images)
        if trainer.group.any(observer.wants_stop()):
            observer.save_checkpoint(Checkpoint(position, trainer.state()))
            raise Stopped


class _EpochLoop:
    def __init__(self, data: TrainData, recipe: Recipe, observer: Observer, trainer: Trainer) -> None:
        self._data = data
        self._recipe = recipe
        self._observer = observer
        self._trainer = trainer
        self._measured_rows = data.measured_train_rows(recipe.tune)
        self._position = Position()
        self._saved_at = time.monotonic()

    def run(self) -> None:
        self._resume()
        recipe, position = self._recipe, self._position
        while position.epochs_done < recipe.epochs:
            if recipe.patience and position.epochs_done - (position.best_epoch or 0) >= recipe.patience:
                self._observer.note(f"Stopped early: {recipe.patience} epochs in a row brought no improvement.")
                break
            if position.last_epoch and not self._observer.wants_another_epoch(position.last_epoch):
                break
            self._run_epoch(position.epochs_done + 1)

    def _resume(self) -> None:
        checkpoint = self._observer.load_checkpoint()
        if not checkpoint:
            return
        self._position = checkpoint.position
        self._trainer.restore(checkpoint.state)
        # The checkpoint is written before the best weights, so a kill may have come between them.
        if self._position.is_at_best_epoch:
            self._save_best(self._measure_validation())
        self._refuse_divergence()

    def _run_epoch(self, number: int) -> None:
        began = time.perf_counter()
        trainer, position = self._trainer, self._position
        finish_epoch(trainer, position, self._observer, TRAINING)
        training, validation = trainer.measure(self._measured_rows), self._measure_validation()
        score = self._data.validation_score(validation.predictions.predicted)
        epoch = Epoch(
            epoch=number,
            train_loss=training.loss,
            train_accuracy=float((training.predictions.predicted == self._data.labels[self._measured_rows]).mean()),
            val_loss=validation.loss,
            val_accuracy=score.accuracy,
            val_balanced_accuracy=score.balanced_accuracy,
            seconds=time.perf_counter() - began,
        )
        position.epochs_done = number
        position.steps_done = 0
        position.last_epoch = epoch
        self._save(validation, score)
        self._observer.epoch_ended(replace(epoch, seconds=time.perf_counter() - began))
        self._refuse_divergence()

    def _measure_validation(self) -> Measurement:
        return self._trainer.measure(self._data.val_rows)

    def _save(self, validation: Measurement, accuracies: Score) -> None:
        """Write the checkpoint, and the weights too if they are the best so far."""
        position = self._position
        score = selection_score(accuracies.accuracy, accuracies.balanced_accuracy, validation.loss)
        if math.isfinite(validation.loss) and score > position.best_score:
            position.best_epoch = position.epochs_done
            position.best_score = score
        if position.is_at_best_epoch or time.monotonic() - self._saved_at >= SECONDS_BETWEEN_CHECKPOINTS:
            self._observer.save_checkpoint(Checkpoint(position, self._trainer.state()))
            self._saved_at = time.monotonic()
        if position.is_at_best_epoch:
            self._save_best(validation)

    def _save_best(self, validation: Measurement) -> None:
        self._observer.save_best(self._position.epochs_done, self._trainer.weights_to_keep(), validation.predictions)

    def _refuse_divergence(self) -> None:
        last, best = self._position.last_epoch, self._position.best_epoch
        if not last:
            return
        train_loss = math.nan if last.train_loss is None else last.train_loss
        if train_loss < DIVERGED_LOSS and last.val_loss is not None and math.isfinite(last.val_loss):
            return
        kept = "No epoch was usable." if best is None else f"Epoch {best}, the best, is kept."
        raise ImgtuiError(
            f"Training diverged in epoch {last.epoch} (loss {train_loss:.3g}). {kept} "
            f"Start a run with a lower --lr than {self._recipe.lr:g}."
        )
