"""Possibly mislabelled images."""

import time

import numpy as np
import pytest
from driving import paths_in, train_small
from pictures import make_classes

from imgtui import engine
from imgtui.engine.learn.probe import second_opinions
from imgtui.engine.learn.ridge import cross_validate
from imgtui.engine.progress import no_progress
from imgtui.engine.runs import words


def test_wrong_labels_lead_the_suspects_and_mending_them_is_counted(data):
    dataset = engine.inspect(data)
    for split in ("train", "val", "test"):
        an_ant = paths_in(dataset, split)[0]
        (data / an_ant).rename(data / f"cow/{split}.png")
    suspects = engine.suspects(train_small(data))
    assert {each.path: each.prediction for each in suspects[:2]} == {"cow/train.png": "ant", "cow/val.png": "ant"}
    assert "cow/test.png" not in [each.path for each in suspects]

    (data / "cow/val.png").rename(data / "ant/val.png")
    caveat = words.why_validation_is_optimistic(train_small(data))[1]
    assert "changed 1 validation label since a run first used them, 1 as imgtui suggested" in caveat


def test_a_class_that_is_one_family_is_not_suspect_as_a_whole(data):
    for file in (data / "cow").iterdir():
        file.rename(file.with_name(f"herd1_{file.name}"))
    (data / paths_in(engine.inspect(data, group_by=r"^herd\d"), "train")[0]).rename(data / "cow/stranger.png")
    assert [each.path for each in engine.suspects(train_small(data))] == ["cow/stranger.png"]


def clusters(labels, width, spread):
    """Features around a centre for each class."""
    random = np.random.default_rng(0)
    centres = random.normal(size=(labels.max() + 1, width))
    return (centres[labels] + random.normal(0, spread, (len(labels), width))).astype(np.float32)


def test_uneven_classes_with_right_labels_have_as_few_suspects_as_even_ones(tmp_path):
    def suspects_among(name, counts):
        return len(engine.suspects(train_small(make_classes(tmp_path / name, counts))))

    assert suspects_among("uneven", {"ant": 150, "bee": 15}) <= suspects_among("even", {"ant": 75, "bee": 75}) + 1


def test_a_rare_label_is_not_suspect_for_being_rare():
    labels, rows = np.repeat([0, 1], [600, 60]), np.arange(660)
    opinions = second_opinions(clusters(labels, 16, spread=4), labels, rows, rows, no_progress)
    is_rare = labels == 1
    assert opinions.disputes_label[is_rare].sum() < 0.5 * (opinions.predicted != labels)[is_rare].sum()


def test_each_family_is_judged_by_the_others_alone():
    labels = np.arange(120) % 3
    # The first family has more images than there are features.
    groups = np.concatenate([np.zeros(30, int), 1 + np.arange(60) // 4, 100 + np.arange(30)])
    features = clusters(labels, 8, spread=1.5)
    expected = cross_validate(features, [8], labels, groups, balance=False).probabilities
    opinions = second_opinions(features, labels, groups, np.arange(120), no_progress)
    assert opinions.confidence_in_label == pytest.approx(expected[np.arange(120), labels], abs=1e-3)


def test_ten_times_the_classes_cost_at_most_in_proportion_and_show_progress():
    def check(classes):
        labels, rows, steps = np.repeat(np.arange(classes), 5), np.arange(5 * classes), []
        features, began = clusters(labels, 512, spread=1), time.process_time()
        opinions = second_opinions(features, labels, rows, rows[:750], lambda *step: steps.append(step))
        assert not opinions.disputes_label.any()
        return time.process_time() - began, steps

    (few, _), (many, steps) = check(200), check(2000)
    assert many < 10 * few
    assert len({done for _, done, total in steps if total == 10_000}) >= 5
