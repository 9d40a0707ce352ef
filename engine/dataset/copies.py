"""Which images of a dataset are near-copies of each other."""

import math
from dataclasses import dataclass

import numpy as np

from imgtui.engine.arrays import NO_PAIRS, Array, connected_components
from imgtui.engine.dataset.crowds import dominates_its_class
from imgtui.engine.images.near_copies import Thumbnails, near_pairs_within
from imgtui.engine.images.thumbnails import Vectors, match_radii

# Near-copies that hold so much of their class show a fixed camera, and not copying. Exactly a third counts too.
AS_FROM_A_FIXED_CAMERA = ((12, math.nextafter(1 / 3, 0)), (4, 3 / 4))


@dataclass(frozen=True)
class Copies:
    match_radii: Array
    # Near-copies under one label.
    pairs: Array
    # Near-copies under different labels. The difference may be the very thing to learn, so none is left out.
    conflicts: Array
    # For each image, whether it is so like much of its class that likeness is no sign of copying.
    crowded: Array


def find_copies(signatures: Array, labels: Array, *, near: bool) -> Copies:
    """Without `near` there are no pairs. Each picture still gets its match radius, by which the ledger knows it."""
    if len(signatures) < 2:
        return Copies(signatures["match_radius"].copy(), NO_PAIRS, NO_PAIRS, np.zeros(len(signatures), bool))
    vectors = Vectors(signatures)
    radii = match_radii(vectors, len(np.unique(labels)))
    pairs = near_pairs_within(Thumbnails(vectors, radii)) if near else NO_PAIRS
    same_label = labels[pairs[:, 0]] == labels[pairs[:, 1]]
    families = connected_components(len(labels), pairs[same_label])
    radii[dominates_its_class(families, labels, AS_FROM_A_FIXED_CAMERA)] = 0
    kept = (radii[pairs] > 0).all(axis=1)
    has_detail = signatures["thumbnail"].any(axis=1)
    return Copies(radii, pairs[kept & same_label], pairs[kept & ~same_label], (radii == 0) & has_detail & near)
