"""The shortcut audit, on tables of facts."""

import json

import numpy as np
import pytest

from imgtui.engine.dataset.shortcuts import MOST_SHORTCUTS, Shortcut, find_shortcuts
from imgtui.engine.images.file_facts import FACTS

DAY, START = 86_400, 1_600_000_000


def photos(number, seed=0):
    random = np.random.default_rng(seed)
    facts = np.zeros(number, FACTS)
    facts["width"], facts["height"] = random.integers(300, 900, (2, number))
    facts["colour"] = random.random(number) < 0.95
    facts["format"], facts["quality"] = "JPEG", random.integers(70, 91, number)
    facts["camera"] = random.choice(["Canon", "Nikon", "Sony"], number)
    facts["taken"] = START + random.random(number) * 300 * DAY
    return facts


def audit(facts, labels, groups=None):
    groups = np.arange(len(labels)) if groups is None else groups
    return find_shortcuts(facts, labels, groups, [f"c{label}" for label in range(labels.max() + 1)])


PLANTED = [
    ("size", "are 512×512", lambda old: {"width": 512, "height": 512}),
    ("size", "longer side of at least", lambda old: {"width": old["width"] * 4, "height": old["height"] * 4}),
    ("proportions", "times as wide", lambda old: {"height": old["width"] * 2 // 3}),
    ("format", "are PNG files", lambda old: {"format": "PNG", "quality": 0}),
    ("quality", "JPEG quality of 95", lambda old: {"quality": 95}),
    ("quality", "JPEG quality of at most", lambda old: {"quality": old["quality"] - 40}),
    ("colour", "are gray", lambda old: {"colour": False}),
    ("camera", 'name the camera "Käfer"', lambda old: {"camera": "Käfer".encode()}),
    ("camera", "name no camera", lambda old: {"camera": "", "taken": 0}),
    ("date", "have no date", lambda old: {"taken": 0}),
    ("date", "or later", lambda old: {"taken": old["taken"] + 400 * DAY}),
    ("date", "have the date", lambda old: {"taken": START + (old["width"] % 3) * 100 * DAY}),
]


def plant(facts, where, change):
    for field, value in change(facts[where]).items():
        facts[field][where] = value
    return facts


@pytest.mark.parametrize(("fact", "words", "change"), PLANTED)
@pytest.mark.parametrize("sizes", [(200, 100), (100, 100, 100), (2000, 30, 500, 500)])
def test_a_planted_shortcut_is_named_once_and_holds_on_new_pictures(fact, words, change, sizes):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    [shortcut] = audit(plant(photos(len(labels)), labels == 1, change), labels)
    assert (shortcut.fact, shortcut.class_name) == (fact, "c1")
    assert shortcut.accuracy > 0.9
    assert words in shortcut.message()
    assert Shortcut.from_json(json.loads(json.dumps(shortcut.to_json()))) == shortcut
    new = plant(photos(len(labels), seed=1), labels == 1, change)
    assert (shortcut.points_to_class(new) == (labels == 1)).mean() > 0.9


def test_a_partial_shortcut_says_its_shares_and_points_wrong_for_the_exceptions():
    labels, facts = np.repeat([0, 1], 500), photos(1000)
    facts["width"][495:980] = facts["height"][495:980] = 512
    [shortcut] = find_shortcuts(facts, labels, np.arange(1000), ["healthy", "tumour"])
    assert shortcut.message().startswith(
        'Picture size alone tells "tumour" from the rest, 98 % of the time: '
        '96 % of its images are 512×512, against 1 % of "healthy". A model may learn that instead.'
    )
    assert (shortcut.points_to_class(facts) != (labels == 1)).sum() == 25


def test_a_class_that_alone_has_many_sizes_is_found():
    labels, facts = np.arange(400) % 4, photos(400)
    facts["width"][labels != 2] = facts["height"][labels != 2] = 512
    [shortcut] = audit(facts, labels)
    assert (shortcut.fact, shortcut.class_name) == ("size", "c2")
    assert np.array_equal(shortcut.points_to_class(facts), labels == 2)


def test_one_source_is_one_shortcut_and_two_causes_are_two():
    labels, facts = np.arange(400) % 4, photos(400)
    plant(facts, labels == 0, lambda old: {"format": "PNG", "quality": 0, "width": 64, "height": 64})
    facts["colour"] = labels != 3
    found = {(shortcut.class_name, shortcut.fact, shortcut.other_facts) for shortcut in audit(facts, labels)}
    assert found == {("c0", "format", ("size",)), ("c3", "colour", ())}


def test_a_thousand_classes_give_a_handful():
    labels, facts = np.arange(20_000) % 1000, photos(20_000)
    facts["taken"], facts["width"] = START + labels * DAY, 100 + labels
    found = audit(facts, labels)
    assert 0 < len(found) <= MOST_SHORTCUTS
    assert all("more." in shortcut.message() for shortcut in found)


def test_a_family_is_one_piece_of_evidence():
    groups = np.repeat(np.arange(6), 50)
    facts, labels = photos(6)[groups], groups % 2
    assert audit(facts, labels)
    assert not audit(facts, labels, groups)


def test_nothing_to_tell_apart_is_silent():
    assert not audit(photos(1).repeat(50), np.arange(50) % 2)
    assert not audit(photos(50), np.zeros(50, int))
    assert not find_shortcuts(photos(0), np.zeros(0, int), np.zeros(0, int), ["a"])


def test_chance_alone_rarely_raises_an_alarm():
    shapes = [(4, 2), (12, 2), (30, 2), (30, 3), (60, 20), (200, 40)] * 40
    alarms = [audit(photos(size, seed), np.arange(size) % classes) for seed, (size, classes) in enumerate(shapes)]
    assert sum(map(bool, alarms)) <= 0.01 * len(shapes)
