"""Every screen as plain text, in a small and a large terminal.

After a change that is meant, run `pytest tests/tui/test_snapshots.py --snapshot-update` and read the diff.
"""

import calendar
import os
import shutil
import time
from dataclasses import replace

import numpy as np
import pytest
from driving import paths_in, stage
from keyboard_user import dashboard, screen_lines
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode
from textual.worker import WorkerState

from imgtui import engine
from imgtui.engine import storage
from imgtui.engine.dataset.manifest import TRAIN, VAL
from imgtui.engine.holdout.evaluation import evaluate_once
from imgtui.engine.holdout.usage import record_use
from imgtui.engine.metrics.epoch import Epoch
from imgtui.engine.metrics.result import Predictions
from imgtui.engine.recipes.defaults import draft_recipe
from imgtui.engine.runs import events
from imgtui.engine.runs.holdout_request import request_test
from imgtui.engine.runs.run import Run
from imgtui.tui.screens import home as home_screen
from imgtui.tui.screens import workspace

NOON = calendar.timegm((2026, 3, 14, 12, 0, 0))
# Train loss, train accuracy, validation loss, validation accuracy.
EPOCHS = [(1.05, 0.45, 1.08, 0.4), (0.71, 0.7, 0.82, 0.6), (0.42, 0.88, 0.55, 0.8), (0.25, 0.95, 0.61, 0.73)]
BEST_EPOCH = 3


class PlainText(SingleFileSnapshotExtension):
    file_extension = "txt"
    _write_mode = WriteMode.TEXT


@pytest.fixture(params=[(80, 24), (160, 45)], ids=["80x24", "160x45"])
def size(request):
    return request.param


@pytest.fixture(autouse=True)
def same_on_every_machine(monkeypatch):
    monkeypatch.setenv("IMGTUI_PICTURES", "halves")  # Which quarters are drawn depends on rounding.
    monkeypatch.setattr(workspace, "has_gpu", lambda: False)
    monkeypatch.setattr(home_screen.storage, "disk_use", lambda: (2_000_000, 30_000_000))
    with monkeypatch.context() as in_utc:
        in_utc.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


@pytest.fixture
def shows_the_snapshot(snapshot, tmp_path, monkeypatch):
    """Compares the screen, once it has settled, with the test's snapshot."""
    # The temporary folder's name is hidden before the layout is made, since its length varies.
    path_cell = home_screen.path_cell
    command = Run.command
    monkeypatch.setattr(
        home_screen, "path_cell", lambda path, width: path_cell(str(path).replace(str(tmp_path), "~"), width)
    )
    monkeypatch.setattr(Run, "command", lambda *arguments: command(*arguments).replace(str(tmp_path), "~"))

    async def check(user):
        frames = []

        def has_settled():
            # A worker that waits for a dialog's answer is not busy.
            busy = [
                worker
                for worker in user.app.workers
                if worker.state in (WorkerState.PENDING, WorkerState.RUNNING) and not worker.name.startswith("action_")
            ]
            frames.append(None if busy else screen_lines(user.app))
            return not busy and frames[-3:] == [frames[-1]] * 3

        await user.waits_until(has_settled, "the screen to settle")
        drawn = "".join(line.rstrip() + "\n" for line in frames[-1])
        assert drawn == snapshot(extension_class=PlainText)

    return check


def fixed_predictions(images, wrong_every):
    """Right, but for every so many images, which get the next class."""
    rows = np.arange(len(images))
    wrong = rows % wrong_every == 0
    predicted = np.where(wrong, (images.labels + 1) % len(images.classes), images.labels)
    confidence = np.where(wrong, 0.55, 0.9) + rows / 1000
    return Predictions(predicted, confidence, rows % 7 == 0)


def finished_run(data, name, *, started=NOON, wrong_every=5, **settings):
    """A stored run that no model was trained for: its log and its predictions are fixed."""
    staged = stage(data, name=name, model="cnn", epochs=len(EPOCHS), **settings)
    storage.write_document(staged.record_file, replace(staged.record, created=started).to_json())
    run = Run(staged.folder.rename(staged.folder.with_name(f"0314-{name}")))
    record_use(data, run.manifest, run.record.split_options)
    run.weights_file.write_bytes(b"no weights")
    run.save_validation(fixed_predictions(run.manifest.only(VAL), wrong_every))

    recipe = draft_recipe(run.settings, run.statistics, run.manifest.counts(TRAIN), gpu=False)
    log = [
        events.Started(os.getpid(), "somewhere", started),
        events.DeviceChosen("cpu", [], {}),
        events.RecipeChosen(replace(recipe, parameters=11_076)),
    ]
    for number, (train_loss, train_accuracy, val_loss, val_accuracy) in enumerate(EPOCHS, 1):
        log.append(Epoch(number, train_loss, train_accuracy, val_loss, val_accuracy, val_accuracy, 1.5))
    log.append(events.BestEpoch(BEST_EPOCH, run.validation().score.headline))
    log.append(events.Trained())
    log.append(events.Ended("finished", started + 6))
    for event in log:
        events.append(run.events_file, event)
    return run


