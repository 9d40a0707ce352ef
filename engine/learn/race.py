"""The default run's choice between a network from scratch and a frozen backbone: a short race, where it is in doubt."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from imgtui.engine.arrays import Array, stratified_sample
from imgtui.engine.errors import UnavailableError
from imgtui.engine.learn.choose import complete_recipe, draft, load_candidate
from imgtui.engine.learn.data import TrainData
from imgtui.engine.learn.devices import Device
from imgtui.engine.learn.early_figure import EarlyFigure
from imgtui.engine.learn.examples import load_examples
from imgtui.engine.learn.features import Embedder
from imgtui.engine.learn.models import prepare_model
from imgtui.engine.learn.networks import Classifier
from imgtui.engine.learn.ridge import fit_head
from imgtui.engine.learn.trainer import Trainer
from imgtui.engine.metrics.score import Score
from imgtui.engine.progress import Progress, Stage
from imgtui.engine.recipes.defaults import CPU_PHOTO_SIZE
from imgtui.engine.recipes.recipe import Recipe
from imgtui.engine.recipes.settings import Settings
from imgtui.engine.recipes.trials import Outcome, Trial

# A short trial from scratch that gets this far leaves a backbone little to gain. Backbones learned from colour photos,
# and have less to offer on small gray pictures.
SURE_IN_COLOUR, SURE_IN_GRAY = 0.95, 0.8
# The trial from scratch is a fifth of its full training, so the backbone must cut its errors by this share to win.
HANDICAP = 0.25
MIN_STEPS = 80
SAMPLE_TRAIN, SAMPLE_VAL = 1000, 400
# Enlarging small pictures further gains a few points, and doubles the time.
FEW_ENOUGH_TO_ENLARGE = 5000

# On photos, scratch is tried only where the backbone mixes up two classes.
RIVAL_IMAGES, RIVAL_STEPS = 1000, 250
# With more classes some pair is always hard, and a few hundred steps from scratch would settle nothing.
MAX_CLASSES_FOR_A_RIVAL = 12
RIVAL_MARGIN = 0.05
TRYING_SCRATCH = Stage("trying a network from scratch", counts_images=False)


@dataclass(frozen=True)
class Choice:
    """The model to train first, ready for its first step."""

    settings: Settings
    recipe: Recipe
    model: Classifier
    losers: tuple[Trial, ...] = ()
    # Whether no other candidate is worth time that the user has not offered.
    is_sure: bool = False


def choose_model(
    data: TrainData,
    settings: Settings,
    device: Device,
    progress: Progress,
    note: Callable[[str], None],
    early: EarlyFigure,
) -> Choice:
    race = _Race(data, settings, device, progress, early)
    if settings.model or settings.tune or settings.pooling:
        return race.choice(settings)
    if draft(data, settings, device).is_pretrained:
        return race.on_photos()
    if settings.size or settings.lr:  # They were chosen for the network that the form showed.
        return race.choice(settings)
    return race.on_small_pictures(note)


@dataclass(frozen=True)
class _Race:
    data: TrainData
    settings: Settings
    device: Device
    progress: Progress
    early: EarlyFigure

    @property
    def _scratch(self) -> Settings:
        return replace(self.settings, model="scratch")

    def choice(self, settings: Settings, why: str = "", losers: tuple[Trial, ...] = ()) -> Choice:
        recipe, model = load_candidate(self.data, settings, self.device, self.progress)
        return self._completed(settings, recipe, model, why, losers)

    def _completed(
        self, settings: Settings, recipe: Recipe, model: Classifier, why: str, losers: tuple[Trial, ...]
    ) -> Choice:
        if recipe.is_pretrained:
            self.early.embed(Embedder(model, recipe, self.data, self.device, self.progress))
        recipe = complete_recipe(self.data, recipe, model, self.device, self.progress)
        return Choice(named(settings, recipe), replace(recipe, why=why or recipe.why), model, losers)

    def on_small_pictures(self, note: Callable[[str], None]) -> Choice:
        data = self.data
        sample = replace(data, val_rows=data.val_rows[stratified_sample(data.labels[data.val_rows], SAMPLE_VAL)])
        usual = draft(data, replace(self._scratch, epochs=None), self.device)
        steps = len(data.train_rows) / usual.batch_size
        scratch = self._short_trial(sample, max(math.ceil(usual.epochs / 5), min(math.ceil(MIN_STEPS / steps), 20)))
        figure = f"{scratch.balanced_accuracy:.0%}"
        if scratch.balanced_accuracy >= (SURE_IN_GRAY if data.statistics.shape.channels == 1 else SURE_IN_COLOUR):
            return replace(self.choice(self._scratch, f"a short trial from scratch scored {figure}"), is_sure=True)

        began = time.monotonic()
        size = CPU_PHOTO_SIZE if len(data.train_rows) <= FEW_ENOUGH_TO_ENLARGE or self.device.is_cuda else None
        frozen = replace(self.settings, model="dinov2", size=size)
        try:
            recipe, model = load_candidate(data, frozen, self.device, self.progress)
        except UnavailableError as error:
            note(f"Could not try dinov2, which may do better. {error}")
            return self.choice(self._scratch, "dinov2 is not on this machine")
        score = self._frozen_score(replace(sample, train_rows=data.sample_of_train(SAMPLE_TRAIN)), recipe, model)
        why = f"on a sample, dinov2 scored {score.balanced_accuracy:.0%} and a short trial from scratch {figure}"
        if 1 - score.balanced_accuracy > (1 - HANDICAP) * (1 - scratch.balanced_accuracy):
            return self.choice(self._scratch, why, (_dropped(named(frozen, recipe), score, began),))
        return self._completed(frozen, recipe, model, why, (scratch,))

    def on_photos(self) -> Choice:
        """A backbone can be blind to just what tells two classes apart, such as left from right."""
        data, began = self.data, time.monotonic()
        frozen = self.choice(self.settings)
        features = Embedder(frozen.model, frozen.recipe, data, self.device, self.progress).features()
        score = data.validation_score(frozen.model.predict_from_features(features[data.val_rows]))
        mixed_up = _mixed_up_classes(score)
        if not mixed_up or data.class_count > MAX_CLASSES_FOR_A_RIVAL:
            return frozen
        loser = _dropped(frozen.settings, score, began)
        sample = replace(data, train_rows=data.sample_of_train(RIVAL_IMAGES))
        scratch = self._short_trial(sample, min(30, math.ceil(RIVAL_STEPS * 32 / len(sample.train_rows))), 32)
        if scratch.balanced_accuracy <= score.balanced_accuracy + RIVAL_MARGIN:
            return replace(frozen, losers=(scratch,))
        figures = f"{scratch.balanced_accuracy:.0%} against {score.balanced_accuracy:.0%}"
        why = f"dinov2 mixes up {' and '.join(mixed_up)}, and a trial from scratch scored {figures} on validation"
        return self.choice(self._scratch, why, (loser,))

    def _short_trial(self, sample: TrainData, epochs: int, max_batch_size: int = 512) -> Trial:
        """From scratch and without augmentation, measured once at its end."""
        began, device, progress = time.monotonic(), self.device, self.progress
        recipe, model = load_candidate(self.data, replace(self._scratch, lr=None, batch_size=None), device, progress)
        recipe = replace(recipe, batch_size=min(max_batch_size, recipe.batch_size), epochs=epochs, augmentation=None)
        prepare_model(model, sample, recipe, device, progress)
        trainer = Trainer(model, recipe, load_examples(sample, recipe, model, device, progress), note=lambda text: None)
        for epoch in range(1, epochs + 1):
            for _ in trainer.train_epoch(epoch):
                progress(TRYING_SCRATCH, epoch - 1, epochs)
        score = sample.validation_score(trainer.measure(sample.val_rows).predictions.predicted)
        return _dropped(replace(self._scratch, epochs=epochs), score, began)

    def _frozen_score(self, sample: TrainData, recipe: Recipe, model: Classifier) -> Score:
        rows: Array = np.concatenate([sample.train_rows, sample.val_rows])
        divided = self.data.divided(sample.train_rows, sample.val_rows)
        embedder = Embedder(model, recipe, divided, self.device, self.progress)
        self.early.embed(embedder)
        features = embedder.features(rows)
        head = fit_head(features, model.body.widths, sample.only_its_rows(), self.device, balance=recipe.balance)
        logits = head.logits(features[np.arange(len(sample.train_rows), len(rows))])
        return sample.validation_score(logits.argmax(dim=1).numpy())


def named(settings: Settings, recipe: Recipe) -> Settings:
    """The settings, with the model spelled out that `auto` stood for."""
    if not recipe.is_pretrained:
        return replace(settings, model=recipe.model)
    # Another shape is rounded to whole patches, and its size would not give the same shape again.
    size = recipe.size if recipe.shape.width == recipe.shape.height else None
    return replace(settings, model=recipe.model, tune=recipe.tune, size=settings.size or size)


def _dropped(settings: Settings, score: Score, began: float) -> Trial:
    return Trial(settings, Outcome.DROPPED, time.monotonic() - began, score.accuracy, score.balanced_accuracy)


def _mixed_up_classes(score: Score) -> tuple[str, str] | None:
    """The two classes with the commonest confusion that takes a fifth of their images, if there is one."""
    cells = score.cells
    for one, other, wrong in score.confusions:
        mixed = wrong + cells.get((other, one), 0)
        right = cells.get((one, one), 0) + cells.get((other, other), 0)
        if mixed >= 3 and mixed >= 0.2 * (mixed + right):
            return score.classes[one], score.classes[other]
    return None
