from pathlib import Path

import numpy as np
from planted import textured, versions_of

from imgtui.engine.images.related.alignment import PAIRS_AT_ONCE, link_strengths
from imgtui.engine.images.related.describe import describe
from imgtui.engine.images.related.description import STRICT


def test_a_description_that_was_kept_for_good_matches_a_new_one():
    kept = np.load(Path(__file__).with_name("kept_description.npy"))
    new = describe(textured(0, (200, 150)).rotate(10))[None]
    # Another processor, or other versions of the libraries, may round some values the other way.
    assert np.isin(new["hashes"], kept["hashes"]).mean() > 0.8
    assert link_strengths(kept, new)[0] > 0.95


def test_a_link_does_not_depend_on_the_pairs_beside_it_or_on_its_order():
    random = np.random.default_rng(0)
    rows = np.stack([describe(image) for seed in range(3) for image in versions_of(textured(seed), 4, random)])
    first, second = np.triu_indices(len(rows), 1)
    assert len(first) > PAIRS_AT_ONCE
    together = link_strengths(rows[first], rows[second])
    alone = [link_strengths(rows[[other]], rows[[one]])[0] for one, other in zip(first, second, strict=True)]
    assert together.tolist() == alone
    assert (together[first // 4 == second // 4] > STRICT).mean() > 0.5
    assert (together[first // 4 != second // 4] < STRICT).all()
