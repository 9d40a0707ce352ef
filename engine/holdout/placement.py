"""Which split each image is in: its folder's, its old one, its family's, or a new one. No family straddles two."""

from dataclasses import dataclass

import numpy as np

from imgtui.engine.arrays import Array, connected_components
from imgtui.engine.dataset.groups import group_pairs
from imgtui.engine.dataset.manifest import TEST, TRAIN, UNSPLIT, VAL
from imgtui.engine.dataset.options import SplitOptions
from imgtui.engine.holdout.assign import assign


@dataclass(frozen=True)
class Placement:
    """Each field has one entry for each image."""

    # What to remember. An image that is left out may still be UNSPLIT.
    splits: Array
    families: Array
    # Left out: a copy or group-mate of it is in a higher split.
    leaks: Array
    # Left out: it is new, and would link two splits.
    bridges: Array
    # Left out: it was sealed before the user brought test images, and stays unseen.
    sealed_before: Array

    @property
    def in_use(self) -> Array:
        return np.asarray(~(self.leaks | self.bridges | self.sealed_before))


def place(
    entries: Array,
    labels: Array,
    folder_splits: Array,
    related: Array,
    group_keys: list[str | None],
    options: SplitOptions,
    seed: int,
) -> Placement:
    """`entries` is what the stored split remembers, and `related` has the pairs that must stay together."""
    size = len(labels)
    own_val, own_test = bool((folder_splits == VAL).any()), bool((folder_splits == TEST).any())
    assignable = folder_splits <= TRAIN
    splits = _settled_splits(entries, folder_splits, own_val=own_val, own_test=own_test)
    sealed_before = assignable & (splits == TEST) & own_test

    # A unit is a linked set of old images, or a linked set of new ones.
    is_old = splits != UNSPLIT
    old_first = np.argsort(~is_old, kind="stable")
    pairs = np.concatenate([related, group_pairs(group_keys, old_first)])
    links_new_to_old = is_old[pairs[:, 0]] != is_old[pairs[:, 1]]
    units = connected_components(size, pairs[~links_new_to_old])

    # Where old images of one unit are in two splits, the higher keeps its images.
    highest = np.full(size, UNSPLIT)
    np.maximum.at(highest, units, splits)
    unit_splits = highest[units]
    leaks = splits < unit_splits

    joins, bridges = _splits_to_join(pairs[links_new_to_old], is_old, units, unit_splits)
    cannot_join = ((joins == VAL) & own_val) | ((joins == TEST) & (own_test | entries["used"]))
    leaks |= cannot_join & ~bridges

    rows = np.flatnonzero(~(leaks | bridges | sealed_before))
    splits[rows] = np.maximum(splits, joins)[rows]
    if (splits[rows] == UNSPLIT).any():
        fractions = {VAL: 0 if own_val else options.val_fraction, TEST: 0 if own_test else options.test_fraction}
        # The user's own validation images are no part of what the test is taken from.
        rows = rows[assignable[rows]]
        splits[rows] = assign(labels[rows], splits[rows], units[rows], entries["used"][rows], fractions, seed)
    families = connected_components(size, pairs[~bridges[pairs].any(axis=1)])
    return Placement(splits, families, leaks, bridges, sealed_before)


def _settled_splits(entries: Array, folder_splits: Array, *, own_val: bool, own_test: bool) -> Array:
    """The split that each image has from its folder or from before, or UNSPLIT."""
    splits = entries["split"].astype(np.int64)
    assignable = folder_splits <= TRAIN
    left_a_held_out_folder = assignable & (entries["folder_split"] >= VAL)
    splits[left_a_held_out_folder] = UNSPLIT
    if own_val:
        splits[assignable & (splits == VAL)] = TRAIN
    if own_test:
        changed_folder = entries["folder_split"] != folder_splits
        splits[assignable & (splits == TEST) & changed_folder] = UNSPLIT
    splits[~assignable] = folder_splits[~assignable]
    splits[entries["retired"]] = TRAIN
    return np.asarray(splits)


def _splits_to_join(links: Array, is_old: Array, units: Array, unit_splits: Array) -> tuple[Array, Array]:
    """For each new image, the split of the old ones that its unit is linked to, and whether they are in several."""
    first, second = links[:, 0], links[:, 1]
    new = np.where(is_old[first], second, first)
    old = np.where(is_old[first], first, second)
    highest, lowest = np.full(len(units), UNSPLIT), np.full(len(units), TEST)
    np.maximum.at(highest, units[new], unit_splits[old])
    np.minimum.at(lowest, units[new], unit_splits[old])
    joins = np.where(is_old, UNSPLIT, highest[units])
    return joins, (joins != UNSPLIT) & (lowest[units] != joins)
