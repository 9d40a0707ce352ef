"""The images that a model may learn from and be measured on. There is no way from here to a test image."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from imgtui.engine.arrays import Array, stratified_sample
from imgtui.engine.dataset.folds import assign_folds
from imgtui.engine.dataset.manifest import TEST, TRAIN, VAL, Manifest
from imgtui.engine.dataset.statistics import Statistics
from imgtui.engine.images.decode import Shape
from imgtui.engine.images.pixels import stream_pixels
from imgtui.engine.images.row_cache import Rows
from imgtui.engine.metrics.score import Score
from imgtui.engine.progress import Progress

# Each epoch's training figures are measured on as many images as validation has, within these limits.
FEWEST_MEASURED, MOST_MEASURED = 200, 1000
# Measuring is in float32, which doubles a backbone's work, and a head on a frozen one gets nearly all of them right.
MEASURED_IF_FROZEN, MEASURED_IF_TUNED = 48, 200


@dataclass(frozen=True)
class TrainData:
    root: Path
    manifest: Manifest
    statistics: Statistics
    # Positions in the manifest.
    train_rows: Array
    val_rows: Array
    # Of a fold: those of the run, so that the features which it has cached serve every fold.
    _exact_rows: Array | None = None
    _pixels: dict[tuple[int, int, int], Rows] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if (self.manifest.splits == TEST).any():
            raise ValueError("training must not be given test images")

    @classmethod
    def of(cls, root: Path, manifest: Manifest, statistics: Statistics) -> "TrainData":
        """The manifest's training and validation images."""
        used = manifest.only(TRAIN, VAL)
        return cls(root, used, statistics, np.flatnonzero(used.splits == TRAIN), np.flatnonzero(used.splits == VAL))

    @property
    def labels(self) -> Array:
        return self.manifest.labels

    @property
    def class_count(self) -> int:
        return len(self.manifest.classes)

    def train_counts(self) -> Array:
        return np.bincount(self.labels[self.train_rows], minlength=self.class_count)

    def pixels(self, shape: Shape, progress: Progress) -> Rows:
        key = (shape.width, shape.height, shape.channels)
        if key not in self._pixels:
            self._pixels[key] = self.manifest.pixels(self.root, shape, progress)
        return self._pixels[key]

    def stream_pixels(self, shape: Shape, rows: Array, batch_size: int, *, in_turns: bool) -> Iterator[Array]:
        paths = [self.manifest.paths[row] for row in rows]
        return stream_pixels(self.root, paths, self.manifest.file_hashes[rows], shape, batch_size, in_turns=in_turns)

    def only_its_rows(self) -> "TrainData":
        """Without the images that are in neither list. The training rows come first."""
        rows, train = np.concatenate([self.train_rows, self.val_rows]), len(self.train_rows)
        return TrainData(
            self.root, self.manifest.take(rows), self.statistics, np.arange(train), np.arange(train, len(rows))
        )

    def folds(self, count: int) -> list["TrainData"]:
        """A training-only image is held out by none. It is learned from in each fold but that of its family."""
        groups, scored = self.manifest.groups, np.flatnonzero(self.manifest.may_be_scored)
        fold_of = assign_folds(self.labels[scored], groups[scored], count)
        held_out = (scored[fold_of == fold] for fold in range(count))
        return [self.divided(np.flatnonzero(~np.isin(groups, groups[rows])), rows) for rows in held_out]

    def divided(self, train_rows: Array, val_rows: Array) -> "TrainData":
        """The same images, of which others are learned from and held out."""
        return replace(self, train_rows=train_rows, val_rows=val_rows, _exact_rows=self.exact_rows)

    @property
    def exact_rows(self) -> Array:
        """The images whose features are computed in float32, since the run's model is measured on them."""
        if self._exact_rows is not None:
            return self._exact_rows
        return np.union1d(self.measured_train_rows("head"), self.val_rows)

    def sample_of_train(self, most: int) -> Array:
        return np.asarray(self.train_rows[stratified_sample(self.labels[self.train_rows], most)])

    def measured_train_rows(self, tune: str | None) -> Array:
        """The training images that each epoch's training figures are measured on."""
        most = int(np.clip(len(self.val_rows), FEWEST_MEASURED, MOST_MEASURED))
        if tune:
            most = MEASURED_IF_FROZEN if tune == "head" else MEASURED_IF_TUNED
        rows = self.train_rows
        return np.asarray(rows[stratified_sample(self.labels[rows], most, self.manifest.file_hashes[rows])])

    def validation_score(self, predicted: Array) -> Score:
        rows = self.val_rows
        return Score(self.manifest.classes, self.labels[rows], predicted, self.manifest.groups[rows])
