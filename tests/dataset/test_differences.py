"""What differs between the validation and the test images."""

from dataclasses import replace

import numpy as np
import pytest

from imgtui.engine.dataset.differences import ImageSet, describe_differences
from imgtui.engine.images.file_facts import FACTS


def images(number, seed):
    random = np.random.default_rng(seed)
    facts = np.zeros(number, FACTS)
    facts["width"], facts["height"] = random.integers(300, 900, (2, number))
    facts["colour"], facts["format"], facts["quality"] = True, "JPEG", random.integers(70, 91, number)
    facts["camera"] = random.choice(["Canon", "Nikon"], number)
    facts["taken"] = 1.6e9 + random.random(number) * 1e7
    mean_colour = (random.integers(80, 160, (number, 1)) + random.integers(0, 10, (number, 3))).astype(np.uint8)
    return ImageSet(["healthy", "tumour"], np.arange(number) % 2, np.arange(number), facts, mean_colour)


def test_a_shortcut_that_turns_around_is_named_with_its_class():
    validation, test = images(200, 0), images(200, 1)
    for facts, rows in [(validation.facts, slice(1, 192, 2)), (test.facts, slice(1, 8, 2))]:
        facts["width"][rows] = facts["height"][rows] = 512
    assert describe_differences(validation, test) == [
        '96 % of the validation images of "tumour" are 512×512, but 4 % of its test images.'
    ]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"width": 64, "height": 64}, "0 % of the validation images are 64×64, but 100 % of the test images."),
        ({"format": "PNG", "quality": 0}, "are JPEG files"),
        ({"quality": 30}, "JPEG quality"),
        ({"colour": False}, "are colour"),
        ({"camera": "Sony"}, 'the camera "Sony"'),
        ({"taken": 1.7e9}, "2023-11-14"),
    ],
)
def test_each_fact_gets_one_sentence(change, words):
    test = images(200, 1)
    for field, value in change.items():
        test.facts[field] = value
    [sentence] = describe_differences(images(200, 0), test)
    assert words in sentence


def test_other_proportions_are_named():
    test = images(200, 1)
    test.facts["height"] = test.facts["width"]
    [sentence] = describe_differences(images(200, 0), test)
    assert "as wide as high" in sentence


@pytest.mark.parametrize(("shift", "words"), [((-50, -50, -50), "darker"), ((-15, 0, 15), "bluer")])
def test_brightness_and_colour_cast_are_named(shift, words):
    test = images(200, 1)
    test = replace(test, mean_colour=(test.mean_colour + np.array(shift)).astype(np.uint8))
    [sentence] = describe_differences(images(200, 0), test)
    assert sentence.startswith(f"The test images are {words} than the validation images")


def test_another_mix_of_classes_is_named():
    test = replace(images(200, 1), labels=np.repeat([0, 1], [20, 180]))
    assert describe_differences(images(200, 0), test) == [
        'The mix of classes differs: "healthy" is 50 % of the validation images, but 10 % of the test images.'
    ]


def test_the_three_widest_differences_come_widest_first():
    test = images(400, 1)
    test.facts["camera"], test.facts["quality"][:320], test.facts["colour"][:240] = "Sony", 30, False
    test.facts["taken"][:160] = 0
    camera, quality, colour = describe_differences(images(400, 0), test)
    assert "camera" in camera and "quality" in quality and "colour" in colour


def test_a_few_large_families_are_not_evidence():
    def copies(seed):
        few, rows = images(4, seed), np.arange(200) % 4
        return ImageSet(few.classes, few.labels[rows], rows, few.facts[rows], few.mean_colour[rows])

    assert describe_differences(copies(0), copies(1)) == []


def test_sets_that_are_alike_rarely_differ():
    sizes = [0, 1, 10, 40, 300] * 20
    alarms = [describe_differences(images(size, seed), images(size, seed + 1000)) for seed, size in enumerate(sizes)]
    assert sum(map(bool, alarms)) <= 1
