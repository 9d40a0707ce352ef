"""A live run's claim on its split, which holds before the run has used an image, as while it waits in the queue.

It is a shared lock, so the kernel ends the claim of a worker that dies.
"""

import fcntl
from pathlib import Path
from typing import IO

from imgtui.engine import storage
from imgtui.engine.holdout.stored_split import split_file


def claim_split(root: Path) -> IO[bytes]:
    """The claim lasts until the file is closed."""
    path = _file(root)
    file = storage.open_private(path)
    with storage.needing_locks(path):
        fcntl.flock(file, fcntl.LOCK_SH)
    return file


def is_claimed(root: Path) -> bool:
    with storage.open_private(_file(root)) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _file(root: Path) -> Path:
    return split_file(root).with_suffix(".claims")
