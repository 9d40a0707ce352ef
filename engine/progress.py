"""How slow work tells whoever waits for it how far it has come."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

# (stage, done, total). A total of 0 means that the length is unknown.
Progress = Callable[[str, int, int], None]


def no_progress(stage: str, done: int, total: int) -> None:
    """The `Progress` of a caller who does not care."""


class Stage(str):
    """A stage's name, with what a display needs to know about it. An ordinary stage may be a plain string."""

    # Whether `done` and `total` are images, and not bytes or epochs.
    counts_images: bool
    # Whether the name says what the stage costs in disk space or download, so that it must be shown at once.
    states_cost: bool
    is_training: bool

    def __new__(
        cls, name: str, *, counts_images: bool = True, states_cost: bool = False, is_training: bool = False
    ) -> Self:
        stage = super().__new__(cls, name)
        stage.counts_images = counts_images
        stage.states_cost = states_cost
        stage.is_training = is_training
        return stage


STARTING = Stage("starting")


@dataclass(frozen=True)
class ProgressState:
    stage: Stage = STARTING
    done: int = 0
    total: int = 0
    per_second: float = 0.0

    @property
    def seconds_left(self) -> float | None:
        if not self.per_second or not self.total:
            return None
        return (self.total - self.done) / self.per_second


class ProgressTracker:
    """A `Progress` that keeps the latest step, with the speed of its stage."""

    def __init__(self) -> None:
        self.state = ProgressState()
        self._stage_began = 0.0
        self._done_at_beginning = 0

    def __call__(self, stage: str, done: int, total: int) -> None:
        now = time.monotonic()
        if stage != self.state.stage or done < self.state.done:
            self._stage_began = now
            self._done_at_beginning = done
        seconds = now - self._stage_began
        per_second = (done - self._done_at_beginning) / seconds if seconds > 0 else 0.0
        self.state = ProgressState(stage if isinstance(stage, Stage) else Stage(stage), done, total, per_second)
