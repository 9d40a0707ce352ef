"""A figure within seconds: a backbone reads the images in growing shares, and a head is fitted to each."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from imgtui.engine.arrays import Array, stratified_order
from imgtui.engine.images.row_cache import Rows
from imgtui.engine.learn.calibration import CalibratedModel, calibrate
from imgtui.engine.learn.data import TrainData
from imgtui.engine.learn.examples import Examples
from imgtui.engine.learn.features import Embedder
from imgtui.engine.learn.inference import inference_batch_size
from imgtui.engine.learn.loader import Loader
from imgtui.engine.learn.ridge import fit_head
from imgtui.engine.metrics.estimate import Estimate
from imgtui.engine.metrics.result import Predictions
from imgtui.engine.progress import Progress, Stage
from imgtui.engine.recipes.recipe import Recipe
from imgtui.engine.text import size_in_words

FIRST_SHARE = 32
# Each share is as large as all before it, until it is this part of the training images.
LARGEST_SHARE = 0.2
# Shares that are cached, or that a GPU reads, pass too quickly to be worth a figure each.
SECONDS_BETWEEN_ESTIMATES = 0.4
# An estimate's head chooses its settings on no more images than these, which keeps it cheap.
IMAGES_FOR_SETTINGS = 200


@dataclass(frozen=True)
class PartialModel:
    """A backbone whose head has learned from some of the training images, measured on all of validation."""

    recipe: Recipe
    model: CalibratedModel
    learned: int
    validation: Predictions


class EarlyFigure:
    def __init__(self, show: Callable[[Estimate], None]) -> None:
        self._show = show
        # The backbone that was last at work, and the training rows that it has read.
        self._read: tuple[Embedder, Array] | None = None

    def embed(self, embedder: Embedder) -> None:
        """It fills the cache with the features of the training and validation rows, and leaves the model as it is."""
        data = embedder.data
        train, val = (
            _in_reading_order(rows, data.labels, data.exact_rows) for rows in (data.train_rows, data.val_rows)
        )
        to_read = round(embedder.share_not_cached(np.concatenate([train, val])) * (len(train) + len(val)))
        to_read *= len(embedder.model.body.widths)  # Joined backbones read them one after another.
        reader = replace(embedder, progress=_one_bar(embedder, to_read))
        start, shown_at = 0, time.monotonic()
        for end in _ends_of_shares(data, inference_batch_size(embedder.recipe.shape, embedder.device)):
            reader.features(np.concatenate([train[start:end], val[start:end]]))
            self._read = embedder, train[:end]
            if end < len(train) and time.monotonic() - shown_at >= SECONDS_BETWEEN_ESTIMATES:
                self._show(_estimate(embedder, train[:end], val[:end]))
                shown_at = time.monotonic()
            start = end

    def model_so_far(self, all_data: TrainData, progress: Progress) -> PartialModel | None:
        """For a run that is stopped. It reads what is left of validation."""
        if not self._read:
            return None
        embedder, train = self._read
        model, recipe = embedder.model, embedder.recipe
        data, features = _only(replace(embedder, data=all_data, progress=progress), train, all_data.val_rows)
        fit_head(features, model.body.widths, data, embedder.device, balance=recipe.balance).load_into(model)
        examples = Examples(Loader(features, embedder.device), "features", data.labels, data.train_rows, data.val_rows)
        calibrated, validation = calibrate(model, examples, recipe.shape, progress)
        why = f"stopped once its head had learned from {len(train):,} of {len(all_data.train_rows):,} training images"
        recipe = replace(recipe, augmentation=None, why=why, parameters=model.parameter_count())
        return PartialModel(recipe, calibrated, len(train), validation)


def _in_reading_order(rows: Array, labels: Array, exact_rows: Array) -> Array:
    """One image of each class comes first, so that no head lacks a rare class.

    Those that are read in float32 come next. A few of them in each share would each cost a padded batch.
    """
    rows = rows[stratified_order(labels[rows])]
    rows = rows[np.argsort(~np.isin(rows, exact_rows), kind="stable")]
    _, first_of_each = np.unique(labels[rows], return_index=True)
    return np.concatenate([rows[first_of_each], np.delete(rows, first_of_each)])


def _ends_of_shares(data: TrainData, batch_size: int) -> Iterator[int]:
    """In whole batches. The first share has room for two images of each class."""
    largest = max(len(data.train_rows), len(data.val_rows))
    end, size = 0, max(FIRST_SHARE, 2 * data.class_count)
    while end < largest:
        end += math.ceil(size / batch_size) * batch_size
        yield end
        size = min(end, max(FIRST_SHARE, int(LARGEST_SHARE * largest)))


def _one_bar(embedder: Embedder, images: int) -> Progress:
    """For all the shares. Each is read in one or two passes, and each pass counts from 0."""
    stage = Stage(
        f"embedding ({size_in_words(4 * images * max(embedder.model.body.widths))} of cache)", states_cost=True
    )
    in_earlier_passes = 0

    def show(own_stage: str, done: int, total: int) -> None:
        nonlocal in_earlier_passes
        if not total:
            return embedder.progress(own_stage, 0, 0)
        embedder.progress(stage, min(in_earlier_passes + done, images), images)
        if done == total:
            in_earlier_passes += total

    return show


def _estimate(embedder: Embedder, train: Array, val: Array) -> Estimate:
    data, features = _only(embedder, train, val)
    widths, balance = embedder.model.body.widths, embedder.recipe.balance
    head = fit_head(features, widths, data, embedder.device, balance=balance, images_for_settings=IMAGES_FOR_SETTINGS)
    predicted = head.logits(features[data.val_rows]).argmax(dim=1).numpy()
    return Estimate(len(train), data.validation_score(predicted).headline)


def _only(embedder: Embedder, train: Array, val: Array) -> tuple[TrainData, Rows]:
    """These rows as data of their own, with their features."""
    return embedder.data.divided(train, val).only_its_rows(), embedder.features(np.concatenate([train, val]))
