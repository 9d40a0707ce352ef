"""A model's answers on one set of images, and all that follows from them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from imgtui.engine.data.images import Array, Images
from imgtui.engine.scoring.answers import Answer
from imgtui.engine.scoring.score import Score

CALIBRATION_BINS = 15


@dataclass(frozen=True)
class Result:
    root: Path
    images: Images
    called: Array
    confidence: Array
    # None until the model has been calibrated, which happens when training ends.
    unsure: Array | None = None

    @cached_property
    def score(self) -> Score:
        return Score(self.images.classes, self.images.labels, self.called, self.images.groups)

    @cached_property
    def answered(self) -> Score | None:
        """The score on the images that the model is not unsure of."""
        if self.unsure is None or self.unsure.all():
            return None
        sure = ~self.unsure
        return Score(self.images.classes, self.images.labels[sure], self.called[sure], self.images.groups[sure])

    @property
    def calibration_error(self) -> float:
        """The mean gap between confidence and accuracy, over bins of confidence."""
        bins = np.minimum(np.nan_to_num(self.confidence) * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
        gaps = np.bincount(bins, self.confidence - (self.called == self.images.labels))
        return float(np.abs(gaps).sum() / len(bins))

    def mistakes(self) -> list[Answer]:
        return self._surest_first(self.called != self.images.labels)

    def cell(self, truth: int, called: int, most: int | None = None) -> list[Answer]:
        return self._surest_first((self.images.labels == truth) & (self.called == called), most)

    def _surest_first(self, chosen: Array, most: int | None = None) -> list[Answer]:
        rows = np.flatnonzero(chosen)
        rows = rows[np.argsort(-self.confidence[rows], kind="stable")][:most]
        images, names = self.images, self.images.classes
        columns = (images.labels, self.called, self.confidence, images.prints["file"])
        return [
            Answer(images.paths[row], names[truth], names[called], confidence, content)
            for row, truth, called, confidence, content in zip(
                rows.tolist(), *(column[rows].tolist() for column in columns), strict=True
            )
        ]

    def columns(self) -> dict[str, Any]:
        answers = {"called": self.called, "confidence": self.confidence, "unsure": self.unsure}
        return {name: column for name, column in answers.items() if column is not None}

    def to_json(self, *, mistakes: bool) -> dict[str, Any]:
        document = self.score.to_json()
        if self.unsure is not None:
            document["calibration_error"] = self.calibration_error
            document["answered"] = self.answered and self.answered.headline.to_json()
        if mistakes:
            document["mistakes"] = [answer.to_json() for answer in self.mistakes()]
        return document
