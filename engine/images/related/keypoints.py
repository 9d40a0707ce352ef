"""Keypoints: the blobs and saddles of a picture, each with a descriptor that turning, scaling and mirroring keep.

A descriptor is the low frequencies of the patch around its keypoint. A mirror only changes the signs of some of
them, so a picture and its mirror image are described in one pass.
"""

import cv2
import numpy as np

from imgtui.engine.arrays import Array
from imgtui.engine.images.related.description import DESCRIPTOR_LENGTH, DIMENSIONS, KEYPOINT, QUOTAS

# Each level is smaller than the last by this factor.
LEVEL_STEP = 1.26
# In pixels: the blur of the first level, and what each later one needs to be as smooth again.
FIRST_BLUR, LEVEL_BLUR = 1.2, 0.77
# Fainter peaks are rounding noise.
FAINTEST_PEAK = 0.05
# In pixels: how near the frame a keypoint may lie, and how far beyond it a turned patch may reach.
MARGIN, PADDING = 4, 12
# Each patch is mirrored, or not, so that this term of its descriptor is positive.
MIRROR_TERM = 5
ANGLE_STEP = 2 * np.pi / 256
HISTOGRAM_BINS = 32


def _grid(side: int, radius: float) -> Array:
    """Offsets from a centre, as x + iy: complex64 (side, side)."""
    steps = np.linspace(-radius, radius, side)
    return np.asarray(steps + 1j * steps[:, None], np.complex64)


def _bell(offsets: Array, sigma: float) -> Array:
    return np.asarray(np.exp(-(np.abs(offsets.ravel()) ** 2) / (2 * sigma**2)))


def _cosine_basis(patch: Array) -> tuple[Array, Array]:
    """The basis, float32 (pixels, DIMENSIONS), and the sign that a mirror gives each term, float32 (DIMENSIONS,)."""
    lowest_first = sorted(np.ndindex(8, 8), key=lambda pair: pair[0] ** 2 + pair[1] ** 2)
    frequencies: Array = np.array(lowest_first[1 : DIMENSIONS + 1])
    phases = np.pi * (np.arange(len(patch)) + 0.5) / len(patch)
    window = _bell(patch, sigma=6.3)
    basis = window * [np.outer(np.cos(down * phases), np.cos(across * phases)).ravel() for down, across in frequencies]
    # No term may answer to plain brightness.
    basis -= np.outer(basis.sum(axis=1), window / window.sum())
    basis /= np.linalg.norm(basis, axis=1, keepdims=True)
    # High frequencies are weak in photos. Raising them lets every term count.
    basis *= np.linalg.norm(frequencies, axis=1, keepdims=True) ** 1.5
    return basis.T.astype(np.float32), np.where(frequencies[:, 0] % 2, -1, 1).astype(np.float32)


PATCH = _grid(12, radius=9)
BASIS, MIRROR_SIGNS = _cosine_basis(PATCH)
SURROUNDINGS = _grid(11, radius=7.5)
GRADIENT_WEIGHTS = _bell(SURROUNDINGS[1:-1, 1:-1], sigma=3.5)
BIN_ANGLES = np.linspace(0, 2 * np.pi, HISTOGRAM_BINS, endpoint=False)
HISTOGRAM_BLUR = np.exp(8 * np.cos(BIN_ANGLES - BIN_ANGLES[:, None]))


def find_keypoints(pixels: Array, ignored: Array, frame: tuple[int, int]) -> Array:
    """KEYPOINTs of a float32 picture, outside the uint8 mask `ignored`. The strongest of each level come first.

    Positions are those in the same picture at the width and height of `frame`.
    """
    height, width = pixels.shape
    smooth = cv2.GaussianBlur(pixels, (0, 0), FIRST_BLUR)
    # The levels lie one below the other in one array, so that one call cuts out every patch.
    pyramid = np.zeros((len(QUOTAS) * (height + 2 * PADDING), width + 2 * PADDING), np.float32)
    top = 0
    centres, positions, levels, ranks = [], [], [], []
    for level, quota in enumerate(QUOTAS):
        size = round(width / LEVEL_STEP**level), round(height / LEVEL_STEP**level)
        if level > 0:
            smooth = cv2.GaussianBlur(cv2.resize(smooth, size), (5, 5), LEVEL_BLUR)
        padded = cv2.copyMakeBorder(smooth, PADDING, PADDING, PADDING, PADDING, cv2.BORDER_REFLECT)
        pyramid[top : top + len(padded), : padded.shape[1]] = padded
        peaks = _peaks(smooth, cv2.resize(ignored, size, interpolation=cv2.INTER_NEAREST), quota)
        centres.append(peaks + np.array([PADDING, PADDING + top]))
        positions.append((peaks + 0.5) / size * frame - 0.5)
        levels.append(np.full(len(peaks), level))
        ranks.append(np.arange(len(peaks)) / quota)
        top += len(padded)

    points = np.concatenate(centres).astype(np.float32).view(np.complex64)
    keypoints = np.zeros(len(points), KEYPOINT)
    if len(points) == 0:
        return keypoints
    angles = _angles(pyramid, points)
    keypoints["position"] = np.concatenate(positions)
    keypoints["level"] = np.concatenate(levels)
    keypoints["angle"] = np.rint(angles / ANGLE_STEP) % 256
    keypoints["descriptor"], keypoints["mirrored"] = _descriptors(pyramid, points, angles)
    return keypoints[np.argsort(np.concatenate(ranks), kind="stable")]


