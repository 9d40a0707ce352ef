"""A worker's lock on its run, which the kernel releases when the worker dies."""

import contextlib
import fcntl
import os
import time
from pathlib import Path

from imgtui.engine import storage
from imgtui.engine.errors import InputError
from imgtui.engine.holdout.claims import claim_split
from imgtui.engine.runs.run import Run

# Closing any descriptor of a file drops a process's lockf lock on it, so a worker must never probe its own.
_held_here: set[str] = set()
# The runs that this process is a rank of. Their supervisor holds them.
_worked_on_here: set[str] = set()


class RunLock:
    def __init__(self, run: Run) -> None:
        self._id = run.id
        self._file = storage.open_private(run.alive_file)
        for _ in range(50):  # A viewer's probe holds the lock for an instant.
            with contextlib.suppress(BlockingIOError, PermissionError), storage.needing_locks(run.alive_file):
                fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(0.01)
        else:
            raise InputError(still_training(run))
        _held_here.add(run.id)
        self._claim = claim_split(Path(run.record.data))

    def release(self) -> None:
        self._claim.close()
        self._file.close()
        _held_here.discard(self._id)


def is_held(run: Run) -> bool:
    """Whether a worker on this host has the run."""
    return run.id in _held_here or _is_locked(run)


def work_for_the_holder(run: Run) -> None:
    _worked_on_here.add(run.id)


def is_held_by_another(run: Run) -> bool:
    return run.id not in _held_here | _worked_on_here and _is_locked(run)


def _is_locked(run: Run) -> bool:
    try:
        with run.alive_file.open("rb") as file, storage.needing_locks(run.alive_file):
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except (BlockingIOError, PermissionError):
        return os.access(run.alive_file, os.R_OK)
    return False


def still_training(run: Run) -> str:
    remedy = f"`imgtui attach {run.id}` shows it, and `imgtui stop {run.id}` ends it."
    return f"Run {run.label} is still training, or waiting to. {remedy}"
