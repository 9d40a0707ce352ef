"""The figures that anyone can check with the stand-in and a few lines of torch."""

import numpy as np
import pytest
import torch
from driving import all_pixels, paths_in, train, train_small
from PIL import Image

from imgtui import engine
from imgtui.engine.learn.networks import to_float
from imgtui.tui.standin import standin_folder

CLASSES = ["coat", "pullover", "sneaker", "tshirt"]


def test_the_split_and_the_statistics():
    dataset = engine.inspect(standin_folder())
    assert dataset.classes == CLASSES
    assert dataset.counts["train"] == dict.fromkeys(CLASSES, 160)
    assert dataset.counts["val"] == dict.fromkeys(CLASSES, 40)
    assert dataset.counts["test"] == dict.fromkeys(CLASSES, 100)
    assert round(dataset.statistics.mean[0], 4) == 0.3125
    assert round(dataset.statistics.std[0], 4) == 0.3588
    assert dataset.problems == []

    first = to_float(torch.from_numpy(all_pixels(dataset)))[0]
    assert first.shape == (1, 28, 28)
    assert first.dtype == torch.float32
    from_file = np.asarray(Image.open(dataset.root / dataset.manifest.paths[0]))
    assert np.allclose(first[0], from_file / 255)


def test_the_assignment_is_torchs_randperm():
    dataset = engine.inspect(standin_folder())
    generator = torch.Generator().manual_seed(42)
    expected = set()
    for name in dataset.classes:
        numbers = torch.randperm(200, generator=generator)[:40]
        expected |= {f"train/{name}/{number:04}.png" for number in numbers}
    assert set(paths_in(dataset, "val")) == expected


def test_the_reference_network_and_its_recipe():
    report = train(standin_folder(), model="cnn", augment=True)
    recipe = report.state.recipe
    assert recipe.parameters == 11_076
    assert recipe.epochs == 30
    assert recipe.batch_size == 32
    assert recipe.lr == 1e-3
    assert recipe.dropout == 0.3
    assert report.validation.score.accuracy == pytest.approx(0.92, abs=0.035)
    best = max(report.state.epochs, key=lambda epoch: (round(epoch.val_balanced_accuracy, 9), -epoch.val_loss))
    assert report.state.best_epoch == best.epoch
    assert report.validation.score.accuracy == best.val_accuracy
    look = engine.evaluate_test(report, confirm=True)
    assert (look.result.score.n, look.quotable, look.caveats) == (400, True, [])


def test_accuracy_hides_a_rare_class_and_balancing_finds_it(standin_copy):
    for path in sorted((standin_copy / "train/coat").iterdir())[20:]:
        path.unlink()
    plain = train_small(standin_copy / "train", test_fraction=0, epochs=6).validation.score
    coat = plain.per_class[0]
    assert plain.n == 124
    assert coat.n == 4
    assert coat.too_few
    assert plain.accuracy > 0.9
    assert coat.right <= 1
    balanced = train_small(standin_copy / "train", epochs=6, balance=True).validation.score
    assert balanced.per_class[0].right > coat.right
