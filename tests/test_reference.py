"""The figures that anyone can check with the stand-in and a few lines of torch."""

import numpy as np
import pytest
import torch
from driving import on_side, quick, train
from pictures import save, scene
from PIL import Image

from imgtui import engine
from imgtui.engine.data.pixels import pixels_of
from imgtui.engine.learn.networks import to_float
from imgtui.tui.standin import standin_folder


def test_the_split_and_the_statistics():
    dataset = engine.inspect(standin_folder())
    assert dataset.classes == ["coat", "pullover", "sneaker", "tshirt"]
    assert [set(counts.values()) for counts in dataset.counts.values()] == [{160}, {40}, {100}]
    assert (round(dataset.statistics.mean[0], 4), round(dataset.statistics.std[0], 4)) == (0.3125, 0.3588)
    assert dataset.problems == []
    one = to_float(torch.from_numpy(pixels_of(dataset.root, dataset.images, dataset.statistics.shape)[np.arange(1)]))[0]
    assert (one.shape, one.dtype) == ((1, 28, 28), torch.float32)
    assert np.allclose(one[0], np.asarray(Image.open(dataset.root / dataset.images.paths[0])) / 255)


def test_the_deal_is_torchs_randperm():
    dataset, generator = engine.inspect(standin_folder()), torch.Generator().manual_seed(42)
    expected = {
        f"train/{name}/{number:04}.png"
        for name in dataset.classes
        for number in torch.randperm(200, generator=generator)[:40]
    }
    assert set(on_side(dataset, "val")) == expected


def test_held_out_images_change_neither_the_statistics_nor_the_shape(standin_copy):
    before = engine.inspect(standin_copy)
    for path in on_side(before, "val") + on_side(before, "test"):
        save(scene(path, (50, 40)), standin_copy / path)
    assert engine.inspect(standin_copy).statistics == before.statistics
    save(scene(1, (28, 28), channels=1), standin_copy / on_side(before, "train")[0])
    assert engine.inspect(standin_copy).statistics.mean != before.statistics.mean


def test_the_reference_network_and_its_recipe():
    report = train(standin_folder(), model="cnn", augment=True)
    plan = report.state.plan
    assert (plan.parameters, plan.epochs, plan.batch_size, plan.lr, plan.dropout) == (11_076, 30, 32, 1e-3, 0.3)
    assert report.validation.score.accuracy == pytest.approx(0.92, abs=0.035)
    best = max(report.state.epochs, key=lambda epoch: (round(epoch.val_balanced_accuracy, 9), -epoch.val_loss))
    assert (report.state.best_epoch, report.validation.score.accuracy) == (best.epoch, best.val_accuracy)


def test_accuracy_hides_a_rare_class_and_balancing_finds_it(standin_copy):
    for path in sorted((standin_copy / "train/coat").iterdir())[20:]:
        path.unlink()
    plain = quick(standin_copy / "train", test_fraction=0, epochs=6).validation.score
    coat = plain.per_class[0]
    assert (plain.n, coat.n, coat.too_few) == (124, 4, True)
    assert plain.accuracy > 0.9
    assert coat.right <= 1
    assert quick(standin_copy / "train", epochs=6, balance=True).validation.score.per_class[0].right > coat.right
