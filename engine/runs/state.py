"""A run's log, folded into its state. The dashboard and the headless printer both show just this."""

import contextlib
import socket
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from imgtui.engine.errors import DamagedError
from imgtui.engine.holdout.looks import LookSummary
from imgtui.engine.metrics.caveats import UNCHECKED
from imgtui.engine.metrics.epoch import Epoch
from imgtui.engine.metrics.estimate import Estimate
from imgtui.engine.metrics.score import Headline
from imgtui.engine.progress import ProgressState
from imgtui.engine.recipes.recipe import Recipe
from imgtui.engine.recipes.settings import Settings
from imgtui.engine.recipes.trials import Standings
from imgtui.engine.runs import events, queue
from imgtui.engine.runs.events import (
    BestEpoch,
    CrossValidated,
    DeviceChosen,
    Ended,
    Event,
    ModelReplaced,
    Note,
    Queued,
    RecipeChosen,
    Started,
    StoppedPartway,
    Trained,
)
from imgtui.engine.runs.heartbeat import Beat, heartbeat_is_fresh, last_beat_time, read_beat
from imgtui.engine.runs.lock import is_held
from imgtui.engine.runs.run import Run

QUEUED, RUNNING, FINISHED, STOPPED, FAILED, DIED = "queued", "running", "finished", "stopped", "failed", "died"


