"""Room, writing and locks, where imgtui keeps its files. No folder is made, and no file is left."""

import errno
import fcntl
import os
import shutil
import tempfile
from pathlib import Path

from imgtui.engine.cache_limit import DISK_LEFT_FREE
from imgtui.engine.checks.check import Check
from imgtui.engine.checks.deadlines import TimedHelper
from imgtui.engine.storage import nearest_existing
from imgtui.engine.text import size_in_words

SHARED_MEMORY = Path("/dev/shm")
# Docker's default of 64 MB is too little for NCCL's buffers.
LEAST_SHARED_MEMORY = 256 * 2**20
SECONDS_FOR_A_LOCK = 10
# The ledger and the caches take the first kind, and a worker takes the second.
LOCK_KINDS = ("flock", "lockf")
LOCKS_REMEDY = "Set IMGTUI_HOME to a folder on a local disk, or have this one mounted with locks (Lustre: -o flock)."


def check_folder(name: str, folder: Path, variable: str) -> Check:
    remedy = f"Free some space or make it writable, or set {variable} to another folder."
    return _check_room(name, folder, DISK_LEFT_FREE, remedy)


def check_shared_memory() -> Check:
    remedy = "Training on several cards needs it. In Docker, add --shm-size=1g or --ipc=host."
    return _check_room("shared memory", SHARED_MEMORY, LEAST_SHARED_MEMORY, remedy)


def _check_room(name: str, folder: Path, least: int, remedy: str) -> Check:
    try:
        place = nearest_existing(folder)
        free = shutil.disk_usage(place).free
        # Only a real write shows a used-up quota.
        with tempfile.TemporaryFile(dir=place, prefix=".imgtui-") as file:
            file.write(os.urandom(2**16))
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        return Check(name, f"{folder} cannot be written: {error.strerror}.", remedy)
    if free < least:
        return Check(name, f"{folder} has only {size_in_words(free)} free, and needs {size_in_words(least)}.", remedy)
    return Check(name, f"{folder} is writable, with {size_in_words(free)} free.")


def check_locks(home: Path) -> Check:
    try:
        with tempfile.NamedTemporaryFile(dir=nearest_existing(home), prefix=".imgtui-") as file:
            return _check_locks_on(file.fileno(), file.name)
    except OSError as error:
        return Check("locks", f"No file in {home} can be locked: {error.strerror or error}.", LOCKS_REMEDY)


def _check_locks_on(descriptor: int, path: str) -> Check:
    with TimedHelper() as other:
        for kind in LOCK_KINDS:
            lock = getattr(fcntl, kind)
            lock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if other.call(SECONDS_FOR_A_LOCK, _can_lock, kind, path):
                return Check("locks", f"Two processes held one exclusive {kind} lock at once.", LOCKS_REMEDY)
            lock(descriptor, fcntl.LOCK_UN)
            if not other.call(SECONDS_FOR_A_LOCK, _can_lock, kind, path):
                return Check("locks", f"A released {kind} lock could not be taken by another process.", LOCKS_REMEDY)
    return Check("locks", "flock and lockf each keep a second process out.")


def _can_lock(kind: str, path: str) -> bool:
    with Path(path).open("r+b") as file:
        try:
            getattr(fcntl, kind)(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.EACCES):
                return False
            raise
    return True
