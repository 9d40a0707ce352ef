"""An accuracy that cannot be had without its count, its interval and its classes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from imgtui.engine.data.images import Array
from imgtui.engine.scoring.intervals import Interval, independence, newcombe, sign_test, wilson

TOO_FEW_TO_JUDGE = 10


@dataclass(frozen=True)
class Headline:
    n: int
    right: int
    interval: Interval
    balanced_accuracy: float

    @property
    def accuracy(self) -> float:
        return self.right / self.n

    def differs_from(self, other: "Headline") -> bool:
        """Whether the gap to a score on other images is more than the error."""
        low, high = newcombe(self.accuracy, self.interval, other.accuracy, other.interval)
        return not low <= 0 <= high

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "accuracy": self.accuracy}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Headline":
        low, high = stored["interval"]
        return cls(stored["n"], stored["right"], (low, high), stored["balanced_accuracy"])


@dataclass(frozen=True)
class ClassScore:
    """Recall is None for a class without images, and precision for one that was never called."""

    name: str
    n: int
    right: int
    recall: float | None
    recall_interval: Interval | None
    precision: float | None
    f1: float | None

    @property
    def too_few(self) -> bool:
        return self.n < TOO_FEW_TO_JUDGE


class Score:
    def __init__(self, classes: list[str], truth: Array, called: Array, groups: Array) -> None:
        self.classes, self.truth, self.called, self._groups = classes, truth, called, groups
        self._correct = truth == called
        self._sizes = np.bincount(truth, minlength=len(classes))
        self._hits = np.bincount(truth[self._correct], minlength=len(classes))
        self._recalls = self._hits / np.maximum(self._sizes, 1)
        self.n, self.right = len(truth), int(self._correct.sum())
        self.accuracy = self.right / self.n
        self.balanced_accuracy = float(self._recalls[self._sizes > 0].mean())

    @cached_property
    def groups(self) -> int:
        return len(np.unique(self._groups))

    @cached_property
    def interval(self) -> Interval:
        return wilson(self.accuracy, self.n * independence(self._correct - self.accuracy, self._groups))

    @property
    def headline(self) -> Headline:
        return Headline(self.n, self.right, self.interval, self.balanced_accuracy)

    @cached_property
    def balanced_interval(self) -> Interval:
        """Wilson's, at the number of images that would give the mean of the recalls its variance."""
        sizes, hits = self._sizes[self._sizes > 0], self._hits[self._sizes > 0]
        # Price and Bonett: two right and two wrong, shared among the classes, keep 4 of 4 from looking certain.
        extra = 2 / len(sizes)
        recalls = (hits + extra) / (sizes + 2 * extra)
        variance = (recalls * (1 - recalls) / (sizes + 2 * extra)).sum() / len(sizes) ** 2
        residuals = (self._correct - self._recalls[self.truth]) / self._sizes[self.truth]
        worth = float(recalls.mean() * (1 - recalls.mean()) / variance) * independence(
            residuals, self._groups, len(sizes) / self.n
        )
        return wilson(self.balanced_accuracy, min(worth, self.n))

    @property
    def beats_chance(self) -> bool:
        return bool(self.balanced_interval[0] > 1 / max(2, int(np.count_nonzero(self._sizes))))

    @cached_property
    def per_class(self) -> list[ClassScore]:
        calls = np.bincount(self.called, minlength=len(self.classes)).tolist()
        members = np.split(np.argsort(self.truth, kind="stable"), self._sizes.cumsum()[:-1])
        scores = []
        for name, rows, right, called in zip(self.classes, members, self._hits.tolist(), calls, strict=True):
            n, recall, interval = len(rows), None, None
            if n:
                recall = right / n
                worth = 1 if self.groups == self.n else independence(self._correct[rows] - recall, self._groups[rows])
                interval = wilson(recall, n * worth)
            precision, f1 = right / called if called else None, 2 * right / (n + called) if n else None
            scores.append(ClassScore(name, n, right, recall, interval, precision, f1))
        return scores

    @cached_property
    def cells(self) -> dict[tuple[int, int], int]:
        """The confusion matrix's cells that are not empty, by (truth, called), fullest first."""
        cells, numbers = np.unique(self.truth.astype(np.int64) * len(self.classes) + self.called, return_counts=True)
        order = np.argsort(-numbers, kind="stable")
        pairs = zip(cells[order].tolist(), numbers[order].tolist(), strict=True)
        return {divmod(cell, len(self.classes)): number for cell, number in pairs}

    @cached_property
    def confusions(self) -> list[tuple[int, int, int]]:
        """(truth, called, count) for each kind of mistake, commonest first."""
        return [(truth, called, number) for (truth, called), number in self.cells.items() if truth != called]

    @property
    def confusion(self) -> list[list[int]]:
        matrix = [[0] * len(self.classes) for _ in self.classes]
        for (truth, called), number in self.cells.items():
            matrix[truth][called] = number
        return matrix

    def worst_first(self) -> list[int]:
        """Labels by rising recall. Classes without images come last."""
        return np.argsort(np.where(self._sizes > 0, self._recalls, 2), kind="stable").tolist()  # type: ignore[no-any-return]

    def to_json(self) -> dict[str, Any]:
        per_class = {score.name: {**vars(score), "too_few": score.too_few} for score in self.per_class}
        details = {"balanced_interval": self.balanced_interval, "groups": self.groups, "confusion": self.confusion}
        return self.headline.to_json() | details | {"beats_chance": self.beats_chance, "per_class": per_class}


@dataclass(frozen=True)
class Comparison:
    """Two models on the same images."""

    n: int
    first_right: int
    second_right: int
    only_first_right: int
    only_second_right: int
    p_value: float
    # The test counts groups, where images come in groups.
    groups: int
    groups_for_first: int
    groups_for_second: int
    # Class name to (images, right by the first, right by the second).
    per_class: dict[str, tuple[int, int, int]]

    @classmethod
    def of(cls, classes: list[str], truth: Array, first: Array, second: Array, groups: Array) -> "Comparison":
        """`first` and `second` say which images each model gets right."""
        lead = np.bincount(np.unique(groups, return_inverse=True)[1], first.astype(int) - second)
        wins, losses = int((lead > 0).sum()), int((lead < 0).sum())
        counts = (
            np.bincount(truth[chosen], minlength=len(classes)).tolist() for chosen in (slice(None), first, second)
        )
        per_class = {name: (n, one, other) for name, n, one, other in zip(classes, *counts, strict=True) if n}
        totals = [int(right.sum()) for right in (first, second, first & ~second, second & ~first)]
        one, other, only_one, only_other = totals
        return cls(
            len(truth), one, other, only_one, only_other, sign_test(wins, losses), len(lead), wins, losses, per_class
        )

    def to_json(self) -> dict[str, Any]:
        keys = ("n", "first_right", "second_right")
        return vars(self) | {
            "per_class": {name: dict(zip(keys, row, strict=True)) for name, row in self.per_class.items()}
        }
