import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from driving import carry_out, command, document, quick, stage, wait_for
from pictures import make_classes

from imgtui import engine
from imgtui.engine import InputError
from imgtui.engine.data import rows
from imgtui.engine.data.images import TRAIN
from imgtui.engine.learn import devices
from imgtui.engine.learn.devices import Machine, choose_devices
from imgtui.engine.learn.feed import Examples, Feed
from imgtui.engine.learn.fit import Fitter
from imgtui.engine.learn.models import build
from imgtui.engine.learn.networks import Reference
from imgtui.engine.runs import store
from imgtui.engine.runs.gpus import Gpu
from imgtui.engine.runs.plan import draft_plan
from imgtui.engine.runs.settings import Settings
from imgtui.engine.runs.state import RunState


@pytest.fixture
def box(monkeypatch):
    """Three GPUs, of which CUDA_VISIBLE_DEVICES shows torch the third and the first."""
    cards = [Gpu("a", "H100", 10, 80, 0), Gpu("b", "H100", 0, 80, 0), Gpu("c", "H100", 70, 80, 99)]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,0")
    monkeypatch.setattr(devices, "gpus", lambda: cards)
    monkeypatch.setattr(devices, "_trouble_with", lambda name: None)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: SimpleNamespace(uuid="ca"[index]))


def test_auto_takes_the_freest_visible_gpu(box):
    assert choose_devices(None, pytest.fail) == ["cuda:1"]
    assert choose_devices("all", pytest.fail) == ["cuda:0", "cuda:1"]
    with pytest.raises(InputError, match="cuda:0, cuda:1"):
        choose_devices("cuda:2", pytest.fail)


