"""The metadata of every file in a folder, gathered on all cores. That of unchanged files is cached."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from imgtui.engine import storage
from imgtui.engine.arrays import Array, find_last
from imgtui.engine.cache_limit import make_room
from imgtui.engine.errors import DamagedError
from imgtui.engine.helper import LazyJobs, in_parallel
from imgtui.engine.images.by_products import ByProducts, ShapeGuess
from imgtui.engine.images.metadata import METADATA, QUICK_SIDE, Scan, read_metadata
from imgtui.engine.images.pixels import split_into_jobs
from imgtui.engine.images.signatures import SignatureIndex
from imgtui.engine.images.walk import File
from imgtui.engine.progress import Progress


def scan_files(
    root: Path,
    files: Sequence[File],
    progress: Progress,
    *,
    describe: bool,
    guess_shape: ShapeGuess | None = None,
    cache_name: str = "",
) -> Scan:
    """`describe` spares the search for relatives a decode, and `guess_shape` spares training one.

    The cache holds the files of the last call, so a scan of other files in one folder needs a `cache_name`.
    """
    paths = [file.path for file in files]
    stamps = np.fromiter((number for file in files for number in file[1:]), np.int64).reshape(-1, 3)
    cache_file = storage.cache() / "scans" / f"{storage.name_for(root, cache_name, storage.CACHE_VERSION)}.zip"
    metadata = _cached_metadata(cache_file, paths)

    # An unreadable file keeps an empty stamp, and so is tried again each time.
    stale = np.flatnonzero((metadata["stamp"] != stamps).any(axis=1))
    by_products = ByProducts(root, paths, stale, describe, guess_shape)
    parts = split_into_jobs((stamps[stale, 0] + by_products.cost).tolist())
    batches = [stale[part] for part in parts]

    def job(number: int) -> tuple[object, ...]:
        return [f"{root}/{paths[row]}" for row in batches[number]], QUICK_SIDE, *by_products.wanted(parts[number].stop)

    errors: dict[int, str] = {}
    done = 0
    for rows, scan in zip(batches, in_parallel(read_metadata, LazyJobs(len(batches), job)), strict=True):
        scan.metadata["stamp"] = stamps[rows]
        scan.metadata["stamp"][list(scan.errors)] = 0
        metadata[rows] = scan.metadata
        errors |= {int(rows[position]): why for position, why in scan.errors.items()}
        by_products.keep(scan)
        done += len(rows)
        progress("reading images", done, len(stale))
    if len(stale) > len(errors):
        _hash_in_full(root, paths, metadata, _may_equal_another(metadata))
        storage.write_table(cache_file, {}, {"paths": paths, "metadata": metadata}, durable=False)
        make_room()
    return Scan(metadata, errors)


def _cached_metadata(cache_file: Path, paths: list[str]) -> Array:
    """A row for each path. It is all zeros for a file that has not been seen."""
    metadata = np.zeros(len(paths), METADATA)
    try:
        _, cached = storage.read_table(cache_file)
    except DamagedError:
        return metadata
    if cached["metadata"].dtype != METADATA:
        return metadata
    if cached["paths"] == paths:
        return np.asarray(cached["metadata"])
    row_of = {path: row for row, path in enumerate(cached["paths"])}
    rows = np.array([row_of.get(path, -1) for path in paths])
    metadata[rows >= 0] = cached["metadata"][rows[rows >= 0]]
    return metadata


def _may_equal_another(metadata: Array) -> Array:
    """The few JPEGs whose reduced decode leaves open whether their pixels equal another file's."""
    signatures = metadata["signature"]
    reduced, whole = np.flatnonzero(metadata["reduced"]), np.flatnonzero(~metadata["reduced"])

    twins = reduced[find_last(signatures["pixels"][reduced], signatures["pixels"][reduced])]
    in_other_file = signatures["file"][twins] != signatures["file"][reduced]
    like_a_reduced_file = reduced[np.isin(twins, twins[in_other_file])]

    sizes = metadata["facts"]["width"].astype(np.int64) << 32 | metadata["facts"]["height"]
    reduced, whole = reduced[np.isin(sizes[reduced], sizes[whole])], whole[np.isin(sizes[whole], sizes[reduced])]
    pairs = SignatureIndex(signatures[whole]).near_pairs(signatures[reduced])
    first, second = reduced[pairs[:, 0]], whole[pairs[:, 1]]
    like_a_whole_file = first[sizes[first] == sizes[second]]
    return np.union1d(like_a_reduced_file, like_a_whole_file)


def _hash_in_full(root: Path, paths: list[str], metadata: Array, chosen: Array) -> None:
    signatures = metadata["signature"]
    batches = [chosen[part] for part in split_into_jobs(metadata["stamp"][chosen, 0].tolist())]
    jobs = [([f"{root}/{paths[row]}" for row in rows], None) for rows in batches]
    for rows, scan in zip(batches, in_parallel(read_metadata, jobs), strict=True):
        full = scan.metadata["signature"]
        unchanged = full["file"] == signatures["file"][rows]
        signatures["pixels"][rows[unchanged]] = full["pixels"][unchanged]
        metadata["reduced"][rows[unchanged]] = False
