"""How surely two pictures show one source: lay one over the other by their keypoints, and correlate their detail."""

from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from imgtui.engine.arrays import Array, in_batches, ranks_among_equals
from imgtui.engine.images.related.description import DESCRIPTION, DESCRIPTOR_LENGTH, FIRM, QUOTAS
from imgtui.engine.images.related.keypoints import ANGLE_STEP, LEVEL_STEP, MIRROR_SIGNS, mirror_signs

# The product of two descriptors that match.
MIN_PRODUCT = 0.7 * DESCRIPTOR_LENGTH**2
# How many of the best matches each propose a pose, and how many matches must agree on one.
PROPOSALS, MIN_MATCHES = 32, 5
# How far a match may be from a pose: in turn and scale, in thumbnail pixels, and in pixels for each pixel of distance.
TURN_TOLERANCE, PLACE_TOLERANCE, DRIFT_TOLERANCE = 0.45, 2.0, 0.25
# In thumbnail pixels, for a match to count in the affine map.
FIT_TOLERANCE = 1.5
MAX_ZOOM, MAX_STRETCH = 3.3, 1.8
# The share of the smaller picture, and the number of thumbnail pixels, that both must show.
MIN_OVERLAP, MIN_PIXELS = 0.2, 300
# Below FIRM, more matches than this raise a link's strength, and fewer lower it.
ORDINARY_MATCHES = 18
# In squared gray levels. Fainter detail is mostly noise, and is not raised to full contrast.
NOISE = 3.0
# A keypoint's scale and angle as one complex64 number, by its level and its stored angle.
FRAMES = np.outer(LEVEL_STEP ** np.arange(len(QUOTAS)), np.exp(1j * ANGLE_STEP * np.arange(256))).astype(np.complex64)
# Most pairs are unrelated, and one NumPy call for each would cost more than its arithmetic.
PAIRS_AT_ONCE = 32


@dataclass(frozen=True)
class _Keypoints:
    """Those of one picture, or of several along a first axis. A keypoint that is not filled in matches nothing."""

    # complex64 (n,): x + iy.
    places: Array
    # complex64 (n,): each keypoint's scale and angle.
    frames: Array
    # float32 (n, DIMENSIONS)
    descriptors: Array

    def __getitem__(self, picture: int) -> "_Keypoints":
        return _Keypoints(self.places[picture], self.frames[picture], self.descriptors[picture])

    def mirrored(self) -> "_Keypoints":
        return _Keypoints(self.places.conj(), self.frames.conj(), self.descriptors * MIRROR_SIGNS)


@dataclass(frozen=True)
class _Pose:
    """Matches, as positions among each picture's keypoints, that agree roughly on how the pictures lie."""

    first: Array
    second: Array
    # The first picture's keypoints, after any mirroring.
    posed: _Keypoints


def link_strengths(first_rows: Array, second_rows: Array) -> Array:
    """For each pair of DESCRIPTIONs, from 0 to 1: float32 (n,). It depends on that pair alone, in either order."""
    strengths = np.zeros(len(first_rows), np.float32)
    comparable = np.flatnonzero(np.minimum(first_rows["count"], second_rows["count"]) >= MIN_MATCHES)
    for positions in in_batches(comparable, PAIRS_AT_ONCE):
        pairs = [sorted([first_rows[position].tobytes(), second_rows[position].tobytes()]) for position in positions]
        firsts, seconds = (np.frombuffer(b"".join(side), DESCRIPTION) for side in zip(*pairs, strict=True))
        first, second = _unpack(firsts), _unpack(seconds)
        plain, mirrored = _best_poses(first, second), _best_poses(first.mirrored(), second)
        for pair in plain.keys() | mirrored.keys():
            poses = [found[pair] for found in (plain, mirrored) if pair in found]
            if fit := _fit_affine(first[pair], second[pair], max(poses, key=lambda pose: len(pose.first))):
                strengths[positions[pair]] = _strength(_thumbnail(firsts[pair]), _thumbnail(seconds[pair]), *fit)
    return strengths


