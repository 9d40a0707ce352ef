"""Keypoints: the blobs and saddles of a picture, each with a descriptor that turning, scaling and mirroring keep.

A descriptor is the low frequencies of the patch around its keypoint. A mirror only changes the signs of some of
them, so a picture and its mirror image are described in one pass.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from imgtui.engine.arrays import Array, ranks_among_equals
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
# A power of two.
HISTOGRAM_BINS = 32
PEAK_SURROUNDINGS = np.ones((5, 5), np.uint8)


@dataclass(frozen=True)
class _Pyramid:
    """The levels lie one below the other in each array, so that one call serves them all."""

    # float32, each level with its PADDING.
    pixels: Array
    # float32, and set only within the levels.
    response: Array
    is_peak: Array
    # int64 (levels, 2): the x and y of each level's first pixel.
    corners: Array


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


def mirror_signs(mirrored: Array) -> Array:
    """What mirrors a descriptor where `mirrored` is true, and leaves it elsewhere: float32 (..., DIMENSIONS)."""
    return np.array([np.ones_like(MIRROR_SIGNS), MIRROR_SIGNS]).take(mirrored.astype(np.intp), axis=0)


def find_keypoints(pixels: Array, ignored: Array, frame: tuple[int, int]) -> Array:
    """KEYPOINTs of a float32 picture, outside the uint8 mask `ignored`. The strongest of each level come first.

    Positions are those in the same picture at the width and height of `frame`.
    """
    height, width = pixels.shape
    sizes = np.rint((width, height) / LEVEL_STEP ** np.arange(len(QUOTAS))[:, None]).astype(np.int64)
    pyramid = _pyramid(pixels, ignored, sizes)
    centres, levels, ranks = _strongest_peaks(pyramid)
    keypoints = np.zeros(len(centres), KEYPOINT)
    if len(centres) == 0:
        return keypoints

    points = centres.astype(np.float32).view(np.complex64)[:, 0]
    angles = _angles(pyramid.pixels, points)
    keypoints["position"] = (centres - pyramid.corners[levels] + 0.5) / sizes[levels] * frame - 0.5
    keypoints["level"] = levels
    keypoints["angle"] = np.rint(angles / ANGLE_STEP) % 256
    keypoints["descriptor"], keypoints["mirrored"] = _descriptors(pyramid.pixels, points, angles)
    return keypoints.take(np.argsort(ranks, kind="stable"))


def _pyramid(pixels: Array, ignored: Array, sizes: Array) -> _Pyramid:
    """`sizes` has each level's width and height."""
    bottoms = np.cumsum(sizes[:, 1] + 2 * PADDING)
    corners = np.stack([np.full(len(sizes), PADDING), bottoms - PADDING - sizes[:, 1]], axis=1)
    shape = bottoms[-1], sizes[0, 0] + 2 * PADDING
    pyramid = _Pyramid(np.zeros(shape, np.float32), np.empty(shape, np.float32), np.zeros(shape, bool), corners)
    ignores_some = ignored.any()
    smooth = cv2.GaussianBlur(pixels, (0, 0), FIRST_BLUR)
    for level, ((width, height), (left, top)) in enumerate(zip(sizes.tolist(), corners.tolist(), strict=True)):
        if level > 0:
            smooth = cv2.GaussianBlur(cv2.resize(smooth, (width, height)), (5, 5), LEVEL_BLUR)
        padded = pyramid.pixels[top - PADDING : top + height + PADDING, : width + 2 * PADDING]
        cv2.copyMakeBorder(smooth, PADDING, PADDING, PADDING, PADDING, cv2.BORDER_REFLECT, padded)

        response = _response(smooth)
        is_peak = response >= cv2.dilate(response, PEAK_SURROUNDINGS)
        if ignores_some:
            is_peak &= cv2.resize(ignored, (width, height), interpolation=cv2.INTER_NEAREST) == 0
        area, inner = np.s_[top : top + height, left : left + width], np.s_[MARGIN:-MARGIN, MARGIN:-MARGIN]
        pyramid.response[area] = response
        pyramid.is_peak[area][inner] = is_peak[inner]
    return pyramid


