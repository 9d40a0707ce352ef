import shutil

import huggingface_hub
import numpy as np
import pytest
import torch
from driving import carry_out, document, stage, train
from pictures import arrow, draw_classes, make_classes
from safetensors.torch import load_file
from torch.nn.functional import cross_entropy

from imgtui import engine
from imgtui.engine.data.decode import Shape
from imgtui.engine.data.images import TRAIN, stratified_sample
from imgtui.engine.learn import backbones as bodies
from imgtui.engine.learn import setup, tensors
from imgtui.engine.learn.devices import Machine
from imgtui.engine.learn.networks import to_float
from imgtui.engine.learn.trained import Trained
from imgtui.engine.progress import quietly
from imgtui.engine.runs import catalog, control
from imgtui.engine.runs.plan import draft_plan
from imgtui.engine.runs.settings import Settings


@pytest.fixture
def counted(monkeypatch):
    """How many pictures have gone through a frozen part."""
    seen = []
    for kind in (bodies.Staged, bodies.Transformer):

        def early(self, pictures, original=kind.early):
            seen.append(len(pictures))
            return original(self, pictures)

        monkeypatch.setattr(kind, "early", early)
    return seen


@pytest.mark.parametrize(
    ("kind", "tune", "changing"),
    [
        ("resnet", "head", ()),
        ("resnet", "last", ("layer4",)),
        ("vit", "last", ("blocks.2", "blocks.3", "blocks.4", "blocks.5", "norm")),
    ],
)
def test_frozen_layers_stay_bit_identical(data, backbones, kind, tune, changing):
    report = train(data, model=backbones[kind], tune=tune, epochs=2, size=160 if kind == "vit" else 32, augment=True)
    original, net = (
        load_file(backbones[kind]),
        Trained.of_run(report.run, Machine.on("cpu"), quietly).judged.classifier.body.net,
    )
    changed = [name for name, tensor in net.state_dict().items() if not torch.equal(tensor, original[name])]
    assert all(name.startswith(changing) and "running" not in name for name in changed)
    assert bool(changed) == bool(changing)


@pytest.mark.parametrize("tune", ["head", "last"])
def test_the_frozen_part_sees_each_image_once_and_a_second_run_none(data, backbones, counted, tune):
    first = train(data, model=backbones["resnet"], tune=tune, size=96, epochs=3)
    assert 72 <= sum(counted) < 2 * 72
    counted.clear()
    train(data, model=backbones["resnet"], tune=tune, size=96, lr=0.01, epochs=1)
    assert sum(counted) < 16
    assert first.state.plan.mean == [0.5, 0.5, 0.5]


@pytest.mark.parametrize("kind", ["resnet", "vit"])
def test_a_backbone_learns_in_bfloat16_and_is_measured_in_float32(data, backbones, monkeypatch, kind):
    monkeypatch.setattr(Machine, "quick_dtype", torch.bfloat16)
    monkeypatch.setattr(setup, "SAMPLE", (20, 20))
    report = train(data, model=backbones[kind], size=32, epochs=1)
    trained = Trained.of_run(report.run, Machine.on("cpu"), quietly)
    images, model = setup.Setup(report.run, trained.machine, quietly), trained.judged.classifier
    everything, sample = np.arange(len(images.labels)), images.sample(trained.plan)
    with torch.no_grad():
        exact = model.features(to_float(torch.from_numpy(images.pixels(trained.plan.shape)[everything])))
        losses = cross_entropy(model.head(exact), torch.from_numpy(images.labels).long(), reduction="none")
    error = (torch.from_numpy(images.features(trained.plan, model)[everything]) - exact).norm(dim=1) / exact.norm(dim=1)
    assert set(everything[error < 1e-5]) == {*sample, *images.val}
    assert error.max() < 0.05
    epoch = report.state.epochs[0]
    assert [epoch.train_loss, epoch.val_loss] == pytest.approx(
        [losses[rows].mean().item() for rows in (sample, images.val)], 1e-4
    )


def test_the_measured_sample_is_stratified_and_hardly_moves_as_a_dataset_grows():
    random = np.random.default_rng(0)
    labels, hashes = random.choice(3, 2100, p=[0.7, 0.25, 0.05]), random.permutation(2100)
    before, after = (stratified_sample(labels[-size:], 200, hashes[-size:]) - size for size in (2000, 2100))
    assert np.abs(np.bincount(labels[before]) - np.bincount(labels[-2000:]) / 10).max() <= 1
    assert len(np.setdiff1d(after, before)) < 20


def test_fine_tuning_starts_from_the_fitted_head_and_stops_early(tmp_path, backbones):
    root = make_classes(tmp_path / "gray", {"a": 30, "b": 30}, channels=1)
    report = train(root, model=backbones["vit"], tune="all", size=32, lr=1e-12)
    assert report.state.epochs[0].train_accuracy > 0.8
    assert (len(report.state.epochs), "Stopped early" in report.state.notes[-1]) == (3, True)


