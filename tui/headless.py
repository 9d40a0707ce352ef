"""Training for scripts: the same worker as the dashboard's, followed by a printer."""

import signal
import threading
from collections.abc import Callable
from pathlib import Path

from imgtui.engine import api, ranks
from imgtui.engine.data.dataset import Dataset, open_dataset
from imgtui.engine.errors import InputError
from imgtui.engine.runs import control, store
from imgtui.engine.runs.duty import INTERRUPTED
from imgtui.engine.runs.settings import Settings
from imgtui.engine.runs.state import RunState
from imgtui.engine.runs.store import Run
from imgtui.tui import phrases
from imgtui.tui.cli.output import Meter, Printer, err, out, print_json
from imgtui.tui.cli.summaries import print_problems, print_report
from imgtui.tui.standin import standin_folder


def train(data: Path | None, asked: Settings, test: str | None, *, detach: bool, as_json: bool) -> int:
    if data is None:
        err.prose("No DATA was given, so this trains on the stand-in: 1,200 pictures from Fashion-MNIST.")
    folder = data or standin_folder()
    if ranks.launched_by_torchrun():
        if detach or (asked.repeats or 1) > 1:
            raise InputError("--detach and --repeats do not work under torchrun. Start torchrun once for each seed.")

        def stage() -> Run:
            with Meter() as meter:
                dataset = open_dataset(folder, asked.split_options(), meter)
            _introduce(dataset)
            return control.prepare(dataset, asked, test)

        return _be_a_rank(asked.device, stage, as_json=as_json)

    with Meter() as meter:
        dataset, run = api.start(folder, asked, test, meter)
    if not detach:
        return watch(run, owns=True, as_json=as_json, dataset=dataset)
    _introduce(dataset)
    err.line(f"The run goes on by itself. To watch it: imgtui attach {run.id}")
    print_json(api.report(run).to_json()) if as_json else out.line(run.id)
    return 0


def resume(name: str, *, as_json: bool) -> int:
    run = store.find_run(name)
    if ranks.launched_by_torchrun():
        return _be_a_rank(run.asked.device, lambda: run, as_json=as_json)
    control.resume(run)
    return watch(run, owns=True, as_json=as_json)


def watch(run: Run, *, owns: bool, as_json: bool, dataset: Dataset | None = None) -> int:
    """Print a run until it ends. An interrupt stops a run that this command `owns`, and only leaves any other."""
    interrupts: list[int] = []
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda received, _: interrupts.append(received))
    if dataset:
        _introduce(dataset)
    state, heeded = RunState(run), 0
    with Meter() as meter:
        teller = _Teller(err if as_json else out, meter)
        for state in control.follow_series(run):
            teller.tell(state)
            if len(interrupts) > heeded and state.live:
                meter.clear()
                if not owns:
                    err.line(f"The run goes on. To end it: imgtui stop {state.run.id}")
                    break
                err.line(
                    "Ending it now." if heeded else "Stopping with a checkpoint. Interrupt again to end it at once."
                )
                (control.kill if heeded else control.ask_to_stop)(state.run)
                heeded = len(interrupts)
    report = api.report(run if not state.exit_status else state.run)
    if as_json:
        print_json(report.to_json())
    elif not state.live and report.validation:
        out.line()
        print_report(report)
    if state.error:
        err.prose(f"imgtui: {state.error}")
    elif state.exit_status and not report.validation:
        err.line(f"Stopped. To go on: imgtui resume {state.run.id} --headless")
    return INTERRUPTED if interrupts and (state.live or state.exit_status) else state.exit_status


def _introduce(dataset: Dataset) -> None:
    split = ", ".join(f"{name} {sum(counts.values()):,}" for name, counts in dataset.counts.items())
    err.line(f"{dataset.root.name}: {phrases.dataset_summary(dataset)} · {split}")
    print_problems(dataset, err, most_paths=3)


def _be_a_rank(device: str | None, obtain: Callable[[], Run], *, as_json: bool) -> int:
    printers: list[threading.Thread] = []

    def begun(run: Run) -> None:
        printers.append(threading.Thread(target=lambda: watch(run, owns=True, as_json=as_json)))
        printers[0].start()

    status = ranks.train_under_torchrun(device, obtain, begun)
    for printer in printers:
        printer.join()
    return status


class _Teller:
    """Prints what is new in a state."""

    def __init__(self, table: Printer, meter: Meter) -> None:
        self._table, self._meter = table, meter
        self._run, self._planned, self._epochs, self._notes = "", False, 0, 0
        self._best = (-1.0, 0.0)

    def tell(self, state: RunState) -> None:
        if state.run.id != self._run:
            self._run, self._planned, self._epochs, self._notes, self._best = state.run.id, False, 0, 0, (-1.0, 0.0)
        if (state.plan and not self._planned) or len(state.notes) > self._notes or len(state.epochs) > self._epochs:
            self._meter.clear()
        if state.plan and not self._planned:
            self._planned = True
            err.prose(f"Run {state.run.id}: {phrases.plan_line(state)}")
        for note in state.notes[self._notes :]:
            err.prose(note, indent="! ")
        for epoch in state.epochs[self._epochs :]:
            if epoch.epoch == 1:
                self._table.line(phrases.epoch_line(phrases.EPOCH_HEADINGS), "dim")
            better = epoch.val_loss is not None and epoch.merit > self._best
            self._best = epoch.merit if better else self._best
            self._table.line(phrases.epoch_line(phrases.epoch_cells(epoch)) + "  ★ best so far" * better)
        self._notes, self._epochs, pulse = len(state.notes), len(state.epochs), state.pulse
        if state.live:
            self._meter(pulse.stage, pulse.done, pulse.total)
