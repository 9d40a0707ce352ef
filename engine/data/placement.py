"""Which side each image is on: its folder's, its old one, its family's, or a new deal. No family straddles two."""

from dataclasses import dataclass

import numpy as np

from imgtui.engine.data.copies import group_pairs
from imgtui.engine.data.deal import UNDEALT, deal
from imgtui.engine.data.images import TEST, TRAIN, VAL, Array, components
from imgtui.engine.data.split import SplitOptions


@dataclass(frozen=True)
class Placement:
    # What to remember. An image that is left out may still be UNDEALT.
    splits: Array
    families: Array
    # Left out: a copy or group-mate of it is in a higher split.
    leaks: Array
    # Left out: it is new, and would link two splits.
    bridges: Array
    # Left out: it was sealed by a deal before the user brought test images, and stays unseen.
    sealed_before: Array

    @property
    def in_use(self) -> Array:
        return np.asarray(~(self.leaks | self.bridges | self.sealed_before))


def place(
    entries: Array, labels: Array, areas: Array, copies: Array, keys: list[str | None], options: SplitOptions, seed: int
) -> Placement:
    """`entries` is what the stored split remembers, `areas` what the folders say now."""
    own = {split: bool((areas == split).any()) for split in (VAL, TEST)}
    splits = entries["split"].astype(np.int64)
    dealt, moved = areas < VAL, entries["area"] != areas
    splits[dealt & (entries["area"] >= VAL)] = UNDEALT
    splits[dealt & (splits == VAL) & own[VAL]] = TRAIN
    splits[dealt & (splits == TEST) & own[TEST] & moved] = UNDEALT
    splits[~dealt] = areas[~dealt]
    splits[entries["retired"]] = TRAIN
    sealed_before = dealt & (splits == TEST) & own[TEST]

    size, placed = len(labels), splits != UNDEALT
    pairs = np.concatenate([copies, group_pairs(keys, np.argsort(~placed, kind="stable"))])
    ends_placed = placed[pairs].sum(axis=1)
    units = components(size, pairs[ends_placed != 1])
    highest = np.full(size, UNDEALT)
    np.maximum.at(highest, units, splits)
    leaks = splits < highest[units]

    # Each unit of new images joins the split of the old images that it is linked to.
    links = pairs[ends_placed == 1]
    new, old = np.where(placed[links[:, :1]], links[:, ::-1], links).T
    high, low = np.full(size, UNDEALT), np.full(size, TEST)
    np.maximum.at(high, units[new], highest[units[old]])
    np.minimum.at(low, units[new], highest[units[old]])
    joins = np.where(placed, UNDEALT, high[units])
    bridges = (joins != UNDEALT) & (low[units] != joins)
    closed = ((joins == VAL) & own[VAL]) | ((joins == TEST) & (own[TEST] | entries["used"]))
    leaks |= closed & ~bridges

    rows = np.flatnonzero(~(leaks | bridges | sealed_before))
    splits[rows] = np.maximum(splits, joins)[rows]
    if (splits[rows] == UNDEALT).any():
        shares = {VAL: 0 if own[VAL] else options.val_fraction, TEST: 0 if own[TEST] else options.test_fraction}
        # The user's own validation images are no part of what the test is dealt from.
        rows = rows[dealt[rows]]
        splits[rows] = deal(labels[rows], splits[rows], units[rows], entries["used"][rows], shares, seed)
    return Placement(splits, components(size, pairs[~bridges[pairs].any(axis=1)]), leaks, bridges, sealed_before)