def test_under_torchrun_each_rank_takes_the_gpu_named_for_it(box, monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert [devices.device_of_rank(asked) for asked in (None, "cuda:1,cuda:0", "cpu")] == ["cuda:1", "cuda:0", "cpu"]
    with pytest.raises(InputError, match="fewer GPUs"):
        devices.device_of_rank("cuda:0")


def test_a_gpu_that_torch_cannot_use_is_never_passed_over_in_silence(box, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    notes = []
    choose_devices(None, notes.append)
    assert "H100" in notes[0]
    with pytest.raises(InputError, match="nvidia-smi"):
        choose_devices("cuda", pytest.fail)


@pytest.mark.parametrize("held", [True, False])
@pytest.mark.parametrize("model", ["cnn", "scratch"])
def test_a_step_keeps_every_tensor_on_the_device_and_reads_none_back(data, monkeypatch, model, held):
    """The meta device has no values, so a read would fail, as would a tensor that was left on the CPU."""
    monkeypatch.setattr(Machine, "room", lambda self: 2**30 * held)
    monkeypatch.setattr("imgtui.engine.learn.optimiser.adamw", lambda *groups, **options: None)
    dataset, machine = engine.inspect(data), Machine(torch.device("meta"))
    plan = draft_plan(Settings(model=model, augment=True), dataset.statistics, dataset.images.counts(TRAIN), gpu=True)
    examples = Examples(
        Feed(np.zeros((64, 32, 32, 3), np.uint8), machine), "pixels", np.arange(64) % 3, np.arange(64), np.arange(0)
    )
    fitter = Fitter(build(plan, 3, machine), plan, examples, pytest.fail)
    assert list(fitter.epoch(1))[-1] == fitter.steps
    assert {tensor.device.type for tensor in fitter.state()[1].values()} == {"meta"}


def test_streaming_gives_what_holding_gives(data, monkeypatch):
    held = quick(data, augment=True).run.weights_file.read_bytes()
    monkeypatch.setattr(Machine, "room", lambda self: 0)
    monkeypatch.setattr(rows, "KEPT_IN_MEMORY", 0)
    assert quick(data, augment=True).run.weights_file.read_bytes() == held


def test_running_out_of_memory_splits_the_batch_and_says_so(data, monkeypatch):
    whole, late = quick(data, dropout=0), Reference.late

    def cramped(self, pictures):
        if len(pictures) > most:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return late(self, pictures)

    monkeypatch.setattr(Reference, "late", cramped)
    most = 8
    parted = quick(data, dropout=0)
    assert parted.state.epochs[-1].val_loss == pytest.approx(whole.state.epochs[-1].val_loss, rel=1e-3)
    assert "4 parts" in parted.state.notes[-1]
    most = 0
    assert "Out of memory. Try" in carry_out(stage(data, model="cnn")).state.error


def test_float16_trains_with_loss_scaling(data, monkeypatch):
    monkeypatch.setattr(Machine, "quick_dtype", torch.float16)
    assert quick(data, model="scratch", size=12, epochs=8).validation.score.accuracy > 0.9


def test_two_ranks_match_one_process_and_score_every_image_once(tmp_path):
    make_classes(tmp_path / "d/train", {"a": 51, "b": 50}, size=(16, 16))
    make_classes(tmp_path / "d/val", {"a": 151, "b": 150}, size=(16, 16))
    alone = quick(tmp_path / "d", dropout=0, epochs=3)
    together = document(
        tmp_path / "d", "--model", "cnn", "--dropout", 0, "--epochs", 3, "--device", "cpu,cpu", "--evaluate-test"
    )
    assert (together["validation"]["n"], together["settings"]["device"], together["test"]["n"]) == (301, "cpu,cpu", 20)
    assert [epoch["val_loss"] for epoch in together["epochs"]] == pytest.approx(
        [epoch.val_loss for epoch in alone.state.epochs], rel=1e-3
    )


def children(pid):
    return [
        int(child) for task in Path(f"/proc/{pid}/task").iterdir() for child in (task / "children").read_text().split()
    ]


@pytest.mark.skipif(
    not Path(f"/proc/self/task/{os.getpid()}/children").exists(), reason="needs Linux's list of children"
)
def test_ranks_stop_resume_and_a_dead_one_is_reported(data):
    run = store.find_run(document(data, "--detach", "--size", 12, "--epochs", 100000, "--device", "cpu,cpu")["run"])
    wait_for(lambda: RunState(run).epochs)
    command("stop", run.id)
    stopped = RunState(run)
    assert stopped.status == "stopped"
    engine.api.control.resume(run)
    wait_for(lambda: len(RunState(run).epochs) > len(stopped.epochs) + 1)
    (launcher,) = children(RunState(run).pid)
    ranks = children(launcher)
    os.kill(ranks[-1], 9)
    ended = document("attach", run.id, status=1)
    assert (ended["state"], "died" in ended["error"]) == ("failed", True)
    assert not any(Path(f"/proc/{pid}").exists() for pid in ranks)
    assert [epoch["epoch"] for epoch in ended["epochs"]] == list(range(1, len(ended["epochs"]) + 1))


def test_two_torchrun_nodes_finish_one_run(data, backbones):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nnodes=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    job = [
        "-m",
        "imgtui.tui",
        data,
        "--json",
        "--model",
        backbones["vit"],
        "--tune",
        "last",
        "--size",
        "32",
        "--epochs",
        "2",
    ]
    nodes = [subprocess.Popen([*launcher, f"--node-rank={rank}", *job], stdout=subprocess.PIPE) for rank in range(2)]
    first, second = (node.communicate(timeout=120)[0] for node in nodes)
    assert ([node.returncode for node in nodes], second, len(store.all_runs())) == ([0, 0], b"", 1)
    assert (json.loads(first)["state"], json.loads(first)["settings"]["device"]) == ("finished", "cpu,cpu")


@pytest.mark.skipif(not os.environ.get("IMGTUI_TEST_GPUS"), reason="set IMGTUI_TEST_GPUS=0 to test on a GPU")
@pytest.mark.parametrize("model", ["cnn", "scratch", "head", "last", "all"])
def test_on_a_real_gpu(data, backbones, model):
    settings = (
        {"model": model} if model in ("cnn", "scratch") else {"model": backbones["vit"], "tune": model, "size": 32}
    )
    report = quick(data, epochs=20, device="cuda", **settings)
    assert report.state.placed.gpus
    assert engine.evaluate_test(report, confirm=True).result.score.accuracy > 0.7
