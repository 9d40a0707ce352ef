"""The decoded pixels of a list of images, from the cache."""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from imgtui.engine import storage
from imgtui.engine.data.decode import Shape, decode, read, resize
from imgtui.engine.data.images import Array, Images
from imgtui.engine.data.prints import digest
from imgtui.engine.data.rows import RowCache, Rows
from imgtui.engine.errors import InputError
from imgtui.engine.helper import in_parallel
from imgtui.engine.progress import Progress, quietly
from imgtui.engine.text import count, some

JOB_FILES, JOB_BYTES = 512, 2**22


def pixel_cache(shape: Shape) -> RowCache:
    ranges = sorted((depth, tuple(ends)) for depth, ends in shape.ranges.items())
    return RowCache(f"pixels-{storage.name_for(ranges)}", (shape.height, shape.width, shape.channels), np.uint8)


def pixels_of(root: Path, images: Images, shape: Shape, progress: Progress = quietly) -> Rows:
    """Rows of (height, width, channels) bytes. A file that is not what the scan saw is an error, never a stand-in."""
    keys = images.prints["file"]

    def make(positions: Array) -> Iterator[Array]:
        paths = [f"{root}/{images.paths[position]}" for position in positions]
        row_bytes = shape.width * shape.height * shape.channels
        parts = jobs_for([_size(path) + row_bytes for path in paths])
        results = in_parallel(decode_unchanged, [(paths[part], keys[positions[part]], shape) for part in parts])
        for pixels, changed in results:
            if changed := changed and changed + [path for _, more in results for path in more]:
                raise InputError(
                    f"{count(len(changed), 'image')} changed or vanished since the folder was read: {some(changed)}. "
                    "Put the files back, or start a new run on the folder as it is now."
                )
            yield pixels

    return pixel_cache(shape).rows(keys, make, "decoding", progress)


def jobs_for(sizes: Sequence[int]) -> list[slice]:
    """Cut a list of files into stretches that take about equally long."""
    parts, start, held = [], 0, 0
    for end, size in enumerate(sizes, 1):
        held += size
        if end - start == JOB_FILES or held >= JOB_BYTES or end == len(sizes):
            parts.append(slice(start, end))
            start, held = end, 0
    return parts


def decode_unchanged(paths: list[str], digests: Array, shape: Shape) -> tuple[Array, list[str]]:
    pixels, changed = np.zeros((len(paths), shape.height, shape.width, shape.channels), np.uint8), []
    with warnings.catch_warnings(action="ignore"):
        for row, path, expected in zip(pixels, paths, digests.tolist(), strict=True):
            try:
                content = Path(path).read_bytes()
            except OSError:
                content = b""
            if digest(content) == expected:
                row[:] = decode(content, shape)
            else:
                changed.append(path)
    return pixels, changed


def glance(path: Path, width: int, height: int, typical: Shape, content: int | None = None) -> Array | None:
    """RGB pixels to show, in the picture's own proportions and never enlarged. None if it is not that file."""
    try:
        data = path.read_bytes()
        if content is not None and digest(data) != content:
            return None
        with warnings.catch_warnings(action="ignore"):
            picture = read(data, 2 * max(width, height))
    except Exception:  # Pillow's plugins raise every kind.
        return None
    across, down = picture.full_size
    scale = min(width / across, height / down, 1)
    return resize(picture, Shape(max(1, round(across * scale)), max(1, round(down * scale)), 3, typical.ranges))


def _size(path: str) -> int:
    try:
        return Path(path).stat().st_size
    except OSError:
        return 0
