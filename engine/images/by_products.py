"""What a scan caches besides metadata, while it has each picture decoded: its description, and its pixels.

The shape to train at follows from the split, which follows from the scan. So here it is a guess, and a wrong one
leaves rows that nobody asks for. The rows are the same as a later decode would give.
"""

import contextlib
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from imgtui.engine.arrays import Array
from imgtui.engine.images.decode import Shape, open_header
from imgtui.engine.images.metadata import SMALL_AREA, Scan
from imgtui.engine.images.pixels import pixel_cache
from imgtui.engine.images.related.description import DESCRIPTION
from imgtui.engine.images.related.store import description_cache
from imgtui.engine.images.row_cache import RowCache, room_to_spare

# From the shape of a folder's typical photo to the one that training will most likely ask for.
ShapeGuess = Callable[[Shape], Shape | None]

SAMPLED_HEADERS = 31
# Describing a photo takes as long as reading this many more bytes of it.
COST_OF_A_PHOTO = 2**16


class ByProducts:
    def __init__(
        self, root: Path, paths: Sequence[str], rows: Array, describe: bool, guess_shape: ShapeGuess | None
    ) -> None:
        """`rows` are the positions of the paths that will be read."""
        sample = rows[:: len(rows) // SAMPLED_HEADERS + 1]
        sizes, are_deep = _read_headers([root / paths[row] for row in sample])
        width, height = np.quantile(sizes or [(0, 0)], 0.5, axis=0, method="lower").tolist()
        are_photos = width * height > SMALL_AREA
        # Only a decode tells gray from colour, and only the split gives deep pictures their range.
        self._shape = guess_shape(Shape(width, height, 3)) if guess_shape and are_photos and not are_deep else None
        self._describe = describe
        self._has_seen_colour = False
        self._keys_before: dict[str, Array] = {}
        self.cost = COST_OF_A_PHOTO if are_photos and (describe or self._shape) else 0

        bytes_each = DESCRIPTION.itemsize + (self._shape.width * self._shape.height * 3 if self._shape else 0)
        self._files_with_room = room_to_spare() // bytes_each if self.cost else len(rows)

    def wanted(self, files_so_far: int) -> tuple[bool, Shape | None]:
        """`describe` and `shape`, for `read_metadata`."""
        return (self._describe, self._shape) if files_so_far <= self._files_with_room else (False, None)

    def keep(self, scan: Scan) -> None:
        file_hashes = scan.metadata["signature"]["file"]
        self._has_seen_colour |= bool(scan.metadata["facts"]["colour"].any())
        if scan.pixels is not None:
            pixels = scan.pixels if self._has_seen_colour else _to_gray(scan.pixels)
            _, height, width, channels = pixels.shape
            cache = pixel_cache(replace(self._shape or Shape(0, 0, 0), width=width, height=height, channels=channels))
            self._add_new(cache, np.delete(file_hashes, list(scan.errors)), pixels)
        if scan.descriptions:
            descriptions = np.stack(list(scan.descriptions.values()))
            self._add_new(description_cache(), file_hashes[list(scan.descriptions)], descriptions)

    def _add_new(self, cache: RowCache, keys: Array, rows: Array) -> None:
        """A folder that was moved, copied or touched is read again, and must not take its room again."""
        if cache.name not in self._keys_before:
            self._keys_before[cache.name] = np.sort(cache.keys())
        before = self._keys_before[cache.name]
        is_new = np.searchsorted(before, keys, "left") == np.searchsorted(before, keys, "right")
        if is_new.any():
            cache.add(keys[is_new], rows[is_new])


def _read_headers(files: list[Path]) -> tuple[list[tuple[int, int]], bool]:
    """The pictures' sizes, and whether one is deeper than 8 bits."""
    sizes, are_deep = [], False
    with warnings.catch_warnings(action="ignore"):
        for file in files:
            # The scan reports a file that cannot be read.
            with contextlib.suppress(Exception), open_header(file) as image:
                sizes.append(image.size)
                are_deep |= image.mode.startswith(("I", "F"))
    return sizes, are_deep


def _to_gray(pixels: Array) -> Array:
    """As `decode.resize` does last. Both are (pictures, height, width, channels)."""
    count, height, width, channels = pixels.shape
    if channels == 1:
        return pixels
    gray = Image.fromarray(pixels.reshape(-1, width, channels)).convert("L")
    return np.asarray(gray).reshape(count, height, width, 1)
