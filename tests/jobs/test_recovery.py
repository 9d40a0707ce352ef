"""A run that is stopped, killed or starved of disk resumes to exactly the result that it would have had."""

import errno
import random
import time

import pytest
from driving import command_json, losses, paths_in, run_worker, stage, stopping_after, train, train_small, wait_for
from pictures import make_classes

from imgtui import engine
from imgtui.engine import InputError, storage
from imgtui.engine.cache_limit import clear_cache
from imgtui.engine.learn import trainer
from imgtui.engine.runs import control, store
from imgtui.engine.runs.lock import is_held
from imgtui.engine.runs.state import RunState


def assert_same_outcome(report, expected):
    assert report.state.status == expected.state.status
    assert [epoch.epoch for epoch in report.state.epochs] == [epoch.epoch for epoch in expected.state.epochs]
    assert losses(report) == losses(expected)
    assert report.run.weights_file.read_bytes() == expected.run.weights_file.read_bytes()
    assert report.run.calibration_file.read_bytes() == expected.run.calibration_file.read_bytes()


def wait_for_epochs(run, count):
    wait_for(lambda: len(RunState(run).epochs) >= count)


@pytest.mark.parametrize("model", ["cnn", "scratch", "head", "last"])
def test_a_run_stopped_within_an_epoch_resumes_exactly(data, backbones, model, monkeypatch):
    monkeypatch.setattr(trainer, "MAX_STEPS_PER_CHUNK", 2)
    settings = {"epochs": 3, "batch_size": 8, "augment": True, "balance": True, "dropout": 0.2}
    if model in ("cnn", "scratch"):
        settings |= {"model": model}
    else:
        settings |= {"model": backbones["resnet"], "tune": model, "size": 32}
    whole = train(data, **settings)
    stopped = run_worker(stage(data, **settings), stopping_after(6))
    assert stopped.state.status == "stopped"
    assert len(stopped.state.epochs) == 1
    make_classes(data, {"ant": 5}, start=100)
    clear_cache()
    assert_same_outcome(run_worker(stopped.run), whole)


@pytest.mark.parametrize("failing_write", range(1, 14))
def test_a_full_disk_at_any_write_is_explained_and_loses_nothing(data, monkeypatch, failing_write):
    whole = train_small(data, epochs=4)
    run = stage(data, model="cnn", epochs=4)
    real_replacing = storage.replacing
    writes = []

    def replacing(path, **options):
        writes.append(path)
        if len(writes) == failing_write:
            raise OSError(errno.ENOSPC, "No space left on device", str(path))
        return real_replacing(path, **options)

    with monkeypatch.context() as full:
        full.setattr(storage, "replacing", replacing)
        failed = run_worker(run)
    assert "disk is full" in failed.state.error
    assert_same_outcome(run_worker(failed.run), whole)


def test_kills_at_random_moments_lose_nothing(data):
    whole = train(data, model="cnn", epochs=90, size=16, augment=True)
    started = command_json(
        data, "--detach", "--evaluate-test", "--model", "cnn", "--epochs", 90, "--size", 16, "--augment"
    )
    run = store.find_run(started["run"])
    moments = random.Random(0)
    for epochs in (0, 10, 30):
        wait_for_epochs(run, epochs)
        time.sleep(moments.uniform(0, 0.02))
        control.kill(run)
        wait_for(lambda: not is_held(run))
        state = RunState(run)
        assert state.status == "died"
        assert "killed" in state.error
        assert engine.report(run).test is None
        control.resume(run)
    assert command_json("attach", run.id, "--headless")["test"]["look"] == 1
    assert_same_outcome(engine.report(run), whole)


def test_resuming_follows_renamed_files_and_names_missing_ones(data):
    run = run_worker(stage(data, model="cnn", epochs=3), stopping_after(2)).run
    renamed, missing = paths_in(engine.inspect(data), "train")[:2]
    (data / renamed).rename(data / "ant/renamed.png")
    content = (data / missing).read_bytes()
    (data / missing).unlink()
    clear_cache()
    state = run_worker(run).state
    assert state.status == "failed"
    assert missing in state.error
    assert renamed not in state.error
    (data / missing).write_bytes(content)
    assert run_worker(run).state.status == "finished"


def test_a_dataset_that_is_gone_is_explained_and_the_run_still_opens(data, tmp_path):
    run = run_worker(stage(data, model="cnn", epochs=3), stopping_after(2)).run
    data.rename(tmp_path / "moved")
    with pytest.raises(InputError, match="is gone"):
        control.resume(run)
    assert command_json("report", "last")["validation"]["n"] == 15
    engine.inspect(tmp_path / "moved")
    assert run_worker(run).state.status == "finished"


def test_a_damaged_checkpoint_starts_again_and_says_so(data):
    run = run_worker(stage(data, model="cnn", epochs=4), stopping_after(3)).run
    run.checkpoint_file.write_bytes(run.checkpoint_file.read_bytes()[:-8] + b"damaged!")
    report = run_worker(run)
    assert_same_outcome(report, train_small(data, epochs=4))
    assert "starts again" in report.state.notes[0]
