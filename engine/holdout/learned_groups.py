"""Which test images belong to a patient, or another group, that a run has learned from."""

import numpy as np

from imgtui.engine.arrays import Array
from imgtui.engine.dataset.dataset import Dataset
from imgtui.engine.dataset.groups import keys_of, named_groups
from imgtui.engine.dataset.manifest import Manifest
from imgtui.engine.dataset.options import SplitOptions
from imgtui.engine.dataset.scan import scan_dataset
from imgtui.engine.images.signatures import SignatureIndex
from imgtui.engine.progress import Progress


def by_groups_at_training(test: Manifest, learned: Manifest, options: SplitOptions) -> Array:
    learned_groups = set(keys_of(learned.paths, learned.columns, options)) - {None}
    return np.array([key in learned_groups for key in keys_of(test.paths, test.columns, options)], bool)


def by_groups_today(test: Manifest, learned: Manifest, today: Dataset, progress: Progress) -> Array:
    """A table may have been given its patients, or other ones, after the run."""
    if not today.has_named_groups:
        return np.zeros(len(test), bool)
    # The manifest would not do: it lacks the files that are left out today, and a learned one may be among them.
    scanned = scan_dataset(today.root, today.options, progress)
    same_picture = SignatureIndex(learned.signatures).find_same(scanned.metadata["signature"]) >= 0
    paths = [*learned.paths, *(scanned.labelled.files[row].path for row in np.flatnonzero(same_picture))]
    group_of = named_groups(scanned.labelled, today.options)
    learned_groups = {group_of[path] for path in paths if path in group_of}
    return np.array([group_of.get(path) in learned_groups for path in test.paths], bool)
