"""The worker's log: one JSON object a line, appended, and read by any number of followers."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from imgtui.engine import storage


@dataclass(frozen=True)
class Started:
    pid: int
    host: str
    time: float


@dataclass(frozen=True)
class Placed:
    device: str
    gpus: list[str]
    versions: dict[str, str]


@dataclass(frozen=True)
class Planned:
    plan: dict[str, Any]


@dataclass(frozen=True)
class Epoch:
    """A loss is None when it is not a finite number."""

    epoch: int
    train_loss: float | None
    train_accuracy: float
    val_loss: float | None
    val_accuracy: float
    val_balanced_accuracy: float
    seconds: float

    @property
    def merit(self) -> tuple[float, float]:
        return merit(self.val_balanced_accuracy, self.val_loss or 0.0)


def merit(balanced_accuracy: float, loss: float) -> tuple[float, float]:
    """The best epoch has the highest. It is rounded, since equal recalls in another order differ in the last bit."""
    return round(balanced_accuracy, 12), -loss


@dataclass(frozen=True)
class Kept:
    """The best epoch so far, whose weights are on disk. Epoch 0 is a fitted head before fine-tuning."""

    epoch: int
    headline: dict[str, Any]


@dataclass(frozen=True)
class Trained:
    """No epoch is left, and the kept model is calibrated."""


@dataclass(frozen=True)
class Note:
    text: str


@dataclass(frozen=True)
class Ended:
    state: str
    time: float
    error: str | None = None
    exit_status: int = 0
    # The run that the worker goes on to, under --repeats.
    next: str | None = None


Event = Started | Placed | Planned | Epoch | Kept | Trained | Note | Ended
KINDS = {kind.__name__.lower(): kind for kind in Event.__args__}


def encode(event: Event) -> bytes:
    return storage.to_json({"event": type(event).__name__.lower(), **vars(event)}).encode()


def decode(line: bytes) -> Event | None:
    """None for a line that a kill or a full disk cut short."""
    try:
        values = json.loads(line)
        return KINDS[values.pop("event")](**values)  # type: ignore[no-any-return]
    except (ValueError, KeyError, TypeError, AttributeError):
        return None


def append(path: Path, event: Event) -> None:
    with storage.open_private(path, os.O_APPEND) as file:
        end = os.fstat(file.fileno()).st_size
        torn = end and os.pread(file.fileno(), 1, end - 1) != b"\n"
        line = b"\n" * bool(torn) + encode(event) + b"\n"
        while line:  # A short write is followed by the error that explains it.
            line = line[file.write(line) :]


class Reader:
    def __init__(self, path: Path, *, epochs: bool = True) -> None:
        self._path, self._offset, self._skip = path, 0, b"\0" if epochs else b'{"event": "epoch"'

    def fresh(self) -> Iterator[Event]:
        """The whole lines that have come since the last call."""
        try:
            with self._path.open("rb") as file:
                file.seek(self._offset)
                content = file.read()
        except OSError:
            return
        whole = content[: content.rfind(b"\n") + 1]
        self._offset += len(whole)
        yield from filter(None, (decode(line) for line in whole.splitlines() if not line.startswith(self._skip)))