def _unpack(rows: Array) -> _Keypoints:
    keypoints = rows["keypoints"]
    places = keypoints["position"].astype(np.float32).view(np.complex64)[..., 0]
    descriptors = keypoints["descriptor"].astype(np.float32)
    descriptors *= mirror_signs(keypoints["mirrored"])
    return _Keypoints(places, FRAMES[keypoints["level"], keypoints["angle"]], descriptors)


def _thumbnail(row: Array) -> Array:
    height, width = row["shape"]
    return row["thumbnail"][: height * width].reshape(height, width)


def _strength(first: Array, second: Array, affine: Array, matches: int) -> float:
    """Of two thumbnails, and the map between them."""
    longest, shortest = np.linalg.svd(affine[:, :2], compute_uv=False)
    if longest > min(MAX_ZOOM, MAX_STRETCH * shortest) or shortest < 1 / MAX_ZOOM:
        return 0
    # The closer view is shrunk to the wider one, which lacks its finest detail.
    if longest * shortest > 1:
        correlation = _correlation(second, first, cv2.invertAffineTransform(affine))
    else:
        correlation = _correlation(first, second, affine)
    if correlation >= FIRM:
        return correlation
    # A camera that has moved sees near and far things shift apart, so there the matches are the better evidence.
    return float(np.clip(correlation * np.sqrt(matches / ORDINARY_MATCHES), 0, FIRM - 0.01))


def _matches(first: _Keypoints, second: _Keypoints) -> tuple[Array, Array, Array]:
    """The keypoints that are each other's nearest, the best of each pair of pictures first: that pair, and the two."""
    nearest: Array = np.empty(first.places.shape, np.intp)
    best, best_of_nearest = np.empty(nearest.shape, np.float32), np.empty(nearest.shape, np.float32)
    rows = np.arange(nearest.shape[1])
    # One pair's products fit into the processor's cache.
    for pair in range(len(nearest)):
        products = first.descriptors[pair] @ second.descriptors[pair].T
        nearest[pair] = columns = products.argmax(axis=1)
        best[pair], best_of_nearest[pair] = products[rows, columns], cv2.reduce(products, 0, cv2.REDUCE_MAX)[0, columns]
    pairs, these = np.nonzero((best >= best_of_nearest) & (best > MIN_PRODUCT))
    these = these[np.lexsort((-best[pairs, these], pairs))]
    return pairs, these, nearest[pairs, these]


def _best_poses(first: _Keypoints, second: _Keypoints) -> dict[int, _Pose]:
    """For the pairs of pictures that have one. The best matches each propose a pose, and all matches vote."""
    pairs, these, those = _matches(first, second)
    starts = np.searchsorted(pairs, np.arange(len(first.places) + 1))
    # One match fixes a shift, a turn and a scale. In complex numbers, the last two are one factor.
    sources, targets = first.places[pairs, these], second.places[pairs, those]
    factors = second.frames[pairs, those] / first.frames[pairs, these]
    # Where a pair has too few matches, the factor is 0, which none agrees with.
    proposed = np.zeros((len(first.places), PROPOSALS), np.complex64)
    ranks = ranks_among_equals(pairs)
    proposed[pairs[ranks < PROPOSALS], ranks[ranks < PROPOSALS]] = factors[ranks < PROPOSALS]

    turned_alike = np.abs(factors[:, None] - proposed[pairs]) < (TURN_TOLERANCE * np.abs(proposed))[pairs]
    voters, proposals = np.divmod(np.flatnonzero(turned_alike), PROPOSALS)
    proposers = starts[pairs[voters]] + proposals
    offsets = (sources[voters] - sources[proposers]) * factors[proposers]
    errors = np.abs(targets[proposers] + offsets - targets[voters])
    agrees = errors < PLACE_TOLERANCE + DRIFT_TOLERANCE * np.abs(offsets)
    voters, proposals = voters[agrees], proposals[agrees]

    votes = np.bincount(pairs[voters] * PROPOSALS + proposals, minlength=proposed.size).reshape(proposed.shape)
    inliers = voters[proposals == votes.argmax(axis=1)[pairs[voters]]]
    these, those, ends = these[inliers], those[inliers], np.searchsorted(inliers, starts).tolist()
    return {
        pair: _Pose(these[start:end], those[start:end], first[pair])
        for pair, (start, end) in enumerate(pairwise(ends))
        if end - start >= MIN_MATCHES
    }


