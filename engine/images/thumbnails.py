"""Finding a picture again after it has been resized, recompressed or re-exposed, by its 16×16 thumbnail.

Two thumbnails are of one picture when they lie within the match radius of both. The radius shrinks where a dataset's
pictures resemble each other anyway, and is zero for a fixed camera, where likeness says nothing about copying.
"""

from functools import cache

import numpy as np

from imgtui.engine.arrays import Array, in_batches, in_slices

SIDE = 16
# A vector has the thumbnail's detail, and then three values for its colour and one for its brightness.
DETAIL = SIDE**2
MAX_RADIUS = 0.35
# Closer than this, two thumbnails are copies whatever the difference looks like.
SURE_DISTANCE = 0.075
# Farther apart, they are two shots of one scene if a camera's movement explains this much of the distance.
MOVEMENT = 0.033
# A picture whose ordinary neighbours are closer than this has no radius.
CROWDED_DISTANCE = 0.25
BLOCK = 4096


class Vectors:
    """The vectors of many signatures, made when they are asked for. Holding them would take 1 kB a picture."""

    def __init__(self, signatures: Array) -> None:
        self._signatures = signatures

    def __len__(self) -> int:
        return len(self._signatures)

    def __getitem__(self, rows: Array | slice) -> Array:
        return to_vectors(self._signatures[rows])


def to_vectors(signatures: Array) -> Array:
    """float32 (pictures, DETAIL + 4). Distance measures how unlike two pictures are: about 1.4 for unrelated ones."""
    vectors = np.empty((len(signatures), DETAIL + 4), np.float32)
    for part in in_slices(len(signatures), BLOCK):
        block, rows = signatures[part], vectors[part]
        detail = block["thumbnail"].astype(np.float32) @ _detail_filter()
        rows[:, :DETAIL] = detail / (np.sqrt(_squared_norms(detail))[:, None] + 1e-3)
        colour = block["mean_colour"] + np.float32(16)
        rows[:, DETAIL:-1] = 2 * colour / colour.sum(axis=1, keepdims=True)
        rows[:, -1] = 0.2 * np.log(colour.sum(axis=1) / 384)
    return vectors


def match_radii(vectors: Vectors, classes: int) -> Array:
    """From how far away each picture's ordinary neighbours are: those beyond a third of an average class."""
    sample = vectors[np.random.RandomState(0).permutation(len(vectors))[:512]]
    rank = min(max(12, len(sample) // (3 * classes)), len(sample) // 2)
    squared, blank = np.empty(len(vectors), np.float32), np.empty(len(vectors), bool)
    for part in in_slices(len(vectors), BLOCK):
        block = vectors[part]
        squared[part] = np.partition(squared_distances(block, sample), rank, axis=1)[:, rank]
        blank[part] = ~block[:, :DETAIL].any(axis=1)
    return np.where((squared < CROWDED_DISTANCE**2) | blank, 0, np.minimum(0.2 * squared, MAX_RADIUS))


@cache
def _detail_filter() -> Array:
    """Takes out most of the broad shading, which distinct pictures on one backdrop have in common."""
    blur = np.exp(-(np.subtract.outer(np.arange(SIDE), np.arange(SIDE)) ** 2) / (2 * 1.5**2))
    blur /= blur.sum(axis=1, keepdims=True)
    detail = np.eye(DETAIL) - 0.9 * np.kron(blur, blur)
    return np.asarray((detail - detail.mean(axis=0)).T, np.float32)


def _squared_norms(vectors: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", vectors, vectors))


def squared_distances(first: Array, second: Array) -> Array:
    squared = (-2 * first) @ second.T
    squared += _squared_norms(first)[:, None]
    squared += _squared_norms(second)
    return np.asarray(squared)


def camera_moved(first: Array, second: Array) -> Array:
    """Which pairs differ as two shots do. Saving a copy changes its tones, never its geometry."""
    moved = np.zeros(len(first), bool)
    doubtful = np.flatnonzero(np.linalg.norm(first - second, axis=1) > SURE_DISTANCE)
    y, x = np.meshgrid(np.linspace(-1, 1, SIDE), np.linspace(-1, 1, SIDE), indexing="ij")
    for rows in in_batches(doubtful, 2048):
        one = first[rows, :DETAIL].reshape(-1, SIDE, SIDE)
        other = second[rows, :DETAIL].reshape(-1, SIDE, SIDE)
        # How the picture would change under each of the six small affine movements.
        slopes = np.gradient(one + other, axis=(1, 2))
        movements = np.stack([slope * term for slope in slopes for term in (1, x, y)], axis=-1)
        basis = np.linalg.qr(movements.reshape(len(rows), DETAIL, 6)).Q
        difference = one - other
        explained = np.square(np.einsum("npk,np->nk", basis, difference.reshape(len(rows), DETAIL))).sum(axis=1)
        whole = np.square(difference).sum(axis=(1, 2))
        # Strong noise looks like a little movement by chance. It shows in neighbouring cells that do not agree.
        agreement = (difference[:, 1:] * difference[:, :-1]).sum(axis=(1, 2))
        agreement += (difference[:, :, 1:] * difference[:, :, :-1]).sum(axis=(1, 2))
        is_noise = (agreement < 0.4 * whole) & (explained < 0.1 * whole)
        moved[rows] = (explained > MOVEMENT**2) & ~is_noise
    return moved
