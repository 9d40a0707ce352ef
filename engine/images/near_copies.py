"""The search for near-copies among thumbnails, whether they are mirrored, turned by quarters or neither.

It runs on a form of each thumbnail that is the same in all eight poses. Two such forms are never farther apart than
the thumbnails are in their best pose, so it misses no copy, and each pair that it finds is then checked pose by pose.
"""

from collections.abc import Iterator

import numpy as np

from imgtui.engine.arrays import NO_PAIRS, Array, in_batches
from imgtui.engine.images.thumbnails import DETAIL, SIDE, camera_moved, squared_distances

LEAF_SIZE = 512
TREES = 6
# A few links each hold a family together, and all of them would grow with its square.
MAX_LINKS = 16
_GRID = np.arange(DETAIL).reshape(SIDE, SIDE)
# For each pose, the cell from which each cell is taken: (8, DETAIL). The first pose changes nothing.
POSES = np.array([np.rot90(grid, turns).ravel() for grid in (_GRID, _GRID.T) for turns in range(4)])
# A nearly symmetric thing resembles the mirror image of its like. A turned copy is much nearer turned than as it lies.
MAX_SHARE_OF_UNTURNED = 0.5
BLOCK = 4096


class Thumbnails:
    """Thumbnail vectors with their match radii, ready to be searched."""

    def __init__(self, vectors: Array, radii: Array) -> None:
        self.vectors = vectors
        self.radii = radii
        self.forms = _without_pose(vectors)


def near_pairs_within(thumbnails: Thumbnails) -> Array:
    """The pairs of near-copies, lower position first. Time grows as n log n."""
    forms, radii = thumbnails.forms, thumbnails.radii
    found = [NO_PAIRS]
    for leaf in _leaves(forms, np.flatnonzero(radii > 0)):
        pairs = leaf[_pairs_within_radius(forms[leaf], radii[leaf], forms[leaf], radii[leaf])]
        found.append(np.sort(pairs[pairs[:, 0] != pairs[:, 1]], axis=1))
    return _confirmed(np.concatenate(found), thumbnails, thumbnails)


def near_pairs_between(queries: Thumbnails, known: Thumbnails) -> Array:
    """The pairs of a position in `queries` and that of a near-copy in `known`."""
    found = [NO_PAIRS]
    for new, old in _blocks_to_compare(queries.forms, known.forms):
        pairs = _pairs_within_radius(queries.forms[new], queries.radii[new], known.forms[old], known.radii[old])
        found.append(np.stack([new[pairs[:, 0]], old[pairs[:, 1]]], axis=1))
    return _confirmed(np.concatenate(found), queries, known)


def _without_pose(vectors: Array) -> Array:
    """In a cosine transform, a mirror only changes signs, and a quarter turn also swaps the rows with the columns."""
    cosines = np.cos(np.pi * np.outer(np.arange(SIDE), np.arange(SIDE) + 0.5) / SIDE).astype(np.float32)
    cosines /= np.linalg.norm(cosines, axis=1, keepdims=True)
    transform = np.kron(cosines, cosines).T
    above_diagonal = (_GRID < _GRID.T).ravel()
    forms = vectors.copy()
    for start in range(0, len(vectors), BLOCK):
        sizes = np.abs(vectors[start : start + BLOCK, :DETAIL] @ transform)
        swapped = sizes.take(_GRID.T.ravel(), axis=1)
        larger, smaller = np.maximum(sizes, swapped), np.minimum(sizes, swapped)
        forms[start : start + BLOCK, :DETAIL] = np.where(above_diagonal, larger, smaller)
    return forms


def _confirmed(candidates: Array, one: Thumbnails, other: Thumbnails) -> Array:
    confirmed = [NO_PAIRS]
    for pairs in in_batches(np.unique(candidates, axis=0), BLOCK):
        first, second = one.vectors[pairs[:, 0]], other.vectors[pairs[:, 1]]
        likeness = [np.einsum("ij,ij->i", first[:, :DETAIL], second.take(pose, axis=1)) for pose in POSES]
        posed = second.copy()
        posed[:, :DETAIL] = np.take_along_axis(second, POSES[np.argmax(likeness, axis=0)], axis=1)
        unturned_distance = np.linalg.norm(first - second, axis=1)
        is_turned = np.linalg.norm(first - posed, axis=1) < MAX_SHARE_OF_UNTURNED * unturned_distance
        second[is_turned] = posed[is_turned]

        near = np.linalg.norm(first - second, axis=1) < np.minimum(one.radii[pairs[:, 0]], other.radii[pairs[:, 1]])
        confirmed.append(pairs[near][~camera_moved(first[near], second[near])])
    return np.concatenate(confirmed)


def _blocks_to_compare(queries: Array, known: Array) -> Iterator[tuple[Array, Array]]:
    """Everything with everything if one side is small, and otherwise what shares a leaf."""
    new, old = np.arange(len(queries)), np.arange(len(known))
    if min(len(new), len(old)) <= LEAF_SIZE * TREES:
        for some_new in np.array_split(new, len(new) // 1024 + 1):
            for some_old in np.array_split(old, len(old) // 4096 + 1):
                yield some_new, some_old
    else:
        for leaf in _leaves(np.concatenate([queries, known]), np.arange(len(new) + len(old))):
            yield leaf[leaf < len(new)], leaf[leaf >= len(new)] - len(new)


def _leaves(vectors: Array, rows: Array) -> Iterator[Array]:
    """Small sets of rows, such that close vectors almost surely share one: the leaves of random projection trees."""
    depth = max(0, int(np.ceil(np.log2(max(len(rows), 1) / LEAF_SIZE))))
    if depth <= 2:
        yield rows
        return
    random = np.random.RandomState(0)
    for _ in range(TREES):
        # Directions between real pictures follow the data's spread, so they seldom part two copies.
        directions = vectors[random.choice(rows, depth)] - vectors[random.choice(rows, depth)]
        leaves = [rows]
        for heights in directions @ vectors.T:
            leaves = [half for leaf in leaves for half in _halves(leaf, heights[leaf])]
        yield from map(np.sort, leaves)


def _halves(rows: Array, heights: Array) -> list[Array]:
    return np.array_split(rows[np.argpartition(heights, len(rows) // 2)], 2)


def _pairs_within_radius(first: Array, first_radii: Array, second: Array, second_radii: Array) -> Array:
    squared = squared_distances(first, second)
    rows, columns = np.divmod(np.flatnonzero(squared < np.square(first_radii)[:, None]), max(len(second), 1))
    mutual = squared[rows, columns] < np.square(second_radii[columns])
    mutual &= (first_radii[rows] > 0) & (second_radii[columns] > 0)
    rows, columns = rows[mutual], columns[mutual]
    rank_in_row = np.arange(len(rows)) - np.searchsorted(rows, rows)
    return np.stack([rows, columns], axis=1)[rank_in_row < MAX_LINKS]
