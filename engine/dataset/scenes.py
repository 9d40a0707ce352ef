"""Shots of one scene from viewpoints too far apart to align. They share the scene's colours and its light.

Colour is weak evidence. It is used only in a dataset that is full of re-shots, and only to place new pictures: never to
leave a picture out, to call it a copy, or to say that a stored split leaks.
"""

from collections.abc import Iterator

import numpy as np

from imgtui.engine.arrays import NO_PAIRS, Array, connected_components, in_batches
from imgtui.engine.dataset.crowds import LARGEST_PLAUSIBLE
from imgtui.engine.images.related.description import FIRM, LENIENT
from imgtui.engine.images.row_cache import Rows

# A copy aligns firmly, and a shot from a camera that has moved only loosely. This share must have only loose links.
LEAST_RESHOT = 0.2
# Two families are merged if their colours are as alike as those of this quantile of the loose links.
QUANTILE = 0.05
# A class keeps a family for each split, and no merge makes one with more than this share of the class.
LEAST_FAMILIES, LARGEST_SHARE = 3, 0.5
# A class gets at most this many merges for each of its pictures with a loose link.
MERGES_PER_RESHOT = 2
MOST_IN_BLOCK = 256


def is_full_of_reshots(pairs: Array, strengths: Array, pictures: int) -> bool:
    only_loosely_linked = np.setdiff1d(pairs[strengths >= LENIENT], pairs[strengths >= FIRM])
    return len(only_loosely_linked) > LEAST_RESHOT * pictures


def palettes_of(descriptions: Rows) -> Array:
    batches = in_batches(np.arange(descriptions.shape[0]), MOST_IN_BLOCK)
    return np.concatenate([descriptions[batch]["palette"].copy() for batch in batches])


def scene_pairs(palettes: Array, labels: Array, pairs: Array, strengths: Array) -> Array:
    """More pairs to keep on one side, each within a class. `strengths` come from `discount_crowds`."""
    linked = strengths >= LENIENT
    loose = pairs[linked & (strengths < FIRM)]
    likenesses = np.einsum("ij,ij->i", palettes[loose[:, 0]], palettes[loose[:, 1]], dtype=np.int64)
    if not likenesses.any():
        return NO_PAIRS
    least_likeness = float(np.quantile(likenesses[likenesses > 0], QUANTILE))

    # A family's number is its first picture. Sums of whole numbers are exact, so every machine merges alike.
    family = connected_components(len(labels), pairs[linked])
    sizes, totals = np.bincount(family), np.zeros(palettes.shape, np.int32)
    np.add.at(totals, family, palettes.astype(np.int32))
    # A family that spans classes is left as it is, or merges would chain through it.
    firsts = np.setdiff1d(family, family[labels != labels[family]])
    firsts = firsts[np.argsort(labels[firsts], kind="stable")]
    by_class = np.split(firsts, np.bincount(labels[firsts]).cumsum()[:-1])

    merges: list[tuple[int, int]] = []
    class_sizes = np.bincount(labels)
    reshots = np.bincount(labels[np.unique(loose)], minlength=len(class_sizes))
    for label, families in enumerate(by_class):
        largest = min(LARGEST_PLAUSIBLE, LARGEST_SHARE * class_sizes[label])
        found = [
            (likeness, int(block[first]), int(block[second]))
            for block in _blocks(families, totals, sizes)
            for likeness, first, second in _merges(totals[block], sizes[block], least_likeness, largest)
        ]
        allowed = min(MERGES_PER_RESHOT * reshots[label], max(len(families) - LEAST_FAMILIES, 0))
        merges += [(first, second) for _, first, second in sorted(found, reverse=True)[:allowed]]
    return np.array(merges, np.int64).reshape(-1, 2)


def _blocks(families: Array, totals: Array, sizes: Array) -> Iterator[Array]:
    """Halve a large class along the colour that varies most, until all of a block's families can be compared."""
    if len(families) <= MOST_IN_BLOCK:
        yield families
        return
    means = totals[families] // sizes[families, None].astype(np.int32)
    order = np.argsort(means[:, means.var(axis=0).argmax()], kind="stable")
    for half in np.array_split(families[order], 2):
        yield from _blocks(half, totals, sizes)


def _merges(totals: Array, sizes: Array, least_likeness: float, largest: float) -> Iterator[tuple[float, int, int]]:
    """Average linkage: the two families whose pictures are most alike on average become one, again and again."""
    totals, sizes = totals.astype(np.float64), sizes.astype(np.float64)
    likeness = totals @ totals.T / np.outer(sizes, sizes)
    likeness[sizes[:, None] + sizes > largest] = -np.inf
    np.fill_diagonal(likeness, -np.inf)
    for _ in range(len(sizes) - 1):
        first, second = divmod(int(likeness.argmax()), len(sizes))
        if likeness[first, second] < least_likeness:
            return
        yield float(likeness[first, second]), first, second
        merged = sizes[first] * likeness[first] + sizes[second] * likeness[second]
        sizes[first] += sizes[second]
        likeness[first] = likeness[:, first] = np.where(sizes[first] + sizes > largest, -np.inf, merged / sizes[first])
        likeness[second] = likeness[:, second] = -np.inf