def test_a_run_keeps_its_backbone_once_and_outlives_the_file(data, backbones, tmp_path, home):
    file = shutil.copy(backbones["resnet"], tmp_path)
    runs = [train(data, model=file, size=32, epochs=1).run for _ in range(2)]
    assert runs[0].backbone_file.samefile(runs[1].backbone_file)
    (tmp_path / "test_resnet.safetensors").unlink()
    control.delete(runs[0])
    assert engine.evaluate_test(runs[1], confirm=True).result.score.n == 18
    control.delete(runs[1])
    assert not list(home.glob("backbones/*.safetensors"))


def test_the_architecture_of_a_torchvision_checkpoint_is_recognised(data, tmp_path):
    import torchvision

    torch.save(torchvision.models.resnet18().state_dict(), tmp_path / "mine.pth")
    assert train(data, model=tmp_path / "mine.pth", size=32, epochs=1).state.plan.architecture.startswith("resnet18")


@pytest.mark.parametrize(
    "name", [*[known.timm_name for known in catalog.PRETRAINED.values()][1:], "test_nfnet", "densenet121"]
)
def test_a_body_is_its_networks_own_function(name):
    import timm

    net, pictures = timm.create_model(name, num_classes=0).eval(), torch.rand(2, 3, 32, 32)
    expected, body = net(pictures), bodies.as_body(net, Shape(32, 32, 3), "last")
    assert torch.allclose(body.late(body.early(pictures)), expected, atol=1e-4)
    assert len({parameter.requires_grad for parameter in net.parameters()}) == 2
    assert not body.early(pictures).requires_grad


def test_offline_without_weights_says_how_to_get_them(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    run = document(make_classes(tmp_path / "d", {"a": 5, "b": 5}, size=(200, 150)), "--headless", status=2)
    assert (run["state"], run["epochs"]) == ("failed", [])
    assert "huggingface.co/timm/vit_small_patch14_dinov2" in run["error"]
    assert "--model scratch" in run["error"]


def test_bad_models_get_their_cause(data, tmp_path):
    assert "Did you mean resnet18" in carry_out(stage(data, model="resnet_18")).state.error
    (tmp_path / "resnet18.safetensors").write_text("<html>")
    assert "Check the file" in carry_out(stage(data, model=tmp_path / "resnet18.safetensors")).state.error
    with pytest.raises(engine.InputError, match="--tune is for pretrained"):
        stage(data, model="cnn", tune="all")


def test_auto_chooses_by_the_data_and_the_device(tmp_path):
    small = engine.inspect(make_classes(tmp_path / "small", {"a": 60, "b": 5}))
    photos = engine.inspect(make_classes(tmp_path / "photos", {"a": 5, "b": 5}, size=(320, 240)))
    counts = photos.images.counts(TRAIN) * 200
    plans = [draft_plan(Settings(), small.statistics, small.images.counts(TRAIN), gpu=False)]
    plans += [draft_plan(Settings(), photos.statistics, counts, gpu=gpu) for gpu in (False, True)]
    chosen = [(plan.model, plan.tune, plan.size, plan.balance) for plan in plans]
    assert chosen == [("scratch", None, 32, True), ("dinov2", "head", 168, False), ("dinov2", "last", 224, False)]
    assert all(plan.why for plan in plans)


def arrows(root, size):
    return draw_classes(
        root, {"left": lambda random: arrow(random, size)[:, ::-1], "right": lambda random: arrow(random, size)}, 40
    )


def test_auto_leaves_a_backbone_that_is_blind_to_mirroring(tmp_path, backbones, monkeypatch):
    features = setup.Embedder.features

    def blind(self, measured):
        rows = features(self, measured)
        return torch.rand(rows.shape, generator=torch.Generator().manual_seed(0)).numpy()

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: backbones["resnet"])
    monkeypatch.setitem(catalog.PRETRAINED, "dinov2", catalog.Pretrained("test_resnet.r160_in1k", 1, 0, ""))
    monkeypatch.setattr(setup.Embedder, "features", blind)
    report = train(arrows(tmp_path / "d", 96), size=32)
    assert (report.state.plan.model, report.validation.score.accuracy) == ("scratch", 1)
    assert "mixes up" in report.state.plan.why


def test_fine_tuning_that_does_not_help_leaves_the_head(data, backbones, monkeypatch):
    from dataclasses import replace

    monkeypatch.setattr(
        setup, "draft_plan", lambda *given, gpu: replace(draft_plan(*given, gpu=gpu), head_competes=True)
    )
    report = train(data, model=backbones["vit"], tune="last", size=32, lr=0.3, epochs=1)
    assert report.state.best_epoch == tensors.load(report.run.weights_file)[0]["epoch"] == 0
    assert report.validation.score.accuracy > report.state.epochs[0].val_accuracy


def test_the_real_default_for_photos_tells_left_from_right(tmp_path):
    report = carry_out(stage(arrows(tmp_path / "d", 128)))
    if "cannot be downloaded" in (report.state.error or ""):
        pytest.skip("the model hub cannot be reached")
    assert engine.evaluate_test(report, confirm=True).result.score.accuracy > 0.9
