"""The worker's log: one JSON object a line, appended, and read by any number of followers."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from imgtui.engine import storage
from imgtui.engine.metrics.epoch import Epoch
from imgtui.engine.metrics.score import Headline
from imgtui.engine.recipes.recipe import Recipe

EPOCH_LINE_START = b'{"event": "epoch"'


@dataclass(frozen=True)
class Started:
    pid: int
    host: str
    time: float


@dataclass(frozen=True)
class DeviceChosen:
    device: str
    # The uuid of each GPU.
    gpus: list[str]
    versions: dict[str, str]


@dataclass(frozen=True)
class RecipeChosen:
    recipe: Recipe


@dataclass(frozen=True)
class BestEpoch:
    """The best epoch so far, whose weights are on disk. Epoch 0 is a fitted head before fine-tuning."""

    epoch: int
    headline: Headline


@dataclass(frozen=True)
class Trained:
    """No epoch is left, and the best one is calibrated."""


@dataclass(frozen=True)
class Note:
    text: str


@dataclass(frozen=True)
class Ended:
    status: str
    time: float
    error: str | None = None
    exit_status: int = 0
    # The run that the worker goes on to, under --repeats.
    next_run: str | None = None


Event = Started | DeviceChosen | RecipeChosen | Epoch | BestEpoch | Trained | Note | Ended


def _to_json(event: Event) -> dict[str, Any]:
    match event:
        case Started():
            return {"event": "started", "pid": event.pid, "host": event.host, "time": event.time}
        case DeviceChosen():
            return {"event": "placed", "device": event.device, "gpus": event.gpus, "versions": event.versions}
        case RecipeChosen():
            return {"event": "planned", "plan": event.recipe.to_json()}
        case Epoch():
            return {"event": "epoch", **event.to_json()}
        case BestEpoch():
            return {"event": "kept", "epoch": event.epoch, "headline": event.headline.to_json()}
        case Trained():
            return {"event": "trained"}
        case Note():
            return {"event": "note", "text": event.text}
        case Ended():
            return {
                "event": "ended",
                "state": event.status,
                "time": event.time,
                "error": event.error,
                "exit_status": event.exit_status,
                "next": event.next_run,
            }


def _from_json(stored: dict[str, Any]) -> Event | None:
    match stored["event"]:
        case "started":
            return Started(stored["pid"], stored["host"], stored["time"])
        case "placed":
            return DeviceChosen(stored["device"], stored["gpus"], stored["versions"])
        case "planned":
            return RecipeChosen(Recipe.from_json(stored["plan"]))
        case "epoch":
            return Epoch.from_json(stored)
        case "kept":
            return BestEpoch(stored["epoch"], Headline.from_json(stored["headline"]))
        case "trained":
            return Trained()
        case "note":
            return Note(stored["text"])
        case "ended":
            return Ended(stored["state"], stored["time"], stored["error"], stored["exit_status"], stored["next"])
    return None


def encode(event: Event) -> bytes:
    return storage.to_json(_to_json(event)).encode()


def decode(line: bytes) -> Event | None:
    """None for a line that a kill or a full disk cut short."""
    try:
        return _from_json(json.loads(line))
    except (ValueError, KeyError, TypeError):
        return None


def append(path: Path, event: Event) -> None:
    line = encode(event) + b"\n"
    with storage.open_private(path, os.O_APPEND) as file:
        end = os.fstat(file.fileno()).st_size
        if end and os.pread(file.fileno(), 1, end - 1) != b"\n":
            line = b"\n" + line  # The last line is torn.
        while line:  # A short write is followed by the error that explains it.
            line = line[file.write(line) :]


class Reader:
    def __init__(self, path: Path, *, epochs: bool = True) -> None:
        self._path = path
        self._wants_epochs = epochs
        self._offset = 0

    def new_events(self) -> Iterator[Event]:
        """The whole lines that have come since the last call."""
        try:
            with self._path.open("rb") as file:
                file.seek(self._offset)
                content = file.read()
        except OSError:
            return
        whole_lines = content[: content.rfind(b"\n") + 1]
        self._offset += len(whole_lines)
        for line in whole_lines.splitlines():
            is_wanted = self._wants_epochs or not line.startswith(EPOCH_LINE_START)
            if is_wanted and (event := decode(line)):
                yield event
