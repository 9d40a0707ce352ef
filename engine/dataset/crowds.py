"""Which links to believe, given all the others. A pair alone cannot tell a copy from a shared logo or backdrop."""

import numpy as np

from imgtui.engine.arrays import Array, connected_components
from imgtui.engine.images.related.description import FIRM, LENIENT, STRICT

# A larger family has more likely grown through something that its pictures share than from one source.
LARGEST_PLAUSIBLE = 50
Takeovers = tuple[tuple[int, float], ...]
# A family takes over a class if it has more than this many of its pictures, and more than this share of them.
TAKEOVERS: Takeovers = ((12, 1 / 2), (4, 3 / 4))


def discount_crowds(pairs: Array, strengths: Array, labels: Array) -> tuple[Array, Array]:
    """The strengths to act on, float32 (pairs,), and which pictures are too alike to be kept together, bool (labels,).

    A family that is too large loses its weakest links. One that still is keeps no STRICT link, so that nothing is
    left out on its account, and it is dissolved if no split could be stratified with it.
    """
    strengths = strengths.copy()
    implausible, _ = _crowds(pairs, strengths >= LENIENT, labels)
    strengths[implausible[pairs[:, 0]] & (strengths < FIRM)] = 0

    implausible, crowded = _crowds(pairs, strengths >= LENIENT, labels)
    doubtful = implausible[pairs[:, 0]]
    strengths[doubtful] = np.where(strengths[doubtful] >= STRICT, FIRM, 0)

    _, dissolved = _crowds(pairs, strengths >= LENIENT, labels)
    strengths[dissolved[pairs[:, 0]]] = 0
    return strengths, crowded


def dominates_its_class(families: Array, labels: Array, takeovers: Takeovers = TAKEOVERS) -> Array:
    """For each picture, whether its family holds so much of its class that no split could be stratified with it."""
    class_sizes = np.bincount(labels)
    _, cell, cell_sizes = np.unique(families * len(class_sizes) + labels, return_inverse=True, return_counts=True)
    classmates = cell_sizes[cell]
    share = classmates / class_sizes[labels]
    return np.asarray(np.any([(classmates > count) & (share > least) for count, least in takeovers], axis=0))


def takes_over_a_class(families: Array, labels: Array) -> Array:
    """For each picture, whether its family dominates any class, its own or another."""
    return np.isin(families, families[dominates_its_class(families, labels)])


def _crowds(pairs: Array, linked: Array, labels: Array) -> tuple[Array, Array]:
    """For each picture, whether its family is too large in any way, and whether it takes over a class."""
    family = connected_components(len(labels), pairs[linked])
    takes_over = takes_over_a_class(family, labels)
    return takes_over | (np.bincount(family)[family] > LARGEST_PLAUSIBLE), takes_over
