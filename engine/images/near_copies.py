"""The search for near-copies among thumbnails, whether they are mirrored, turned by quarters or neither.

It runs on a form of each thumbnail that is the same in all eight poses. Two such forms are never farther apart than
the thumbnails are in their best pose, so it misses no copy, and each pair that it finds is then checked pose by pose.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from imgtui.engine.arrays import NO_PAIRS, Array, in_batches, in_slices, ranks_among_equals
from imgtui.engine.helper import LazyJobs, in_parallel
from imgtui.engine.images.thumbnails import BLOCK, DETAIL, SIDE, Vectors, camera_moved, squared_distances

LEAF_SIZE = 512
TREES = 6
LEAVES_PER_JOB = 16
# A few links each hold a family together, and all of them would grow with its square.
MAX_LINKS = 16
_GRID = np.arange(DETAIL).reshape(SIDE, SIDE)
# For each pose, the cell from which each cell is taken: (8, DETAIL). The first pose changes nothing.
POSES = np.array([np.rot90(grid, turns).ravel() for grid in (_GRID, _GRID.T) for turns in range(4)])
# A nearly symmetric thing resembles the mirror image of its like. A turned copy is much nearer turned than as it lies.
MAX_SHARE_OF_UNTURNED = 0.5
# Forms are held as int16, in units of this length. No value of a vector reaches 2.
UNIT = np.float32(2**-14)


class _Forms(NamedTuple):
    positions: Array
    forms: Array
    radii: Array


class Thumbnails:
    """Thumbnail vectors with their match radii, ready to be searched."""

    def __init__(self, vectors: Vectors, radii: Array) -> None:
        self.vectors = vectors
        self.radii = radii
        self.forms = _without_pose(vectors)

    def forms_at(self, rows: Array) -> _Forms:
        return _Forms(rows, self.forms[rows], self.radii[rows])


def near_pairs_within(thumbnails: Thumbnails) -> Array:
    """The pairs of near-copies, lower position first. Time grows as n log n."""
    leaves = list(_leaves(thumbnails.forms, np.flatnonzero(thumbnails.radii > 0)))
    parts = in_slices(len(leaves), LEAVES_PER_JOB)
    # Helpers have one thread each. On a busy machine, threads that share so small a product mostly wait for each other.
    jobs = LazyJobs(len(parts), lambda number: ([thumbnails.forms_at(leaf) for leaf in leaves[parts[number]]],))
    return _confirmed(np.concatenate(list(in_parallel(_close_pairs_in_leaves, jobs))), thumbnails, thumbnails)


def near_pairs_between(queries: Thumbnails, known: Thumbnails) -> Array:
    """The pairs of a position in `queries` and that of a near-copy in `known`."""
    blocks = _blocks_to_compare(queries.forms, known.forms)
    found = [_close_pairs(queries.forms_at(new), known.forms_at(old)) for new, old in blocks]
    return _confirmed(np.concatenate([NO_PAIRS, *found]), queries, known)


def _without_pose(vectors: Vectors) -> Array:
    """In a cosine transform, a mirror only changes signs, and a quarter turn also swaps the rows with the columns."""
    cosines = np.cos(np.pi * np.outer(np.arange(SIDE), np.arange(SIDE) + 0.5) / SIDE).astype(np.float32)
    cosines /= np.linalg.norm(cosines, axis=1, keepdims=True)
    transform = np.kron(cosines, cosines).T
    above_diagonal = (_GRID < _GRID.T).ravel()
    forms = np.empty((len(vectors), DETAIL + 4), np.int16)
    for part in in_slices(len(vectors), BLOCK):
        block = vectors[part]
        sizes = np.abs(block[:, :DETAIL] @ transform)
        swapped = sizes.take(_GRID.T.ravel(), axis=1)
        block[:, :DETAIL] = np.where(above_diagonal, np.maximum(sizes, swapped), np.minimum(sizes, swapped))
        forms[part] = np.rint(block / UNIT)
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


def _leaves(forms: Array, rows: Array) -> Iterator[Array]:
    """Small sets of rows, such that close forms almost surely share one: the leaves of random projection trees."""
    depth = max(0, int(np.ceil(np.log2(max(len(rows), 1) / LEAF_SIZE))))
    if depth <= 2:
        yield rows
        return
    random = np.random.RandomState(0)
    heights = np.empty((depth, len(forms)), np.float32)
    for _ in range(TREES):
        # Directions between real pictures follow the data's spread, so they seldom part two copies.
        directions = UNIT * forms[random.choice(rows, depth)] - UNIT * forms[random.choice(rows, depth)]
        for part in in_slices(len(forms), BLOCK):
            heights[:, part] = directions @ forms[part].astype(np.float32).T
        leaves = [rows]
        for level in heights:
            leaves = [half for leaf in leaves for half in _halves(leaf, level[leaf])]
        yield from map(np.sort, leaves)


def _halves(rows: Array, heights: Array) -> list[Array]:
    return np.array_split(rows[np.argpartition(heights, len(rows) // 2)], 2)


def _close_pairs_in_leaves(leaves: list[_Forms]) -> Array:
    pairs = np.concatenate([_close_pairs(leaf, leaf) for leaf in leaves])
    return np.sort(pairs[pairs[:, 0] != pairs[:, 1]], axis=1)


def _close_pairs(first: _Forms, second: _Forms) -> Array:
    """Pairs of a position from each, whose forms lie within both their radii."""
    squared = squared_distances(first.forms.astype(np.float32), second.forms.astype(np.float32))
    first_radii, second_radii = first.radii / UNIT, second.radii / UNIT
    rows, columns = np.divmod(np.flatnonzero(squared < np.square(first_radii)[:, None]), max(len(second_radii), 1))
    mutual = squared[rows, columns] < np.square(second_radii[columns])
    mutual &= (first_radii[rows] > 0) & (second_radii[columns] > 0)
    rows, columns = rows[mutual], columns[mutual]
    return np.stack([first.positions[rows], second.positions[columns]], axis=1)[ranks_among_equals(rows) < MAX_LINKS]
