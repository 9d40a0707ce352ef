"""Training on a pretrained backbone: what stays frozen, what is cached, and which epoch is kept."""

import numpy as np
import pytest
import torch
from driving import train
from pictures import make_classes
from safetensors.torch import load_file
from torch.nn.functional import cross_entropy

from imgtui.engine.jobs.stored_model import StoredModel, load_train_data
from imgtui.engine.learn.backbones import Staged, Transformer
from imgtui.engine.learn.devices import Device
from imgtui.engine.learn.features import Embedder
from imgtui.engine.learn.networks import to_float
from imgtui.engine.progress import no_progress


@pytest.fixture
def frozen_batches(monkeypatch):
    """The size of each batch that has gone through a frozen part."""
    sizes = []
    for kind in (Staged, Transformer):

        def early(self, pictures, original=kind.early):
            sizes.append(len(pictures))
            return original(self, pictures)

        monkeypatch.setattr(kind, "early", early)
    return sizes


@pytest.mark.parametrize(
    ("kind", "size", "tune", "tuned_layers"),
    [
        ("resnet", 32, "head", ()),
        ("resnet", 32, "last", ("layer4",)),
        ("vit", 160, "last", ("blocks.2", "blocks.3", "blocks.4", "blocks.5", "norm")),
    ],
)
def test_frozen_layers_stay_bit_identical(data, backbones, kind, size, tune, tuned_layers):
    report = train(data, model=backbones[kind], tune=tune, epochs=2, size=size, augment=True)
    before = load_file(backbones[kind])
    trained = StoredModel.from_run(report.run, Device.named("cpu"), no_progress)
    after = trained.model.classifier.body.net.state_dict()
    changed = [name for name, tensor in after.items() if not torch.equal(tensor, before[name])]
    for name in changed:
        assert name.startswith(tuned_layers)
        assert "running" not in name
    if tuned_layers:
        assert changed


@pytest.mark.parametrize("tune", ["head", "last"])
def test_the_frozen_part_sees_each_image_once_and_a_second_run_none(data, backbones, frozen_batches, tune):
    training_and_validation = 57 + 15
    first = train(data, model=backbones["resnet"], tune=tune, size=96, epochs=3)
    assert training_and_validation <= sum(frozen_batches) < 2 * training_and_validation
    frozen_batches.clear()
    train(data, model=backbones["resnet"], tune=tune, size=96, lr=0.01, epochs=1)
    assert sum(frozen_batches) < 16
    assert first.state.recipe.mean == [0.5, 0.5, 0.5]


@pytest.mark.parametrize("kind", ["resnet", "vit"])
def test_a_backbone_learns_in_bfloat16_and_is_measured_in_float32(data, backbones, monkeypatch, kind):
    monkeypatch.setattr(Device, "fast_dtype", torch.bfloat16)
    monkeypatch.setattr("imgtui.engine.learn.data.MEASURED_IF_FROZEN", 20)
    report = train(data, model=backbones[kind], size=32, epochs=1)
    trained = StoredModel.from_run(report.run, Device.named("cpu"), no_progress)
    recipe = trained.recipe
    classifier = trained.model.classifier
    images, _ = load_train_data(report.run)
    all_rows = np.arange(len(images.labels))
    sample_rows = images.measured_train_rows("head")

    pictures = to_float(torch.from_numpy(images.pixels(recipe.shape, no_progress)[all_rows]))
    targets = torch.from_numpy(images.labels).long()
    with torch.no_grad():
        exact = classifier.features(pictures)
        losses = cross_entropy(classifier.head(exact), targets, reduction="none")
    cached = torch.from_numpy(Embedder(classifier, recipe, images, trained.device, no_progress).features()[all_rows])
    relative_error = (cached - exact).norm(dim=1) / exact.norm(dim=1)
    in_float32 = set(all_rows[relative_error < 1e-5])
    assert in_float32 == {*sample_rows, *images.val_rows}
    assert relative_error.max() < 0.05

    epoch = report.state.epochs[0]
    assert epoch.train_loss == pytest.approx(losses[sample_rows].mean().item(), rel=1e-4)
    assert epoch.val_loss == pytest.approx(losses[images.val_rows].mean().item(), rel=1e-4)


def test_fine_tuning_starts_from_the_fitted_head_and_stops_early(tmp_path, backbones):
    root = make_classes(tmp_path / "gray", {"a": 30, "b": 30}, channels=1)
    state = train(root, model=backbones["vit"], tune="all", size=32, lr=1e-12).state
    assert state.epochs[0].train_accuracy > 0.8
    assert len(state.epochs) == 3
    assert "Stopped early" in state.notes[-1]
