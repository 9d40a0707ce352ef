"""What each further picture costs in memory, where a million of them must fit into 2 GB."""

import tracemalloc

import numpy as np
import pytest

from imgtui.engine.arrays import compact
from imgtui.engine.dataset.copies import find_copies
from imgtui.engine.dataset.manifest import TEST, UNSPLIT, VAL
from imgtui.engine.holdout.assign import assign
from imgtui.engine.images.signatures import SIGNATURE


def searching(size):
    signatures = np.zeros(size, SIGNATURE)
    signatures["thumbnail"] = np.random.default_rng(0).integers(0, 256, (size, 256), "u1")
    return lambda: find_copies(signatures, np.arange(size) % 10, near=True)


def assigning(size):
    rows = np.arange(size)
    return lambda: assign(rows % 10, np.full(size, UNSPLIT), rows, rows < 0, {TEST: 0.2, VAL: 0.2}, seed=0)


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("step", "most_bytes"), [(searching, 700), (assigning, 350)])
def test_a_further_picture_takes_little_memory(step, most_bytes):
    few, many = (peak_bytes(step(size)) for size in (8192, 16384))
    assert (many - few) / 8192 < most_bytes


def test_compacting_in_place_keeps_the_chosen_rows():
    rows = np.flatnonzero(np.random.default_rng(0).random(10_000) < 0.9)
    assert np.array_equal(compact(np.arange(10_000), rows), rows)
