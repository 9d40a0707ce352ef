import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from imgtui.engine.runs import words
from imgtui.engine.scoring.intervals import newcombe, sign_test, wilson
from imgtui.engine.scoring.score import Comparison, Score


def score_of(correct, groups=None, truth=None):
    truth = np.arange(len(correct)) % 2 if truth is None else truth
    classes = [str(label) for label in range(truth.max() + 1)]
    called = np.where(correct, truth, (truth + 1) % len(classes))
    return Score(classes, truth, called, np.arange(len(correct)) if groups is None else groups)


@pytest.mark.parametrize(
    ("right", "n", "low", "high"),
    [(374, 400, 90.65, 95.53), (153, 160, 91.25, 97.86), (20, 20, 83.89, 100), (1, 4, 4.56, 69.94)],
)
def test_wilson(right, n, low, high):
    interval = score_of(np.arange(n) < right).interval
    assert [round(100 * end, 2) for end in interval] == [low, high]
    assert interval == pytest.approx(tuple(stats.binomtest(right, n).proportion_ci(method="wilson")))


def test_newcombe_matches_the_example_in_his_paper():
    assert newcombe(56 / 70, wilson(56 / 70, 70), 48 / 80, wilson(48 / 80, 80)) == pytest.approx(
        (0.0524, 0.3339), abs=1e-4
    )


def test_an_accuracy_never_stands_alone():
    assert (
        words.figure(score_of(np.arange(400) < 374), "new")
        == "93.5 % ± 2.4 on 400 new images (90.6–95.5; one image = 0.25 points)"
    )
    assert words.accuracy(score_of(np.arange(60) < 59).headline) == "98.3 % +1.4 −7.2"


@pytest.mark.parametrize("seed", range(10))
def test_metrics_match_scikit_learn(seed):
    random = np.random.default_rng(seed)
    truth = np.r_[0:5, random.integers(0, 5, 80)]
    called = np.where(random.random(85) < 0.7, truth, random.integers(0, 5, 85))
    score = Score(list("abcde"), truth, called, np.arange(85))
    assert score.confusion == metrics.confusion_matrix(truth, called).tolist()
    assert score.accuracy == pytest.approx(metrics.accuracy_score(truth, called))
    assert score.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(truth, called))
    ours = [(each.precision, each.recall, each.f1, each.n) for each in score.per_class]
    assert np.allclose(ours, np.transpose(metrics.precision_recall_fscore_support(truth, called)))


def test_a_class_without_images_has_no_recall_and_does_not_lower_the_balanced_accuracy():
    score = Score(list("abc"), np.array([0, 1]), np.array([0, 1]), np.arange(2))
    assert (score.per_class[2].recall, score.per_class[2].precision, score.balanced_accuracy) == (None, None, 1)


@pytest.mark.parametrize(("wins", "losses"), [(5, 3), (0, 6), (10, 10), (1, 0), (700, 620), (3, 40)])
def test_the_paired_test_matches_scipy(wins, losses):
    assert sign_test(wins, losses) == pytest.approx(stats.binomtest(wins, wins + losses).pvalue)


@pytest.mark.parametrize("n", [20, 160, 400])
def test_intervals_cover_the_truth(n):
    random, truths = np.random.default_rng(n), np.linspace(0.6, 0.98, 2000)
    scores = [score_of(random.random(n) < truth, truth=np.arange(n) % 4) for truth in truths]
    for kind in ("interval", "balanced_interval"):
        ends = np.array([getattr(score, kind) for score in scores])
        assert 0.93 <= np.mean((ends[:, 0] <= truths) & (truths <= ends[:, 1])) <= 0.97


@pytest.mark.parametrize("likeness", [0.1, 0.5, 0.95])
def test_intervals_cover_the_truth_when_images_come_in_groups(likeness):
    random, covered = np.random.default_rng(0), []
    for truth in np.linspace(0.6, 0.98, 1000):
        groups = np.repeat(np.arange(30), random.integers(2, 20, 30))
        chances = random.beta(truth * (1 / likeness - 1), (1 - truth) * (1 / likeness - 1), 30)
        score = score_of(random.random(len(groups)) < chances[groups], groups, groups % 2)
        covered.append([low <= truth <= high for low, high in (score.interval, score.balanced_interval)])
    assert (np.mean(covered, axis=0) >= 0.92).all()


@pytest.mark.parametrize("group_size", [1, 10])
def test_equally_good_models_are_seldom_called_different(group_size):
    random, groups = np.random.default_rng(0), np.arange(400) // group_size
    models = (random.random((1000, 2, 400)) < 0.85)[:, :, groups]
    called = [
        Comparison.of(["a"], np.zeros(400, int), first, second, groups).p_value < 0.05 for first, second in models
    ]
    assert np.mean(called) <= 0.05
