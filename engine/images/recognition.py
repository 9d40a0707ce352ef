"""Copies beyond a thumbnail's match radius: small pictures shrunk further, and a fixed camera's re-saved frames.

Both ask that one known picture stands out from the others, which a fresh picture of the same kind does not bring about.
"""

from collections.abc import Iterator

import numpy as np

from imgtui.engine.arrays import Array
from imgtui.engine.images.thumbnails import CROWDED_DISTANCE, DETAIL, SIDE, SURE_DISTANCE, squared_distances, to_vectors

# With fewer known pictures, standing out means little.
MIN_KNOWN = 5
# A shrunk copy lies this near its original, once blur is allowed for, and at most this share as far as its rival.
SHRUNK_DISTANCE, SHRUNK_RATIO = 0.12, 0.4
RIVALS = 8
# How many of the nearest known frames give a camera's backdrop.
FRAMES = 32
# By chance, the noise of two frames correlates by about 0.07.
MIN_CORRELATION, MIN_LEAD = 0.4, 0.18
BLOCK = 256


def shrunk_copies(signatures: Array, known: Array) -> Array:
    """For each signature, the position of the known picture of which it is a blurrier or sharper copy, or -1."""
    found = np.full(len(signatures), -1)
    if len(known) < MIN_KNOWN:
        return found
    points, known_points = to_vectors(signatures), to_vectors(known)
    for rows, nearest in _nearest(points, known_points, RIVALS):
        rivals = known_points[nearest]
        distances = _distances_despite_blur(points[rows], rivals)
        each, best = np.arange(len(rows)), distances.argmin(axis=1)
        # One picture that is known twice is not its own rival.
        is_other = np.linalg.norm(rivals - rivals[each, best, None], axis=2) > SURE_DISTANCE
        runner_up = np.where(is_other, distances, np.inf).min(axis=1)
        winners = nearest[each, best]
        is_copy = distances[each, best] < np.minimum(SHRUNK_DISTANCE, SHRUNK_RATIO * runner_up)
        # Where likeness is no sign of copying, the radius is zero.
        is_copy &= is_other.any(axis=1) & (known["match_radius"][winners] > 0) & (signatures["match_radius"][rows] > 0)
        found[rows[is_copy]] = winners[is_copy]
    return found


def resaved_frames(signatures: Array, known: Array) -> Array:
    """For each signature, the position of the known frame of a fixed camera that has the same sensor noise, or -1."""
    found = np.full(len(signatures), -1)
    crowded = np.flatnonzero(known["match_radius"] == 0)
    if len(crowded) < MIN_KNOWN:
        return found
    points, frames = to_vectors(signatures), to_vectors(known[crowded])
    for rows, nearest in _nearest(points, frames, FRAMES):
        rivals = frames[nearest]
        backdrop = np.median(rivals, axis=1, keepdims=True)
        correlations = np.einsum("nc,nrc->nr", _noise(points[rows, None], backdrop)[:, 0], _noise(rivals, backdrop))
        each, best = np.arange(len(rows)), correlations.argmax(axis=1)
        runner_up = np.sort(correlations, axis=1)[:, -2]
        is_copy = correlations[each, best] > np.maximum(MIN_CORRELATION, runner_up + MIN_LEAD)
        is_copy &= np.linalg.norm(points[rows] - rivals[each, best], axis=1) < CROWDED_DISTANCE
        found[rows[is_copy]] = crowded[nearest[each, best]][is_copy]
    return found


def _nearest(points: Array, known: Array, count: int) -> Iterator[tuple[Array, Array]]:
    """Blocks of positions among `points`, each with the positions of its nearest known points: (block, count)."""
    count = min(count, len(known))
    for start in range(0, len(points), BLOCK):
        rows = np.arange(start, min(start + BLOCK, len(points)))
        yield rows, np.argpartition(squared_distances(points[rows], known), count - 1, axis=1)[:, :count]


def _distances_despite_blur(points: Array, rivals: Array) -> Array:
    """From each point, (n, d), to its rivals, (n, r, d), less what a change of contrast and sharpness explains."""
    cells = rivals[..., :DETAIL]
    padded = np.pad(cells.reshape(*cells.shape[:2], SIDE, SIDE), [(0, 0), (0, 0), (1, 1), (1, 1)], mode="edge")
    blurred = padded[..., :-2, 1:-1] + padded[..., 2:, 1:-1] + padded[..., 1:-1, :-2] + padded[..., 1:-1, 2:]
    unexplained = _without(_without(points[:, None, :DETAIL], cells), _without(blurred.reshape(cells.shape), cells))
    colours = points[:, None, DETAIL:] - rivals[..., DETAIL:]
    return np.asarray(np.linalg.norm(np.concatenate([unexplained, colours], axis=-1), axis=-1))


def _noise(points: Array, backdrop: Array) -> Array:
    """How the cells differ from the backdrop's, at unit length: (n, r, DETAIL)."""
    residual = _without(points[..., :DETAIL], backdrop[..., :DETAIL])
    grid = residual.reshape(*residual.shape[:2], SIDE, SIDE)
    # Differences between neighbouring cells are blind to a drift in the light.
    grain = np.diff(np.diff(grid, axis=-1), axis=-2).reshape(*residual.shape[:2], -1)
    # An object or a scratch covers few cells, and must not outweigh the others.
    limit = 1.5 * np.median(np.abs(grain), axis=-1, keepdims=True)
    grain = grain.clip(-limit, limit)
    return np.asarray(grain / (np.linalg.norm(grain, axis=-1, keepdims=True) + 1e-9))


def _without(values: Array, direction: Array) -> Array:
    """The part of `values` that is at right angles to `direction`, along the last axis."""
    share = np.vecdot(values, direction) / (np.vecdot(direction, direction) + 1e-9)
    return np.asarray(values - share[..., None] * direction)
