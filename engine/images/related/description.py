"""What is kept of a picture to find its relatives by, and how strong a link between two pictures can be.

Descriptions of test images are stored for good, so their layout and the way that they are made must not change.
"""

import math

import numpy as np

# Strong enough to keep two pictures on one side of a split.
LENIENT = 0.4
# Stronger than a shared logo, frame or outline makes a link.
FIRM = 0.6
# Strong enough to leave a picture out.
STRICT = 0.8

# A reduced JPEG decode must keep each side this long.
MIN_DECODED_SIDE = 128
# A picture of up to this many pixels has too few keypoints. Its 16×16 thumbnail finds its flips and turns.
MAX_UNDESCRIBED_AREA = 64 * 64
THUMBNAIL_SIDE = 72
# How many keypoints each level of the pyramid gives.
QUOTAS = (48, 44, 36, 28, 20, 16)
DIMENSIONS = 32
DESCRIPTOR_LENGTH = 127
# The strongest keypoints are hashed, once for each of the search's tables.
HASHED, TABLES = 96, 3
# A digit of a hash says which of CHOICES directions a descriptor lies nearest to, and on which side.
DIGITS, CHOICES, DIGIT_BITS = 6, 16, 5
# The bins of hue, saturation and value.
PALETTE_BINS = (8, 4, 4)

KEYPOINT = np.dtype(
    [
        ("position", "<f2", 2),  # x and y
        ("level", "u1"),
        ("angle", "u1"),  # in 256ths of a turn
        ("mirrored", "?"),
        ("descriptor", "i1", DIMENSIONS),
    ]
)
DESCRIPTION = np.dtype(
    [
        # How many of the keypoints are filled in. Their positions are in the thumbnail.
        ("count", "<i4"),
        ("keypoints", KEYPOINT, sum(QUOTAS)),
        ("hashes", "<u4", (HASHED, TABLES)),
        # The thumbnail's height and width.
        ("shape", "<i2", 2),
        # From 1 to 255, or 0 where the picture has only black filling.
        ("thumbnail", "u1", THUMBNAIL_SIDE**2),
        # The square roots of the colours' shares, at a length of 255. It is 0 for a gray picture.
        ("palette", "u1", math.prod(PALETTE_BINS)),
    ]
)
