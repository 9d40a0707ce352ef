"""Choosing a device, and training within its memory and precision."""

import os
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from driving import run_worker, stage, train_small

from imgtui import engine
from imgtui.engine import InputError
from imgtui.engine.dataset.manifest import TRAIN
from imgtui.engine.gpus import Gpu
from imgtui.engine.images import row_cache
from imgtui.engine.learn import devices, optimiser
from imgtui.engine.learn.devices import Device, choose_devices
from imgtui.engine.learn.examples import Examples
from imgtui.engine.learn.loader import Loader
from imgtui.engine.learn.models import build_model
from imgtui.engine.learn.networks import Reference
from imgtui.engine.learn.trainer import Trainer
from imgtui.engine.recipes.defaults import draft_recipe
from imgtui.engine.recipes.settings import Settings


@pytest.fixture
def three_gpus(monkeypatch):
    """CUDA_VISIBLE_DEVICES shows torch the third, which is busy, and the first."""
    cards = [Gpu("a", "H100", 10, 80, 0), Gpu("b", "H100", 0, 80, 0), Gpu("c", "H100", 70, 80, 99)]
    visible_uuids = ["c", "a"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,0")
    monkeypatch.setattr(devices, "gpus", lambda: cards)
    monkeypatch.setattr(devices, "_trouble_with", lambda name: None)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: SimpleNamespace(uuid=visible_uuids[index]))


def test_auto_takes_the_freest_visible_gpu(three_gpus):
    assert choose_devices(None, pytest.fail) == ["cuda:1"]
    assert choose_devices("all", pytest.fail) == ["cuda:0", "cuda:1"]
    with pytest.raises(InputError, match="cuda:0, cuda:1"):
        choose_devices("cuda:2", pytest.fail)


def test_under_torchrun_each_rank_takes_the_gpu_named_for_it(three_gpus, monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert devices.device_of_rank(None) == "cuda:1"
    assert devices.device_of_rank("cuda:1,cuda:0") == "cuda:0"
    assert devices.device_of_rank("cpu") == "cpu"
    with pytest.raises(InputError, match="fewer GPUs"):
        devices.device_of_rank("cuda:0")


def test_a_gpu_that_torch_cannot_use_is_never_passed_over_in_silence(three_gpus, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    notes = []
    choose_devices(None, notes.append)
    assert "H100" in notes[0]
    with pytest.raises(InputError, match="nvidia-smi"):
        choose_devices("cuda", pytest.fail)


@pytest.mark.parametrize("free_bytes", [2**30, 0], ids=["held", "streamed"])
@pytest.mark.parametrize("model", ["cnn", "scratch"])
def test_a_step_keeps_every_tensor_on_the_device_and_reads_none_back(data, monkeypatch, model, free_bytes):
    """The meta device has no values, so a read would fail, as would a tensor that was left on the CPU."""
    monkeypatch.setattr(Device, "room", lambda self: free_bytes)
    monkeypatch.setattr(optimiser, "adamw", lambda *groups, **options: None)
    dataset = engine.inspect(data)
    device = Device(torch.device("meta"))
    recipe = draft_recipe(
        Settings(model=model, augment=True), dataset.statistics, dataset.manifest.counts(TRAIN), gpu=True
    )
    loader = Loader(np.zeros((64, 32, 32, 3), np.uint8), device)
    labels = np.arange(64) % 3
    train_rows, val_rows = np.arange(64), np.arange(0)
    examples = Examples(loader, "pixels", labels, train_rows, val_rows)
    trainer = Trainer(build_model(recipe, 3, device), recipe, examples, pytest.fail)

    steps_done = list(trainer.train_epoch(1))
    assert steps_done[-1] == trainer.steps_per_epoch
    state = trainer.state()
    assert {tensor.device.type for tensor in [*state.model.values(), *state.optimiser.values()]} == {"meta"}


def test_streaming_gives_what_holding_gives(data, monkeypatch):
    held = train_small(data, augment=True)
    monkeypatch.setattr(Device, "room", lambda self: 0)
    monkeypatch.setattr(row_cache, "KEPT_IN_MEMORY", 0)
    streamed = train_small(data, augment=True)
    assert streamed.run.weights_file.read_bytes() == held.run.weights_file.read_bytes()


def test_running_out_of_memory_splits_the_batch_and_says_so(data, monkeypatch):
    real_late = Reference.late

    def limit_batches_to(most):
        def late(self, pictures):
            if len(pictures) > most:
                raise torch.OutOfMemoryError("CUDA out of memory.")
            return real_late(self, pictures)

        monkeypatch.setattr(Reference, "late", late)

    whole = train_small(data, dropout=0)
    limit_batches_to(8)
    in_parts = train_small(data, dropout=0)
    assert in_parts.state.epochs[-1].val_loss == pytest.approx(whole.state.epochs[-1].val_loss, rel=1e-3)
    assert "4 parts" in in_parts.state.notes[-1]
    limit_batches_to(0)
    assert "Out of memory. Try" in run_worker(stage(data, model="cnn")).state.error


def test_float16_trains_with_loss_scaling(data, monkeypatch):
    monkeypatch.setattr(Device, "fast_dtype", torch.float16)
    assert train_small(data, model="scratch", size=12, epochs=8).validation.score.accuracy > 0.9


@pytest.mark.skipif(not os.environ.get("IMGTUI_TEST_GPUS"), reason="set IMGTUI_TEST_GPUS=0 to test on a GPU")
@pytest.mark.parametrize("model", ["cnn", "scratch", "head", "last", "all"])
def test_on_a_real_gpu(data, backbones, model):
    if model in ("cnn", "scratch"):
        settings = {"model": model}
    else:
        settings = {"model": backbones["vit"], "tune": model, "size": 32}
    report = train_small(data, epochs=20, device="cuda", **settings)
    assert report.state.hardware.gpus
    assert engine.evaluate_test(report, confirm=True).result.score.accuracy > 0.7
