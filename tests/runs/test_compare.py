"""Comparing two runs, and several seeds of one."""

import pytest
from driving import command, command_json, paths_in, train_small
from pictures import make_classes
from scipy import stats

from imgtui import engine


def rightly_predicted(report, labels):
    """The validation images whose predicted class is the one in `labels`."""
    result = report.validation
    predicted = [result.manifest.classes[label] for label in result.predictions.predicted]
    return {path for path, name in zip(result.manifest.paths, predicted, strict=True) if labels.get(path) == name}


def test_compare_pairs_the_shared_images_under_todays_labels(data):
    first = train_small(data, lr=1e-9)
    deleted, relabelled, *unchanged = paths_in(engine.inspect(data), "val")
    (data / deleted).unlink()
    make_classes(data, {"ant": 20, "bee": 20, "cow": 20}, start=100)
    second = train_small(data, epochs=10)
    (data / relabelled).rename(data / "cow/relabelled.png")

    todays_labels = {path: path.split("/")[0] for path in unchanged}
    todays_labels[relabelled] = "cow"
    first_right = rightly_predicted(first, todays_labels)
    second_right = rightly_predicted(second, todays_labels)
    only_first = len(first_right - second_right)
    only_second = len(second_right - first_right)

    comparison = command_json("compare", first.run.id, second.run.id)
    assert comparison["n"] == 14
    assert comparison["only_first_right"] == only_first
    assert comparison["only_second_right"] == only_second
    assert comparison["p_value"] == pytest.approx(stats.binomtest(only_first, only_first + only_second).pvalue)
    assert "trained once" in command("compare", first.run.id, "last").stdout


def test_renaming_a_class_is_no_improvement(data):
    first = train_small(data)
    (data / "ant").rename(data / "ants")
    comparison = engine.compare(first, train_small(data))
    assert comparison.n == 15
    assert comparison.only_first_right == 0
    assert comparison.only_second_right == 0


def test_runs_of_different_data_cannot_be_compared(data, tmp_path):
    other = make_classes(tmp_path / "other", {"a": 9, "b": 9})
    with pytest.raises(engine.InputError, match="share no validation image"):
        engine.compare(train_small(data), train_small(other))


def test_repeats_report_the_mean_and_test_only_the_first_seed(data):
    run = command_json(data, "--model", "cnn", "--epochs", 1, "--repeats", 3, "--seed", 5, "--evaluate-test")
    oldest_first = engine.list_runs()[::-1]
    assert [report.state.recipe.seed for report in oldest_first] == [5, 6, 7]
    assert [report.state.recipe.seed for report in oldest_first if report.test is not None] == [5]
    accuracies = [report.validation.score.accuracy for report in oldest_first]
    assert run["repeats"]["mean"] == pytest.approx(sum(accuracies) / 3)
    assert run["runs_compared"] == 3
