"""Runs in relation to each other, and to the dataset as it is today."""

import contextlib
import statistics
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from imgtui.engine.data.dataset import Dataset, open_dataset
from imgtui.engine.data.images import Array, Images
from imgtui.engine.data.layout import ClassNames
from imgtui.engine.data.prints import Known
from imgtui.engine.errors import DamagedError, InputError
from imgtui.engine.runs import store
from imgtui.engine.runs.state import RunState
from imgtui.engine.runs.store import Run
from imgtui.engine.scoring.result import Result
from imgtui.engine.scoring.score import Comparison


@dataclass(frozen=True)
class Changes:
    new: int
    relabelled: int
    gone: int


def locate(old: Images, today: Images) -> Array:
    """Where each image is in `today`, by content and then by path, or -1."""
    rows = Known(today.prints).same(old.prints)
    if len(lost := np.flatnonzero(rows < 0)):
        free = {today.paths[row]: row for row in np.setdiff1d(np.arange(len(today)), rows).tolist()}
        rows[lost] = [free.get(old.paths[row], -1) for row in lost.tolist()]
    return rows


def changes_since_last_run(dataset: Dataset) -> Changes | None:
    for run in store.all_runs(dataset.lineage):
        if run.record.fingerprint == store.fingerprint(dataset.images):
            return Changes(0, 0, 0)
        with contextlib.suppress(DamagedError):
            old, today = run.manifest, dataset.images
            rows = locate(old, today)
            relabelled = (ClassNames(today.classes).labels(old.classes)[old.labels] != today.labels[rows]) & (rows >= 0)
            return Changes(len(today) - len(np.unique(rows[rows >= 0])), int(relabelled.sum()), int((rows < 0).sum()))
    return None


def relocated(images: Images, run: Run) -> tuple[Images, list[str]]:
    """A run's images under the names that their files have now, and the old names of those that are gone or edited."""
    root = run.data_folder()
    # An edit shows when the file is decoded, so the folder is read again only if a name is gone.
    if all((root / path).exists() for path in images.paths):
        return images, []
    try:
        today = open_dataset(root).images
    except InputError:
        return images, [path for path in images.paths if not (root / path).exists()]
    rows = Known(today.prints).same(images.prints).tolist()
    paths = [today.paths[row] if row >= 0 else path for row, path in zip(rows, images.paths, strict=True)]
    return replace(images, paths=paths), [path for path in paths if not (root / path).exists()]


def compare(first: Run, second: Run) -> Comparison:
    """On the validation images that both runs have, under today's labels."""
    results = [_validation(first), _validation(second)]
    newer = max((first, second), key=lambda run: run.record.created)
    root = newer.data_folder()
    today = open_dataset(root).images if root.is_dir() else newer.manifest
    called = np.full((2, len(today)), -2)
    for answers, result in zip(called, results, strict=True):
        rows = locate(result.images, today)
        known = ClassNames(today.classes).labels(result.images.classes)
        answers[rows[rows >= 0]] = known[result.called[rows >= 0]]
        # A run cannot be right about a class that has since been added or renamed.
        answers[~np.isin(today.labels, known)] = -2
    shared = (called > -2).all(axis=0)
    if not shared.any():
        raise InputError(
            f"Runs {first.label} and {second.label} share no validation image. Choose runs of one dataset."
        )
    truth = today.labels[shared]
    return Comparison.of(
        today.classes, truth, called[0, shared] == truth, called[1, shared] == truth, today.groups[shared]
    )


def _validation(run: Run) -> Result:
    if not (result := run.validation()):
        raise InputError(f"Run {run.label} has no validation result yet. Let it finish an epoch first.")
    return result


def repeats_of(run: Run) -> dict[str, Any] | None:
    """The validation accuracies of the seeds that were trained together with this run."""
    if (run.asked.repeats or 1) == 1:
        return None
    first = (run.record.earlier or [run.id])[0]
    series = [other for other in store.all_runs(run.record.lineage) if first in (other.id, *other.record.earlier)]
    states = [RunState(other, epochs=False) for other in reversed(series)]
    scores = {
        state.run.id: state.validation.accuracy
        for state in states
        if state.validation and not state.exit_status and not state.live
    }
    if len(scores) < 2:
        return None
    accuracies = list(scores.values())
    spread = {"mean": statistics.mean(accuracies), "std": statistics.stdev(accuracies)}
    return {"runs": list(scores), "accuracies": accuracies, **spread}