def _peaks(smooth: Array, ignored: Array, most: int) -> Array:
    """The x and y, (n, 2), of the strongest peaks of the Hessian's determinant, which is blind to straight edges."""
    xx: Array = cv2.Sobel(smooth, cv2.CV_32F, 2, 0)
    yy: Array = cv2.Sobel(smooth, cv2.CV_32F, 0, 2)
    xy: Array = cv2.Sobel(smooth, cv2.CV_32F, 1, 1)
    response = np.abs(xx * yy - xy * xy)
    highest_nearby = cv2.dilate(response, np.ones((5, 5), np.uint8))
    is_peak = (response >= highest_nearby) & (response > FAINTEST_PEAK) & (ignored == 0)
    is_peak[:MARGIN] = is_peak[-MARGIN:] = is_peak[:, :MARGIN] = is_peak[:, -MARGIN:] = False

    heights, width = response.ravel(), response.shape[1]
    places = np.flatnonzero(is_peak)
    places = places[np.argsort(-heights[places], kind="stable")[:most], None]
    steps = np.array([1, width])
    offsets = _vertex(heights[places - steps], heights[places], heights[places + steps])
    return np.asarray(np.hstack([places % width, places // width]) + offsets)


def _vertex(before: Array, peak: Array, after: Array) -> Array:
    """Where between its neighbours a peak lies, by a parabola: from -0.5 to 0.5."""
    return np.asarray(0.5 * (after - before) / ((peak - before) + (peak - after) + 1e-9))


def _sample(pixels: Array, points: Array) -> Array:
    return cv2.remap(pixels, np.ascontiguousarray(points.real), np.ascontiguousarray(points.imag), cv2.INTER_LINEAR)


def _angles(pyramid: Array, points: Array) -> Array:
    """The commonest direction of the gradient around each of the complex64 (n, 1) points, in radians."""
    count, rows = len(points), np.arange(len(points))
    patches = _sample(pyramid, points + SURROUNDINGS.ravel()).reshape(count, *SURROUNDINGS.shape)
    across = (patches[:, 1:-1, 2:] - patches[:, 1:-1, :-2]).reshape(count, -1)
    down = (patches[:, 2:, 1:-1] - patches[:, :-2, 1:-1]).reshape(count, -1)
    lengths, angles = cv2.cartToPolar(across, down)

    bin_width = 2 * np.pi / HISTOGRAM_BINS
    bins = (angles / bin_width + 0.5).astype(np.int32) % HISTOGRAM_BINS + HISTOGRAM_BINS * rows[:, None]
    totals = np.bincount(bins.ravel(), (lengths * GRADIENT_WEIGHTS).ravel(), count * HISTOGRAM_BINS)
    histograms = totals.reshape(count, HISTOGRAM_BINS) @ HISTOGRAM_BLUR
    best = histograms.argmax(axis=1)
    before, peak, after = (histograms[rows, (best + step) % HISTOGRAM_BINS] for step in (-1, 0, 1))
    return np.asarray((best + _vertex(before, peak, after)) * bin_width)


def _descriptors(pyramid: Array, points: Array, angles: Array) -> tuple[Array, Array]:
    """The descriptors, (n, DIMENSIONS), and whether each is that of the mirrored patch."""
    turns = np.exp(1j * angles).astype(np.complex64)
    terms = _sample(pyramid, points + turns[:, None] * PATCH.ravel()) @ BASIS
    mirrored = terms[:, MIRROR_TERM] < 0
    terms[mirrored] *= MIRROR_SIGNS
    lengths = np.linalg.norm(terms, axis=1, keepdims=True) + 1e-6
    return np.rint(DESCRIPTOR_LENGTH * terms / lengths), mirrored
