"""`fit` needs data and a recipe, and no stored run."""

from dataclasses import replace

import numpy as np
import pytest
from driving import train

from imgtui import engine
from imgtui.engine.learn.choose import choose_recipe
from imgtui.engine.learn.data import TrainData
from imgtui.engine.learn.devices import Device
from imgtui.engine.learn.fit import fit
from imgtui.engine.recipes.settings import Settings


def train_data_of(folder):
    dataset = engine.inspect(folder)
    return TrainData.of(dataset.root, dataset.manifest, dataset.statistics)


@pytest.mark.parametrize("model", ["scratch", "head", "last"])
def test_fit_in_a_loop_gives_what_stored_runs_give_and_stores_none(data, backbones, home, model):
    settings = {"model": model} if model == "scratch" else {"model": backbones["resnet"], "tune": model}
    settings |= {"epochs": 3, "size": 16 if model == "scratch" else 32}
    train_data, device = train_data_of(data), Device.named("cpu")
    recipe, _ = choose_recipe(train_data, Settings.of(settings), device)
    fitted = {seed: fit(train_data, replace(recipe, seed=seed), device) for seed in (1, 2)}
    assert {path.name for path in home.iterdir()} == {"cache", "splits"}

    for seed, result in fitted.items():
        stored = train(data, seed=seed, **settings).validation.predictions
        assert np.array_equal(result.validation.confidence, stored.confidence)


def test_fit_takes_other_rows_as_a_fold_would(data):
    whole, device = train_data_of(data), Device.named("cpu")
    rows = np.arange(len(whole.manifest))
    fold = replace(whole, train_rows=rows[rows % 3 > 0], val_rows=rows[::3])
    recipe, model = choose_recipe(fold, Settings(epochs=10), device)
    predicted = fit(fold, recipe, device, model=model).validation.predicted
    assert len(predicted) == 24
    assert fold.validation_score(predicted).accuracy > 0.8


def test_training_data_cannot_hold_a_test_image(data):
    with pytest.raises(ValueError, match="test images"):
        replace(train_data_of(data), manifest=engine.inspect(data).manifest)
