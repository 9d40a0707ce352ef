"""All that training needs to go on exactly where it stopped."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from imgtui.engine.learn import tensors
from imgtui.engine.learn.tensors import Tensors
from imgtui.engine.metrics.epoch import WORST_SELECTION_SCORE, Epoch, SelectionScore


@dataclass(frozen=True)
class TrainerState:
    model: Tensors
    optimiser: Tensors
    scaler: dict[str, Any] | None
    micro_batches: int


@dataclass
class Position:
    epochs_done: int = 0
    # Into the next epoch.
    steps_done: int = 0
    best_epoch: int | None = None
    best_score: SelectionScore = WORST_SELECTION_SCORE
    # In case a kill comes between the checkpoint and the log.
    last_epoch: Epoch | None = None

    @property
    def is_at_best_epoch(self) -> bool:
        """Whether the current weights are the best ones."""
        return self.best_epoch == self.epochs_done and not self.steps_done

    def to_json(self) -> dict[str, Any]:
        last = None
        if self.last_epoch:
            last = self.last_epoch.to_json()
            del last["epoch"]
        return {
            "epochs_done": self.epochs_done,
            "steps_done": self.steps_done,
            "best_epoch": self.best_epoch,
            "best_merit": self.best_score,
            "last": last,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Position":
        return cls(
            epochs_done=stored["epochs_done"],
            steps_done=stored["steps_done"],
            best_epoch=stored["best_epoch"],
            best_score=tuple(stored["best_merit"]),
            last_epoch=Epoch.from_json({"epoch": stored["epochs_done"], **stored["last"]}) if stored["last"] else None,
        )


@dataclass(frozen=True)
class Checkpoint:
    position: Position
    state: TrainerState

    def save(self, path: Path) -> None:
        state = self.state
        everything = tensors.add_prefix("model.", state.model) | tensors.add_prefix("optimiser.", state.optimiser)
        tensors.save(path, everything, position=self.position.to_json(), parts=state.micro_batches, scaler=state.scaler)

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        header, everything = tensors.load(path)
        state = TrainerState(
            model=tensors.under_prefix("model.", everything),
            optimiser=tensors.under_prefix("optimiser.", everything),
            scaler=header["scaler"],
            micro_batches=header["parts"],
        )
        return cls(Position.from_json(header["position"]), state)
