"""Starting, stopping, resuming and deleting runs, from outside their worker."""

import contextlib
import os
import shutil
import signal
import time
from collections.abc import Iterator

from imgtui.engine.data.dataset import Dataset
from imgtui.engine.data.images import TRAIN
from imgtui.engine.errors import InputError
from imgtui.engine.runs import store
from imgtui.engine.runs.plan import draft_plan
from imgtui.engine.runs.pulse import is_held, still_training
from imgtui.engine.runs.settings import Settings
from imgtui.engine.runs.standby import Standby
from imgtui.engine.runs.state import FINISHED, RunState, follow
from imgtui.engine.runs.store import Run
from imgtui.engine.runs.testing import refuse_spent


def prepare(dataset: Dataset, asked: Settings, test: str | None = None) -> Run:
    """Stage a run, after the checks that can be made before training."""
    draft_plan(asked, dataset.statistics, dataset.images.counts(TRAIN), gpu=False)
    if test:
        refuse_spent(dataset, reuse=test == "reuse")
    return store.stage(dataset, asked, test)


def start(dataset: Dataset, asked: Settings, test: str | None = None, standby: Standby | None = None) -> Run:
    """Train in a detached worker. `test` is `new` or `reuse` if the user has confirmed the test as well."""
    staged = prepare(dataset, asked, test)
    try:
        (standby or Standby()).take(staged.folder)
    finally:
        shutil.rmtree(staged.folder, ignore_errors=True)
    return Run(store.runs_folder() / staged.id)


def refuse_resuming(run: Run) -> None:
    state = RunState(run, epochs=False)
    if state.status == FINISHED:
        raise InputError(f"Run {run.label} has finished. For more epochs, start another: {run.command()} --epochs N")
    if run.look_files() and not state.trained:
        raise InputError(
            f"Run {run.label} has been tested, and training it further would undo that result. Start a new run."
        )
    run.existing_data_folder()


def resume(run: Run) -> None:
    if RunState(run, epochs=False).live:
        raise InputError(still_training(run))
    refuse_resuming(run)
    Standby().take(run.folder)


def latest_of_series(run: Run) -> Run:
    """The run itself or, under --repeats, the seed that its worker has gone on to."""
    while (ended := RunState(run, epochs=False).ended) and ended.next and (store.runs_folder() / ended.next).exists():
        run = Run(store.runs_folder() / ended.next)
    return run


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
        if not (state.ended and state.ended.next and (store.runs_folder() / state.ended.next).exists()):
            break
        run = Run(store.runs_folder() / state.ended.next)
    deadline = time.monotonic() + 5
    while is_held(run) and time.monotonic() < deadline:
        time.sleep(0.005)


def delete(run: Run) -> None:
    """Its test looks stay in the ledger."""
    if RunState(run, epochs=False).live:
        raise InputError(still_training(run))
    store.remove(run)
