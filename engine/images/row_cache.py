"""The cache: arrays of one shape, found by their image's content, in an append-only memory-mapped file.

Each row's checksum covers its key too. So whatever a kill, a full disk or a stray write leaves behind is not found, and
is made again.
"""

import math
import mmap
import os
import shutil
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

from imgtui.engine import storage
from imgtui.engine.arrays import Array, find_last, in_batches
from imgtui.engine.cache_limit import DISK_LEFT_FREE, Lease, cache_limit, make_room
from imgtui.engine.errors import NO_ROOM
from imgtui.engine.progress import Progress, Stage
from imgtui.engine.text import size_in_words

INDEX_ENTRY = np.dtype([("key", "<u8"), ("checksum", "<u4")])
# Pages of a larger file are let go after each read, which bounds resident memory.
KEPT_IN_MEMORY = 128 * 2**20

# Given positions, yields their rows in order, a block at a time.
RowMaker = Callable[[Array], Iterator[Array]]


class Rows(Protocol):
    """What an array, the cache and decoding on the fly have in common."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def nbytes(self) -> int: ...

    def __getitem__(self, positions: Array, /) -> Array: ...


class LazyRows:
    """Rows that are fetched when they are asked for."""

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike, fetch: Callable[[Array], Array]) -> None:
        self.shape = shape
        self.nbytes = math.prod(shape) * np.dtype(dtype).itemsize
        self._fetch = fetch

    def __getitem__(self, positions: Array, /) -> Array:
        return self._fetch(positions)


def concatenate_rows(parts: list[Rows], dtype: DTypeLike, order: Array | None = None) -> Rows:
    """One part's rows after another's, or those rows in this `order`."""
    if len(parts) == 1:
        return parts[0]
    starts = np.cumsum([0, *(part.shape[0] for part in parts)])
    row_shape = parts[0].shape[1:]

    def fetch(positions: Array) -> Array:
        if order is not None:
            positions = order[positions]
        rows = np.empty((len(positions), *row_shape), dtype)
        owners = np.searchsorted(starts, positions, "right") - 1
        for owner in np.unique(owners):
            rows[owners == owner] = parts[owner][positions[owners == owner] - starts[owner]]
        return rows

    return LazyRows((int(starts[-1]), *row_shape), dtype, fetch)


def side_by_side(parts: list[Rows], dtype: DTypeLike) -> Rows:
    """For rows of one dimension."""
    shape = (parts[0].shape[0], sum(part.shape[1] for part in parts))
    return LazyRows(shape, dtype, lambda positions: np.hstack([part[positions] for part in parts]))


class RowCache:
    def __init__(self, name: str, shape: tuple[int, ...], dtype: DTypeLike, folder: Path | None = None) -> None:
        """Rows in a `folder` of their own are no part of the cache, and outlive its versions."""
        cached = storage.cache() / "rows" / f"{name}-{'x'.join(map(str, shape))}-v{storage.CACHE_VERSION}"
        stem = folder / name if folder else cached
        self.name = stem.name
        # Rows that are handed out refer to this object, and so keep the lease.
        self._lease = None if folder else Lease(stem)
        self._data = stem.with_suffix(".data")
        self._index = stem.with_suffix(".index")
        self._lock = stem.with_suffix(".lock")
        self._shape = shape
        self._dtype = np.dtype(dtype)
        self._row_bytes = math.prod(shape) * self._dtype.itemsize

    def rows(self, keys: Array, make: RowMaker, stage: str, progress: Progress) -> Rows:
        """The rows for `keys`. Missing ones are made and kept, or made on each use if the disk cannot hold them."""
        shape = (len(keys), *self._shape)
        on_the_fly = LazyRows(shape, self._dtype, lambda positions: np.concatenate(list(make(positions))))
        places, _ = self._locate(keys, verify=True)
        missing = np.flatnonzero(places < 0)
        if len(missing) and not self._fill(keys, missing, make, stage, progress):
            return on_the_fly
        places, read = self._locate(keys, verify=False)
        if (places < 0).any():  # The cache has been cleared meanwhile.
            return on_the_fly
        return LazyRows(shape, self._dtype, lambda positions: read(places[positions]))

    def stream(self, keys: Array, make: RowMaker, batch_size: int) -> Iterator[Array]:
        """The rows for `keys`, a batch at a time. Missing ones are made and kept as their turn comes."""
        places, read = self._locate(keys, verify=True)
        missing = np.flatnonzero(places < 0)

        def new_rows() -> Iterator[Array]:
            has_room, done = self._find_room(len(missing) * self._row_bytes), 0
            for block in make(missing):
                has_room = has_room and self.add(keys[missing[done : done + len(block)]], block)
                done += len(block)
                yield from block

        made = new_rows()
        for batch in in_batches(places, batch_size):
            rows = np.empty((len(batch), *self._shape), self._dtype)
            if (batch >= 0).any():
                rows[batch >= 0] = read(batch[batch >= 0])
            for position in np.flatnonzero(batch < 0):
                rows[position] = next(made)
            yield rows

    def existing(self, keys: Array) -> tuple[Array, Rows]:
        """Which keys have a row, and those rows."""
        places, read = self._locate(keys, verify=True)
        found = places[places >= 0]
        return places >= 0, LazyRows((len(found), *self._shape), self._dtype, lambda positions: read(found[positions]))

    def keys(self) -> Array:
        length = self._length()
        return np.fromfile(self._index, INDEX_ENTRY, length)["key"] if length else np.zeros(0, np.uint64)

    def add(self, keys: Array, rows: Array) -> bool:
        """False if the disk is full."""
        rows = np.ascontiguousarray(rows, self._dtype)
        entries = np.empty(len(keys), INDEX_ENTRY)
        entries["key"], entries["checksum"] = keys, _checksums(keys, rows)
        try:
            with storage.locked(self._lock):
                whole_rows = self._length()
                for path, content in ((self._data, rows), (self._index, entries)):
                    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab") as file:
                        file.truncate(whole_rows * (content.nbytes // len(content)))
                        file.write(content.data)
        except OSError as error:
            if error.errno in NO_ROOM:
                return False
            raise
        return True

    def _fill(self, keys: Array, missing: Array, make: RowMaker, stage: str, progress: Progress) -> bool:
        """False if the disk cannot hold the rows."""
        needed = len(missing) * self._row_bytes
        if not self._find_room(needed):
            progress(Stage(f"{stage} on the fly: no room for {size_in_words(needed)} of cache", states_cost=True), 0, 0)
            return False
        stage = Stage(f"{stage} ({size_in_words(needed)} of cache)", states_cost=True)
        done = 0
        progress(stage, done, len(missing))
        for block in make(missing):
            if not self.add(keys[missing[done : done + len(block)]], block):
                return False
            done += len(block)
            progress(stage, done, len(missing))
        return True

    def _find_room(self, needed: int) -> bool:
        make_room(needed)
        return needed + DISK_LEFT_FREE <= shutil.disk_usage(storage.private_folder(self._data.parent)).free

    def _length(self) -> int:
        try:
            return min(self._index.stat().st_size // INDEX_ENTRY.itemsize, self._data.stat().st_size // self._row_bytes)
        except FileNotFoundError:
            return 0

    def _locate(self, keys: Array, *, verify: bool) -> tuple[Array, Callable[[Array], Array]]:
        """Each key's place in the file or -1, and a function that reads places."""
        if not self._length():
            return np.full(len(keys), -1), np.asarray
        with storage.locked(self._lock):
            length = self._length()
            if not length:  # The cache has been cleared meanwhile.
                return np.full(len(keys), -1), np.asarray
            entries = np.fromfile(self._index, INDEX_ENTRY, length)
            with self._data.open("rb") as file:
                memory = mmap.mmap(file.fileno(), length * self._row_bytes, access=mmap.ACCESS_READ)
        table = np.frombuffer(memory, self._dtype).reshape(length, *self._shape)

        def read(places: Array) -> Array:
            if len(memory) <= KEPT_IN_MEMORY:
                return table[places]
            rows = np.empty((len(places), *self._shape), self._dtype)
            # The kernel maps up to 2 MB around each row that is touched.
            for start in range(0, len(places), 32):
                rows[start : start + 32] = table[places[start : start + 32]]
                memory.madvise(mmap.MADV_DONTNEED)
            return rows

        places = find_last(keys, entries["key"])
        if verify:
            present = np.flatnonzero(places >= 0)
            for block in np.array_split(present, len(present) * self._row_bytes // 2**24 + 1):
                damaged = entries["checksum"][places[block]] != _checksums(keys[block], read(places[block]))
                places[block[damaged]] = -1
        return places, read


def room_to_spare() -> int:
    """The bytes that may go to rows which nobody has asked for yet."""
    free = shutil.disk_usage(storage.private_folder(storage.cache())).free - DISK_LEFT_FREE
    return max(0, min(cache_limit(), free) // 2)


def _checksums(keys: Array, rows: Array) -> Array:
    return np.array([zlib.crc32(row, key & 0xFFFFFFFF) for key, row in zip(keys.tolist(), rows, strict=True)], "<u4")
