"""Assigning images to splits, on arrays alone."""

import numpy as np
import pytest

from imgtui.engine.arrays import NO_PAIRS
from imgtui.engine.dataset.manifest import TEST, TRAIN, UNSPLIT, VAL
from imgtui.engine.dataset.options import SplitOptions
from imgtui.engine.holdout.placement import Bonds, History, place
from imgtui.engine.holdout.stored_split import ENTRY

SEED = 42


def assign(labels, pairs=NO_PAIRS, earlier_splits=(), group_keys=None, likely=NO_PAIRS):
    """`pairs` are copies of each other. The first images have their `earlier_splits`, and the rest are new."""
    count = len(labels)
    entries = np.zeros(count, ENTRY)
    entries["split"] = UNSPLIT
    entries["split"][: len(earlier_splits)] = earlier_splits
    entries["folder_split"] = UNSPLIT
    bonds = Bonds(pairs, group_keys or [None] * count, likely)
    history = History(entries, unsealable=np.zeros(count, bool), predicted=np.zeros(count, bool))
    return place(labels, np.full(count, UNSPLIT), bonds, history, SplitOptions(), SEED)


def random_pairs_of_copies(random, labels):
    pairs = random.integers(0, len(labels), (len(labels) // 2, 2))
    first, second = pairs.T
    return pairs[(labels[first] == labels[second]) & (first != second)]


@pytest.mark.parametrize("seed", range(30))
def test_the_split_is_complete_and_stratified_with_families_whole(seed):
    random = np.random.default_rng(seed)
    labels = random.permutation(np.repeat(np.arange(4), random.integers(15, 80, 4)))
    pairs = random_pairs_of_copies(random, labels)
    placement = assign(labels, pairs)
    assert placement.in_use.all()
    assert set(placement.splits) == {TRAIN, VAL, TEST}
    assert (placement.splits[pairs[:, 0]] == placement.splits[pairs[:, 1]]).all()
    for label in range(4):
        train, val, test = np.bincount(placement.splits[labels == label])
        assert test == round(0.2 * (train + val + test))
        assert val == round(0.2 * (train + val))


@pytest.mark.parametrize("seed", range(30))
def test_adding_files_never_moves_an_image_to_another_split(seed):
    random = np.random.default_rng(seed)
    labels = random.integers(0, 3, 200)
    pairs = random_pairs_of_copies(random, labels)
    earlier_splits = []
    for size in (40, 41, 90, 200):
        present_pairs = pairs[pairs.max(axis=1) < size]
        placement = assign(labels[:size], present_pairs, earlier_splits)
        for old, new in zip(earlier_splits, placement.splits, strict=False):
            assert old in (new, UNSPLIT)
        used_pairs = present_pairs[placement.in_use[present_pairs].all(axis=1)]
        assert (placement.splits[used_pairs[:, 0]] == placement.splits[used_pairs[:, 1]]).all()
        earlier_splits = placement.splits


@pytest.mark.parametrize("seed", range(10))
def test_groups_that_span_classes_stay_whole_and_nearly_stratified(seed):
    random = np.random.default_rng(seed)
    groups = random.integers(0, 40, 600)
    labels = random.integers(0, 3, 600)
    splits = assign(labels, group_keys=[str(group) for group in groups]).splits
    for group in set(groups):
        assert len(set(splits[groups == group])) == 1
    for label in range(3):
        test_fraction = (splits[labels == label] == TEST).mean()
        assert abs(test_fraction - 0.2) < 0.02


def test_a_new_image_that_would_link_two_splits_is_left_out():
    # Image 2 is a copy of both old images, and image 3 of the sealed one alone.
    pairs = np.array([[0, 2], [1, 2], [1, 3]])
    placement = assign(np.zeros(4, int), pairs, earlier_splits=[TRAIN, TEST])
    assert placement.bridges.tolist() == [False, False, True, False]
    assert placement.splits[3] == TEST


def test_a_likely_link_guides_new_images_and_never_costs_one():
    earlier_splits = [TRAIN, TEST, TEST, VAL]
    likely = np.array([(0, 1), (4, 2), (5, 4), (6, 1), (6, 3)])
    placement = assign(np.zeros(7, int), earlier_splits=earlier_splits, likely=likely)
    assert placement.splits.tolist() == [*earlier_splits, TEST, TEST, VAL]
    assert placement.in_use.all()
    assert placement.families.tolist() == [0, 1, 2, 3, 2, 2, 3]
