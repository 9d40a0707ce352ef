"""Where descriptions are stored, and making those that are missing."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np

from imgtui.engine import storage
from imgtui.engine.arrays import Array, in_batches
from imgtui.engine.helper import in_parallel
from imgtui.engine.images.decode import read
from imgtui.engine.images.pixels import files_changed, read_unchanged
from imgtui.engine.images.related.description import DESCRIPTION, MIN_DECODED_SIDE
from imgtui.engine.images.row_cache import RowCache, Rows
from imgtui.engine.progress import Progress, no_progress

FILES_PER_JOB = 64
ROWS_PER_COPY = 1024
DESCRIBING = "looking for related pictures"


def description_cache() -> RowCache:
    return RowCache("descriptions", (), DESCRIPTION)


def kept_descriptions() -> RowCache:
    """Those of test images. The seal must know their relatives even once the files and the cache are gone."""
    return RowCache("test-images", (), DESCRIPTION, storage.home() / "descriptions")


def keep_descriptions(file_hashes: Array) -> None:
    described = np.isin(file_hashes, description_cache().keys())
    _copy_missing(file_hashes[described], description_cache(), kept_descriptions())


def load_descriptions(files: Sequence[str], file_hashes: Array, progress: Progress = no_progress) -> Rows:
    """DESCRIPTION rows. A file that is not what the scan saw is an error."""

    def describe_missing(positions: Array) -> Iterator[Array]:
        jobs = [([files[row] for row in rows], file_hashes[rows]) for rows in in_batches(positions, FILES_PER_JOB)]
        for descriptions, changed in in_parallel(describe_unchanged, jobs):
            if changed:
                raise files_changed(changed)
            yield descriptions

    return description_cache().rows(file_hashes, describe_missing, DESCRIBING, progress)


def can_be_described(files: Sequence[str], file_hashes: Array) -> Array:
    """Whether each picture's description is cached, or its file is still there to make one from."""
    available = _copy_missing(file_hashes, kept_descriptions(), description_cache())
    for row in np.flatnonzero(~available).tolist():
        available[row] = read_unchanged(files[row], int(file_hashes[row])) is not None
    return available


def describe_unchanged(files: list[str], file_hashes: Array) -> tuple[Array, list[str]]:
    """The descriptions, and the files that no longer have their hash."""
    from imgtui.engine.images.related.describe import describe

    descriptions = np.zeros(len(files), DESCRIPTION)
    changed = []
    with warnings.catch_warnings(action="ignore"):
        for row, (file, file_hash) in enumerate(zip(files, file_hashes.tolist(), strict=True)):
            content = read_unchanged(file, file_hash)
            if content is None:
                changed.append(file)
            else:
                descriptions[row] = describe(read(content, MIN_DECODED_SIDE).image)
    return descriptions, changed


def _copy_missing(file_hashes: Array, source: RowCache, target: RowCache) -> Array:
    """Returns which of them the target has afterwards."""
    if not len(file_hashes):
        return np.zeros(0, bool)
    present, _ = target.existing(file_hashes)
    missing = np.flatnonzero(~present)
    if len(missing):
        in_source, rows = source.existing(file_hashes[missing])
        missing = missing[in_source]
        for batch in in_batches(np.arange(len(missing)), ROWS_PER_COPY):
            present[missing[batch]] = target.add(file_hashes[missing[batch]], rows[batch])
    return present
