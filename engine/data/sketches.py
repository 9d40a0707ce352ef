"""Finding a picture again after it has been resized, recompressed or re-exposed, by its 16×16 sketch.

Two sketches are of one picture when they lie within the `reach` of both. Reach shrinks where a dataset's pictures
resemble each other anyway, and is zero for a fixed camera, where likeness says nothing about copying.
"""

from collections.abc import Iterator

import numpy as np

from imgtui.engine.data.images import Array

SIDE = 16
WIDEST_REACH = 0.35
# Closer than this, two sketches are copies whatever the difference looks like.
SURE_DISTANCE = 0.075
# Farther apart, they are two shots of one scene if a camera's movement explains this much of the distance.
MOVEMENT = 0.033
CROWDED = 0.25
LEAF, TREES, MOST_LINKS = 512, 6, 16


def _detail_filter() -> Array:
    """Takes out most of the broad shading, which distinct pictures on one backdrop have in common."""
    blur = np.exp(-(np.subtract.outer(np.arange(SIDE), np.arange(SIDE)) ** 2) / (2 * 1.5**2))
    blur /= blur.sum(axis=1, keepdims=True)
    detail = np.eye(SIDE**2) - 0.9 * np.kron(blur, blur)
    return np.asarray((detail - detail.mean(axis=0)).T, np.float32)


def vectors(prints: Array) -> Array:
    """Points whose distance measures how unlike two pictures are: about 1.4 for unrelated ones."""
    points = np.empty((len(prints), SIDE**2 + 4), np.float32)
    detail_filter = _detail_filter()
    for start in range(0, len(prints), 8192):
        block, rows = prints[start : start + 8192], points[start : start + 8192]
        detail = block["sketch"].astype(np.float32) @ detail_filter
        rows[:, :-4] = detail / (np.sqrt(np.einsum("ij,ij->i", detail, detail))[:, None] + 1e-3)
        tint = block["tint"] + np.float32(16)
        rows[:, -4:-1] = 2 * tint / tint.sum(axis=1, keepdims=True)
        rows[:, -1] = 0.2 * np.log(tint.sum(axis=1) / 384)
    return points


