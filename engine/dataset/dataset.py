"""A folder as imgtui reads it: its images with their splits, its statistics and its problems."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from imgtui.engine.dataset.corrected import Corrected
from imgtui.engine.dataset.manifest import SPLITS, Manifest
from imgtui.engine.dataset.options import SplitOptions
from imgtui.engine.dataset.problems import Problem
from imgtui.engine.dataset.shortcuts import Shortcut
from imgtui.engine.dataset.statistics import Statistics
from imgtui.engine.images.archives import source_of


@dataclass(frozen=True)
class Dataset:
    root: Path
    # An id that a folder shares with the moved or copied folders that inherit its split.
    lineage: str
    options: SplitOptions
    manifest: Manifest
    statistics: Statistics
    problems: list[Problem]
    # Those of "val" and "test" that the user's own folders decide.
    own_splits: list[str]
    # What the user should know of where the labels come from, unless that is plain class folders.
    remarks: list[str]
    # The paths of the pictures that have no label.
    unlabelled: list[str]
    # The user's last decision in imgtui on each picture that has one, oldest first.
    corrected: list[Corrected]
    shortcuts: list[Shortcut]
    # Whether a table names the pictures' groups, even if the split was made without them.
    has_named_groups: bool
    # How many validation images have a sure relative in training. Only `--copies keep` lets any stay.
    leaking_validation: int
    # Why no run may train on this split, if it leaks too much to be mended by leaving images out.
    refusal: str | None

    @property
    def classes(self) -> list[str]:
        return self.manifest.classes

    @property
    def counts(self) -> dict[str, dict[str, int]]:
        """The number of images, by split and class."""
        return {
            name: dict(zip(self.classes, self.manifest.counts(split).tolist(), strict=True))
            for split, name in enumerate(SPLITS)
        }

    def to_json(self, *, files: bool = False) -> dict[str, Any]:
        shape, manifest = self.statistics.shape, self.manifest
        document: dict[str, Any] = {
            "path": str(source_of(self.root)),
            "classes": self.classes,
            "counts": self.counts,
            "shape": [shape.channels, shape.height, shape.width],
            "mean": self.statistics.mean,
            "std": self.statistics.std,
            "split": self.options.to_json(),
            "remarks": self.remarks,
            "unlabelled": len(self.unlabelled),
            "problems": [problem.to_json() for problem in self.problems],
        }
        if files:
            rows = zip(
                manifest.paths,
                manifest.labels.tolist(),
                manifest.splits.tolist(),
                manifest.groups.tolist(),
                strict=True,
            )
            document["files"] = [
                {"path": path, "class": self.classes[label], "split": SPLITS[split], "family": family}
                for path, label, split, family in rows
            ]
        return document
