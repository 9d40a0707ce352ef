"""The defaults destroy no label: they flip, recolour and resize only as far as the classes allow."""

import pytest
from driving import run_worker, stage, train
from pictures import arrow, draw_classes, make_arrows

from imgtui import engine


def square(random, colour):
    pixels = random.normal(120, 10, (32, 32, 3))
    y, x = random.integers(2, 18, 2)
    pixels[y : y + 12, x : x + 12] = colour
    return pixels


def wide(random, level):
    pixels = random.normal(120, 30, (32, 256))
    pixels[:, :16] += level
    return pixels


@pytest.mark.parametrize(
    "painters",
    [
        {"left": lambda random: arrow(random, 32)[:, ::-1], "right": lambda random: arrow(random, 32)},
        {"red": lambda random: square(random, (230, 30, 30)), "orange": lambda random: square(random, (230, 110, 30))},
        {"dark": lambda random: wide(random, -60), "light": lambda random: wide(random, 60)},
    ],
    ids=["arrows", "colours", "cue at the edge"],
)
def test_the_defaults_destroy_no_label(tmp_path, painters):
    report = train(draw_classes(tmp_path / "d", painters, 30), model="scratch", epochs=10)
    assert engine.evaluate_test(report, confirm=True).result.score.accuracy > 0.9
    if "left" in painters:
        assert not report.state.recipe.augmentation.flip


def test_flips_are_used_where_labels_survive_them(data):
    assert train(data, model="scratch", size=16, epochs=10).state.recipe.augmentation.flip


def test_the_real_default_for_photos_tells_left_from_right(tmp_path):
    report = run_worker(stage(make_arrows(tmp_path / "d", size=128, count=40), epochs=5))
    if "cannot be downloaded" in (report.state.error or ""):
        pytest.skip("the model hub cannot be reached")
    assert engine.evaluate_test(report, confirm=True).result.score.accuracy > 0.9