def reaches(points: Array, classes: int) -> Array:
    """From how far away each picture's ordinary neighbours are: those beyond a third of an average class."""
    sample = points[np.random.RandomState(0).permutation(len(points))[:512]]
    rank = min(max(12, len(sample) // (3 * classes)), len(sample) // 2)
    squared = np.concatenate(
        [
            np.partition(_squared_distances(points[start : start + 4096], sample), rank, axis=1)[:, rank].copy()
            for start in range(0, len(points), 4096)
        ]
    )
    blank = ~points[:, :-4].any(axis=1)
    return np.where((squared < CROWDED**2) | blank, 0, np.minimum(0.2 * squared, WIDEST_REACH))


def near_pairs(points: Array, reach: Array) -> Array:
    """The pairs of near-copies, lower position first. Time grows as n log n."""
    found = [np.empty((0, 2), np.int64)]
    for leaf in _leaves(points, np.flatnonzero(reach > 0)):
        pairs = leaf[_within_reach(points[leaf], reach[leaf], points[leaf], reach[leaf])]
        found.append(np.sort(pairs[pairs[:, 0] != pairs[:, 1]], axis=1))
    return _unmoved(found, points, points)


def pairs_between(these: Array, reach: Array, those: Array, their_reach: Array) -> Array:
    """The pairs of a position in `these` and that of a near-copy in `those`."""
    found = [np.empty((0, 2), np.int64)]
    for new, old in _blocks(these, those):
        pairs = _within_reach(these[new], reach[new], those[old], their_reach[old])
        found.append(np.stack([new[pairs[:, 0]], old[pairs[:, 1]]], axis=1))
    return _unmoved(found, these, those)


def _unmoved(found: list[Array], these: Array, those: Array) -> Array:
    pairs = np.unique(np.concatenate(found), axis=0)
    return np.asarray(pairs[~_moved(these[pairs[:, 0]], those[pairs[:, 1]])])


def _blocks(these: Array, those: Array) -> Iterator[tuple[Array, Array]]:
    new, old = np.arange(len(these)), np.arange(len(those))
    if min(len(new), len(old)) <= LEAF * TREES:
        for some_new in np.array_split(new, len(new) // 1024 + 1):
            yield from ((some_new, some_old) for some_old in np.array_split(old, len(old) // 4096 + 1))
    else:
        for leaf in _leaves(np.concatenate([these, those]), np.arange(len(new) + len(old))):
            yield leaf[leaf < len(new)], leaf[leaf >= len(new)] - len(new)


def _leaves(points: Array, rows: Array) -> Iterator[Array]:
    """Small sets of rows, such that close points almost surely share one: the leaves of random projection trees."""
    depth = max(0, int(np.ceil(np.log2(max(len(rows), 1) / LEAF))))
    if depth <= 2:
        yield rows
        return
    random = np.random.RandomState(0)
    for _ in range(TREES):
        # Directions between real pictures follow the data's spread, so they seldom part two copies.
        directions = points[random.choice(rows, depth)] - points[random.choice(rows, depth)]
        leaves = [rows]
        for heights in directions @ points.T:
            leaves = [
                half
                for leaf in leaves
                for half in np.array_split(leaf[np.argpartition(heights[leaf], len(leaf) // 2)], 2)
            ]
        yield from map(np.sort, leaves)


def _squared_distances(these: Array, those: Array) -> Array:
    squared = (-2 * these) @ those.T
    squared += np.einsum("ij,ij->i", these, these)[:, None]
    squared += np.einsum("ij,ij->i", those, those)
    return np.asarray(squared)


def _within_reach(these: Array, reach: Array, those: Array, their_reach: Array) -> Array:
    squared = _squared_distances(these, those)
    rows, columns = np.divmod(np.flatnonzero(squared < np.square(reach)[:, None]), max(len(those), 1))
    both = (squared[rows, columns] < np.square(their_reach[columns])) & (reach[rows] > 0) & (their_reach[columns] > 0)
    rows, columns = rows[both], columns[both]
    # A few links each hold a family together, and all of them would grow with its square.
    early = np.arange(len(rows)) - np.searchsorted(rows, rows) < MOST_LINKS
    return np.stack([rows[early], columns[early]], axis=1)


def _moved(these: Array, those: Array) -> Array:
    """Which pairs differ as two shots do. Saving a copy changes its tones, never its geometry."""
    moved = np.zeros(len(these), bool)
    doubtful = np.flatnonzero(np.linalg.norm(these - those, axis=1) > SURE_DISTANCE)
    y, x = np.mgrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j]
    for rows in np.array_split(doubtful, len(doubtful) // 2048 + 1):
        first, second = (points[rows, :-4].reshape(-1, SIDE, SIDE) for points in (these, those))
        slopes = np.gradient(first + second, axis=(1, 2))
        movements = np.stack([slope * term for slope in slopes for term in (1, x, y)], axis=-1)
        basis = np.linalg.qr(movements.reshape(len(rows), SIDE**2, 6)).Q
        difference = first - second
        explained = np.square(np.einsum("npk,np->nk", basis, difference.reshape(len(rows), SIDE**2))).sum(axis=1)
        whole = np.square(difference).sum(axis=(1, 2))
        # Strong noise looks like a little movement by chance. It shows in neighbouring cells that do not agree.
        agreement = (difference[:, 1:] * difference[:, :-1]).sum(axis=(1, 2))
        agreement += (difference[:, :, 1:] * difference[:, :, :-1]).sum(axis=(1, 2))
        noise = (agreement < 0.4 * whole) & (explained < 0.1 * whole)
        moved[rows] = (explained > MOVEMENT**2) & ~noise
    return moved
