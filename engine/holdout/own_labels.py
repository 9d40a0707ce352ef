"""A run is judged by the labels that it learned, though its dataset may since have been given others."""

import numpy as np

from imgtui.engine.dataset.dataset import Dataset
from imgtui.engine.dataset.manifest import Manifest
from imgtui.engine.dataset.options import SplitOptions
from imgtui.engine.dataset.renames import labels_today, rows_today
from imgtui.engine.errors import InputError
from imgtui.engine.holdout.splitting import open_dataset
from imgtui.engine.progress import Progress, no_progress

# The options that say what the classes are.
OF_THE_CLASSES = ("labels", "label_column", "label_pattern", "class_depth", "merge")
# Two sources give the same labels, a few mended ones apart, if they agree on this share of each class.
AGREEMENT = 0.8


def as_labelled_for(
    options: SplitOptions, at_training: Manifest, today: Dataset, progress: Progress = no_progress
) -> Dataset:
    """Today's files, under the classes of a run that had these options and images."""
    changed = changed_options(options, today.options)
    # A later version of the table, under another name, has the mended labels and the new pictures.
    if not changed or (changed == {"labels"} and labels_agree(at_training, today.manifest)):
        return today
    try:
        return open_dataset(today.root, {name: getattr(options, name) for name in OF_THE_CLASSES}, progress, save=False)
    except InputError as error:
        if labels_agree(at_training, today.manifest):
            return today
        raise InputError(
            f"The run learned other labels than the dataset has now, and those cannot be read any more: {error}"
        ) from None


def changed_options(first: SplitOptions, second: SplitOptions) -> set[str]:
    return {name for name in OF_THE_CLASSES if getattr(first, name) != getattr(second, name)}


def labels_agree(old: Manifest, today: Manifest) -> bool:
    rows = rows_today(old, today)
    found = rows >= 0
    labels = old.labels[found]
    is_same = labels_today(old, today)[labels] == today.labels[rows[found]]
    return bool((np.bincount(labels, is_same) >= AGREEMENT * np.bincount(labels)).all())
