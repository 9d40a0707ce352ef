"""Runs in relation to each other, and to the dataset as it is today."""

import contextlib
import statistics
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from imgtui.engine.arrays import Array
from imgtui.engine.dataset.dataset import Dataset
from imgtui.engine.dataset.manifest import TRAIN, VAL, Manifest
from imgtui.engine.dataset.renames import labels_today, rows_today
from imgtui.engine.errors import DamagedError, InputError
from imgtui.engine.holdout.own_labels import as_labelled_for, changed_options, labels_agree
from imgtui.engine.holdout.splitting import open_dataset
from imgtui.engine.images.signatures import SignatureIndex
from imgtui.engine.metrics.comparison import Comparison
from imgtui.engine.metrics.result import Result
from imgtui.engine.runs import store
from imgtui.engine.runs.run import Run
from imgtui.engine.runs.state import RunState


@dataclass(frozen=True)
class Changes:
    new: int
    relabelled: int
    gone: int


def changes_since_last_run(dataset: Dataset) -> Changes | None:
    today = dataset.manifest
    for run in store.all_runs(dataset.lineage):
        if run.record.fingerprint == today.fingerprint():
            return Changes(0, 0, 0)
        with contextlib.suppress(DamagedError):
            old = run.manifest
            rows = rows_today(old, today)
            still_there = rows >= 0
            old_labels = labels_today(old, today)[old.labels]
            return Changes(
                new=len(today) - len(np.unique(rows[still_there])),
                relabelled=int((still_there & (old_labels != today.labels[rows])).sum()),
                gone=int((~still_there).sum()),
            )
    return None


def with_current_paths(images: Manifest, run: Run) -> tuple[Manifest, list[str]]:
    """A run's images under the names that their files have now, and the old names of those that are gone."""
    root = run.data_folder()

    def missing(manifest: Manifest) -> list[str]:
        return [path for path in manifest.paths if not (root / path).exists()]

    # An edit shows when the file is decoded, so the folder is read again only if a name is gone.
    if not missing(images):
        return images, []
    with contextlib.suppress(InputError):
        today = open_dataset(root, save=False).manifest
        rows = SignatureIndex(today.signatures).find_same(images.signatures).tolist()
        paths = [today.paths[row] if row >= 0 else path for row, path in zip(rows, images.paths, strict=True)]
        images = replace(images, paths=paths)
    return images, missing(images)


def compare(first: Run, second: Run) -> Comparison:
    """On the validation images that both runs have, or on the folds if both have those, under today's labels."""
    first_result, second_result = first.cross_validation(), second.cross_validation()
    if not first_result or not second_result:
        first_result, second_result = _validation(first), _validation(second)
    older, newer = sorted((first, second), key=lambda run: run.record.created)
    options, root, today = newer.record.split_options, newer.data_folder(), newer.manifest
    # After a merge, two runs can still be compared on the classes that it has left alone.
    if changed_options(older.record.split_options, options) - {"merge"} and not labels_agree(older.manifest, today):
        raise InputError(f"Runs {first.label} and {second.label} learned different labels. Choose runs of one task.")
    if root.is_dir():
        today = as_labelled_for(options, newer.manifest, open_dataset(root, save=False)).manifest
    first_judged, first_right = _judge_today(first_result, today)
    second_judged, second_right = _judge_today(second_result, today)
    shared = first_judged & second_judged
    if not shared.any():
        raise InputError(
            f"Runs {first.label} and {second.label} share no validation image. Choose runs of one dataset."
        )
    targets, groups = today.labels[shared], today.groups[shared]
    return Comparison.of(today.classes, targets, first_right[shared], second_right[shared], groups)


def held_out_sets(states: list[RunState]) -> dict[str, int]:
    """For each run with a figure, a number from 1 that it shares with the runs that have the same images and labels."""
    scored = sorted((state for state in states if state.held_out), key=lambda state: state.run.record.created)
    kinds = {state.run.id: (state.run.record.fingerprint, bool(state.cross_validation)) for state in scored}
    # Runs of one fingerprint have the same images, so most lists need no manifest to be read.
    one_of_each = {kinds[state.run.id]: state.run for state in scored}
    images = {
        kind: _held_out_images(run.folder, *kind) if len(one_of_each) > 1 else "" for kind, run in one_of_each.items()
    }
    numbers = {key: number for number, key in enumerate(dict.fromkeys(images.values()), 1)}
    return {run_id: numbers[images[kind]] for run_id, kind in kinds.items()}


@lru_cache(maxsize=1024)
def _held_out_images(folder: Path, fingerprint: str, has_folds: bool) -> str:
    try:
        return Run(folder).manifest.only(*((TRAIN, VAL) if has_folds else (VAL,))).fingerprint()
    except DamagedError:
        return fingerprint


def repeats_of(run: Run) -> dict[str, Any] | None:
    """The validation accuracies of the seeds that were trained together with this run."""
    if (run.settings.repeats or 1) == 1:
        return None
    accuracy_of = {}
    for other in reversed(store.all_runs(run.record.lineage)):
        if _first_seed(other) == _first_seed(run):
            state = RunState(other, epochs=False)
            if state.held_out and not state.live and not state.exit_status:
                accuracy_of[other.id] = state.held_out.accuracy
    if len(accuracy_of) < 2:
        return None
    accuracies = list(accuracy_of.values())
    return {
        "runs": list(accuracy_of),
        "accuracies": accuracies,
        "mean": statistics.mean(accuracies),
        "std": statistics.stdev(accuracies),
    }


def _first_seed(run: Run) -> str:
    return run.record.earlier_seeds[0] if run.record.earlier_seeds else run.id


def _judge_today(result: Result, today: Manifest) -> tuple[Array, Array]:
    """For each of today's images, whether the result can be judged on it, and whether it is right."""
    rows = rows_today(result.manifest, today)
    found = rows >= 0
    label_today = labels_today(result.manifest, today)
    judged, right = np.zeros(len(today), bool), np.zeros(len(today), bool)
    judged[rows[found]] = True
    right[rows[found]] = label_today[result.predictions.predicted[found]] == today.labels[rows[found]]
    # A run cannot be right about a class that has since been added.
    return judged & np.isin(today.labels, label_today), right


def _validation(run: Run) -> Result:
    result = run.validation()
    if not result:
        raise InputError(f"Run {run.label} has no validation result yet. Let it finish an epoch first.")
    return result
