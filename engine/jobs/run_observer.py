"""The observer that keeps what `fit` makes in a run's folder."""

from imgtui.engine.errors import DamagedError
from imgtui.engine.jobs.active_run import RunLogger
from imgtui.engine.jobs.stored_model import save_weights
from imgtui.engine.learn import tensors
from imgtui.engine.learn.checkpoint import Checkpoint
from imgtui.engine.learn.data import TrainData
from imgtui.engine.learn.observer import Observer
from imgtui.engine.learn.tensors import Tensors
from imgtui.engine.metrics.epoch import Epoch
from imgtui.engine.metrics.result import Predictions
from imgtui.engine.recipes.recipe import Recipe
from imgtui.engine.runs.events import BestEpoch


class RunObserver(Observer):
    def __init__(self, logger: RunLogger, data: TrainData, recipe: Recipe, *, writes: bool, epochs_logged: int) -> None:
        """Of several ranks, all read the checkpoint and only the leader `writes`."""
        super().__init__()
        self._logger = logger
        self._run = logger.run
        self._data = data
        self._recipe = recipe
        self._writes = writes
        self._epochs_logged = epochs_logged

    def progress_or_stop(self, stage: str, done: int, total: int) -> None:
        self._logger.progress_or_stop(stage, done, total)

    def show_progress(self, stage: str, done: int, total: int) -> None:
        self._logger.show_progress(stage, done, total)

    def wants_stop(self) -> bool:
        return self._logger.wants_stop()

    def note(self, text: str) -> None:
        self._logger.note(text)

    def epoch_ended(self, epoch: Epoch) -> None:
        self._logger.log(epoch)

    def save_best(self, epoch: int, weights: Tensors, validation: Predictions) -> None:
        if self._writes:
            save_weights(self._run, self._recipe, weights, epoch=epoch)
            self._run.save_validation(validation)
            self._logger.log(BestEpoch(epoch, self._data.validation_score(validation.predicted).headline))

    def load_best(self) -> Tensors:
        _, weights = tensors.load(self._run.weights_file)
        return weights

    def save_checkpoint(self, checkpoint: Checkpoint) -> None:
        if self._writes:
            checkpoint.save(self._run.checkpoint_file)

    def load_checkpoint(self) -> Checkpoint | None:
        if not self._run.checkpoint_file.exists():
            return None
        try:
            checkpoint = Checkpoint.load(self._run.checkpoint_file)
            position = checkpoint.position
            if position.best_epoch is not None and not position.is_at_best_epoch:
                self.load_best()  # The checkpoint is of no use if the best weights are damaged.
        except DamagedError as error:
            self.note(f"{error.cause}, so training starts again from the first epoch.")
            return None
        if position.last_epoch and self._epochs_logged < position.epochs_done:
            self.epoch_ended(position.last_epoch)
        return checkpoint
