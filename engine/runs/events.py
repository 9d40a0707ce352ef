"""The worker's log: one JSON object a line, appended, and read by any number of followers."""

import gzip
import json
import os
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from imgtui.engine import storage
from imgtui.engine.metrics.epoch import Epoch
from imgtui.engine.metrics.estimate import Estimate
from imgtui.engine.metrics.score import Headline
from imgtui.engine.recipes.recipe import Recipe
from imgtui.engine.recipes.trials import Standings

EPOCH_LINE_START = b'{"event": "epoch"'
UNREADABLE = "Part of this run's log cannot be read: it is damaged, or a newer imgtui wrote it."


@dataclass(frozen=True)
class Started:
    pid: int
    host: str
    time: float


@dataclass(frozen=True)
class Queued:
    """The worker waits for its device. `Started` is logged again once it has it."""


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
class StoppedPartway:
    """The run keeps a head that has learned from some of the training images. Resuming makes the model anew."""

    recipe: Recipe
    # It is measured on all of validation.
    estimate: Estimate


@dataclass(frozen=True)
class ModelReplaced:
    """A better candidate takes the run's place. Its recipe and its epochs follow."""


@dataclass(frozen=True)
class BestEpoch:
    """The best epoch so far, whose weights are on disk. Epoch 0 is a backbone with its fitted head."""

    epoch: int
    headline: Headline


@dataclass(frozen=True)
class CrossValidated:
    """The folds are scored, and the run's model is now the one that has learned from all of them."""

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


Event = (
    Started
    | Queued
    | DeviceChosen
    | Standings
    | ModelReplaced
    | Estimate
    | StoppedPartway
    | RecipeChosen
    | Epoch
    | BestEpoch
    | CrossValidated
    | Trained
    | Note
    | Ended
)


def _to_json(event: Event) -> dict[str, Any]:
    match event:
        case Started():
            return {"event": "started", "pid": event.pid, "host": event.host, "time": event.time}
        case Queued():
            return {"event": "queued"}
        case DeviceChosen():
            return {"event": "placed", "device": event.device, "gpus": event.gpus, "versions": event.versions}
        case Standings():
            return {"event": "standings", **event.to_json()}
        case ModelReplaced():
            return {"event": "replaced"}
        case Estimate():
            return {"event": "estimate", **event.to_json()}
        case StoppedPartway():
            return {"event": "partway", "plan": event.recipe.to_json(), **event.estimate.to_json()}
        case RecipeChosen():
            return {"event": "planned", "plan": event.recipe.to_json()}
        case Epoch():
            return {"event": "epoch", **event.to_json()}
        case BestEpoch():
            return {"event": "kept", "epoch": event.epoch, "headline": event.headline.to_json()}
        case CrossValidated():
            return {"event": "cross_validated", "headline": event.headline.to_json()}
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


def _from_json(stored: dict[str, Any]) -> Event:
    match stored["event"]:
        case "started":
            return Started(stored["pid"], stored["host"], stored["time"])
        case "queued":
            return Queued()
        case "placed":
            return DeviceChosen(stored["device"], stored["gpus"], stored["versions"])
        case "standings":
            return Standings.from_json(stored)
        case "replaced":
            return ModelReplaced()
        case "estimate":
            return Estimate.from_json(stored)
        case "partway":
            return StoppedPartway(Recipe.from_json(stored["plan"]), Estimate.from_json(stored))
        case "planned":
            return RecipeChosen(Recipe.from_json(stored["plan"]))
        case "epoch":
            return Epoch.from_json(stored)
        case "kept":
            return BestEpoch(stored["epoch"], Headline.from_json(stored["headline"]))
        case "cross_validated":
            return CrossValidated(Headline.from_json(stored["headline"]))
        case "trained":
            return Trained()
        case "note":
            return Note(stored["text"])
        case "ended":
            return Ended(stored["state"], stored["time"], stored["error"], stored["exit_status"], stored["next"])
    raise KeyError(stored["event"])


def encode(event: Event) -> bytes:
    return storage.to_json(_to_json(event)).encode()


def decode(line: bytes) -> Event | None:
    """None for a line that a kill or a full disk cut short. A whole line that makes no sense becomes a note."""
    try:
        stored = json.loads(line)
    except ValueError:
        return None
    try:
        return _from_json(stored)
    except (ValueError, KeyError, TypeError):
        return Note(UNREADABLE)


def append(path: Path, event: Event) -> None:
    line = encode(event) + b"\n"
    with storage.open_private(path, os.O_APPEND) as file:
        end = os.fstat(file.fileno()).st_size
        if end and os.pread(file.fileno(), 1, end - 1) != b"\n":
            line = b"\n" + line  # The last line is torn.
        storage.write_all(file, line)


def save_copy(path: Path, copy: Path) -> None:
    """A model's recipe is in the log, and a log is the kind of file that gets emptied or cleaned away."""
    with storage.replacing(copy) as file:
        file.write(gzip.compress(_content(path), mtime=0))  # For its checksum: a damaged copy must not stand in.


def restore_from_copy(path: Path, copy: Path) -> None:
    if not _content(path).startswith(saved := _saved_content(copy)):
        with storage.replacing(path) as file:
            file.write(saved)


def _saved_content(copy: Path) -> bytes:
    try:
        return gzip.decompress(copy.read_bytes())
    except (OSError, EOFError, zlib.error):
        return b""


def _content(path: Path, offset: int = 0) -> bytes:
    try:
        with path.open("rb") as file:
            file.seek(offset)
            return file.read()
    except OSError:
        return b""


class Reader:
    def __init__(self, path: Path, copy: Path | None = None, *, epochs: bool = True) -> None:
        """The `copy` stands in for a log that has lost any of what it holds."""
        self._path = path
        self._copy = copy
        self._wants_epochs = epochs
        self._offset = 0

    def new_events(self) -> Iterator[Event]:
        """The whole lines that have come since the last call."""
        content = _content(self._path, self._offset)
        if self._copy and not self._offset:
            saved = _saved_content(self._copy)
            if not content.startswith(saved):
                content = saved
        whole_lines = content[: content.rfind(b"\n") + 1]
        self._offset += len(whole_lines)
        for line in whole_lines.splitlines():
            is_wanted = self._wants_epochs or not line.startswith(EPOCH_LINE_START)
            if is_wanted and (event := decode(line)):
                yield event
