"""Recognising a picture by its content."""

import numpy as np

from imgtui.engine.images.near_copies import Thumbnails, near_pairs_within
from imgtui.engine.images.signatures import SIGNATURE, SignatureIndex
from imgtui.engine.images.thumbnails import Vectors


def test_the_search_finds_copies_among_more_pictures_than_it_can_compare(monkeypatch):
    count = 4000
    random = np.random.default_rng(0)
    originals = np.zeros(count, SIGNATURE)
    originals["thumbnail"] = random.integers(10, 240, (count, 256))
    originals["match_radius"] = 0.2
    copies = originals.copy()
    copies["thumbnail"] += random.integers(0, 8, (count, 256), dtype="u1")
    both = np.concatenate([originals, copies])

    within_one_set = near_pairs_within(Thumbnails(Vectors(both), both["match_radius"])) % count
    between_two_sets = SignatureIndex(originals).near_pairs(copies)
    monkeypatch.setattr("imgtui.engine.images.signatures.MOST_THUMBNAILS_HELD", 1500)
    part_by_part = SignatureIndex(originals).near_pairs(copies)
    for pairs in (within_one_set, between_two_sets, part_by_part):
        assert (pairs[:, 0] == pairs[:, 1]).all()
        assert len(pairs) >= 3990
