"""A worker's side of a run: holding it, telling how it goes, and ending it."""

import contextlib
import os
import signal
import socket
import threading
import time
import traceback
from collections.abc import Callable

from imgtui.engine.errors import ImgtuiError, explain
from imgtui.engine.runs import events, store
from imgtui.engine.runs.control import refuse_resuming
from imgtui.engine.runs.events import Ended, Event, Started
from imgtui.engine.runs.pulse import Claim, Heart
from imgtui.engine.runs.state import FAILED, FINISHED, STOPPED
from imgtui.engine.runs.store import Run
from imgtui.engine.scoring import ledger

INTERRUPTED = 130

_signalled = threading.Event()


class Stopped(BaseException):
    """The user asked the run to stop. It is no `Exception`, so that no library swallows it."""


def stop_on_signals() -> None:
    # systemd and Slurm end even a detached process with SIGTERM, so that too must leave a checkpoint.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: _signalled.set())
    signal.signal(signal.SIGHUP, signal.SIG_IGN)


class Reporter:
    """What training talks to. This one is for the ranks that write nothing."""

    def __init__(self, run: Run) -> None:
        self.run = run

    def log(self, event: Event) -> None:
        pass

    def report(self, stage: str, done: int, total: int) -> None:
        pass

    def wants_stop(self) -> bool:
        return _signalled.is_set()

    def progress(self, stage: str, done: int, total: int) -> None:
        """For work that can be dropped at any moment."""
        self.report(stage, done, total)
        if self.wants_stop():
            raise Stopped


class Scribe(Reporter):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.heart, self._looked = Heart(run.pulse_file), 0.0

    def log(self, event: Event) -> None:
        events.append(self.run.events_file, event)

    def report(self, stage: str, done: int, total: int) -> None:
        self.heart.report(stage, done, total)

    def wants_stop(self) -> bool:
        if time.monotonic() - self._looked > 0.25:
            self._looked = time.monotonic()
            if self.run.stop_file.exists():
                _signalled.set()
        return super().wants_stop()


class Duty(Scribe):
    """Takes a staged run and publishes it, or takes an ended one to resume it."""

    def __init__(self, run: Run) -> None:
        self._claim = Claim(run)
        if not (staged := run.folder.name != run.id):
            with ledger.exclusive():
                refuse_resuming(run)
            run.stop_file.unlink(missing_ok=True)
            for leftover in run.folder.glob(".*.part"):
                leftover.unlink()
        super().__init__(run)
        self.log(Started(os.getpid(), socket.gethostname(), time.time()))
        if staged:
            self.run = Run(run.folder.rename(store.runs_folder() / run.id))

    def end(self, ended: Ended) -> None:
        try:
            self.log(ended)
        except OSError as error:
            self.heart.stop(last_words=ended.error or explain(error))
        else:
            self.heart.stop()

    def release(self) -> None:
        self._claim.release()


def outcome_of(work: Callable[[], None], run: Run) -> Ended:
    try:
        work()
    except Stopped:
        return Ended(STOPPED, time.time(), exit_status=INTERRUPTED)
    except ImgtuiError as error:
        return Ended(FAILED, time.time(), str(error), error.exit_status)
    except Exception as error:
        with contextlib.suppress(OSError):
            traceback.print_exc()
        remedy = f"Details are in {run.log_file}, and `imgtui resume {run.id}` goes on from the last checkpoint."
        return Ended(FAILED, time.time(), f"{explain(error)} {remedy}", 1)
    return Ended(FINISHED, time.time())
