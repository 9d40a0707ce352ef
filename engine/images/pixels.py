"""The decoded pixels of a list of files, from the cache."""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from imgtui.engine import storage
from imgtui.engine.arrays import Array
from imgtui.engine.errors import InputError
from imgtui.engine.helper import Pool
from imgtui.engine.images.decode import Shape, decode, read, resize
from imgtui.engine.images.row_cache import RowCache, RowMaker, Rows
from imgtui.engine.images.signatures import content_hash
from imgtui.engine.progress import Progress, no_progress
from imgtui.engine.text import count, some

FILES_PER_JOB = 512
BYTES_PER_JOB = 2**22


def pixel_cache(shape: Shape) -> RowCache:
    ranges = sorted((depth, tuple(ends)) for depth, ends in shape.ranges.items())
    name = storage.name_for(ranges, float(shape.oversampling))
    return RowCache(f"pixels-{name}", (shape.height, shape.width, shape.channels), np.uint8)


def load_pixels(
    root: Path, paths: Sequence[str], file_hashes: Array, shape: Shape, progress: Progress = no_progress
) -> Rows:
    """uint8 rows of (height, width, channels). A file that is not what the scan saw is an error, never a stand-in."""
    pool = Pool()
    with pool:  # If the rows are decoded on the fly, it starts again and stays for as long as they do.
        decode_rows = _row_decoder(root, paths, file_hashes, shape, pool, in_turns=False)
        return pixel_cache(shape).rows(file_hashes, decode_rows, "decoding", progress)


def stream_pixels(
    root: Path, paths: Sequence[str], file_hashes: Array, shape: Shape, batch_size: int, *, in_turns: bool
) -> Iterator[Array]:
    """`load_pixels` for one pass in order, which can begin while later files are still being decoded."""
    with Pool() as pool:
        decode_rows = _row_decoder(root, paths, file_hashes, shape, pool, in_turns=in_turns)
        yield from pixel_cache(shape).stream(file_hashes, decode_rows, batch_size)


def _row_decoder(
    root: Path, paths: Sequence[str], file_hashes: Array, shape: Shape, pool: Pool, *, in_turns: bool
) -> RowMaker:
    def decode_rows(positions: Array) -> Iterator[Array]:
        files = [f"{root}/{paths[position]}" for position in positions]
        row_bytes = shape.width * shape.height * shape.channels
        parts = split_into_jobs([_file_size(file) + row_bytes for file in files])
        jobs = [(files[part], file_hashes[positions[part]], shape) for part in parts]
        results = pool.map(decode_unchanged, jobs, in_turns=in_turns)
        for pixels, changed in results:
            if changed:
                raise files_changed(changed + [file for _, also_changed in results for file in also_changed])
            yield pixels

    return decode_rows


def split_into_jobs(sizes: Sequence[int]) -> list[slice]:
    """Cut a list of files into parts that take about equally long."""
    parts = []
    start = total = 0
    for end, size in enumerate(sizes, 1):
        total += size
        if end - start == FILES_PER_JOB or total >= BYTES_PER_JOB or end == len(sizes):
            parts.append(slice(start, end))
            start, total = end, 0
    return parts


def decode_unchanged(files: list[str], file_hashes: Array, shape: Shape) -> tuple[Array, list[str]]:
    """The pixels, and the files that no longer have their hash."""
    pixels = np.zeros((len(files), shape.height, shape.width, shape.channels), np.uint8)
    changed = []
    with warnings.catch_warnings(action="ignore"):
        for row, file, expected in zip(pixels, files, file_hashes.tolist(), strict=True):
            content = read_unchanged(file, expected)
            if content is None:
                changed.append(file)
            else:
                row[:] = decode(content, shape)
    return pixels, changed


def read_unchanged(file: str, file_hash: int) -> bytes | None:
    """None if the file is gone, or has another hash now."""
    try:
        content = Path(file).read_bytes()
    except OSError:
        return None
    return content if content_hash(content) == file_hash else None


def files_changed(files: list[str]) -> InputError:
    return InputError(
        f"{count(len(files), 'image')} changed or vanished since the folder was read: {some(files)}. "
        "Put the files back, or start a new run on the folder as it is now."
    )


def load_for_display(path: Path, width: int, height: int, typical: Shape, file_hash: int | None = None) -> Array | None:
    """RGB pixels to show, in the picture's own proportions and never enlarged. None if it is not that file."""
    try:
        content = path.read_bytes()
        if file_hash is not None and content_hash(content) != file_hash:
            return None
        with warnings.catch_warnings(action="ignore"):
            picture = read(content, max(width, height))
    except Exception:  # Pillow's plugins raise every kind.
        return None
    full_width, full_height = picture.full_size
    scale = min(width / full_width, height / full_height, 1)
    shape = Shape(max(1, round(full_width * scale)), max(1, round(full_height * scale)), 3, typical.ranges)
    return resize(picture, shape)


def _file_size(file: str) -> int:
    try:
        return Path(file).stat().st_size
    except OSError:
        return 0
