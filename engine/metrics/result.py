"""A model's predictions on one set of images, and all that follows from them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from imgtui.engine.arrays import Array
from imgtui.engine.dataset.manifest import Manifest
from imgtui.engine.metrics.answers import Answer
from imgtui.engine.metrics.score import Score

CALIBRATION_BINS = 15


@dataclass(frozen=True)
class Predictions:
    """One entry for each image of a manifest."""

    # int32 labels, and the float32 probability of each.
    predicted: Array
    confidence: Array
    # None until the model has been calibrated, which happens when training ends.
    unsure: Array | None = None

    def take(self, rows: Array) -> "Predictions":
        unsure = None if self.unsure is None else self.unsure[rows]
        return Predictions(self.predicted[rows], self.confidence[rows], unsure)

    def to_columns(self) -> dict[str, Any]:
        columns = {"called": self.predicted, "confidence": self.confidence}
        if self.unsure is not None:
            columns["unsure"] = self.unsure
        return columns

    @classmethod
    def from_columns(cls, stored: Mapping[str, Any]) -> "Predictions":
        return cls(predicted=stored["called"], confidence=stored["confidence"], unsure=stored.get("unsure"))


@dataclass(frozen=True)
class Result:
    root: Path
    manifest: Manifest
    predictions: Predictions
    # The images that count in the score, but whose answers must not be shown.
    hidden: Array | None = None

    @property
    def is_calibrated(self) -> bool:
        return self.predictions.unsure is not None

    @cached_property
    def score(self) -> Score:
        manifest = self.manifest
        return Score(manifest.classes, manifest.labels, self.predictions.predicted, manifest.groups)

    @cached_property
    def answered(self) -> Score | None:
        """The score on the images that the model is not unsure of."""
        manifest, unsure = self.manifest, self.predictions.unsure
        if unsure is None or unsure.all():
            return None
        sure = ~unsure
        return Score(manifest.classes, manifest.labels[sure], self.predictions.predicted[sure], manifest.groups[sure])

    @property
    def calibration_error(self) -> float:
        """The mean gap between confidence and accuracy, over bins of confidence."""
        confidence = self.predictions.confidence
        correct = self.predictions.predicted == self.manifest.labels
        bins = np.minimum(np.nan_to_num(confidence) * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
        gaps = np.bincount(bins, confidence - correct)
        return float(np.abs(gaps).sum() / len(bins))

    def mistakes(self) -> list[Answer]:
        return self._surest_first(self.predictions.predicted != self.manifest.labels)

    def cell(self, target: int, predicted: int, most: int | None = None) -> list[Answer]:
        """The images in one cell of the confusion matrix."""
        return self._surest_first((self.manifest.labels == target) & (self.predictions.predicted == predicted), most)

    def to_json(self, *, mistakes: bool) -> dict[str, Any]:
        document = self.score.to_json()
        if self.is_calibrated:
            document["calibration_error"] = self.calibration_error
            document["answered"] = self.answered.headline.to_json() if self.answered else None
        if mistakes:
            document["mistakes"] = [answer.to_json() for answer in self.mistakes()]
        return document

    def _surest_first(self, chosen: Array, most: int | None = None) -> list[Answer]:
        rows = np.flatnonzero(chosen if self.hidden is None else chosen & ~self.hidden)
        rows = rows[np.argsort(-self.predictions.confidence[rows], kind="stable")][:most]
        images, predictions = self.manifest.take(rows), self.predictions.take(rows)
        truths = [images.classes[label] for label in images.labels.tolist()]
        predicted = [images.classes[label] for label in predictions.predicted.tolist()]
        columns = (images.paths, truths, predicted, predictions.confidence.tolist(), images.file_hashes.tolist())
        return [Answer(*row) for row in zip(*columns, strict=True)]
