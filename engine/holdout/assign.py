"""Assigning the images that have no split yet, class by class, with families and groups kept whole.

A *unit* is a set of images that must stay together.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping

import numpy as np

from imgtui.engine.arrays import Array, rows_of_each
from imgtui.engine.dataset.manifest import TEST, TRAIN, UNSPLIT, VAL

# How many units may be tried, over all shuffles, in search of a choice that meets the counts.
MAX_UNITS_TRIED = 100_000
MAX_SHUFFLES = 200

# For each unit, its number of images of each label. Units may share a Counter, so none is ever changed.
UnitContents = dict[int, Counter[int]]


def assign(
    labels: Array, splits: Array, units: Array, unsealable: Array, fractions: Mapping[int, float], seed: int
) -> Array:
    """Give the UNSPLIT images a split, such that each class comes as near to its `fractions` of TEST and VAL as it can.

    Images with one number in `units` stay together, and a unit with an `unsealable` image is never sealed.
    """
    splits = splits.copy()
    if not (splits == UNSPLIT).any():
        return splits
    random = np.random.RandomState(seed)
    rows = _shuffled(labels, np.flatnonzero(splits == UNSPLIT), random)
    contents = _contents(units[rows], labels[rows])
    unsealable_units = set(units[unsealable].tolist())

    def count_by_class(chosen: Array) -> Array:
        return np.bincount(labels[chosen], minlength=int(labels.max()) + 1)

    for split in (TEST, VAL):
        # Validation takes its fraction of what the test leaves.
        targets = np.floor(count_by_class(splits <= split) * fractions[split] + 0.5 + 1e-9)
        if split == VAL and fractions[VAL] and not targets.any():
            targets += 1  # With a handful of images every class rounds to none, and no epoch could be chosen.
        wanted = (targets - count_by_class(splits == split)).clip(0)
        # Each class keeps one image to train on.
        available = count_by_class(splits <= TRAIN) - 1
        eligible = {unit: content for unit, content in contents.items() if split == VAL or unit not in unsealable_units}
        counts = wanted.tolist(), available.tolist()
        chosen = [unit for block in _independent_blocks(eligible) for unit in _best_choice(block, *counts, random)]
        splits[rows[np.isin(units[rows], chosen)]] = split
        for unit in chosen:
            del contents[unit]
    splits[splits == UNSPLIT] = TRAIN
    return splits


def _shuffled(labels: Array, rows: Array, random: np.random.RandomState) -> Array:
    """The rows class by class, and in random order within a class."""
    return np.concatenate([rows[part][_permutation(len(part), random)] for part in rows_of_each(labels[rows])])


def _contents(units: Array, labels: Array) -> UnitContents:
    """In the order in which the units first appear."""
    # Most units are one image, and a Counter for each would take more memory than all else that is known of it.
    one_of = {label: Counter([label]) for label in np.unique(labels).tolist()}
    is_alone = np.bincount(units)[units] == 1
    contents: defaultdict[int, Counter[int]] = defaultdict(Counter)
    for unit, label, alone in zip(units.tolist(), labels.tolist(), is_alone.tolist(), strict=True):
        if alone:
            contents[unit] = one_of[label]
        else:
            contents[unit][label] += 1
    return contents


def _permutation(size: int, random: np.random.RandomState) -> list[int]:
    """What `torch.randperm` gives from the same seed, so that the split can be checked without imgtui."""
    order = list(range(size))
    for step, draw in enumerate(random.randint(0, 2**32, max(size - 1, 0), np.uint32).tolist()):
        other = step + draw % (size - step)
        order[step], order[other] = order[other], order[step]
    return order


def _independent_blocks(contents: UnitContents) -> list[UnitContents]:
    """One block for each class, unless some unit spans classes."""
    if any(len(content) > 1 for content in contents.values()):
        return [contents]
    blocks: defaultdict[int, UnitContents] = defaultdict(dict)
    for unit, content in contents.items():
        (label,) = content
        blocks[label][unit] = content
    return list(blocks.values())


def _best_choice(
    contents: UnitContents, wanted: list[float], available: list[int], random: np.random.RandomState
) -> list[int]:
    order = list(contents)
    best: list[int] = []
    least_error = math.inf
    for _ in range(min(MAX_SHUFFLES, MAX_UNITS_TRIED // len(order) + 1)):
        chosen, error = _choose_greedily({unit: contents[unit] for unit in order}, wanted, available)
        if error < least_error:
            best, least_error = chosen, error
        if least_error == 0:
            break
        random.shuffle(order)
    return best


def _choose_greedily(contents: UnitContents, wanted: list[float], available: list[int]) -> tuple[list[int], float]:
    """First the units that fit, then those that overshoot by less than they fill. Returns the squared error too."""
    labels = {label for content in contents.values() for label in content}
    lacking = {label: wanted[label] for label in labels}
    left = {label: available[label] for label in labels}

    def fits(content: Counter[int]) -> bool:
        return all(number <= lacking[label] for label, number in content.items())

    def is_worth_overshooting(content: Counter[int]) -> bool:
        lowers_the_error = sum(number * (2 * lacking[label] - number) for label, number in content.items()) > 0
        # A split that would have none of a class takes a unit however large, unless its fraction is tiny.
        still_empty = [label for label in content if 0 < lacking[label] == wanted[label]]
        return lowers_the_error or any(wanted[label] >= left[label] / 8 for label in still_empty)

    chosen: set[int] = set()
    for accepts in (fits, is_worth_overshooting):
        for unit, content in contents.items():
            if unit in chosen or not any(lacking[label] > 0 for label in content):
                continue
            if all(number <= left[label] for label, number in content.items()) and accepts(content):
                chosen.add(unit)
                for label, number in content.items():
                    lacking[label] -= number
                    left[label] -= number
    return sorted(chosen), sum(number**2 for number in lacking.values())
