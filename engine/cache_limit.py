"""Keeping the cache within its limit. The least recently used entries go first, and none that is in use.

An entry is a file, the files of one row cache, or an unpacked archive. Whoever needs one for longer than a single read
holds a `Lease`: a shared lock on a hidden file beside it, which the kernel drops when the holder dies.
"""

import contextlib
import fcntl
import os
import re
import shutil
import weakref
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from imgtui.engine import storage
from imgtui.engine.errors import InputError

DEFAULT_LIMIT = 20 * 10**9
DISK_LEFT_FREE = 512 * 10**6
# IMGTUI_HOME may be a folder whose cache/ other programs use too.
FOLDERS = ("rows", "scans", "links", "families", "archives")
UNITS = {"k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}

# On NFS a process's own lock does not stand in its way, so those are counted here.
_held_here: Counter[Path] = Counter()


def cache_limit() -> int:
    """In bytes."""
    typed = os.environ.get("IMGTUI_CACHE_LIMIT", "").strip()
    if not typed:
        return DEFAULT_LIMIT
    parts = re.fullmatch(r"(\d+(?:\.\d+)?) *([kmgt])(?:i?b)?", typed.lower())
    if not parts:
        raise InputError(f"IMGTUI_CACHE_LIMIT cannot be `{typed}`. Give a size with its unit, such as 50GB or 500MB.")
    return int(float(parts[1]) * UNITS[parts[2]])


class Lease:
    """The entry stays for as long as this object lives. A row cache goes by its files' name, less the suffix."""

    def __init__(self, entry: Path) -> None:
        path = _lease_file(entry)
        while True:
            self._file = storage.open_private(path)
            with storage.needing_locks(path):
                fcntl.flock(self._file, fcntl.LOCK_SH)
            if os.fstat(self._file.fileno()).st_nlink:
                break
            self._file.close()  # The entry was being removed.
        os.utime(self._file.fileno())
        _held_here[path] += 1
        weakref.finalize(self, _held_here.subtract, [path])
        weakref.finalize(self, self._file.close)

    def record_size(self, size: int) -> None:
        """For a folder, which would be slow to measure."""
        os.pwrite(self._file.fileno(), b"%20d" % size, 0)


def make_room(needed: int = 0) -> None:
    """Call this before, or just after, adding to the cache. What is in use may take it past its limit."""
    _shrink_to(cache_limit() - needed)


def clear_cache() -> int:
    """Delete all that is not in use, and return the bytes freed."""
    return _shrink_to(-1)


@dataclass
class _Entry:
    paths: list[Path] = field(default_factory=list)
    size: int = 0
    last_used: float = 0.0


def _shrink_to(limit: int) -> int:
    entries = _entries()
    total = sum(entry.size for entry in entries.values())
    freed = 0
    for lease_file, entry in sorted(entries.items(), key=lambda item: item[1].last_used):
        if total - freed <= limit:
            break
        if _remove_unless_in_use(entry, lease_file):
            freed += entry.size
    return freed


def _entries() -> dict[Path, _Entry]:
    """By the file that a lease on each would lock."""
    entries: dict[Path, _Entry] = defaultdict(_Entry)
    for folder in (storage.cache().resolve() / name for name in FOLDERS):
        is_archives = folder.name == "archives"
        for path in _unpacked_under(folder) if is_archives else filter(_is_ours, folder.glob("*")):
            lease_file = _lease_file(path if is_archives else path.with_suffix(""))
            with contextlib.suppress(FileNotFoundError):  # Another process has just removed it.
                status = path.stat()
                entry = entries[lease_file]
                entry.paths.append(path)
                entry.size += int(lease_file.read_bytes() or 0) if is_archives else status.st_size
                last_leased = lease_file.stat().st_mtime if lease_file.exists() else status.st_atime
                entry.last_used = max(entry.last_used, status.st_mtime, last_leased)
    return entries


def _is_ours(path: Path) -> bool:
    return path.suffix in (".data", ".index", ".lock", ".zip") and path.is_file()


def _unpacked_under(folder: Path) -> list[Path]:
    """An archive is unpacked at its own path below `folder`, and has a lease file. Hidden folders are half made."""
    found = []
    for child in folder.glob("*/"):
        if _lease_file(child).exists():
            found.append(child)
        elif child.suffix != ".part":
            found += _unpacked_under(child)
    return found


def _remove_unless_in_use(entry: _Entry, lease_file: Path) -> bool:
    if _held_here[lease_file]:
        return False
    with storage.open_private(lease_file) as file:
        try:
            with storage.needing_locks(lease_file):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        if not os.fstat(file.fileno()).st_nlink:  # Another process has removed it, and a third may have made it anew.
            return False
        for path in entry.paths:
            if path.is_dir():
                # Renaming first means that a kill cannot leave half a dataset.
                doomed = lease_file.with_suffix(".part")
                shutil.rmtree(doomed, ignore_errors=True)
                shutil.rmtree(path.rename(doomed))
            else:
                path.unlink(missing_ok=True)
        lease_file.unlink()
    return True


def _lease_file(entry: Path) -> Path:
    return entry.parent.resolve() / f".{storage.name_for(entry.name)}.lease"
