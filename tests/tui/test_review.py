"""Mending and giving labels by keyboard, and that each key has one meaning."""

import importlib
import pkgutil
import shutil
from collections import defaultdict

import numpy as np
from driving import paths_in, train_small
from keyboard_user import dashboard
from pictures import make_classes
from textual.binding import Binding

import imgtui.tui
from imgtui import engine
from imgtui.engine.metrics.suggestions import Pool, Suggester, likeness_of


def decisions(data):
    return [(each.correction.action, each.correction.label) for each in engine.corrections(data)]


def test_each_letter_and_sign_has_one_meaning():
    actions = defaultdict(set)
    for module in pkgutil.walk_packages(imgtui.tui.__path__, "imgtui.tui."):
        if not module.name.endswith("__main__"):
            for each in vars(importlib.import_module(module.name)).values():
                if isinstance(each, type) and each.__module__ == module.name:
                    for binding in Binding.make_bindings(vars(each).get("BINDINGS", [])):
                        actions[binding.key].add(binding.action)
    # These move, open or close whatever is in view.
    for key in "h j k l q up down left right home end pageup pagedown enter escape tab space backspace delete".split():  # noqa: SIM905
        actions.pop(key, None)
    assert len(actions) > 30
    # In a dialog, n says no as it does to a suggestion, and ? closes the help that it opened.
    shared = {key: names - {"dismiss"} for key, names in actions.items()}
    assert {key: names for key, names in shared.items() if len(names) > 1} == {}


async def test_a_class_is_reviewed_at_one_key_a_picture(data):
    async with dashboard(data) as user:
        await user.sees("90 images")
        await user.types("r", "24 pictures labelled ant", "n keep ant")
        await user.types("n X c", "Which class?", "its name: ant, bee, cow", "✓ kept as ant")
        await user.types("o", "enter cow")
        await user.types("enter", "4 of 24")
        assert decisions(data) == [("keep", "ant"), ("leave out", None), ("relabel", "cow")]
        await user.types("u", "3 of 24")
        await user.types("escape", "89 images")
        assert decisions(data) == [("keep", "ant"), ("leave out", None)]


async def test_a_suspect_is_mended_and_one_key_retrains(data):
    for split in ("train", "val"):
        path = next(path for path in paths_in(engine.inspect(data), split) if path.startswith("ant/"))
        (data / path).rename(data / f"bee/wrong-{split}.png")
    report = train_small(data, epochs=10)
    async with dashboard(run=report.run.id) as user:
        await user.sees("Finished")
        await user.types("3", "93.3 %")
        await user.types("s", "may be wrong", "y it is ant", "n keep bee")
        await user.types("y y", "now ant")
        assert decisions(data) == [("relabel", "ant")] * 2
        await user.types("R", "Finished", "100.0 %")
        await user.types("3", "changed 1 validation label", "1 as imgtui suggested")
        await user.types("5", "different sets of images")


async def test_a_tested_picture_has_a_heat_map_and_no_key_to_relabel_it(data):
    report = train_small(data, epochs=10)
    engine.evaluate_test(report, confirm=True)
    async with dashboard(run=report.run.id) as user:
        await user.sees("Finished")
        await user.types("4", "18 new images")
        await user.types("enter", "surest come first")
        await user.types("y n X m", "why ant")
        await user.types("enter", "most like it")
        assert decisions(data) == []


async def test_new_pictures_are_labelled_by_the_page_and_sealed_ones_never_appear(data, tmp_path):
    report = train_small(data, epochs=10)
    make_classes(data / "unlabelled", {"x": 8, "y": 8})
    for path in paths_in(engine.inspect(data), "test")[:3]:
        shutil.copy(data / path, data / "unlabelled" / path.replace("/", "-"))
    async with dashboard(run=report.run.id) as user:
        await user.sees("Finished")
        await user.types("1", "without a label")
        await user.types("N", "19 unlabelled pictures")
        await user.types("y", "close calls", "16 pictures left", "Left out 3 sealed")
        assert str(data) not in user.screen
        await user.types("y", "15 pictures left", "u undo R retrain ? help esc back")
        await user.types("tab", "Are these all")
        await user.types("Y", "11 pictures left")
        await user.types("u", "15 pictures left")
    (added,) = engine.corrections(data)
    assert added.correction.path in paths_in(engine.inspect(data), "train")
    assert added.correction.label == {"x": "ant", "y": "bee"}[added.correction.path.split("/")[1]]


def test_suggestions_learn_from_the_labels_that_are_given():
    random = np.random.default_rng(0)
    truth = np.arange(300) % 3
    features = random.normal(size=(3, 40))[truth] + random.normal(size=(300, 40))
    # The model takes all of the third class for the first.
    probabilities = np.array([[0.9, 0.05, 0.05], [0.05, 0.9, 0.05], [0.6, 0.1, 0.3]], np.float32)[truth]
    pool = Pool(list("abc"), [], [], probabilities, np.zeros(300, bool), likeness_of(features), withheld=0)
    suggester = Suggester(pool)
    first = suggester.most_useful_first(np.arange(300))[:5]
    assert set(truth[first]) == {2}
    suggester.learn({row: truth[row] for row in first})
    assert (suggester.suggested == truth).mean() > 0.95
    sure = suggester.sure_ones(np.arange(300), 20)
    assert (len(sure), len(set(truth[sure]))) == (20, 1)


async def test_the_palette_runs_an_action_that_the_footer_leaves_out(data):
    async with dashboard(data) as user:
        await user.sees("90 images")
        await user.types("ctrl+p s p l i t space i n t o", "Change the split", "key: S")
        await user.types("enter", "The split of data")
