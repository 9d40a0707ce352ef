import errno
import json
import os
import random
import resource
import signal
import stat
import subprocess
import time

import pytest
from driving import IMGTUI, carry_out, command, document, on_side, quick, stage, train, wait_for
from pictures import make_classes

from imgtui import engine
from imgtui.engine import InputError, storage
from imgtui.engine.learn import fit, tensors
from imgtui.engine.runs import control, events, store
from imgtui.engine.runs.duty import Duty
from imgtui.engine.runs.pulse import is_held
from imgtui.engine.runs.state import RunState

ENDLESS = ("--model", "cnn", "--epochs", "100000")


def outcome(report):
    epochs = [(epoch.epoch, epoch.train_loss, epoch.val_loss) for epoch in report.state.epochs]
    return report.state.status, epochs, report.run.weights_file.read_bytes(), report.run.calibration_file.read_bytes()


def stopping_after(steps):
    class Stopping(Duty):
        left = steps

        def report(self, stage, done, total):
            self.left -= stage == "training"

        def wants_stop(self):
            return self.left == 0

    return Stopping


def test_what_a_kill_left_of_a_staged_run_is_swept_away(data):
    old, recent = stage(data), stage(data)
    os.utime(old.folder, (0, 0))
    quick(data)
    assert (old.folder.exists(), recent.folder.exists()) == (False, True)


def training_run():
    return wait_for(lambda: next((run for run in store.all_runs() if RunState(run).epochs), None))


@pytest.mark.parametrize("model", ["cnn", "scratch", "head", "last"])
def test_a_run_stopped_within_an_epoch_resumes_exactly(data, backbones, model, monkeypatch):
    monkeypatch.setattr(fit, "MOST_STEPS_AT_ONCE", 2)
    settings = {"epochs": 3, "batch_size": 8, "augment": True, "balance": True, "dropout": 0.2}
    settings |= (
        {"model": model} if model in ("cnn", "scratch") else {"model": backbones["resnet"], "tune": model, "size": 32}
    )
    whole = train(data, **settings)
    stopped = carry_out(stage(data, **settings), stopping_after(6))
    assert (stopped.state.status, len(stopped.state.epochs)) == ("stopped", 1)
    make_classes(data, {"ant": 5}, start=100)
    storage.clear_cache()
    assert outcome(carry_out(stopped.run)) == outcome(whole)


@pytest.mark.parametrize("failing_write", range(1, 14))
def test_a_full_disk_at_any_write_is_explained_and_loses_nothing(data, monkeypatch, failing_write):
    whole, run, writes = quick(data, epochs=4), stage(data, model="cnn", epochs=4), []
    replacing = storage.replacing

    def filling(path, **options):
        writes.append(path)
        if len(writes) == failing_write:
            raise OSError(errno.ENOSPC, "No space left on device", str(path))
        return replacing(path, **options)

    with monkeypatch.context() as full:
        full.setattr(storage, "replacing", filling)
        failed = carry_out(run)
    assert "disk is full" in failed.state.error
    assert outcome(carry_out(failed.run)) == outcome(whole)


def test_a_worker_that_cannot_even_log_still_tells_why(data):
    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000))

    engine.inspect(data)
    run = document(data, "--headless", *ENDLESS, "--size", 8, status=1, preexec_fn=small_files)
    assert (run["state"], "disk is full" in run["error"], len(run["epochs"]) > 100) == ("failed", True, True)


