"""The signs of a worker's life: a lock that the kernel releases when it dies, and a heartbeat for other hosts.

The heartbeat also carries the progress, which would swell the log, and the last words of a worker whose disk is full:
it is rewritten in place, and so needs no new space.
"""

import contextlib
import fcntl
import json
import os
import threading
import time
from dataclasses import dataclass, replace
from pathlib import Path

from imgtui.engine import storage
from imgtui.engine.errors import InputError
from imgtui.engine.runs.store import Run

PULSE_BYTES = 2048
BUSY_BEAT, IDLE_BEAT = 0.25, 5.0
# Generous, since NFS may show a file's old state for a minute.
SILENCE_MEANS_DEAD = 120.0

# Closing any descriptor of a file drops a process's lockf lock on it, so a worker must never probe its own.
_held_here: set[str] = set()


@dataclass(frozen=True)
class Pulse:
    stage: str = "starting"
    done: int = 0
    total: int = 0
    per_second: float = 0.0
    last_words: str | None = None

    @property
    def seconds_left(self) -> float | None:
        return (self.total - self.done) / self.per_second if self.per_second and self.total else None


class Pacer:
    """A `Progress` that keeps the latest step, with the speed of its stage."""

    def __init__(self) -> None:
        self.pulse, self._stage_began = Pulse(), (0.0, 0)

    def __call__(self, stage: str, done: int, total: int) -> None:
        now = time.monotonic()
        if stage != self.pulse.stage or done < self.pulse.done:
            self._stage_began = (now, done)
        began, at = self._stage_began
        self.pulse = Pulse(stage, done, total, (done - at) / (now - began) if now > began else 0.0)


def read_pulse(run: Run) -> Pulse | None:
    try:
        return Pulse(**json.loads(run.pulse_file.read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


def heartbeat_is_fresh(run: Run) -> bool:
    try:
        return time.time() - run.pulse_file.stat().st_mtime < SILENCE_MEANS_DEAD
    except OSError:
        return False


def is_held(run: Run) -> bool:
    """Whether a worker on this host has the run."""
    return run.id in _held_here or is_held_by_another(run)


def is_held_by_another(run: Run) -> bool:
    if run.id in _held_here:
        return False
    try:
        with run.alive_file.open("rb") as file:
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except (BlockingIOError, PermissionError):
        return os.access(run.alive_file, os.R_OK)
    return False


def still_training(run: Run) -> str:
    return f"Run {run.label} is still training. `imgtui attach {run.id}` shows it, and `imgtui stop {run.id}` ends it."


class Claim:
    """A worker's hold on its run."""

    def __init__(self, run: Run) -> None:
        self._id, self._file = run.id, storage.open_private(run.alive_file)
        for _ in range(50):  # A viewer's probe holds the lock for an instant.
            with contextlib.suppress(BlockingIOError, PermissionError):
                fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _held_here.add(run.id)
                return
            time.sleep(0.01)
        raise InputError(still_training(run))

    def release(self) -> None:
        self._file.close()
        _held_here.discard(self._id)


class Heart:
    """Writes the pulse from a thread, so that training only ever sets a variable."""

    def __init__(self, path: Path) -> None:
        self._file, self.report, self._ended = storage.open_private(path), Pacer(), threading.Event()
        self._write()
        self._thread = threading.Thread(target=self._beat, daemon=True)
        self._thread.start()

    def stop(self, last_words: str | None = None) -> None:
        self._ended.set()
        self._thread.join()
        if last_words:
            self.report.pulse = replace(self.report.pulse, last_words=last_words[:300])
            self._write()
        self._file.close()

    def _beat(self) -> None:
        written, at = self.report.pulse, time.monotonic()
        while not self._ended.wait(BUSY_BEAT):
            if self.report.pulse != written or time.monotonic() - at > IDLE_BEAT:
                written, at = self.report.pulse, time.monotonic()
                self._write()

    def _write(self) -> None:
        with contextlib.suppress(OSError):
            os.pwrite(self._file.fileno(), json.dumps(vars(self.report.pulse)).encode().ljust(PULSE_BYTES), 0)
