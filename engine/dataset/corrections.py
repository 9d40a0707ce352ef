"""The log of labels that the user has given in imgtui. Their own files never change.

It is one file for each lineage, with one line for each step. A line is appended whole and synced, so a kill loses no
step that was confirmed, and two writers never overwrite each other.
"""

import json
import secrets
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from imgtui.engine import storage
from imgtui.engine.arrays import Array
from imgtui.engine.dataset.options import FOLDER_COLUMN, SplitOptions
from imgtui.engine.images.signatures import HASHES


@dataclass(frozen=True)
class Correction:
    # As it was then: relative to the dataset, or absolute for a picture that lies outside it.
    path: str
    # Of its file, its pixels and the file that it was first known as. It is recognised by these, and not by its path.
    hashes: tuple[int, int, int]
    # Its class in the user's own files. None for a new picture.
    original: str | None
    # None leaves it out.
    label: str | None
    # What a model had suggested, if that was in view.
    suggested: str | None = None
    # In bytes, for a new picture. Only files of this size are searched if it has moved.
    size: int = 0

    @property
    def action(self) -> str:
        if self.label is None:
            return "leave out"
        if self.original is None:
            return "add"
        return "keep" if self.label == self.original else "relabel"

    def to_json(self) -> dict[str, Any]:
        return {
            "path": self.path,
            "hashes": [f"{each:016x}" for each in self.hashes],
            "original": self.original,
            "label": self.label,
            "suggested": self.suggested,
            "size": self.size,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Correction":
        file, pixels, origin = (int(each, 16) for each in stored["hashes"])
        details = (stored[key] for key in ("original", "label", "suggested", "size"))
        return cls(stored["path"], (file, pixels, origin), *details)


@dataclass(frozen=True)
class Step:
    """What one key or one command did, and so what one undo takes back."""

    corrections: list[Correction]
    # Which labels of the dataset were in use. Under another column or depth, they may answer another question.
    reading: list[str | None]
    # For each class that it names, the file hashes of some of its pictures, to find it by if it is renamed.
    witnesses: dict[str, list[int]]
    # Each class that --merge had made, with those that it was made of.
    merged: dict[str, list[str]]
    id: str = field(default_factory=lambda: secrets.token_hex(6))
    time: float = field(default_factory=time.time)

    @property
    def column(self) -> str | None:
        return self.reading[0]

    def to_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "time": self.time,
            "reading": self.reading,
            "witnesses": {name: [f"{each:016x}" for each in hashes] for name, hashes in self.witnesses.items()},
            "merged": self.merged,
            "corrections": [correction.to_json() for correction in self.corrections],
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Step":
        witnesses = {name: [int(each, 16) for each in hashes] for name, hashes in stored["witnesses"].items()}
        corrections = list(map(Correction.from_json, stored["corrections"]))
        return cls(corrections, stored["reading"], witnesses, stored["merged"], stored["id"], stored["time"])


def hashes_of(signature: Array) -> tuple[int, int, int]:
    file, pixels, origin = (int(signature[name]) for name in HASHES)
    return file, pixels, origin


def column_of(options: SplitOptions) -> str | None:
    """The column of a table that gives the labels, if one does."""
    return None if options.label_column == FOLDER_COLUMN else options.label_column


def reading_of(options: SplitOptions) -> list[str | None]:
    return [column_of(options), options.label_pattern, options.class_depth, options.labels]


class CorrectionLog:
    def __init__(self, lineage: str) -> None:
        self.file = storage.home() / "corrections" / f"{storage.name_for(lineage)}.jsonl"

    def steps(self) -> list[Step]:
        """Those that have not been undone, oldest first."""
        if not self.file.exists():
            return []
        steps: dict[str, Step] = {}
        with storage.reading(self.file):
            for line in self.file.read_bytes().splitlines(keepends=True):
                # A last line without its end was never confirmed.
                if line.endswith(b"\n") and line.strip():
                    stored = storage.refuse_newer_format(json.loads(line), self.file)
                    if "undo" in stored:
                        steps.pop(stored["undo"], None)
                    else:
                        steps[stored["id"]] = Step.from_json(stored)
        return list(steps.values())

    def add(self, step: Step) -> None:
        with self._locked():
            self._append(step.to_json())

    def undo(self, step_id: str | None = None) -> Step | None:
        """That step, or else the last one. None if there is none to undo."""
        with self._locked():
            steps = [step for step in self.steps() if step_id in (None, step.id)]
            if steps:
                self._append({"undo": steps[-1].id, "time": time.time()})
        return steps[-1] if steps else None

    def _locked(self) -> AbstractContextManager[None]:
        return storage.locked(self.file.with_suffix(".lock"))

    def _append(self, document: dict[str, Any]) -> None:
        storage.append_durably(self.file, storage.to_json({"format": storage.FORMAT} | document).encode())
