"""Making a picture's description: its keypoints, their hashes, and a thumbnail. It depends on that picture alone."""

import cv2
import numpy as np
from PIL import Image

from imgtui.engine.arrays import Array
from imgtui.engine.images.related.description import (
    CHOICES,
    DESCRIPTION,
    DIGIT_BITS,
    DIGITS,
    DIMENSIONS,
    HASHED,
    MAX_UNDESCRIBED_AREA,
    PALETTE_BINS,
    TABLES,
    THUMBNAIL_SIDE,
)
from imgtui.engine.images.related.keypoints import find_keypoints

# A picture is scaled to the area of a square of this side, in its own proportions.
WORKING_SIDE = 160
MAX_ELONGATION = 5
# JPEG leaves black this light.
BLACK = 8
# RandomState's stream never changes, and sums of small whole numbers are exact, so hashes are the same everywhere.
DIRECTIONS = np.random.RandomState(0).choice([-1, 1], (DIMENSIONS, TABLES * DIGITS, CHOICES)).astype(np.float32)
SIGNED_DIRECTIONS = np.concatenate([DIRECTIONS.T, -DIRECTIONS.T]).reshape(-1, DIMENSIONS)
DIGIT_FRACTIONS = np.linspace(0, 1, 2 * CHOICES, endpoint=False, dtype=np.float32)[:, None]


def describe(image: Image.Image) -> Array:
    """The DESCRIPTION, of shape (), of an image in mode L, RGB or F. A small or blank one has a `count` of 0."""
    row = np.zeros((), DESCRIPTION)
    if image.width * image.height <= MAX_UNDESCRIBED_AREA:
        return row
    gray = _gray(image)
    filling = _black_filling(gray)
    pixels = _paint_over(gray.astype(np.float32), filling)

    width, height = _size(image, THUMBNAIL_SIDE)
    shrunk: Array = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
    thumbnail = np.rint(1 + (shrunk - shrunk.min()) * (254 / max(np.ptp(shrunk), 1)))
    thumbnail[cv2.resize(filling, (width, height)) > 0] = 0
    row["shape"] = height, width
    row["thumbnail"][: width * height] = thumbnail.ravel()

    keypoints = find_keypoints(pixels, filling, (width, height))
    hashes = _hashes(keypoints["descriptor"][:HASHED])
    row["count"] = len(keypoints)
    row["keypoints"][: len(keypoints)] = keypoints
    row["hashes"][: len(hashes)] = hashes
    if image.mode == "RGB":
        row["palette"] = _palette(image)
    return row


def _palette(image: Image.Image) -> Array:
    pixels = cv2.cvtColor(
        np.asarray(image.resize((64, 64), Image.Resampling.BILINEAR, reducing_gap=2)), cv2.COLOR_RGB2HSV
    )
    counts = cv2.calcHist([pixels], [0, 1, 2], None, PALETTE_BINS, [0, 180, 0, 256, 0, 256]).ravel()
    return np.asarray(np.rint(255 * np.sqrt(counts / counts.sum())))


def _size(image: Image.Image, side: int) -> tuple[int, int]:
    stretch = min(max(image.width / image.height, 1 / MAX_ELONGATION), MAX_ELONGATION) ** 0.5
    return int(side * stretch), int(side / stretch)


def _gray(image: Image.Image) -> Array:
    """uint8 (height, width), at the working size."""
    gray = image.convert("L") if image.mode == "RGB" else image
    values = np.asarray(gray.resize(_size(image, WORKING_SIDE), Image.Resampling.BILINEAR, reducing_gap=2))
    if image.mode != "F":
        return values
    # A few hot or dead pixels must not set the scale.
    black, white = np.percentile(values, [0.1, 99.9])
    levels = (values - black) / (white - black or 1)
    return np.asarray(np.rint(255 * levels.clip(0, 1)), np.uint8)


def _black_filling(gray: Array) -> Array:
    """A uint8 mask of the black that reaches the frame. Turning and padding leave it, with edges that all share."""
    is_black = gray <= min(BLACK, gray.max() // 16)
    if not is_black.any():
        return np.zeros_like(gray)
    framed = cv2.copyMakeBorder(is_black.astype(np.uint8), 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=(1,))
    cv2.floodFill(framed, None, (0, 0), (2,))
    reached = framed[1:-1, 1:-1] == 2
    return cv2.dilate(reached.astype(np.uint8), np.ones((5, 5), np.uint8))


def _paint_over(pixels: Array, filling: Array) -> Array:
    """Replace the filling by the mean of the content near it."""
    if not filling.any():
        return pixels
    content = (filling == 0).astype(np.float32)
    totals = cv2.blur(pixels * content, (15, 15)) + 1e-3 * pixels.mean()
    weights = cv2.blur(content, (15, 15)) + 1e-3
    return np.where(filling, totals / weights, pixels)


def _hashes(descriptors: Array) -> Array:
    """(n, TABLES). The more alike two descriptors are, the more leading bits of their hashes tend to agree."""
    projections = (SIGNED_DIRECTIONS @ descriptors.T.astype(np.float32)).reshape(2 * CHOICES, -1)
    # The projections are whole numbers. With its digit as a fraction on each, the highest tells its own digit.
    projections -= DIGIT_FRACTIONS
    highest = projections.max(axis=0)
    digits = ((np.ceil(highest) - highest) * 2 * CHOICES).astype(np.int64).reshape(TABLES, DIGITS, -1)
    return np.asarray((digits << DIGIT_BITS * np.arange(DIGITS)[::-1, None]).sum(axis=1).T)
