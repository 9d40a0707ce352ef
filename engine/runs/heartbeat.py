"""A worker's heartbeat, by which other hosts know that it lives.

It also carries the progress, which would swell the log, and the fatal error of a worker whose disk is full: the file is
rewritten in place, and so needs no new space.
"""

import contextlib
import json
import os
import threading
import time
from dataclasses import dataclass

from imgtui.engine import storage
from imgtui.engine.progress import ProgressState, ProgressTracker, Stage
from imgtui.engine.runs.run import Run

FILE_BYTES = 2048
SECONDS_BETWEEN_BUSY_BEATS = 0.25
SECONDS_BETWEEN_IDLE_BEATS = 5.0
# Generous, since NFS may show a file's old state for a minute.
SECONDS_UNTIL_DEAD = 120.0


@dataclass(frozen=True)
class Beat:
    progress: ProgressState
    fatal_error: str | None = None

    def encode(self) -> bytes:
        progress = self.progress
        stored = {
            "stage": progress.stage,
            "counts_images": progress.stage.counts_images,
            "states_cost": progress.stage.states_cost,
            "is_training": progress.stage.is_training,
            "done": progress.done,
            "total": progress.total,
            "per_second": progress.per_second,
            "last_words": self.fatal_error,
        }
        return json.dumps(stored).encode().ljust(FILE_BYTES)

    @classmethod
    def decode(cls, content: bytes) -> "Beat":
        stored = json.loads(content)
        stage = Stage(
            stored["stage"],
            counts_images=stored.get("counts_images", True),
            states_cost=stored.get("states_cost", False),
            is_training=stored.get("is_training", False),
        )
        return cls(ProgressState(stage, stored["done"], stored["total"], stored["per_second"]), stored["last_words"])


def read_beat(run: Run) -> Beat | None:
    try:
        return Beat.decode(run.heartbeat_file.read_bytes())
    except (OSError, ValueError, KeyError, TypeError):
        return None


def last_beat_time(run: Run) -> float:
    try:
        return run.heartbeat_file.stat().st_mtime
    except OSError:
        return 0.0


def heartbeat_is_fresh(run: Run) -> bool:
    return time.time() - last_beat_time(run) < SECONDS_UNTIL_DEAD


class Heartbeat:
    """Writes the file from a thread, so that training only ever sets a variable."""

    def __init__(self, run: Run) -> None:
        self.progress = ProgressTracker()
        self._file = storage.open_private(run.heartbeat_file)
        self._ended = threading.Event()
        self._write()
        self._thread = threading.Thread(target=self._keep_beating, daemon=True)
        self._thread.start()

    def stop(self, fatal_error: str | None = None) -> None:
        self._ended.set()
        self._thread.join()
        if fatal_error:
            self._write(fatal_error[:300])
        self._file.close()

    def _keep_beating(self) -> None:
        while not self._ended.wait(SECONDS_BETWEEN_BUSY_BEATS):
            if self.progress.state != self._written or time.monotonic() - self._written_at > SECONDS_BETWEEN_IDLE_BEATS:
                self._write()

    def _write(self, fatal_error: str | None = None) -> None:
        self._written = self.progress.state
        self._written_at = time.monotonic()
        with contextlib.suppress(OSError):
            os.pwrite(self._file.fileno(), Beat(self._written, fatal_error).encode(), 0)
