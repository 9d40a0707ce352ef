"""Whether two models differ on the same images."""

import numpy as np
import pytest
from scipy import stats

from imgtui.engine.metrics.comparison import Comparison
from imgtui.engine.metrics.intervals import sign_test


@pytest.mark.parametrize(("wins", "losses"), [(5, 3), (0, 6), (10, 10), (1, 0), (700, 620), (3, 40)])
def test_the_paired_test_matches_scipy(wins, losses):
    assert sign_test(wins, losses) == pytest.approx(stats.binomtest(wins, wins + losses).pvalue)


@pytest.mark.parametrize("group_size", [1, 10])
def test_equally_good_models_are_seldom_found_different(group_size):
    random = np.random.default_rng(0)
    targets = np.zeros(400, int)
    groups = np.arange(400) // group_size
    # (pairs of models, 2, images). A model is right on all of a group or on none of it.
    correct = (random.random((1000, 2, 400)) < 0.85)[:, :, groups]
    p_values = np.array([Comparison.of(["a"], targets, first, second, groups).p_value for first, second in correct])
    assert np.mean(p_values < 0.05) <= 0.05
