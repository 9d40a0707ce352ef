"""Recording, in a stored split, what has been done with its images."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from imgtui.engine.arrays import Array
from imgtui.engine.dataset.corrected import changed_among, decided_and_added
from imgtui.engine.dataset.dataset import Dataset
from imgtui.engine.dataset.manifest import TEST, TRAIN, VAL, Manifest
from imgtui.engine.dataset.options import SplitOptions
from imgtui.engine.errors import DamagedError, InputError
from imgtui.engine.holdout import ledger, spent
from imgtui.engine.holdout.first_labels import first_labels, label_hashes
from imgtui.engine.holdout.predicted import PredictedImages
from imgtui.engine.holdout.stored_split import StoredSplit, changing_split, split_file
from imgtui.engine.images.signatures import SignatureIndex


@dataclass(frozen=True)
class Relabelled:
    """How many validation labels have changed since a run first used them."""

    total: int
    as_suggested: int
    # In imgtui, at any time.
    left_out: int = 0


@dataclass(frozen=True)
class TestImages:
    total: int
    spent: int


def with_training_only(dataset: Dataset) -> Manifest:
    """The manifest, with the pictures marked that got their first label with a prediction in view."""
    manifest = dataset.manifest
    _, is_added = decided_and_added(dataset.corrected, manifest.paths)
    was_predicted = PredictedImages.of(dataset.lineage).among(manifest.signatures)
    return replace(manifest, training_only=(is_added | was_predicted) & (manifest.splits == TRAIN))


def count_relabelled(dataset: Dataset, *, folds: bool = False) -> Relabelled:
    """With `folds`, the training images are scored too."""
    scored = (TRAIN, VAL) if folds else (VAL,)
    used = dataset.manifest.only(TRAIN, VAL)
    stored = StoredSplit.load(split_file(dataset.root))
    entries = stored.entries[stored.track(used.paths, used.signatures)]
    labels = label_hashes(used.classes, dataset.options)[used.labels]
    changed = np.isin(used.splits, scored) & (first_labels(entries, labels) != labels)
    accepted, left_out = changed_among(dataset.corrected, scored)
    as_suggested = [
        entries["suggested_label"][row] == labels[row] or used.paths[row] in accepted for row in np.flatnonzero(changed)
    ]
    return Relabelled(len(as_suggested), int(sum(as_suggested)), left_out)


def record_use(root: Path, manifest: Manifest, options: SplitOptions) -> None:
    """Note that a run is about to learn from its training and validation images."""
    used = manifest.only(TRAIN, VAL)
    with changing_split(root) as stored:
        rows = stored.track(used.paths, used.signatures)
        used, rows = used.take(rows >= 0), rows[rows >= 0]
        if (stored.entries["split"][rows] == TEST).any():
            raise InputError("The split has changed since this run was made, and seals some of its images. Start anew.")
        labels = label_hashes(used.classes, options)[used.labels]
        stored.entries["first_label"][rows] = first_labels(stored.entries[rows], labels)
        stored.entries["used"][rows] = True
        stored.runs += 1


def record_trial(root: Path) -> None:
    """A further candidate is one more look at validation, as a run is."""
    with changing_split(root) as stored:
        stored.runs += 1


def count_test_images(root: Path, at_training: Manifest) -> TestImages:
    """As the dataset was last read, or else as a run knew it. It is quick, and so it counts no relatives as spent."""
    try:
        entries = StoredSplit.load(split_file(root)).entries
    except DamagedError:
        signatures = at_training.only(TEST).signatures
    else:
        entries = entries[entries["present"] & (entries["split"] == TEST)]
        users_own = entries["folder_split"] == TEST
        signatures = entries["signature"][users_own] if users_own.any() else entries["signature"]
    return TestImages(len(signatures), int((ledger.count_looks(signatures, near=False) > 0).sum()))


def sealed_today(root: Path, signatures: Array) -> Array:
    """Which of a run's own images a restart has sealed since. If the split cannot be read, any may be."""
    if not split_file(root).exists():
        return np.zeros(len(signatures), bool)
    try:
        return SignatureIndex(StoredSplit.load(split_file(root)).sealed_signatures()).find_same(signatures) >= 0
    except DamagedError:
        return np.ones(len(signatures), bool)


def passed_over(root: Path, test: Manifest) -> float:
    """The share of the pictures that a review had changed or removed, before a restart drew this test from the rest."""
    stored = StoredSplit.load(split_file(root))
    if not stored.passed_over:
        return 0.0
    rows = stored.track(test.paths, test.signatures)
    entries = stored.entries[rows[rows >= 0]]
    sealed_by_a_restart = (entries["first_label"] != 0) & (entries["folder_split"] != TEST)
    return stored.passed_over if sealed_by_a_restart.any() else 0.0


def record_suggestions(root: Path, signatures: Array, labels: list[str], options: SplitOptions) -> None:
    """Remember suggested labels, so that a report can count the ones that the user took."""
    with changing_split(root) as stored:
        rows = SignatureIndex(stored.signatures).find_same(signatures)
        stored.entries["suggested_label"][rows[rows >= 0]] = label_hashes(labels, options)[rows >= 0]


def retire_evaluated(dataset: Dataset) -> int:
    """Turn the spent test images into training images, and return their number."""
    test = dataset.manifest.only(TEST)
    test = test.take(spent.count_looks(test, dataset.root) > 0)
    with changing_split(dataset.root) as stored:
        entries = stored.entries
        evaluated = ledger.count_looks(stored.signatures, near=False) > 0
        evaluated[stored.track(test.paths, test.signatures)] = True
        evaluated &= (entries["split"] == TEST) & entries["present"]
        entries["retired"][evaluated] = True
        entries["split"][evaluated] = TRAIN
    return int(evaluated.sum())
