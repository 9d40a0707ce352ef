"""Training for scripts: the same worker as the dashboard's, followed by a printer."""

import signal
import threading
from collections.abc import Callable
from pathlib import Path
from types import FrameType

from imgtui.engine.api.basics import InputError, Stopped
from imgtui.engine.api.datasets import Dataset, open_for_training
from imgtui.engine.api.runs import QUEUED, WORST_SELECTION_SCORE, Epoch, Estimate, Run, RunState, find_run
from imgtui.engine.api.runs import report as report_of
from imgtui.engine.api.settings import Settings
from imgtui.engine.api.training import Recipe, control, launched_by_torchrun, start, train_under_torchrun
from imgtui.tui import phrases, trial_phrases
from imgtui.tui.cli.output import Printer, err, out, print_json
from imgtui.tui.cli.progress_bar import ProgressBar
from imgtui.tui.cli.summaries import print_problems, print_report
from imgtui.tui.standin import standin_folder


def train(data: Path | None, settings: Settings, test: str | None, *, detach: bool, as_json: bool) -> int:
    """Returns the exit status, as `resume` and `watch` do."""
    if data is None:
        err.prose("No DATA was given, so this trains on the stand-in: 1,200 pictures from Fashion-MNIST.")
    folder = data or standin_folder()

    if launched_by_torchrun():
        if detach or settings.queue or (settings.repeats or 1) > 1:
            raise InputError("--detach, --queue and --repeats do not work under torchrun. Start it once for each run.")
        return _train_under_torchrun(settings.device, lambda: _prepare_run(folder, settings, test), as_json=as_json)

    with ProgressBar() as progress:
        dataset, run = start(folder, settings, test, progress)
    if not detach:
        return watch(run, stop_on_interrupt=True, as_json=as_json, dataset=dataset)

    _print_dataset(dataset)
    err.line(f"The run goes on by itself. To watch it: imgtui attach {run.id}")
    if as_json:
        print_json(report_of(run).to_json())
    else:
        out.line(run.id)
    return 0


def resume(name: str, *, waits: bool, as_json: bool) -> int:
    run = find_run(name)
    if launched_by_torchrun():
        return _train_under_torchrun(run.settings.device, lambda: run, as_json=as_json)
    control.resume(run, waits=waits)
    return watch(run, stop_on_interrupt=True, as_json=as_json)


def watch(run: Run, *, stop_on_interrupt: bool, as_json: bool, dataset: Dataset | None = None) -> int:
    """Print a run until it ends. An interrupt either stops the run, or only ends the watching."""
    interrupts = _Interrupts()
    if dataset:
        _print_dataset(dataset)
    state = _follow(run, interrupts, stop_on_interrupt=stop_on_interrupt, as_json=as_json)

    # Of several seeds, the first is reported, unless a later one stopped or failed.
    reported_run = state.run if state.exit_status else run
    report = report_of(reported_run)
    if as_json:
        print_json(report.to_json())
    elif not state.live and report.validation:
        out.line()
        print_report(report)

    if state.error:
        err.prose(f"imgtui: {state.error}")
    elif state.exit_status and not report.validation:
        err.line(f"Stopped. To go on: imgtui resume {state.run.id} --headless")

    finished = not state.live and state.exit_status == 0
    if interrupts.count and not finished:
        return Stopped.exit_status
    return state.exit_status


class _Interrupts:
    """Counts Ctrl+C and SIGTERM, which then no longer raise."""

    def __init__(self) -> None:
        self.count = 0
        # Only the main thread may set a handler. Under torchrun that thread trains, and has its own.
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, self._receive)
            signal.signal(signal.SIGTERM, self._receive)

    def _receive(self, number: int, frame: FrameType | None) -> None:
        self.count += 1