class RunState:
    def __init__(self, run: Run, *, epochs: bool = True) -> None:
        """A list of many runs does without their `epochs`."""
        self.run = run
        self.status = RUNNING
        self.started: Started | None = None
        self.hardware: DeviceChosen | None = None
        self.standings = Standings()
        self.recipe: Recipe | None = None
        self.estimates: list[Estimate] = []
        # How many training images the model has learned from, if the run was stopped before it had read them all.
        self.learned_partway: int | None = None
        self.epochs: list[Epoch] = []
        self.best_epoch: int | None = None
        self.validation: Headline | None = None
        self.cross_validation: Headline | None = None
        self.trained = False
        self.notes: list[str] = []
        self.ended: Ended | None = None
        self.error: str | None = None
        self._beat = Beat(ProgressState())
        self._earlier_seconds = 0.0
        # Whether its last worker has not got beyond waiting for a device.
        self.awaits_turn = False
        self._reader = events.Reader(run.events_file, run.events_copy_file, epochs=epochs)
        self.refresh()

    def refresh(self) -> None:
        self._read()
        alive = self._worker_is_alive()
        if not alive:
            self._read()  # A worker that is gone has now written all that it ever will.
        if self.ended:
            self.status, self.error = self.ended.status, self.ended.error
            return
        self._beat = read_beat(self.run) or self._beat
        if alive and not self._beat.fatal_error:
            self.status, self.error = QUEUED if self.awaits_turn else RUNNING, None
        elif self.live:
            self.status = FAILED if self._beat.fatal_error else DIED
            self.error = self._beat.fatal_error or self._cause_of_death()

    @property
    def progress(self) -> ProgressState:
        return self._beat.progress

    @property
    def held_out(self) -> Headline | None:
        """The figure to decide by."""
        return self.cross_validation or self.validation

    @property
    def live(self) -> bool:
        return self.status in (QUEUED, RUNNING)

    @property
    def elsewhere(self) -> bool:
        """Whether its worker is on another host."""
        return self.started is not None and self.started.host != socket.gethostname()

    @property
    def pid(self) -> int | None:
        return self.started.pid if self.started and self.live else None

    @property
    def place(self) -> int | None:
        """In its host's queue, from 1."""
        return queue.place_of(self.run, self.started.host) if self.started and self.status == QUEUED else None

    @property
    def exit_status(self) -> int:
        if self.ended:
            return self.ended.exit_status
        return 0 if self.live else 1

    @property
    def seconds(self) -> float:
        """How long workers have spent on the run."""
        if not self.started or self.awaits_turn:
            return self._earlier_seconds
        if self.ended:
            end = self.ended.time
        elif self.live:
            end = time.time()
        else:
            end = last_beat_time(self.run)
        return self._earlier_seconds + max(0.0, end - self.started.time)

    def settings(self) -> dict[str, Any]:
        """What is in use, whether the user or imgtui chose it."""
        record = self.run.record
        settings = record.settings.given() | record.split_options.to_json()
        if self.recipe:
            settings |= self.recipe.settings()
        if self.hardware:
            settings["device"] = self.hardware.device
        return settings | {"name": record.name}

    def settings_to_repeat(self) -> Settings:
        """The run's own settings, with the model that it has chosen in place of any search."""
        asked, kept = self.run.settings, self.standings.kept
        chosen = kept.settings if kept else self.standings.current
        if not chosen:
            return asked
        searched = dict.fromkeys(asked.for_one_model().given()) | {"budget": None}
        return replace(asked, **(searched | chosen.given()))

    def command(self) -> str:
        """The headless command that repeats the run's model."""
        return self.run.command(self.settings_to_repeat())

    def latest_look(self) -> LookSummary | None:
        with contextlib.suppress(DamagedError):  # The report names a damaged file; a list goes on without it.
            if files := self.run.look_files():
                return self.run.with_caveats(LookSummary.load(files[-1]))
        return None

    def validation_doubts(self) -> list[str]:
        """The kinds of caveat that the data alone put on validation. A list can have these without scoring it."""
        audit = self.run.audit
        if not audit:
            return [UNCHECKED.kind]
        return [caveat.kind for caveat in audit.validation_caveats] + ["shortcut"] * bool(audit.shortcuts)

    def _worker_is_alive(self) -> bool:
        if self.ended:
            return False
        return heartbeat_is_fresh(self.run) if self.elsewhere else is_held(self.run)

    def _read(self) -> None:
        for event in self._reader.new_events():
            self._apply(event)

    def _apply(self, event: Event) -> None:
        match event:
            case Started():
                if self.started and self.ended and not self.awaits_turn:
                    self._earlier_seconds += self.ended.time - self.started.time
                else:
                    logged = (sum(each.seconds for each in some) for some in (self.epochs, self.standings.trials))
                    self._earlier_seconds = max(self._earlier_seconds, *logged)
                self.started = event
                self.ended = None
                self.status = RUNNING
                self.awaits_turn = False
                self._beat = Beat(ProgressState())
            case Queued():
                self.awaits_turn = True
            case DeviceChosen():
                self.hardware = event
            case Standings():
                self.standings = event
            case ModelReplaced():
                self.recipe, self.epochs, self.best_epoch, self.validation = None, [], None, None
                self.estimates = []
            case Estimate():
                # A resumed worker starts from the first images again.
                self.estimates = [*(each for each in self.estimates if each.learned < event.learned), event]
            case StoppedPartway():
                self.recipe, self.learned_partway = event.recipe, event.estimate.learned
                self.best_epoch, self.validation = 0, event.estimate.headline
            case RecipeChosen():
                if self.learned_partway:
                    self.learned_partway = self.best_epoch = self.validation = None
                self.recipe = event.recipe
            case Epoch():
                # A resumed worker may log an epoch again.
                while self.epochs and self.epochs[-1].epoch >= event.epoch:
                    self.epochs.pop()
                self.epochs.append(event)
            case BestEpoch():
                self.best_epoch, self.validation = event.epoch, event.headline
            case CrossValidated():
                self.cross_validation = event.headline
            case Trained():
                self.trained = True
            case Note() if event.text not in self.notes:
                self.notes.append(event.text)
            case Ended():
                self.ended = event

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


def follow(run: Run) -> Iterator[RunState]:
    """The state, again and again, until the run has ended."""
    state = RunState(run)
    while state.live:
        yield state
        # A long run needs no quick answer, and looking costs it time.
        time.sleep(0.05 if state.seconds < 10 else 0.2)
        state.refresh()
    yield state
