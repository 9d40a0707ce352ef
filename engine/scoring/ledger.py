"""The ledger of test looks. It lies outside the runs and goes by content, so nothing that a user deletes resets it.

A look is one file, with its images and its result, so no result can exist without being counted.
"""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from imgtui.engine import storage
from imgtui.engine.data.images import Array, Images, find
from imgtui.engine.data.prints import IDENTITIES, Known
from imgtui.engine.errors import DamagedError
from imgtui.engine.scoring.result import Result


@dataclass(frozen=True)
class Look:
    run: str
    weights: str
    time: float
    result: Result
    # For each image, which look at it this was.
    numbers: Array
    # Why test images were not scored, and how many.
    left_out: dict[str, int]

    @property
    def number(self) -> int:
        return int(self.numbers.max())

    def save(self, path: Path) -> None:
        header = {"run": self.run, "weights": self.weights, "time": self.time, "left_out": self.left_out}
        header |= {"root": str(self.result.root), "look": self.number, **self.result.score.headline.to_json()}
        columns = self.result.images.columns() | self.result.columns() | {"numbers": self.numbers}
        storage.write_table(path, header, columns)

    @classmethod
    def load(cls, path: Path) -> "Look":
        header, columns = storage.read_table(path)
        numbers, *answers = (columns.pop(name) for name in ("numbers", "called", "confidence", "unsure"))
        result = Result(Path(header["root"]), Images(**columns), *answers)
        return cls(header["run"], header["weights"], header["time"], result, numbers, header["left_out"])

    def to_json(self, *, mistakes: bool) -> dict[str, Any]:
        details = {"look": self.number, "time": self.time, "left_out": self.left_out, "weights": self.weights}
        return self.result.to_json(mistakes=mistakes) | details


def folder() -> Path:
    return storage.home() / "ledger"


def exclusive() -> AbstractContextManager[None]:
    """Hold this from counting the looks to recording one."""
    return storage.locked(folder() / "lock")


def files_of(run: str) -> list[Path]:
    return sorted((folder() / run).glob("look-*.zip"))


def record(look: Look, sequence: int) -> Path:
    path = folder() / look.run / f"look-{sequence:04}.zip"
    look.save(path)
    return path


def looks_at(prints: Array, run: str = "*") -> Array:
    """How often each image, or a copy of it, has been scored: by any run, or by one."""
    counts = np.zeros(len(prints), np.int32)
    try:
        tables = [storage.read_table(path)[1] for path in folder().glob(f"{run}/look-*.zip")]
    except DamagedError as error:
        raise DamagedError(f"The ledger cannot say which test images have been used: {error}") from error
    if not tables:
        return counts
    numbers = np.concatenate([table["numbers"] for table in tables])
    # `find` gives the last of equal keys, which is the latest look once they are in this order.
    order = np.argsort(numbers, kind="stable")
    seen, numbers = np.concatenate([table["prints"] for table in tables])[order], numbers[order]
    latest = np.unique(find(seen["file"], seen["file"]))
    seen, numbers = seen[latest], numbers[latest]
    for key in IDENTITIES:
        found = find(prints[key], seen[key])
        counts = np.maximum(counts, np.where(found >= 0, numbers[found], 0))
    open_to_more = np.flatnonzero(counts < numbers.max())
    pairs = Known(seen).near(prints[open_to_more])
    np.maximum.at(counts, open_to_more[pairs[:, 0]], numbers[pairs[:, 1]])
    return counts