def _follow(run: Run, interrupts: _Interrupts, *, stop_on_interrupt: bool, as_json: bool) -> RunState:
    """Print the run and its repeats as they train, and return the last state seen."""
    state = RunState(run)
    interrupts_handled = 0
    epoch_output = err if as_json else out
    with ProgressBar() as progress:
        printer = _RunPrinter(run.id, epoch_output, progress)
        for state in control.follow_series(run):
            if state.run.id != printer.run_id:
                printer = _RunPrinter(state.run.id, epoch_output, progress)
            printer.print_news(state)
            if interrupts.count == interrupts_handled or not state.live:
                continue

            progress.clear()
            if not stop_on_interrupt:
                err.line(f"The run goes on. To end it: imgtui stop {state.run.id}")
                break
            if interrupts_handled == 0:
                err.line(f"{phrases.stopping(state)} Interrupt again to end it at once.")
                control.ask_to_stop(state.run)
            else:
                err.line("Ending it now.")
                control.kill(state.run)
            interrupts_handled = interrupts.count
    return state


def _print_dataset(dataset: Dataset) -> None:
    split = ", ".join(f"{name} {size:,}" for name, size in phrases.split_sizes(dataset).items())
    err.line(f"{dataset.root.name}: {phrases.dataset_summary(dataset)} · {split}")
    if dataset.remarks:
        err.prose(*dataset.remarks)
    print_problems(dataset, err, max_paths=3)


def _prepare_run(folder: Path, settings: Settings, test: str | None) -> Run:
    with ProgressBar() as progress:
        dataset = open_for_training(folder, settings, progress)
    _print_dataset(dataset)
    return control.prepare(dataset, settings, test)


def _train_under_torchrun(device: str | None, get_run: Callable[[], Run], *, as_json: bool) -> int:
    """This process trains. On the first rank, a thread prints the run meanwhile."""
    watcher: threading.Thread | None = None

    def start_watching(run: Run) -> None:
        nonlocal watcher
        watcher = threading.Thread(target=lambda: watch(run, stop_on_interrupt=True, as_json=as_json))
        watcher.start()

    status = train_under_torchrun(device, get_run, start_watching)
    if watcher is not None:
        watcher.join()
    return status


class _RunPrinter:
    """Prints each part of one run's state once."""

    def __init__(self, run_id: str, epoch_output: Printer, progress: ProgressBar) -> None:
        self.run_id = run_id
        self._epoch_output = epoch_output
        self._progress = progress
        self._recipe: Recipe | None = None
        self._estimate: Estimate | None = None
        self._trials_printed = 0
        self._notes_printed = 0
        self._epochs_printed = 0
        self._best_score = WORST_SELECTION_SCORE

    def print_news(self, state: RunState) -> None:
        if state.estimates and state.estimates[-1] != self._estimate and not state.epochs:
            self._estimate = state.estimates[-1]
            self._progress.clear()
            err.line(phrases.provisional(self._estimate), "dim")

        recipe_is_new = state.recipe is not None and self._recipe is None and not state.learned_partway
        new_notes = state.notes[self._notes_printed :]
        # A better candidate's epochs come all at once, and its line as a trial says enough.
        new_epochs = state.epochs[self._epochs_printed :] if recipe_is_new or state.recipe == self._recipe else []
        standings = state.standings
        new_trials = standings.trials[self._trials_printed :] if standings.candidates > 1 else ()
        if recipe_is_new or new_notes or new_epochs or new_trials:
            self._progress.clear()

        if recipe_is_new:
            self._recipe = state.recipe
            err.prose(f"Run {state.run.id}: {phrases.recipe_line(state)}")
        for note in new_notes:
            err.prose(note, indent="! ")
        for epoch in new_epochs:
            self._print_epoch(epoch)
        for trial in new_trials:
            err.prose(trial_phrases.as_it_comes(trial))
        self._notes_printed = len(state.notes)
        self._epochs_printed += len(new_epochs)
        self._trials_printed += len(new_trials)

        if state.status == QUEUED:
            self._progress(f"waiting for the device: number {state.place or 1} in the queue", 0, 0)
        elif state.live:
            self._progress(state.progress.stage, state.progress.done, state.progress.total)

    def _print_epoch(self, epoch: Epoch) -> None:
        if epoch.epoch == 1:
            self._epoch_output.line(phrases.epoch_line(phrases.EPOCH_HEADINGS), "dim")
        line = phrases.epoch_line(phrases.epoch_cells(epoch))
        if epoch.val_loss is not None and epoch.selection_score > self._best_score:
            self._best_score = epoch.selection_score
            line += "  ★ best so far"
        self._epoch_output.line(line)
