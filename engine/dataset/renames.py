"""A class whose pictures have all moved to a new name was renamed."""

import numpy as np

from imgtui.engine.arrays import Array
from imgtui.engine.dataset.labels import ClassNames
from imgtui.engine.dataset.manifest import Manifest
from imgtui.engine.images.signatures import SignatureIndex


def rows_today(old: Manifest, today: Manifest) -> Array:
    """Where each image is in `today`, by content and then by path, or -1."""
    rows = SignatureIndex(today.signatures).find_same(old.signatures)
    lost = np.flatnonzero(rows < 0)
    if len(lost):
        unclaimed = {today.paths[row]: row for row in np.setdiff1d(np.arange(len(today)), rows).tolist()}
        rows[lost] = [unclaimed.get(old.paths[row], -1) for row in lost.tolist()]
    return rows


def labels_today(old: Manifest, today: Manifest) -> Array:
    """For each old class, its label among today's classes: by name, or under its new name. It is -1 if it is gone."""
    labels = ClassNames(today.classes).labels(old.classes)
    if (labels >= 0).all():
        return labels
    rows = rows_today(old, today)
    found = rows >= 0
    for gone, new in renamed(old.labels[found], today.labels[rows[found]], np.flatnonzero(labels < 0)).items():
        if new not in labels:
            labels[gone] = new
    return labels


def renamed(before: Array, after: Array, gone: Array) -> dict[int, int]:
    """Each of the `gone` labels with the label that its pictures have now. Classes that were merged are not renamed."""
    successors = {}
    for label in gone.tolist():
        now, counts = np.unique(after[before == label], return_counts=True)
        # A few pictures may have been relabelled as well.
        if len(now) and counts.max() >= 0.9 * counts.sum():
            successors[label] = int(now[counts.argmax()])
    taken = list(successors.values())
    return {label: new for label, new in successors.items() if taken.count(new) == 1}
