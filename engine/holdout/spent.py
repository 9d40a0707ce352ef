"""Which test images are spent: scored before, whether as they are, altered, or through a relative."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from imgtui.engine.arrays import Array
from imgtui.engine.dataset.families import has_keypoints
from imgtui.engine.dataset.labels import ClassNames
from imgtui.engine.dataset.manifest import Manifest
from imgtui.engine.dataset.relatives import find_relatives
from imgtui.engine.holdout import ledger
from imgtui.engine.holdout.looks import Look
from imgtui.engine.images.signatures import SignatureIndex
from imgtui.engine.progress import Progress, no_progress

# So many recognised copies, and such a share of a look's images that are gone, show that a whole batch was altered.
FEWEST_ALTERED, LEAST_ALTERED_SHARE = 2, 0.1


def count_looks(test: Manifest, root: Path, progress: Progress = no_progress) -> Array:
    """For each image, how often it or one of its family has been scored."""
    looks = ledger.read_looks()
    counts = ledger.count_looks(test.signatures, looks)
    for look in sorted(looks, key=lambda look: -look.number):
        if not counts.all() and look.is_about(test.classes):
            unknown = counts == 0
            counts[unknown] = look.number * _derived_from(look, test, unknown, root, progress)
    in_family = np.zeros(test.groups.max(initial=0) + 1, np.int32)
    np.maximum.at(in_family, test.groups, counts)
    return np.asarray(in_family[test.groups])


def _derived_from(look: Look, test: Manifest, unknown: Array, root: Path, progress: Progress) -> Array:
    """For each of the `unknown` images, whether it comes from one that the look scored."""
    scored, images = look.result.manifest, test.take(unknown)
    resized = ~has_keypoints(images.facts) & ~np.isin(images.facts["width"], scored.facts["width"])
    derived = SignatureIndex(scored.signatures).find_copy(images.signatures, may_be_shrunk=resized) >= 0

    here = SignatureIndex(test.signatures)
    gone = scored.take(here.find_same(scored.signatures) < 0)
    if not len(gone):  # Any relative is in a family with it.
        return derived
    recognised = len(np.unique(here.near_pairs(gone.signatures)[:, 0])) + int(derived.sum())
    hard_to_recognise = ~derived & (resized | (images.signatures["match_radius"] == 0))
    batch_was_altered = recognised >= max(FEWEST_ALTERED, LEAST_ALTERED_SHARE * len(gone))
    if batch_was_altered and hard_to_recognise.sum() <= 2 * (len(gone) - recognised):
        derived |= hard_to_recognise

    labels = ClassNames(test.classes).labels(gone.classes)[gone.labels]
    gone = replace(gone, classes=test.classes, labels=labels).take(labels >= 0)
    return np.asarray(derived | find_relatives(images, root, gone, look.result.root, progress).sure)
