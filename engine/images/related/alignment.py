"""How surely two pictures show one source: lay one over the other by their keypoints, and correlate their detail."""

from dataclasses import dataclass

import cv2
import numpy as np

from imgtui.engine.arrays import Array
from imgtui.engine.images.related.description import DESCRIPTOR_LENGTH, FIRM
from imgtui.engine.images.related.keypoints import ANGLE_STEP, LEVEL_STEP, MIRROR_SIGNS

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


@dataclass(frozen=True)
class _Picture:
    # complex64 (n,): x + iy.
    places: Array
    # complex64 (n,): each keypoint's scale and angle.
    frames: Array
    # float32 (n, DIMENSIONS), none of them mirrored.
    descriptors: Array
    # uint8 (height, width)
    thumbnail: Array


@dataclass(frozen=True)
class _Pose:
    """Matches, as positions among each picture's keypoints, that agree roughly on how the pictures lie."""

    first: Array
    second: Array
    # The first picture's frames, and the products of all descriptors, after any mirroring.
    frames: Array
    products: Array


def link_strengths(first_rows: Array, second_rows: Array) -> Array:
    """For each pair of DESCRIPTIONs, from 0 to 1: float32 (n,). It depends on that pair alone, in either order."""
    strengths = np.zeros(len(first_rows), np.float32)
    for position in np.flatnonzero(np.minimum(first_rows["count"], second_rows["count"]) >= MIN_MATCHES):
        first, second = sorted([first_rows[position], second_rows[position]], key=lambda row: row.tobytes())
        strengths[position] = _strength(_unpack(first), _unpack(second))
    return strengths


def _unpack(row: Array) -> _Picture:
    keypoints = row["keypoints"][: row["count"]]
    places = keypoints["position"].astype(np.float32).view(np.complex64)[:, 0]
    frames = LEVEL_STEP ** keypoints["level"] * np.exp(1j * ANGLE_STEP * keypoints["angle"])
    descriptors = keypoints["descriptor"] * np.where(keypoints["mirrored"][:, None], MIRROR_SIGNS, np.float32(1))
    height, width = row["shape"]
    thumbnail = row["thumbnail"][: height * width].reshape(height, width)
    return _Picture(places, frames.astype(np.complex64), descriptors, thumbnail)


def _strength(first: _Picture, second: _Picture) -> float:
    poses = [_best_pose(first, second, mirrored=mirrored) for mirrored in (False, True)]
    pose = max(poses, key=lambda pose: len(pose.first))
    fit = _fit_affine(first, second, pose)
    if fit is None:
        return 0
    affine, matches = fit
    longest, shortest = np.linalg.svd(affine[:, :2], compute_uv=False)
    if longest > min(MAX_ZOOM, MAX_STRETCH * shortest) or shortest < 1 / MAX_ZOOM:
        return 0
    # The closer view is shrunk to the wider one, which lacks its finest detail.
    if longest * shortest > 1:
        correlation = _correlation(second.thumbnail, first.thumbnail, cv2.invertAffineTransform(affine))
    else:
        correlation = _correlation(first.thumbnail, second.thumbnail, affine)
    if correlation >= FIRM:
        return correlation
    # A camera that has moved sees near and far things shift apart, so there the matches are the better evidence.
    return float(np.clip(correlation * np.sqrt(matches / ORDINARY_MATCHES), 0, FIRM - 0.01))


def _best_pose(first: _Picture, second: _Picture, *, mirrored: bool) -> _Pose:
    places, frames, descriptors = first.places, first.frames, first.descriptors
    if mirrored:
        places, frames, descriptors = places.conj(), frames.conj(), descriptors * MIRROR_SIGNS
    products = descriptors @ second.descriptors.T
    nearest = products.argmax(axis=1)
    best = products[np.arange(len(nearest)), nearest]
    these = np.flatnonzero((best >= products.max(axis=0)[nearest]) & (best > MIN_PRODUCT))
    these = these[np.argsort(-best[these], kind="stable")]
    those = nearest[these]
    if len(these) < MIN_MATCHES:
        return _Pose(these, those, frames, products)

    # One match fixes a shift, a turn and a scale. In complex numbers, the last two are one factor.
    sources, targets, factors = places[these], second.places[those], second.frames[those] / frames[these]
    proposed = factors[:PROPOSALS, None]
    offsets = (sources - sources[:PROPOSALS, None]) * proposed
    errors = np.abs(targets[:PROPOSALS, None] + offsets - targets)
    agrees = errors < PLACE_TOLERANCE + DRIFT_TOLERANCE * np.abs(offsets)
    agrees &= np.abs(factors - proposed) < TURN_TOLERANCE * np.abs(proposed)
    inliers = agrees[agrees.sum(axis=1).argmax()]
    return _Pose(these[inliers], those[inliers], frames, products)


def _fit_affine(first: _Picture, second: _Picture, pose: _Pose) -> tuple[Array, int] | None:
    """The map from the first thumbnail to the second, (2, 3), and how many of the pose's matches it fits."""
    if len(pose.first) < MIN_MATCHES:
        return None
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
    factor = np.mean(second.frames[those] / pose.frames[these])
    these, those = np.divmod(np.flatnonzero(pose.products > MIN_PRODUCT), len(targets))
    turned_alike = np.abs(second.frames[those] / pose.frames[these] - factor) < TURN_TOLERANCE * abs(factor)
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
