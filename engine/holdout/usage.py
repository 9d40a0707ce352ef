"""Recording, in a stored split, what has been done with its images."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from imgtui.engine.arrays import Array
from imgtui.engine.dataset.dataset import Dataset
from imgtui.engine.dataset.manifest import TEST, TRAIN, VAL
from imgtui.engine.holdout import ledger
from imgtui.engine.holdout.stored_split import changing_split
from imgtui.engine.images.signatures import SignatureIndex


@dataclass(frozen=True)
class Relabelled:
    """How many validation labels have changed since a run first used them."""

    total: int
    as_suggested: int


def record_use(dataset: Dataset) -> Relabelled:
    """Note that a run trains and validates on the dataset."""
    used = dataset.manifest.only(TRAIN, VAL)
    labels = _label_hashes(used.classes)[used.labels]
    with changing_split(dataset.root) as stored:
        entries = stored.entries
        rows = SignatureIndex(stored.signatures).find_same(used.signatures)
        first_labels = np.where(entries["first_label"][rows] == 0, labels, entries["first_label"][rows])
        entries["first_label"][rows] = first_labels
        entries["used"][rows] = True
        stored.runs += 1
    changed = (used.splits == VAL) & (first_labels != labels)
    as_suggested = changed & (entries["suggested_label"][rows] == labels)
    return Relabelled(int(changed.sum()), int(as_suggested.sum()))


def record_suggestions(root: Path, signatures: Array, labels: list[str]) -> None:
    """Remember suggested labels, so that a report can count the ones that the user took."""
    with changing_split(root) as stored:
        rows = SignatureIndex(stored.signatures).find_same(signatures)
        stored.entries["suggested_label"][rows[rows >= 0]] = _label_hashes(labels)[rows >= 0]


def retire_evaluated(dataset: Dataset) -> int:
    """Turn the test images that have been looked at into training images, and return their number."""
    with changing_split(dataset.root) as stored:
        sealed = np.flatnonzero((stored.entries["split"] == TEST) & stored.entries["present"])
        evaluated = sealed[ledger.count_looks(stored.signatures[sealed]) > 0]
        stored.entries["retired"][evaluated] = True
        stored.entries["split"][evaluated] = TRAIN
    return len(evaluated)


def _label_hashes(names: Sequence[str]) -> Array:
    # Never 0, which stands for no label.
    return np.array([zlib.crc32(name.encode()) | 1 for name in names], "<u4")
