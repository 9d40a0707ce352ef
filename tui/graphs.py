"""What each graph shows. The dashboard, the printed report and the page each draw these in their own way."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from imgtui.engine.api.datasets import Array
from imgtui.engine.api.figures import LearningCurve, Ranking, Rates
from imgtui.engine.api.runs import Result

# In percent. Points that are nearer than this cannot be told apart.
FINEST_STEP = 0.25
# A bin of fewer images says nothing of the confidence.
MIN_IMAGES_IN_A_BIN = 5

Point = tuple[float, float]


@dataclass(frozen=True)
class Line:
    name: str
    points: list[Point]
    # A guide is there to compare with, and is drawn faint and dotted.
    is_guide: bool = False
    marks_points: bool = False


@dataclass(frozen=True)
class Graph:
    title: str
    x_label: str
    y_label: str
    lines: list[Line]
    # Each tick's label. The axes run from the first tick to the last.
    x_ticks: Mapping[float, str]
    y_ticks: Mapping[float, str]
    marker: Point | None = None


def roc(rankings: Mapping[str, Ranking], rates: Rates | None = None) -> Graph:
    lines = [Line(name, _in_percent(*ranking.roc())) for name, ranking in rankings.items()]
    marker = None
    if rates and rates.recall and rates.false_alarms:
        marker = (100 * rates.false_alarms.share, 100 * rates.recall.share)
    return _unit_square("ROC", "false alarms %", "recall %", [_diagonal("guessing"), *lines], marker)


def precision_recall(rankings: Mapping[str, Ranking]) -> Graph:
    lines = []
    for name, ranking in rankings.items():
        recall, precision = ranking.precision_recall()
        lines.append(Line(name, _in_percent(np.append(0, recall), np.append(precision[0], precision))))
    return _unit_square("Precision–recall", "recall %", "precision %", lines)


def reliability(result: Result) -> Graph:
    confidence, accuracy, sizes = result.reliability()
    shown = sizes >= min(MIN_IMAGES_IN_A_BIN, sizes.max())
    line = Line("this model", _in_percent(confidence[shown], accuracy[shown]), marks_points=True)
    return _unit_square("Reliability", "confidence %", "accuracy %", [_diagonal("ideal"), line])


def learning(curve: LearningCurve) -> Graph:
    percents = [100 * accuracy for accuracy in curve.accuracies]
    line = Line("held out", list(enumerate(percents)), marks_points=True)
    x_ticks = {float(step): f"{size:,}" for step, size in enumerate(curve.sizes)}
    # Two points of range at least, or noise would look like a trend.
    y_ticks = _labelled(round_ticks(min(min(percents), max(percents) - 2), max(percents), about=4))
    return Graph("Would more pictures help?", "training images", "accuracy %", [line], x_ticks, y_ticks)


def by_training_images(accuracies: Mapping[int, float], all_images: int) -> Graph:
    """While a backbone reads them."""
    points: list[Point] = [(images, 100 * accuracy) for images, accuracy in accuracies.items()]
    percents = [percent for _, percent in points]
    x_ticks = {float(tick): f"{tick:,}" for tick in (0, all_images // 2, all_images)}
    y_ticks = _labelled(round_ticks(min(min(percents), max(percents) - 2), max(percents), about=4))
    line = Line("validation", points, marks_points=True)
    return Graph("Validation", "training images", "accuracy %", [line], x_ticks, y_ticks)


def by_epoch(title: str, y_label: str, training: Sequence[float | None], validation: Sequence[float | None]) -> Graph:
    def points(values: Sequence[float | None]) -> list[Point]:
        return [(epoch, value) for epoch, value in enumerate(values, 1) if value is not None and math.isfinite(value)]

    lines = [Line("training", points(training), is_guide=True), Line("validation", points(validation))]
    values = [value for line in lines for _, value in line.points] or [0]
    y_ticks = _labelled(round_ticks(min(values), max(values), about=4))
    return Graph(title, "epoch", y_label, lines, _labelled([1, max(2, len(validation))]), y_ticks)


def round_ticks(low: float, high: float, *, about: int) -> list[float]:
    """About so many round numbers, and at least two, from at or below `low` to at or above `high`."""
    span = max(high - low, 0.02 * abs(high), 1e-6)  # A flat curve needs a range too.
    rough_step = span / max(about, 1)
    power_of_ten = 10.0 ** math.floor(math.log10(rough_step))
    step = next(power_of_ten * factor for factor in (1, 2, 5, 10) if power_of_ten * factor >= rough_step)
    last = max(1, math.ceil(high / step))
    first = min(math.floor(low / step), last - 1)
    return [step * number for number in range(first, last + 1)]


def _labelled(ticks: Sequence[float]) -> dict[float, str]:
    return {tick: f"{tick:.4g}" for tick in ticks}


def _unit_square(title: str, x_label: str, y_label: str, lines: list[Line], marker: Point | None = None) -> Graph:
    ticks = _labelled([0, 50, 100])
    return Graph(title, x_label, y_label, lines, ticks, ticks, marker)


def _diagonal(name: str) -> Line:
    return Line(name, [(0, 0), (100, 100)], is_guide=True)


def _in_percent(xs: Array, ys: Array) -> list[Point]:
    """Without the points that would be drawn on top of the one before."""
    points = np.round(100 * np.stack([xs, ys], axis=1) / FINEST_STEP) * FINEST_STEP
    points = points[np.isfinite(points).all(axis=1)]
    is_new = np.diff(points, axis=0, prepend=np.nan).any(axis=1)
    return [(x, y) for x, y in points[is_new].tolist()]
