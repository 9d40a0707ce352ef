"""What is learned from pixels before training. Callers hand in the training images alone."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from imgtui.engine.data.decode import Shape
from imgtui.engine.data.facts import DEPTHS
from imgtui.engine.data.images import Array
from imgtui.engine.data.problems import Problem


@dataclass(frozen=True)
class Statistics:
    """The typical picture's shape, and the mean and std of each channel on a scale of 0..1."""

    shape: Shape
    mean: list[float]
    std: list[float]

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Statistics":
        return cls(Shape(**stored["shape"]), stored["mean"], stored["std"])


def statistics_of(training: Array) -> Statistics:
    mean, variance = training["mean"].astype(np.float64), training["variance"].astype(np.float64)
    ranges = {}
    for code, depth in enumerate(DEPTHS):
        if depth and (deep := training["depth"] == code).any():
            black = float(np.quantile(training["range"][deep, 0], 0.01, method="lower"))
            white = float(np.quantile(training["range"][deep, 1], 0.99, method="higher"))
            white = white if white > black else black + 1
            ranges[depth] = [black, white]
            mean[deep] = ((mean[deep] - black) / (white - black)).clip(0, 1)
            variance[deep] = (variance[deep] / (white - black) ** 2).clip(0, 0.25)
    channels = 3 if training["colour"].any() else 1
    width, height = np.quantile(training["size"], 0.5, axis=0, method="lower").tolist()
    std = np.sqrt(variance.mean(axis=0) + mean.var(axis=0))
    shape = Shape(int(width), int(height), channels, ranges)
    return Statistics(shape, mean.mean(axis=0)[:channels].tolist(), std[:channels].tolist())


def darkness(statistics: Statistics) -> list[Problem]:
    if statistics.shape.channels == 1 or max(statistics.mean) + 3 * max(statistics.std) > 0.07:
        return []
    message = (
        "The pictures are all but black: used as they are. If they hold 10 or 12 bits in 16, save them as ordinary "
        "PNG or TIFF, in which every bit is read."
    )
    return [Problem("dark", message)]