def _fit_affine(first: _Keypoints, second: _Keypoints, pose: _Pose) -> tuple[Array, int] | None:
    """The map from the first thumbnail to the second, (2, 3), and how many of the pose's matches it fits."""
    sources, targets = (picture.places.view(np.float32).reshape(-1, 2) for picture in (first, second))
    rough, inliers = cv2.estimateAffine2D(
        sources[pose.first], targets[pose.second], ransacReprojThreshold=FIT_TOLERANCE, maxIters=100, refineIters=0
    )
    if rough is None or np.count_nonzero(inliers) < MIN_MATCHES:
        return None
    these, those = pose.first[inliers[:, 0] > 0], pose.second[inliers[:, 0] > 0]
    matches = len(these)
    homogeneous = np.column_stack([sources, np.ones(len(sources))])
    affine = _least_squares(homogeneous[these], targets[those])

    # Now that the map says where to look, keypoints that are merely alike can make it exact.
    factor = np.mean(second.frames[those] / pose.posed.frames[these])
    these, those = np.divmod(np.flatnonzero(pose.posed.descriptors @ second.descriptors.T > MIN_PRODUCT), len(targets))
    turned_alike = np.abs(second.frames[those] / pose.posed.frames[these] - factor) < TURN_TOLERANCE * abs(factor)
    these, those = these[turned_alike], those[turned_alike]
    for tolerance in (FIT_TOLERANCE + 1, FIT_TOLERANCE):
        mapped = (homogeneous @ affine).view(np.complex128)[:, 0]
        fits = np.abs(mapped[these] - second.places[those]) < tolerance
        if np.count_nonzero(fits) < MIN_MATCHES:
            return None
        affine = _least_squares(homogeneous[these[fits]], targets[those[fits]])
    return affine.T, matches


def _least_squares(inputs: Array, outputs: Array) -> Array:
    """At this size, OpenCV is several times quicker than NumPy."""
    return cv2.solve(inputs, outputs.astype(np.float64), flags=cv2.DECOMP_SVD)[1]


def _correlation(moving: Array, fixed: Array, affine: Array) -> float:
    """How well two thumbnails' detail agrees where they overlap, in the direction in which it agrees least."""
    size = fixed.shape[1], fixed.shape[0]
    covered = cv2.warpAffine((moving > 0).astype(np.float32), affine, size) > 0.99
    overlap = (covered & (fixed > 0)).astype(np.float32)
    smaller_area = min(np.count_nonzero(fixed), np.count_nonzero(moving) * abs(np.linalg.det(affine[:, :2])))
    if overlap.sum() < max(MIN_PIXELS, MIN_OVERLAP * smaller_area):
        return 0
    moved = cv2.warpAffine(moving.astype(np.float32), affine, size)

    # Blurs are divided by the blurred overlap, so that what lies outside it has no effect.
    layers = cv2.merge([moved * overlap, fixed * overlap, overlap])
    *fine, fine_weight = cv2.split(cv2.GaussianBlur(layers, (3, 3), 0.6))
    *broad, broad_weight = cv2.split(cv2.GaussianBlur(layers, (11, 11), 2))
    local_weight = cv2.blur(overlap, (9, 9)) + 1e-4
    gradients = []
    for fine_sum, broad_sum in zip(fine, broad, strict=True):
        detail = (fine_sum / (fine_weight + 1e-6) - broad_sum / (broad_weight + 1e-6)) * overlap
        # With the same contrast everywhere, a bold logo or outline counts for no more than its area.
        detail /= np.sqrt(np.abs(cv2.blur(detail * detail, (9, 9))) / local_weight + NOISE)
        gradients += [cv2.Sobel(detail, cv2.CV_32F, dx, 1 - dx) * overlap for dx in (0, 1)]

    # Stripes and straight edges agree in one direction even between unrelated pictures.
    flat = np.reshape(gradients, (4, -1)).astype(np.float64)
    moments = flat @ flat.T
    shared, total = moments[:2, 2:] + moments[2:, :2], moments[:2, :2] + moments[2:, 2:] + np.eye(2)
    return float(np.linalg.eigvals(np.linalg.solve(total, shared)).real.min())
