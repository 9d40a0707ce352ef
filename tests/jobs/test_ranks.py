"""One run in several processes."""

import json
import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from driving import command, command_json, finish, train_small, wait_for
from pictures import make_classes

from imgtui import engine
from imgtui.engine import helper
from imgtui.engine.cache_limit import clear_cache
from imgtui.engine.runs import control, store
from imgtui.engine.runs.state import RunState

CAN_LIST_CHILDREN = Path(f"/proc/self/task/{os.getpid()}/children").exists()


def children(pid):
    found = []
    for task in Path(f"/proc/{pid}/task").iterdir():
        found += map(int, (task / "children").read_text().split())
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def test_two_ranks_match_one_process_and_score_every_image_once(tmp_path):
    root = tmp_path / "d"
    make_classes(root / "train", {"a": 51, "b": 50}, size=(16, 16))
    make_classes(root / "val", {"a": 151, "b": 150}, size=(16, 16))
    alone = train_small(root, dropout=0, epochs=3)
    together = command_json(
        root, "--model", "cnn", "--dropout", 0, "--epochs", 3, "--device", "cpu,cpu", "--evaluate-test"
    )
    assert together["settings"]["device"] == "cpu,cpu"
    assert together["validation"]["n"] == 301
    assert together["test"]["n"] == 20
    expected_losses = [epoch.val_loss for epoch in alone.state.epochs]
    assert [epoch["val_loss"] for epoch in together["epochs"]] == pytest.approx(expected_losses, rel=1e-3)


@pytest.mark.skipif(not CAN_LIST_CHILDREN, reason="needs Linux's list of children")
@pytest.mark.cold_start
def test_ranks_stop_resume_and_a_dead_one_is_reported(data):
    started = command_json(data, "--detach", "--size", 12, "--epochs", 100_000, "--device", "cpu,cpu")
    run = store.find_run(started["run"])
    wait_for(lambda: RunState(run).epochs)
    command("stop", run.id)
    stopped = RunState(run)
    assert stopped.status == "stopped"

    control.resume(run)
    wait_for(lambda: len(RunState(run).epochs) > len(stopped.epochs) + 1)
    (launcher,) = children(RunState(run).pid)
    ranks = children(launcher)
    os.kill(ranks[-1], signal.SIGKILL)
    ended = command_json("attach", run.id, status=1)
    assert ended["state"] == "failed"
    assert "died" in ended["error"]
    assert not any(Path(f"/proc/{pid}").exists() for pid in ranks)
    numbers = [epoch["epoch"] for epoch in ended["epochs"]]
    assert numbers == list(range(1, len(numbers) + 1))


def test_two_torchrun_nodes_finish_one_run(data, backbones):
    torchrun = [*helper.python_command("torch.distributed.run"), "--nnodes=2"]
    master = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    job = ["--no-python", *helper.python_command("imgtui.tui"), data, "--json"]
    settings = ["--model", backbones["vit"], "--tune", "last", "--size", "32", "--epochs", "2"]
    nodes = [
        subprocess.Popen([*torchrun, *master, f"--node-rank={rank}", *job, *settings], stdout=subprocess.PIPE)
        for rank in range(2)
    ]
    first, second = finish(*nodes)
    assert first.returncode == 0
    assert second.returncode == 0
    assert second.stdout == b""
    assert len(engine.list_runs()) == 1
    run = json.loads(first.stdout)
    assert run["state"] == "finished"
    assert run["settings"]["device"] == "cpu,cpu"


def test_every_rank_embeds_its_share(data, backbones, home):
    settings = ("--model", backbones["resnet"], "--size", 32, "--epochs", 2)
    together = command_json(data, *settings, "--device", "cpu,cpu")
    rows = sum(path.stat().st_size // 12 for path in home.glob("cache/rows/[fh]*.index"))
    assert rows == 57 + 15  # Each image once.
    clear_cache()
    alone = command_json(data, *settings)
    assert together["epochs"][-1]["val_loss"] == pytest.approx(alone["epochs"][-1]["val_loss"], rel=1e-3)
