"""What is learned from pixels before training. Callers hand in the training images alone."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from imgtui.engine.arrays import Array
from imgtui.engine.dataset.problems import Problem
from imgtui.engine.images.decode import Shape
from imgtui.engine.images.metadata import DEPTHS


@dataclass(frozen=True)
class Statistics:
    """The typical picture's shape, and the mean and std of each channel on a scale of 0..1."""

    shape: Shape
    mean: list[float]
    std: list[float]

    def to_json(self) -> dict[str, Any]:
        return {"shape": self.shape.to_json(), "mean": self.mean, "std": self.std}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Statistics":
        return cls(Shape.from_json(stored["shape"]), stored["mean"], stored["std"])


def statistics_of(training: Array) -> Statistics:
    """`training` has the METADATA of the training images."""
    mean, variance = training["mean"].astype(np.float64), training["variance"].astype(np.float64)
    ranges = {}
    for code, depth in enumerate(DEPTHS):
        deep = training["depth"] == code
        if depth and deep.any():
            black = float(np.quantile(training["range"][deep, 0], 0.01, method="lower"))
            white = float(np.quantile(training["range"][deep, 1], 0.99, method="higher"))
            if white <= black:
                white = black + 1
            ranges[depth] = [black, white]
            mean[deep] = ((mean[deep] - black) / (white - black)).clip(0, 1)
            variance[deep] = (variance[deep] / (white - black) ** 2).clip(0, 0.25)
    channels = 3 if training["facts"]["colour"].any() else 1
    width, height = (np.quantile(training["facts"][side], 0.5, method="lower") for side in ("width", "height"))
    std = np.sqrt(variance.mean(axis=0) + mean.var(axis=0))
    shape = Shape(int(width), int(height), channels, ranges)
    return Statistics(shape, mean.mean(axis=0)[:channels].tolist(), std[:channels].tolist())


def darkness_problems(statistics: Statistics) -> list[Problem]:
    if statistics.shape.channels == 1 or max(statistics.mean) + 3 * max(statistics.std) > 0.07:
        return []
    message = (
        "The pictures are almost black. If they hold 10 or 12 bits in 16, save them as opaque "
        "PNG or TIFF, in which every bit is read."
    )
    return [Problem("dark", message)]
