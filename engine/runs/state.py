"""A run's log, folded into its state. The dashboard and the headless printer both show just this."""

import contextlib
import socket
import time
from collections.abc import Iterator
from typing import Any

from imgtui.engine import storage
from imgtui.engine.errors import DamagedError
from imgtui.engine.runs import events
from imgtui.engine.runs.events import Ended, Epoch, Event, Kept, Note, Placed, Planned, Started, Trained
from imgtui.engine.runs.plan import Plan
from imgtui.engine.runs.pulse import Pulse, heartbeat_is_fresh, is_held, read_pulse
from imgtui.engine.runs.store import Run
from imgtui.engine.scoring.score import Headline

RUNNING, FINISHED, STOPPED, FAILED, DIED = "running", "finished", "stopped", "failed", "died"


class RunState:
    def __init__(self, run: Run, *, epochs: bool = True) -> None:
        """A list of many runs does without their `epochs`."""
        self.run = run
        self.status = RUNNING
        self.started: Started | None = None
        self.placed: Placed | None = None
        self.plan: Plan | None = None
        self.epochs: list[Epoch] = []
        self.best_epoch: int | None = None
        self.validation: Headline | None = None
        self.trained = False
        self.notes: list[str] = []
        self.ended: Ended | None = None
        self.error: str | None = None
        self.pulse = Pulse()
        self._earlier_seconds = 0.0
        self._reader = events.Reader(run.events_file, epochs=epochs)
        self.refresh()

    def refresh(self) -> None:
        self._read()
        # Liveness is asked before a second read: a worker that is gone has written all that it ever will.
        alive = not self.ended and (heartbeat_is_fresh(self.run) if self.elsewhere else is_held(self.run))
        if not alive:
            self._read()
        if self.ended:
            self.status, self.error = self.ended.state, self.ended.error
            return
        self.pulse = read_pulse(self.run) or self.pulse
        if alive and not self.pulse.last_words:
            self.status, self.error = RUNNING, None
        elif self.status == RUNNING:
            self.status = FAILED if self.pulse.last_words else DIED
            self.error = self.pulse.last_words or self._cause_of_death()

    @property
    def live(self) -> bool:
        return self.status == RUNNING

    @property
    def elsewhere(self) -> bool:
        return self.started is not None and self.started.host != socket.gethostname()

    @property
    def pid(self) -> int | None:
        return self.started.pid if self.started and self.live else None

    @property
    def exit_status(self) -> int:
        return self.ended.exit_status if self.ended else int(not self.live)

    @property
    def seconds(self) -> float:
        """How long workers have spent on the run."""
        if not self.started:
            return 0.0
        end = self.ended.time if self.ended else time.time() if self.live else self._last_sign()
        return self._earlier_seconds + max(0.0, end - self.started.time)

    def settings(self) -> dict[str, Any]:
        """What is in use, whether the user or imgtui chose it."""
        record, device = self.run.record, {"device": self.placed.device} if self.placed else {}
        return (
            record.asked | record.split | (self.plan.settings() if self.plan else {}) | device | {"name": record.name}
        )

    def test(self) -> tuple[Headline, int] | None:
        """The latest test's headline, and which look it was."""
        with contextlib.suppress(DamagedError):  # The report names a damaged file; a list goes on without it.
            if files := self.run.look_files():
                header = storage.read_header(files[-1])
                return Headline.from_json(header), header["look"]
        return None

    def _read(self) -> None:
        for event in self._reader.fresh():
            self._apply(event)

    def _apply(self, event: Event) -> None:
        match event:
            case Started():
                if self.started and self.ended:
                    self._earlier_seconds += self.ended.time - self.started.time
                else:
                    self._earlier_seconds = max(self._earlier_seconds, sum(epoch.seconds for epoch in self.epochs))
                self.started, self.ended, self.pulse, self.status = event, None, Pulse(), RUNNING
            case Placed():
                self.placed = event
            case Planned():
                self.plan = Plan.from_json(event.plan)
            case Epoch():
                # A resumed worker may tell an epoch again.
                while self.epochs and self.epochs[-1].epoch >= event.epoch:
                    self.epochs.pop()
                self.epochs.append(event)
            case Kept():
                self.best_epoch, self.validation = event.epoch, Headline.from_json(event.headline)
            case Trained():
                self.trained = True
            case Note() if event.text not in self.notes:
                self.notes.append(event.text)
            case Ended():
                self.ended = event

    def _last_sign(self) -> float:
        try:
            return self.run.pulse_file.stat().st_mtime
        except OSError:
            return 0.0

    def _cause_of_death(self) -> str:
        remedy = f"`imgtui resume {self.run.id}` goes on from its last checkpoint."
        if not self.started:
            return f"The log {self.run.events_file} is missing or damaged. {remedy}"
        if self.elsewhere:
            return f"The worker on {self.started.host} has stopped sending its heartbeat. {remedy}"
        with contextlib.suppress(OSError):
            lines = self.run.log_file.read_bytes()[-20_000:].decode(errors="replace").splitlines()
            if crashes := [line for line in lines if line.startswith("Fatal Python error")]:
                return f"The worker crashed ({crashes[-1]}; see {self.run.log_file}). {remedy}"
        return f"The worker was killed: by `kill -9`, by a restart, or by the system when memory ran out. {remedy}"


def follow(run: Run, interval: float = 0.05) -> Iterator[RunState]:
    """The state, again and again, until the run has ended."""
    state = RunState(run)
    while state.live:
        yield state
        # A long run needs no quick answer, and looking costs it time.
        time.sleep(interval if state.seconds < 10 else 4 * interval)
        state.refresh()
    yield state