def test_kills_at_random_moments_lose_nothing(data):
    settings, moments = {"model": "cnn", "epochs": 150, "augment": True}, random.Random(0)
    whole = train(data, **settings)
    run = store.find_run(
        document(data, "--detach", "--evaluate-test", "--model", "cnn", "--epochs", 150, "--augment")["run"]
    )
    for epochs in (0, 10, 60):
        wait_for(lambda: len(RunState(run).epochs) >= epochs)  # noqa: B023
        time.sleep(moments.uniform(0, 0.02))
        control.kill(run)
        wait_for(lambda: not is_held(run))
        state = RunState(run)
        assert (state.status, "killed" in state.error, engine.report(run).test) == ("died", True, None)
        control.resume(run)
    assert document("attach", run.id, "--headless")["test"]["look"] == 1
    assert outcome(engine.report(run)) == outcome(whole)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_stops_with_a_checkpoint_and_leaves_no_process(data, number):
    viewer = subprocess.Popen([IMGTUI, data, "--json", *ENDLESS], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    run = training_run()
    viewer.send_signal(number)
    assert (json.loads(viewer.communicate(timeout=30)[0])["state"], viewer.returncode) == ("stopped", 130)
    assert (run.checkpoint_file.exists(), is_held(run)) == (True, False)


def test_a_hangup_only_detaches(data):
    viewer = subprocess.Popen([IMGTUI, data, "--headless", *ENDLESS], stdout=subprocess.DEVNULL)
    run = training_run()
    viewer.send_signal(signal.SIGHUP)
    viewer.wait(30)
    epochs = len(RunState(run).epochs)
    wait_for(lambda: len(RunState(run).epochs) > epochs + 5)
    assert "imgtui stop" in command("delete", "last", status=2).stderr
    assert "still training" in command("resume", "last", "--headless", status=2).stderr
    assert "Stopped after" in command("stop", "last").stdout
    command("delete", run.id)
    assert document("runs") == []


def test_stopping_the_first_of_several_seeds_stops_the_one_that_is_running(data):
    first = document(data, "--detach", "--model", "cnn", "--epochs", 20, "--repeats", 100)["run"]
    wait_for(lambda: len(store.all_runs()) > 2)
    command("stop", first)
    assert [run["state"] for run in document("runs")][:2] == ["stopped", "finished"]


def test_resuming_follows_renamed_files_and_names_missing_ones(data):
    run = carry_out(stage(data, model="cnn", epochs=3), stopping_after(2)).run
    renamed, missing = on_side(engine.inspect(data), "train")[:2]
    (data / renamed).rename(data / "ant/renamed.png")
    content = (data / missing).read_bytes()
    (data / missing).unlink()
    storage.clear_cache()
    state = carry_out(run).state
    assert (state.status, missing in state.error, renamed in state.error) == ("failed", True, False)
    (data / missing).write_bytes(content)
    assert carry_out(run).state.status == "finished"


def test_a_dataset_that_is_gone_is_explained_and_the_run_still_opens(data, tmp_path):
    run = carry_out(stage(data, model="cnn", epochs=3), stopping_after(2)).run
    data.rename(tmp_path / "moved")
    with pytest.raises(InputError, match="is gone"):
        control.resume(run)
    assert document("report", "last")["validation"]["n"] == 15
    engine.inspect(tmp_path / "moved")
    assert carry_out(run).state.status == "finished"


def test_a_damaged_checkpoint_starts_again_and_says_so(data):
    run = carry_out(stage(data, model="cnn", epochs=4), stopping_after(3)).run
    run.checkpoint_file.write_bytes(run.checkpoint_file.read_bytes()[:-8] + b"damaged!")
    report = carry_out(run)
    assert (outcome(report), "starts again" in report.state.notes[0]) == (outcome(quick(data, epochs=4)), True)


@pytest.mark.parametrize("name", ["run.json", "manifest.zip", "events.jsonl", "validation.zip", "weights.safetensors"])
def test_a_damaged_run_is_named_and_the_others_still_open(data, name):
    good, bad = quick(data).run, quick(data).run
    (bad.folder / name).write_bytes(b"\0damaged")
    assert good.id in [run["run"] for run in document("runs")]
    if name != "weights.safetensors":
        told = command("report", bad.id, status=2 * (name == "run.json"))
        assert name in told.stdout + told.stderr
    with pytest.raises(InputError):
        engine.evaluate_test(bad.id, confirm=True)
    command("delete", bad.id)


def test_a_home_that_cannot_be_written_is_explained(data, home):
    home.touch()
    assert "IMGTUI_HOME" in command(data, "--headless", status=1).stderr
    home.unlink()


def test_a_run_on_another_host_goes_by_its_heartbeat_and_is_never_signalled(data, monkeypatch):
    run = quick(data).run
    events.append(run.events_file, events.Started(os.getpid(), "another-host", time.time()))
    monkeypatch.setattr(os, "kill", lambda *_: pytest.fail("a process of this host was signalled"))
    assert RunState(run).status == "running"
    control.ask_to_stop(run)
    control.kill(run)
    assert run.stop_file.exists()
    os.utime(run.pulse_file, (0, 0))
    assert (RunState(run).status, "another-host" in RunState(run).error) == ("died", True)


def test_a_torn_line_of_the_log_is_passed_over(tmp_path):
    log, reader = tmp_path / "log", events.Reader(tmp_path / "log")
    log.write_bytes(b'{"event": "note", "te')
    assert list(reader.fresh()) == []
    events.append(log, events.Note("whole"))
    assert list(reader.fresh()) == [events.Note("whole")]


def test_stored_files_are_private_and_clearing_the_cache_loses_nothing(data, home, backbones):
    report = train(data, model=backbones["resnet"], size=32, epochs=1)
    engine.evaluate_test(report, confirm=True)
    assert [path for path in [home, *home.rglob("*")] if stat.S_IMODE(path.stat().st_mode) & 0o077] == []
    before = document("report", "last")
    assert (document("cache")["cache_bytes"] > 0, document("cache", "--clear")["cache_bytes"]) == (True, 0)
    assert document("report", "last") == before


def test_a_file_from_a_newer_imgtui_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as future:
        future.setattr(storage, "FORMAT", storage.FORMAT + 1)
        tensors.save(tmp_path / "file", {})
    with pytest.raises(InputError, match="newer imgtui"):
        tensors.load(tmp_path / "file")
