"""What a recipe takes from the settings, and what it chooses when they leave it open."""

import huggingface_hub
import pytest
import torch
from driving import losses, train
from pictures import make_arrows, make_classes

from imgtui import engine
from imgtui.engine.dataset.manifest import TRAIN
from imgtui.engine.learn.features import Embedder
from imgtui.engine.recipes import catalog
from imgtui.engine.recipes.defaults import draft_recipe
from imgtui.engine.recipes.settings import Settings


def test_settings_that_are_given_are_used(data):
    given = {"lr": 1e-4, "batch_size": 7, "epochs": 2, "dropout": 0.25, "size": 16, "balance": True, "normalize": False}
    report = train(data, **given)
    for name, value in given.items():
        assert report.state.settings()[name] == value, name
    assert report.state.recipe.mean == [0, 0, 0]
    assert report.state.recipe.std == [1, 1, 1]

    others = {"lr": 1e-3, "batch_size": 9, "dropout": 0, "balance": False, "normalize": True}
    for name, value in others.items():
        changed = train(data, **(given | {name: value}))
        assert losses(changed) != losses(report), name


def test_auto_trains_small_pictures_from_scratch_and_balances_uneven_classes(tmp_path):
    small = engine.inspect(make_classes(tmp_path / "small", {"a": 60, "b": 5}))
    recipe = draft_recipe(Settings(), small.statistics, small.manifest.counts(TRAIN), gpu=False)
    assert recipe.model == "scratch"
    assert recipe.tune is None
    assert recipe.size == 32
    assert recipe.balance is True
    assert recipe.why


@pytest.mark.parametrize(("gpu", "tune", "size"), [(False, "head", 168), (True, "head", 224)])
def test_auto_starts_photos_on_a_frozen_backbone(tmp_path, gpu, tune, size):
    photos = engine.inspect(make_classes(tmp_path / "photos", {"a": 5, "b": 5}, size=(320, 240)))
    many = photos.manifest.counts(TRAIN) * 200
    recipe = draft_recipe(Settings(), photos.statistics, many, gpu=gpu)
    assert recipe.model == "dinov2"
    assert recipe.tune == tune
    assert recipe.size == size
    assert recipe.balance is False
    assert recipe.why


def test_auto_leaves_a_backbone_that_is_blind_to_mirroring(tmp_path, backbones, monkeypatch):
    real_features = Embedder.features

    def random_features(self, *positions):
        shape = real_features(self, *positions).shape
        return torch.rand(shape, generator=torch.Generator().manual_seed(0)).numpy()

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: backbones["resnet"])
    monkeypatch.setitem(catalog.PRETRAINED, "dinov2", catalog.Pretrained("test_resnet.r160_in1k", 1, 0, ""))
    monkeypatch.setattr(Embedder, "features", random_features)
    report = train(make_arrows(tmp_path / "d", size=96, count=40), size=32, epochs=5)
    assert report.state.recipe.model == "scratch"
    assert report.validation.score.accuracy == 1
    assert "mixes up" in report.state.recipe.why
