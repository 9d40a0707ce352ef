"""Small algorithms on NumPy arrays that several packages share."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# Pairs of positions are int64 arrays of shape (pairs, 2).
NO_PAIRS = np.empty((0, 2), np.int64)


def find_last(keys: Array, among: Array) -> Array:
    """For each key, the position of its last occurrence in `among`, or -1."""
    if not len(among):
        return np.full(len(keys), -1)
    order = np.argsort(among, kind="stable")
    found = order[np.searchsorted(among[order], keys, side="right") - 1]
    return np.where(among[found] == keys, found, -1)


def in_batches(positions: Array, size: int) -> list[Array]:
    return [positions[part] for part in in_slices(len(positions), size)]


def in_slices(length: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, length, size)]


def compact(array: Array, rows: Array) -> Array:
    """`array[rows]` for ascending rows, without a second copy in memory. The array itself is overwritten."""
    kept = array[: len(rows)]
    if len(rows) < len(array):
        for part in in_slices(len(rows), 4096):
            kept[part] = array[rows[part]]
    return kept


def rows_of_each(numbers: Array) -> Iterator[Array]:
    """The positions of each different number, from the lowest number up."""
    order = np.argsort(numbers, kind="stable")
    if len(order):
        yield from np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)


def ranks_among_equals(ascending: Array) -> Array:
    """For each value, how many equal ones come before it."""
    return np.asarray(np.arange(len(ascending)) - np.searchsorted(ascending, ascending))


def connected_components(size: int, pairs: Array) -> Array:
    """For each node of a graph, the first node of its component."""
    component = np.arange(size)
    while True:
        pairs = pairs[component[pairs[:, 0]] != component[pairs[:, 1]]]
        if not len(pairs):
            return component
        ends = component[pairs]
        np.minimum.at(component, ends.max(axis=1), ends.min(axis=1))
        while not np.array_equal(component[component], component):
            component = component[component]


def families_by_size(groups: Array) -> Iterator[Array]:
    """Positions as (families, members), for each size of family in turn."""
    _, family, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    by_family = np.argsort(family, kind="stable")
    size_of_family = sizes[family[by_family]]
    for size in np.unique(sizes).tolist():
        yield by_family[size_of_family == size].reshape(-1, size)


def stratified_sample(labels: Array, most: int, hashes: Array | None = None) -> Array:
    """The positions of a fixed sample in which each class has its share. `hashes` keep it steady as a set grows."""
    return np.sort(stratified_order(labels, hashes)[:most])


def stratified_order(labels: Array, hashes: Array | None = None) -> Array:
    """All the positions, in a fixed order of which every beginning gives each class its share."""
    shuffled = np.random.RandomState(0).permutation(len(labels)) if hashes is None else np.argsort(hashes)
    by_class = np.argsort(labels[shuffled], kind="stable")
    sorted_labels = labels[shuffled[by_class]]
    # From 0 to 1 within each class, so that the lowest values take from every class in proportion.
    depth = np.empty(len(labels))
    depth[by_class] = (ranks_among_equals(sorted_labels) + 0.5) / np.bincount(labels)[sorted_labels]
    return np.asarray(shuffled[np.argsort(depth, kind="stable")])
