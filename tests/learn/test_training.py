"""The training loop, and the figures that it reports."""

import numpy as np
import pytest
import torch
from driving import losses, run_worker, stage, train, train_small
from pictures import make_classes
from torch.nn.functional import cross_entropy

from imgtui.engine.arrays import stratified_sample
from imgtui.engine.dataset.manifest import TRAIN
from imgtui.engine.jobs.stored_model import StoredModel
from imgtui.engine.learn.devices import Device
from imgtui.engine.learn.loader import epoch_order
from imgtui.engine.learn.networks import to_float
from imgtui.engine.progress import no_progress


@pytest.mark.parametrize("model", ["cnn", "scratch"])
def test_one_seed_gives_one_result(data, model):
    first = train_small(data, model=model, augment=True, seed=1)
    again = train_small(data, model=model, augment=True, seed=1)
    other = train_small(data, model=model, augment=True, seed=2)
    assert losses(again) == losses(first)
    assert losses(other) != losses(first)


def test_reported_figures_are_measured_on_plain_images_and_come_out_the_same_thrice(data):
    report = train_small(data, augment=True, dropout=0.9, epochs=1)
    trained = StoredModel.from_run(report.run, Device.named("cpu"), no_progress)
    images = report.run.manifest.only(TRAIN)
    pixels = images.pixels(data, trained.recipe.shape)[np.arange(len(images))]
    pictures = to_float(torch.from_numpy(pixels))
    targets = torch.from_numpy(images.labels).long()
    measured = [cross_entropy(trained.model.classifier(pictures), targets).item() for _ in range(3)]
    assert len(set(measured)) == 1
    assert report.state.epochs[0].train_loss == pytest.approx(measured[0], rel=1e-4)


def test_the_measured_sample_is_stratified_and_hardly_moves_as_a_dataset_grows():
    random = np.random.default_rng(0)
    labels = random.choice(3, 2100, p=[0.7, 0.25, 0.05])
    hashes = random.permutation(2100)
    # The first 100 images are the ones that are added.
    before = 100 + stratified_sample(labels[100:], 200, hashes[100:])
    after = stratified_sample(labels, 200, hashes)
    a_tenth_of_each_class = np.bincount(labels[100:]) / 10
    assert np.abs(np.bincount(labels[before]) - a_tenth_of_each_class).max() <= 1
    assert len(np.setdiff1d(after, before)) < 20


def test_balancing_takes_each_class_halfway_to_an_equal_part_of_an_epoch():
    labels = np.repeat([0, 1, 2], [85, 11, 3])
    order = epoch_order(labels, np.random.default_rng(0), balance=True)
    assert np.bincount(labels[order]).tolist() == [59, 22, 18]
    assert len(set(order)) == 59 + 11 + 3


@pytest.mark.parametrize(
    ("counts", "settings"),
    [
        ({"a": 41, "b": 40}, {"batch_size": 64, "test_fraction": 0, "size": 16}),
        ({"a": 5, "b": 5}, {}),
        ({"a": 2, "b": 2}, {"batch_size": 1, "size": 8}),
    ],
)
def test_awkward_amounts_train(tmp_path, counts, settings):
    report = train(make_classes(tmp_path / "d", counts), epochs=2, **settings)
    assert len(report.state.epochs) == 2


@pytest.mark.parametrize("model", ["cnn", "scratch"])
def test_a_diverged_run_stops_says_so_and_keeps_its_best_epoch(data, model):
    report = run_worker(stage(data, model=model, lr=1e6))
    assert report.state.status == "failed"
    assert report.state.exit_status == 1
    assert report.state.best_epoch == 1
    assert "diverged" in report.state.error
    assert len(report.state.epochs) < 5
    resumed = run_worker(report.run)
    assert resumed.state.error == report.state.error
