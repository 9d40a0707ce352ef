"""Which split each image is in: its folder's, its old one, its family's, or a new one."""

from dataclasses import dataclass

import numpy as np

from imgtui.engine.arrays import Array, connected_components
from imgtui.engine.dataset.groups import group_pairs
from imgtui.engine.dataset.manifest import TEST, TRAIN, UNSPLIT, VAL
from imgtui.engine.dataset.options import SplitOptions
from imgtui.engine.holdout.assign import assign


@dataclass(frozen=True)
class Bonds:
    """What ties images to each other."""

    # Pairs that never straddle two splits, even if that costs an image. Nor does a group.
    sure: Array
    group_keys: list[str | None]
    # Pairs that only guide where the new images go.
    likely: Array


@dataclass(frozen=True)
class History:
    """What has happened to each image."""

    # What the stored split remembers: an ENTRY.
    entries: Array
    # It can no longer be a fair test image.
    unsealable: Array
    # It was shown with a prediction before it was labelled, so its label may be the model's own opinion.
    predicted: Array


@dataclass(frozen=True)
class Placement:
    """Each field has one entry for each image."""

    # What to remember. An image that is left out may still be UNSPLIT.
    splits: Array
    families: Array
    # Left out: a sure relative or a group-mate of it is in a higher split.
    leaks: Array
    # Left out: it is new, and would link two splits.
    bridges: Array
    # Left out: it was sealed before the user brought test images, and stays unseen.
    sealed_before: Array

    @property
    def in_use(self) -> Array:
        return np.asarray(~(self.leaks | self.bridges | self.sealed_before))


def place(
    labels: Array, folder_splits: Array, bonds: Bonds, history: History, options: SplitOptions, seed: int
) -> Placement:
    size = len(labels)
    own_val, own_test = bool((folder_splits == VAL).any()), bool((folder_splits == TEST).any())
    assignable = folder_splits <= TRAIN
    splits = _settled_splits(history.entries, folder_splits, own_val=own_val, own_test=own_test)
    sealed_before = assignable & (splits == TEST) & own_test
    # Of shape (images, splits).
    may_enter = np.ones((size, 3), bool)
    may_enter[:, VAL] = ~(history.predicted | own_val)
    may_enter[:, TEST] = ~(history.predicted | history.unsealable | own_test)

    # A unit is a linked set of old images, or a linked set of new ones.
    is_old = splits != UNSPLIT
    old_first = np.argsort(~is_old, kind="stable")
    pairs = np.concatenate([bonds.sure, group_pairs(bonds.group_keys, old_first)])
    links_new_to_old = is_old[pairs[:, 0]] != is_old[pairs[:, 1]]
    units = connected_components(size, pairs[~links_new_to_old])

    # Where old images of one unit are in two splits, the higher keeps its images.
    highest = np.full(size, UNSPLIT)
    np.maximum.at(highest, units, splits)
    unit_splits = highest[units]
    leaks = splits < unit_splits

    joins, bridges = _splits_to_join(pairs[links_new_to_old], is_old, units, unit_splits)
    leaks |= (joins != UNSPLIT) & ~may_enter[np.arange(size), joins] & ~bridges
    in_use = ~(leaks | bridges | sealed_before)
    splits[in_use] = np.maximum(splits, joins)[in_use]

    pairs = np.concatenate([pairs, bonds.likely])
    pairs = pairs[in_use[pairs].all(axis=1)]
    is_new = in_use & (splits == UNSPLIT)
    if is_new.any():
        units = connected_components(size, pairs[is_new[pairs].all(axis=1)])
        splits = _follow_relatives(splits, pairs, units, may_enter)
        splits[is_new & np.isin(units, units[is_new & history.predicted])] = TRAIN
        fractions = {VAL: 0 if own_val else options.val_fraction, TEST: 0 if own_test else options.test_fraction}
        # The user's own validation images are no part of what the test is taken from.
        rows = np.flatnonzero(in_use & assignable)
        splits[rows] = assign(labels[rows], splits[rows], units[rows], history.unsealable[rows], fractions, seed)
    families = connected_components(size, pairs[splits[pairs[:, 0]] == splits[pairs[:, 1]]])
    return Placement(splits, families, leaks, bridges, sealed_before)


def with_a_relative_below(splits: Array, pairs: Array) -> Array:
    """For each image, whether it is linked to one in a lower split."""
    found = np.zeros(len(splits), bool)
    for one, other in (pairs.T, pairs.T[::-1]):
        found[one[(splits[one] > splits[other]) & (splits[other] != UNSPLIT)]] = True
    return found


def _follow_relatives(splits: Array, pairs: Array, units: Array, may_enter: Array) -> Array:
    """Each new unit goes to the lowest split that holds a relative of it, and that all its images may enter."""
    is_new = splits == UNSPLIT
    links = pairs[is_new[pairs].sum(axis=1) == 1]
    new = np.where(is_new[links[:, 0]], links[:, 0], links[:, 1])
    old = links.sum(axis=1) - new
    unit_may_enter = np.ones_like(may_enter)
    np.logical_and.at(unit_may_enter, units, may_enter)
    is_open = unit_may_enter[units[new], splits[old]]
    nowhere = TEST + 1
    lowest = np.full(len(splits), nowhere)
    np.minimum.at(lowest, units[new[is_open]], splits[old[is_open]])
    return np.where(is_new & (lowest[units] != nowhere), lowest[units], splits)


def _settled_splits(entries: Array, folder_splits: Array, *, own_val: bool, own_test: bool) -> Array:
    """The split that each image has from its folder or from before, or UNSPLIT."""
    splits = entries["split"].astype(np.int64)
    assignable = folder_splits <= TRAIN
    # Where the whole test folder has been dissolved, its images stay sealed.
    left_a_held_out_folder = assignable & (
        (entries["folder_split"] == VAL) | ((entries["folder_split"] == TEST) & own_test)
    )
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
