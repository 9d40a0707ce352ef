"""The plain PNGs that sets of tiny pictures come in. Pillow takes three times as long to open one as to decode it."""

import logging
import struct

import imagecodecs

from imgtui.engine.arrays import Array

MAX_SIDE = 64
START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
# The width, the height, the bit depth, the colour type, and whether it is interlaced.
HEADER = struct.Struct(">16xIIBB2x?4x")
# A chunk's length and kind. Its content and a checksum follow.
CHUNK, CHECKSUM_BYTES = struct.Struct(">I4s"), 4
CHANNELS_OF_COLOUR_TYPE = {0: 1, 2: 3}

logging.getLogger("imagecodecs").setLevel(logging.ERROR)  # It warns of harmless oddities.


def tiny_png_shape(content: bytes) -> tuple[int, int, int] | None:
    """(height, width, channels), if it is a tiny PNG of 8-bit gray or RGB that holds nothing but its pixels."""
    if not content.startswith(START) or len(content) < HEADER.size:
        return None
    width, height, bits, colour_type, interlaced = HEADER.unpack_from(content)
    if max(width, height) > MAX_SIDE or bits != 8 or colour_type not in CHANNELS_OF_COLOUR_TYPE or interlaced:
        return None
    # Any other chunk could turn the picture, or make a colour transparent.
    offset, kind = HEADER.size, b"IDAT"
    while kind == b"IDAT" and offset + CHUNK.size <= len(content):
        length, kind = CHUNK.unpack_from(content, offset)
        offset += CHUNK.size + length + CHECKSUM_BYTES
    return (height, width, CHANNELS_OF_COLOUR_TYPE[colour_type]) if kind == b"IEND" else None


def decode_tiny_png(content: bytes, shape: tuple[int, int, int]) -> Array | None:
    """uint8 of that shape. None for a damaged file: whether it can be read is for `decode.read` alone to say."""
    try:
        pixels: Array = imagecodecs.png_decode(content)
    except (imagecodecs.PngError, ValueError):
        return None
    return pixels.reshape(shape)