def _response(smooth: Array) -> Array:
    """The size of the Hessian's determinant, which is blind to straight edges."""
    xx: Array = cv2.Sobel(smooth, cv2.CV_32F, 2, 0)
    xy: Array = cv2.Sobel(smooth, cv2.CV_32F, 1, 1)
    xx *= cv2.Sobel(smooth, cv2.CV_32F, 0, 2)
    xy *= xy
    return cv2.absdiff(xx, xy, xx)


def _strongest_peaks(pyramid: _Pyramid) -> tuple[Array, Array, Array]:
    """Their x and y in the pyramid, (n, 2), their levels, and their ranks as shares of their level's quota."""
    heights, width = pyramid.response.ravel(), pyramid.response.shape[1]
    places = np.flatnonzero(pyramid.is_peak)
    places = places[heights[places] > FAINTEST_PEAK]
    levels = np.searchsorted(pyramid.corners[:, 1] * width, places) - 1
    # The bits of positive floats are in their order. One key sorts several times as fast as three.
    keys = ((levels << 32) - heights[places].view(np.int32)) * heights.size + places
    places = np.sort(keys) % heights.size
    ranks = ranks_among_equals(levels) / np.take(QUOTAS, levels)
    chosen = ranks < 1

    places, steps = places[chosen, None], np.array([1, width])
    offsets = _vertex(heights[places - steps], heights[places], heights[places + steps])
    return np.hstack([places % width, places // width]) + offsets, levels[chosen], ranks[chosen]


def _vertex(before: Array, peak: Array, after: Array) -> Array:
    """Where between its neighbours a peak lies, by a parabola: from -0.5 to 0.5."""
    return np.asarray(0.5 * (after - before) / ((peak - before) + (peak - after) + 1e-9))


def _sample(pixels: Array, points: Array) -> Array:
    """At points that are complex64, in two dimensions."""
    x_and_y = points[..., None].view(np.float32)
    return np.asarray(cv2.remap(pixels, x_and_y, None, cv2.INTER_LINEAR))


def _angles(pyramid: Array, points: Array) -> Array:
    """The commonest direction of the gradient around each of the complex64 (n,) points, in radians."""
    count, rows = len(points), np.arange(len(points))
    # With the points on the last axis, NumPy's inner loops are long.
    patches = _sample(pyramid, SURROUNDINGS.reshape(-1, 1) + points).reshape(*SURROUNDINGS.shape, count)
    across = (patches[1:-1, 2:] - patches[1:-1, :-2]).reshape(-1, count)
    down = (patches[2:, 1:-1] - patches[:-2, 1:-1]).reshape(-1, count)
    lengths, angles = cv2.cartToPolar(across, down)

    bin_width = 2 * np.pi / HISTOGRAM_BINS
    bins = ((angles / bin_width + 0.5).astype(np.int32) & HISTOGRAM_BINS - 1) + HISTOGRAM_BINS * rows
    totals = np.bincount(bins.ravel(), (lengths * GRADIENT_WEIGHTS[:, None]).ravel(), count * HISTOGRAM_BINS)
    histograms = totals.reshape(count, HISTOGRAM_BINS) @ HISTOGRAM_BLUR
    best = histograms.argmax(axis=1)
    before, peak, after = (histograms[rows, (best + step) % HISTOGRAM_BINS] for step in (-1, 0, 1))
    return np.asarray((best + _vertex(before, peak, after)) * bin_width)


def _descriptors(pyramid: Array, points: Array, angles: Array) -> tuple[Array, Array]:
    """The descriptors, (n, DIMENSIONS), and whether each is that of the mirrored patch."""
    turns = np.exp(1j * angles).astype(np.complex64)
    terms = _sample(pyramid, points[:, None] + turns[:, None] * PATCH.ravel()) @ BASIS
    mirrored = terms[:, MIRROR_TERM] < 0
    terms *= mirror_signs(mirrored)
    lengths = np.linalg.norm(terms, axis=1, keepdims=True) + 1e-6
    return np.rint(DESCRIPTOR_LENGTH * terms / lengths), mirrored
