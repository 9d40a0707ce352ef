"""A labelled, split list of images: what a dataset has in use, and what a run keeps as its manifest."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

TRAIN, VAL, TEST = 0, 1, 2
SPLITS = ("train", "val", "test")

Array = NDArray[Any]


@dataclass(frozen=True)
class Images:
    classes: list[str]
    paths: list[str]
    labels: Array
    splits: Array
    # Images of one family of copies, or of one --group-by group, share a number.
    groups: Array
    prints: Array

    def __len__(self) -> int:
        return len(self.paths)

    def take(self, chosen: Array) -> "Images":
        """The images at these positions, or where this mask is true."""
        rows = np.arange(len(self))[chosen]
        paths = [self.paths[row] for row in rows.tolist()]
        return Images(self.classes, paths, self.labels[rows], self.splits[rows], self.groups[rows], self.prints[rows])

    def only(self, *splits: int) -> "Images":
        return self.take(np.isin(self.splits, splits))

    def counts(self, split: int) -> Array:
        return np.bincount(self.labels[self.splits == split], minlength=len(self.classes))

    def columns(self) -> dict[str, Any]:
        """For `storage.write_table`; `Images(**columns)` is the way back."""
        return dict(vars(self))


def find(keys: Array, among: Array) -> Array:
    """For each key, the position of its last occurrence in `among`, or -1."""
    if not len(among):
        return np.full(len(keys), -1)
    order = np.argsort(among, kind="stable")
    found = order[np.searchsorted(among[order], keys, side="right") - 1]
    return np.where(among[found] == keys, found, -1)


def components(size: int, pairs: Array) -> Array:
    """Number the connected parts of a graph, each by its first member."""
    part = np.arange(size)
    while len(pairs := pairs[part[pairs[:, 0]] != part[pairs[:, 1]]]):
        ends = part[pairs]
        np.minimum.at(part, ends.max(axis=1), ends.min(axis=1))
        while not np.array_equal(shorter := part[part], part):
            part = shorter
    return part


def stratified_sample(labels: Array, most: int, hashes: Array | None = None) -> Array:
    """The positions of a fixed sample in which each class has its share. `hashes` keep it steady as a set grows."""
    shuffled = np.random.RandomState(0).permutation(len(labels)) if hashes is None else np.argsort(hashes)
    order = np.argsort(labels[shuffled], kind="stable")
    ordered, depth = labels[shuffled[order]], np.empty(len(labels))
    depth[order] = (np.arange(len(labels)) - np.searchsorted(ordered, ordered) + 0.5) / np.bincount(labels)[ordered]
    return np.sort(shuffled[np.argsort(depth, kind="stable")[:most]])
