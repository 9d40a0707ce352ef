"""runs, queue, stop, delete, test, report and compare."""

import sys
from dataclasses import dataclass
from pathlib import Path

import typer

from imgtui.engine.api.basics import DamagedError, InputError
from imgtui.engine.api.figures import learning_curve, methods_paragraph
from imgtui.engine.api.models import TestRequest, evaluate_test
from imgtui.engine.api.runs import NO_RUNS, RunState, all_runs, damaged_runs, find_run, queue, summary_json, words
from imgtui.engine.api.runs import compare as compare_runs
from imgtui.engine.api.runs import report as report_of
from imgtui.engine.api.settings import short_name
from imgtui.engine.api.training import control
from imgtui.tui import phrases, sheets
from imgtui.tui.cli import figure_commands
from imgtui.tui.cli.options import OutputFormat
from imgtui.tui.cli.output import err, out, print_json
from imgtui.tui.cli.progress_bar import ProgressBar
from imgtui.tui.cli.summaries import MAX_CLASSES, print_report

RUN_HEADINGS = ("run", "name", "state", "validation", "balanced", "time", "test", "model", "data", "started", "caveats")


def list_runs(*, as_json: bool) -> None:
    runs = all_runs()
    states = [RunState(run, epochs=False) for run in runs]
    for damaged in damaged_runs(runs):
        err.prose(f"Run {damaged} is damaged and cannot be listed. `imgtui report {damaged}` says more.", indent="! ")
    if as_json:
        print_json([summary_json(state) for state in states])
    elif states:
        out.table(RUN_HEADINGS, [_run_row(state) for state in states], align="<<<<>><<<<<")
    else:
        err.line(NO_RUNS)


def _run_row(state: RunState) -> tuple[str, ...]:
    record = state.run.record
    cells = phrases.run_cells(state)
    return (
        state.run.id,
        record.name or "",
        phrases.status(state),
        cells.validation,
        cells.balanced,
        cells.time,
        cells.test or "locked",
        short_name(state.recipe.model) if state.recipe else "–",
        Path(record.data).name,
        words.when(record.created),
        cells.caveats,
    )


def show_queue(name: str | None, place: int, *, as_json: bool) -> None:
    if name:
        queue.move(find_run(name, only_one=True), place)
    tickets = sorted(queue.tickets(), key=lambda ticket: ticket.is_waiting)
    states = [RunState(ticket.run, epochs=False) for ticket in tickets]
    if as_json:
        print_json([summary_json(state) for state in states])
    elif states:
        rows = [(phrases.status(state), state.run.label, state.run.record.data) for state in states]
        out.table(("state", "run", "data"), rows, align="<<<")
    else:
        err.line("None of your runs is training or waiting on this host.")


def stop(name: str) -> None:
    run = control.latest_of_series(find_run(name))
    last_state = RunState(run)
    if not last_state.live:
        err.line(f"Run {run.label} is not running.")
        return
    control.ask_to_stop(run)
    with ProgressBar() as progress:
        for state in control.follow_series(run):
            last_state = state
            progress("stopping", 0, 0)
    out.prose(f"Run {last_state.run.label}.", phrases.how_it_ended(last_state))


def delete(name: str) -> None:
    run = find_run(name, only_one=True)
    control.delete(run)
    out.line(f"Deleted run {run.id}.")


def test(name: str, *, yes: bool, test_dir: Path | None, reuse: bool, as_json: bool) -> None:
    run = find_run(name)
    looks_before = len(run.look_files())
    with ProgressBar() as progress:

        def confirm(request: TestRequest) -> bool:
            progress.clear()
            err.prose(*phrases.terms_of_test(request, reuse=reuse))
            if yes:
                return True
            if not sys.stdin.isatty():
                return False
            return typer.confirm("Evaluate the test set now?", err=True)

        look = evaluate_test(run, confirm=confirm, reuse=reuse, test_dir=test_dir, progress=progress)
    if len(run.look_files()) == looks_before:
        err.line(f"This run has been tested on these images. Its result of {words.when(look.time)} is shown again.")

    # A report leads with its last look, and one that is shown again may not be the newest.
    run_report = report_of(run)
    other_looks = [other for other in run_report.looks if other.time != look.time]
    run_report.looks = [*other_looks, look]
    if as_json:
        print_json(run_report.to_json())
    else:
        print_report(run_report)


@dataclass(frozen=True)
class Extras:
    """What a report has only when it is asked for. In print, they take the usual report's place."""

    predictions: bool
    by: str | None
    curves: bool
    learning_curve: bool
    methods: bool


def report(name: str, html: Path | None, output_format: OutputFormat, extras: Extras) -> None:
    has_prose = extras.by is not None or extras.curves or extras.learning_curve or extras.methods
    if output_format is not OutputFormat.JSON and extras.predictions:
        output_format = OutputFormat.CSV
    if output_format is OutputFormat.CSV and has_prose and not html:
        raise InputError("CSV has room only for the mistakes or the predictions. Use --json to get more at once.")

    with ProgressBar() as progress:
        run_report = report_of(name, progress)
        try:
            _ = run_report.held_out_caveats  # It is read from disk on first use.
        except DamagedError as error:  # The epochs and the settings are still worth showing.
            progress.clear()
            err.prose(str(error), indent="! ")
            run_report.validation = run_report.cross_validation = None
        way = run_report.way_to_slice(extras.by)
        methods = methods_paragraph(run_report) if extras.methods else None
        curve = learning_curve(run_report, progress) if extras.learning_curve else None
    if html:
        from imgtui.tui.page import write_page

        write_page(run_report, html, way)
        err.line(f"Wrote {html}.")
    if output_format is OutputFormat.JSON:
        document = run_report.to_json(mistakes=True, predictions=extras.predictions, by=way)
        print_json(document | {"methods": methods} if methods else document)
    elif output_format is OutputFormat.CSV:
        sheet = sheets.probabilities(run_report) if extras.predictions else sheets.mistakes(run_report)
        sheet.write(sys.stdout)
    elif html and not has_prose:
        return
    elif not has_prose:
        print_report(run_report, detailed=True)
    else:
        if extras.curves:
            figure_commands.print_curves(run_report)
        if way:
            figure_commands.print_slices(run_report, way)
        if curve:
            figure_commands.print_learning_curve(curve)
        out.prose(methods or "")


def compare(first_name: str, second_name: str, *, as_json: bool) -> None:
    first = find_run(first_name)
    second = find_run(second_name)
    comparison = compare_runs(first, second)
    if as_json:
        print_json({"first": first.id, "second": second.id, **comparison.to_json()})
        return
    out.line(f"A is {first.label}, and B is {second.label}.")
    verdict, *caveats = words.comparison(comparison)
    out.prose(verdict, style="bold")
    out.prose(*caveats)
    if rows := phrases.comparison_rows(comparison):
        out.line()
        out.table(phrases.COMPARISON_HEADINGS, rows[:MAX_CLASSES], align="<>>>>")
