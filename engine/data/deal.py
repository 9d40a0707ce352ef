"""Dealing images that have no split yet, class by class, with families and groups kept whole."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping

import numpy as np

from imgtui.engine.data.images import TEST, TRAIN, VAL, Array

UNDEALT = -1
# How many units may be tried, over all shuffles, in search of a deal that meets the counts.
EFFORT = 100_000


def deal(labels: Array, splits: Array, units: Array, used: Array, shares: Mapping[int, float], seed: int) -> Array:
    """Give the UNDEALT images a split, such that each class comes as near to its `shares` of TEST and VAL as it can.

    Images with one number in `units` stay together, and one that a run has `used` is never sealed.
    """
    splits, random = splits.copy(), np.random.RandomState(seed)
    classes = int(labels.max()) + 1
    members: defaultdict[int, list[int]] = defaultdict(list)
    undealt = np.flatnonzero(splits == UNDEALT)
    by_class = np.split(undealt[np.argsort(labels[undealt], kind="stable")], np.bincount(labels[undealt]).cumsum())
    for rows in by_class:
        rows = rows[_permutation(len(rows), random)]
        for row, unit in zip(rows.tolist(), units[rows].tolist(), strict=True):
            members[unit].append(row)
    label_of, unsealable = labels.tolist(), set(units[used].tolist())
    contents = {unit: Counter(label_of[row] for row in rows) for unit, rows in members.items()}

    for split in (TEST, VAL):
        pool = (splits == UNDEALT) | (splits <= split)
        targets = np.floor(np.bincount(labels[pool], minlength=classes) * shares[split] + 0.5 + 1e-9)
        if split == VAL and shares[VAL] and not targets.any():
            targets += 1  # With a handful of images every class rounds to none, and no epoch could be chosen.
        wanted = (targets - np.bincount(labels[splits == split], minlength=classes)).clip(0)
        spare = np.bincount(labels[splits <= TRAIN], minlength=classes) - 1
        eligible = {unit: content for unit, content in contents.items() if split == VAL or unit not in unsealable}
        for block in _independent_blocks(eligible):
            for unit in _best_choice(block, wanted.tolist(), spare.tolist(), random):
                splits[members[unit]] = split
                del contents[unit]
    splits[splits == UNDEALT] = TRAIN
    return splits


def _permutation(size: int, random: np.random.RandomState) -> list[int]:
    """What `torch.randperm` gives from the same seed, so that the deal can be checked without imgtui."""
    order = list(range(size))
    for step, draw in enumerate(random.randint(0, 2**32, max(size - 1, 0), np.uint32).tolist()):
        other = step + draw % (size - step)
        order[step], order[other] = order[other], order[step]
    return order


def _independent_blocks(contents: dict[int, Counter[int]]) -> list[dict[int, Counter[int]]]:
    """One block for each class, unless some group spans classes."""
    if any(len(content) > 1 for content in contents.values()):
        return [contents]
    blocks: defaultdict[int, dict[int, Counter[int]]] = defaultdict(dict)
    for unit, content in contents.items():
        blocks[next(iter(content))][unit] = content
    return list(blocks.values())


def _best_choice(
    contents: dict[int, Counter[int]], wanted: list[float], spare: list[int], random: np.random.RandomState
) -> list[int]:
    order, best, least = list(contents), [], math.inf
    for _ in range(min(200, EFFORT // len(order) + 1)):
        chosen, miss = _choose({unit: contents[unit] for unit in order}, wanted, spare)
        if miss < least:
            best, least = chosen, miss
        if not least:
            break
        random.shuffle(order)
    return best


def _choose(contents: dict[int, Counter[int]], wanted: list[float], spare: list[int]) -> tuple[list[int], float]:
    """First the units that fit, then those that overshoot by less than they fill. Each class keeps one to train on."""
    labels = {label for content in contents.values() for label in content}
    lacking, left = {label: wanted[label] for label in labels}, {label: spare[label] for label in labels}
    chosen: dict[int, None] = {}
    for overshoot in (False, True):
        for unit, content in contents.items():
            if not any(lacking[label] > 0 for label in content) or unit in chosen:
                continue
            if any(number > left[label] for label, number in content.items()):
                continue
            if overshoot:
                nearer = sum(number * (2 * lacking[label] - number) for label, number in content.items()) > 0
                # A split that would have none of a class takes a unit however large.
                takes = nearer or any(0 < lacking[label] == wanted[label] >= left[label] / 8 for label in content)
            else:
                takes = all(number <= lacking[label] for label, number in content.items())
            if takes:
                chosen[unit] = None
                for label, number in content.items():
                    lacking[label] -= number
                    left[label] -= number
    return list(chosen), sum(number**2 for number in lacking.values())
