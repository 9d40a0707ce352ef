"""Starting, stopping, resuming and deleting runs, from outside their worker."""

import contextlib
import os
import shutil
import signal
import time
from collections.abc import Iterator

from imgtui.engine.dataset.dataset import Dataset
from imgtui.engine.dataset.folds import refuse_too_many_folds
from imgtui.engine.dataset.manifest import TEST, TRAIN, VAL, Manifest
from imgtui.engine.dataset.relatives import find_identical
from imgtui.engine.errors import InputError
from imgtui.engine.holdout.request import refuse_unusable_test
from imgtui.engine.holdout.usage import sealed_today, with_training_only
from imgtui.engine.metrics.result import MAX_PROBABILITIES
from imgtui.engine.recipes.candidates import listed
from imgtui.engine.recipes.defaults import draft_recipe
from imgtui.engine.recipes.settings import Settings
from imgtui.engine.runs import queue, store
from imgtui.engine.runs.events import UNREADABLE
from imgtui.engine.runs.lock import is_held, still_training
from imgtui.engine.runs.run import Run
from imgtui.engine.runs.standby import Standby
from imgtui.engine.runs.state import FINISHED, RunState, follow


def prepare(dataset: Dataset, settings: Settings, confirmed_test: str | None = None) -> Run:
    """Stage a run, after the checks that can be made before training."""
    if dataset.refusal:
        raise InputError(dataset.refusal)
    for candidate in listed(settings):
        draft_recipe(candidate, dataset.statistics, dataset.manifest.counts(TRAIN), gpu=False)
    images = with_training_only(dataset)
    if settings.folds:
        refuse_impossible_folds(images, settings.folds)
    if confirmed_test:
        refuse_unusable_test(dataset, reuse=confirmed_test == "reuse")
    return store.stage(dataset, images, settings, confirmed_test)


def refuse_impossible_folds(images: Manifest, folds: int) -> None:
    groups = images.groups[(images.splits != TEST) & images.may_be_scored]
    refuse_too_many_folds(groups, folds)
    if len(groups) * len(images.classes) > MAX_PROBABILITIES:
        raise InputError(
            f"--folds keeps a probability for each image and class, and at most {MAX_PROBABILITIES:,}. This dataset "
            "has more. Leave --folds out, and raise --val-fraction if validation is too small."
        )


def start(
    dataset: Dataset, settings: Settings, confirmed_test: str | None = None, standby: Standby | None = None
) -> Run:
    """Train in a detached worker. `confirmed_test` is `new` or `reuse` if the user has confirmed the test as well."""
    staged = prepare(dataset, settings, confirmed_test)
    try:
        _hand_to_a_worker(staged, standby, waits=bool(settings.queue))
    finally:
        shutil.rmtree(staged.folder, ignore_errors=True)
    return Run(store.runs_folder() / staged.id)


def _hand_to_a_worker(run: Run, standby: Standby | None, *, waits: bool) -> None:
    if waits and queue.tickets():
        if standby:
            standby.dismiss()  # It has imported torch, which would sit in memory for as long as the run waits.
        standby = Standby(light=True)
    (standby or Standby()).take(run.folder, waits=waits)


def refuse_resuming(run: Run) -> None:
    state = RunState(run, epochs=False)
    if state.status == FINISHED:
        raise InputError(f"Run {run.label} has finished. For more epochs, start another: {state.command()} --epochs N")
    if run.look_files() and not state.trained:
        raise InputError(
            f"Run {run.label} has been tested, and training it further would undo that result. Start a new run."
        )
    if run.threshold_file.exists() and not state.trained:
        raise InputError(
            f"Run {run.label} has a threshold, which would not fit the model after more training. "
            f"Remove it first: imgtui threshold {run.id} --clear"
        )
    if UNREADABLE in state.notes:
        raise InputError(f"Run {run.label} cannot go on. {UNREADABLE} Upgrade imgtui, or start a new run.")
    run.existing_data_folder()  # It raises if the dataset is gone.
    if not state.trained:
        refuse_sealed_since(run)


def refuse_sealed_since(run: Run) -> None:
    root = run.existing_data_folder()
    learned = run.manifest.only(TRAIN, VAL)
    # Under `--copies keep`, a training image may have had a twin in the test from the start.
    learned = learned.take(~find_identical(learned, run.manifest.only(TEST)))
    if sealed_today(root, learned.signatures).any():
        raise InputError(
            f"Run {run.label} cannot train further: some of its images have been sealed since it began, or the "
            "stored split cannot be read. Start a new run."
        )


def resume(run: Run, *, waits: bool = False) -> None:
    if RunState(run, epochs=False).live:
        raise InputError(still_training(run))
    refuse_resuming(run)
    _hand_to_a_worker(run, None, waits=waits)


def latest_of_series(run: Run) -> Run:
    """The run itself or, under --repeats, the seed that its worker has gone on to."""
    while following := _next_seed(RunState(run, epochs=False)):
        run = following
    return run


def _next_seed(state: RunState) -> Run | None:
    if state.ended and state.ended.next_run and (store.runs_folder() / state.ended.next_run).exists():
        return Run(store.runs_folder() / state.ended.next_run)
    return None


def ask_to_stop(run: Run) -> None:
    """The worker writes a checkpoint and ends."""
    state = RunState(latest_of_series(run), epochs=False)
    if state.pid and state.elsewhere:
        state.run.stop_file.touch(0o600)  # Its pid means another process here.
    elif state.pid:
        with contextlib.suppress(ProcessLookupError):
            os.kill(state.pid, signal.SIGTERM)


def kill(run: Run) -> None:
    state = RunState(run, epochs=False)
    if state.pid and not state.elsewhere:
        with contextlib.suppress(ProcessLookupError):
            os.kill(state.pid, signal.SIGKILL)


def follow_series(run: Run) -> Iterator[RunState]:
    """Follow a run and its repeats, until their worker has gone."""
    while True:
        for state in follow(run):
            yield state
        following = _next_seed(state)
        if not following:
            break
        run = following
    deadline = time.monotonic() + 5
    while is_held(run) and time.monotonic() < deadline:
        time.sleep(0.005)


def delete(run: Run) -> None:
    """Its test looks stay in the ledger."""
    if RunState(run, epochs=False).live:
        raise InputError(still_training(run))
    store.remove(run)
