"""Which labels have changed since a run first used their pictures, perhaps on a model's advice."""

import zlib
from collections.abc import Sequence

import numpy as np

from imgtui.engine.arrays import Array
from imgtui.engine.dataset.corrected import Corrected
from imgtui.engine.dataset.corrections import column_of
from imgtui.engine.dataset.options import SplitOptions
from imgtui.engine.dataset.renames import renamed
from imgtui.engine.dataset.selection import Selection
from imgtui.engine.holdout.stored_split import StoredSplit


def label_hashes(names: Sequence[str], options: SplitOptions) -> Array:
    """Never 0, which stands for no label. A `yes` in one column of a table is not the `yes` of another."""
    column = column_of(options) or ""
    return np.array([zlib.crc32(f"{column}{name}".encode(errors="surrogateescape")) | 1 for name in names], "<u4")


def first_labels(entries: Array, labels: Array) -> Array:
    """Each image's label when a run first used it, under the name that the class has today. Both are as hashes."""
    was_used = entries["first_label"] != 0
    first = np.where(was_used, entries["first_label"], labels)
    for old, new in renamed(first, labels, np.setdiff1d(first, labels)).items():
        if new not in entries["first_label"]:
            first[first == old] = new
    # Merging classes, or dividing one, corrects no picture's label.
    return np.where(np.isin(first, labels) & np.isin(labels, first[was_used]), first, labels)


def relabelled_since_first_use(entries: Array, selection: Selection, options: SplitOptions) -> Array:
    if not entries["first_label"].any():
        return np.zeros(len(entries), bool)
    labels = label_hashes(selection.classes, options)[selection.labels]
    return np.asarray(first_labels(entries, labels) != labels)


def share_passed_over(stored: StoredSplit, changed: Array, selection: Selection, corrected: list[Corrected]) -> float:
    """A review picks out the pictures that a model gets wrong, so a test that is drawn from the rest is too easy.

    `changed` has the entries of those that it has relabelled. Others it has left out, or the user has deleted.
    """
    origins, here = stored.signatures["origin"], selection.signatures["origin"]
    left_out = [each.correction.hashes[2] for each in corrected if each.correction.label is None and not each.lapsed]
    was_in_doubt = (stored.entries["suggested_label"] != 0) | np.isin(origins, np.array(left_out, np.uint64))
    removed = len(np.setdiff1d(origins[was_in_doubt & (stored.entries["first_label"] != 0)], here))
    return (np.count_nonzero(changed["first_label"]) + removed) / (len(here) + removed)
