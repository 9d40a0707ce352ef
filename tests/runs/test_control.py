"""Stopping a run, and detaching from it."""

import json
import os
import signal
import subprocess
import time

import pytest
from driving import IMGTUI, command, command_json, finish, train_small, wait_for

from imgtui.engine.runs import control, events, store
from imgtui.engine.runs.lock import is_held
from imgtui.engine.runs.state import RunState

ENDLESS = ("--model", "cnn", "--epochs", "100000")


def run_past_its_first_epoch():
    for run in store.all_runs():
        if RunState(run).epochs:
            return run
    return None


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_stops_with_a_checkpoint_and_leaves_no_process(data, number):
    viewer = subprocess.Popen([IMGTUI, data, "--json", *ENDLESS], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    run = wait_for(run_past_its_first_epoch)
    viewer.send_signal(number)
    (ended,) = finish(viewer, seconds=30)
    assert json.loads(ended.stdout)["state"] == "stopped"
    assert ended.returncode == 130
    assert run.checkpoint_file.exists()
    assert not is_held(run)


def test_a_hangup_only_detaches(data):
    viewer = subprocess.Popen([IMGTUI, data, "--headless", *ENDLESS], stdout=subprocess.DEVNULL)
    run = wait_for(run_past_its_first_epoch)
    viewer.send_signal(signal.SIGHUP)
    finish(viewer, seconds=30)
    epochs = len(RunState(run).epochs)
    wait_for(lambda: len(RunState(run).epochs) > epochs + 5)
    assert "imgtui stop" in command("delete", "last", status=2).stderr
    assert "still training" in command("resume", "last", "--headless", status=2).stderr
    assert "Stopped after" in command("stop", "last").stdout
    command("delete", run.id)
    assert command_json("runs") == []


def test_stopping_the_first_of_several_seeds_stops_the_one_that_is_running(data):
    first = command_json(data, "--detach", "--model", "cnn", "--epochs", 20, "--repeats", 100)["run"]
    wait_for(lambda: len(store.all_runs()) > 2)
    command("stop", first)
    latest, previous, *_ = command_json("runs")
    assert latest["state"] == "stopped"
    assert previous["state"] == "finished"


def test_a_run_on_another_host_goes_by_its_heartbeat_and_is_never_signalled(data, monkeypatch):
    run = train_small(data).run
    events.append(run.events_file, events.Started(os.getpid(), "another-host", time.time()))
    monkeypatch.setattr(os, "kill", lambda *_: pytest.fail("a process of this host was signalled"))
    assert RunState(run).status == "running"
    control.ask_to_stop(run)
    control.kill(run)
    assert run.stop_file.exists()
    os.utime(run.heartbeat_file, (0, 0))
    state = RunState(run)
    assert state.status == "died"
    assert "another-host" in state.error
