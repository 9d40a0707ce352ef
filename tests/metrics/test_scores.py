"""Accuracy, recall and the confusion matrix."""

import numpy as np
import pytest
from sklearn import metrics

from imgtui.engine.metrics.intervals import wilson
from imgtui.engine.metrics.score import Score


@pytest.mark.parametrize("seed", range(10))
def test_metrics_match_scikit_learn(seed):
    random = np.random.default_rng(seed)
    targets = np.concatenate([np.arange(5), random.integers(0, 5, 80)])
    predicted = np.where(random.random(85) < 0.7, targets, random.integers(0, 5, 85))
    score = Score(list("abcde"), targets, predicted, np.arange(85))
    assert score.confusion == metrics.confusion_matrix(targets, predicted).tolist()
    assert score.accuracy == pytest.approx(metrics.accuracy_score(targets, predicted))
    assert score.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(targets, predicted))
    precision, recall, f1, support = metrics.precision_recall_fscore_support(targets, predicted)
    assert np.allclose([each.precision for each in score.per_class], precision)
    assert np.allclose([each.recall for each in score.per_class], recall)
    assert np.allclose([each.f1 for each in score.per_class], f1)
    assert np.allclose([each.n for each in score.per_class], support)


def test_a_class_without_images_has_no_recall_and_does_not_lower_the_balanced_accuracy():
    targets = np.array([0, 1])
    score = Score(list("abc"), targets, targets, np.arange(2))
    assert score.per_class[2].recall is None
    assert score.per_class[2].precision is None
    assert score.balanced_accuracy == 1


def test_the_margin_to_expect_allows_for_families():
    targets, predicted = np.zeros(120, int), (np.arange(120) < 24).astype(int)
    alone = Score(["a", "b"], targets, predicted, np.arange(120)).headline
    low, high = wilson(0.8, 400)
    assert alone.margin_at(400) == pytest.approx((high - low) / 2)
    in_sixes = Score(["a", "b"], targets, predicted, np.arange(120) // 6).headline
    assert in_sixes.margin_at(400) > 2 * alone.margin_at(400)
