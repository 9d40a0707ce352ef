"""Two models on the same images, by a paired test."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from imgtui.engine.arrays import Array
from imgtui.engine.metrics.intervals import sign_test


@dataclass(frozen=True)
class Comparison:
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
    def of(cls, classes: list[str], targets: Array, first: Array, second: Array, groups: Array) -> "Comparison":
        """`first` and `second` say which images each model gets right."""
        _, group = np.unique(groups, return_inverse=True)
        lead_of_first = np.bincount(group, first.astype(int) - second)
        wins, losses = int((lead_of_first > 0).sum()), int((lead_of_first < 0).sum())

        def by_class(labels: Array) -> Any:
            return np.bincount(labels, minlength=len(classes)).tolist()

        rows = zip(classes, by_class(targets), by_class(targets[first]), by_class(targets[second]), strict=True)
        return cls(
            n=len(targets),
            first_right=int(first.sum()),
            second_right=int(second.sum()),
            only_first_right=int((first & ~second).sum()),
            only_second_right=int((second & ~first).sum()),
            p_value=sign_test(wins, losses),
            groups=len(lead_of_first),
            groups_for_first=wins,
            groups_for_second=losses,
            per_class={name: (n, by_first, by_second) for name, n, by_first, by_second in rows if n},
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "n": self.n,
            "first_right": self.first_right,
            "second_right": self.second_right,
            "only_first_right": self.only_first_right,
            "only_second_right": self.only_second_right,
            "p_value": self.p_value,
            "groups": self.groups,
            "groups_for_first": self.groups_for_first,
            "groups_for_second": self.groups_for_second,
            "per_class": {
                name: {"n": n, "first_right": by_first, "second_right": by_second}
                for name, (n, by_first, by_second) in self.per_class.items()
            },
        }