def record_test(run, monkeypatch):
    request = request_test(run)
    with monkeypatch.context() as an_hour_later:
        an_hour_later.setattr(time, "time", lambda: NOON + 3600)
        evaluate_once(
            request,
            lambda images: fixed_predictions(images, wrong_every=6),
            lambda: "weights",
            run.operating_point,
            reuse=False,
        )


async def test_home_lists_datasets_and_runs(data, size, shows_the_snapshot):
    finished_run(data, "first")
    async with dashboard(size=size) as user:
        await user.sees("first", "On disk")
        await shows_the_snapshot(user)


async def test_a_folder_opens_on_its_data(data, size, shows_the_snapshot):
    async with dashboard(data, size=size) as user:
        await user.sees("90 images", "▀")
        await shows_the_snapshot(user)


async def test_the_form_says_what_enter_starts(data, size, shows_the_snapshot):
    async with dashboard(data, size=size, model="cnn") as user:
        await user.sees("90 images")
        await user.types("2", "Enter starts")
        await shows_the_snapshot(user)


async def test_a_finished_run_shows_its_curves(data, size, shows_the_snapshot):
    async with dashboard(run=finished_run(data, "first").id, size=size) as user:
        await user.sees("Finished")
        await shows_the_snapshot(user)


async def test_validation_shows_the_matrix(data, size, shows_the_snapshot):
    async with dashboard(run=finished_run(data, "first").id, size=size) as user:
        await user.sees("Finished")
        await user.types("3", "15 validation images")
        await shows_the_snapshot(user)


async def test_a_cell_opens_its_pictures(data, size, shows_the_snapshot):
    async with dashboard(run=finished_run(data, "first").id, size=size) as user:
        await user.sees("Finished")
        await user.types("3", "15 validation images")
        await user.types("left enter", "surest come first", "▀")
        await shows_the_snapshot(user)


async def test_the_report_is_locked_at_first(data, size, shows_the_snapshot):
    async with dashboard(run=finished_run(data, "first").id, size=size) as user:
        await user.sees("Finished")
        await user.types("4", "locked: 18 images.")
        await shows_the_snapshot(user)


async def test_the_test_asks_for_confirmation(data, size, shows_the_snapshot):
    async with dashboard(run=finished_run(data, "first").id, size=size) as user:
        await user.sees("Finished")
        await user.types("4", "locked: 18 images.")
        await user.types("t", "Evaluate the test set?")
        await shows_the_snapshot(user)


async def test_a_tested_run_shows_the_figure_to_quote(data, size, shows_the_snapshot, monkeypatch):
    run = finished_run(data, "first")
    record_test(run, monkeypatch)
    async with dashboard(run=run.id, size=size) as user:
        await user.sees("Finished")
        await user.types("4", "18 new images")
        await shows_the_snapshot(user)


async def test_runs_are_listed_side_by_side(data, size, shows_the_snapshot):
    finished_run(data, "first")
    finished_run(data, "second", started=NOON + 600, wrong_every=3, lr=0.01)
    async with dashboard(data, size=size) as user:
        await user.sees("90 images")
        await user.types("5", "second", "To repeat it")
        await user.types("space down")
        await shows_the_snapshot(user)


async def test_the_split_has_its_own_form(data, size, shows_the_snapshot):
    async with dashboard(data, size=size) as user:
        await user.sees("90 images")
        await user.types("S", "The split of data")
        await shows_the_snapshot(user)


async def test_a_used_split_asks_before_it_changes(data, size, shows_the_snapshot):
    finished_run(data, "first")
    async with dashboard(data, size=size) as user:
        await user.sees("90 images")
        await user.types("S", "The split of data")
        await user.types("down right enter", "No image that a run has used")
        await shows_the_snapshot(user)


async def test_problems_are_shown_with_their_pictures(data, size, shows_the_snapshot):
    original = data / paths_in(engine.inspect(data), "train")[0]
    shutil.copy(original, original.with_name("twin.png"))
    (data / "bee/broken.png").write_bytes(b"not a picture")
    async with dashboard(data, size=size) as user:
        await user.sees("1 thing to check")
        await user.types("p down", "findings, worst first")
        await shows_the_snapshot(user)
