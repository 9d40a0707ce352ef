"""runs, stop, delete, test, report and compare."""

import sys
from pathlib import Path

import typer

from imgtui.engine import api
from imgtui.engine.errors import DamagedError
from imgtui.engine.runs import control, store, words
from imgtui.engine.runs.report import headline_json
from imgtui.engine.runs.state import RunState
from imgtui.engine.runs.testing import Offer
from imgtui.tui import phrases, sheets
from imgtui.tui.cli.output import Meter, err, out, print_json
from imgtui.tui.cli.summaries import MOST_CLASSES, print_report


def list_runs(*, as_json: bool) -> None:
    runs = store.all_runs()
    states = [RunState(run, epochs=False) for run in runs]
    for damaged in store.damaged_runs(runs):
        err.prose(f"Run {damaged} is damaged and cannot be listed. `imgtui report {damaged}` says more.", indent="! ")
    if as_json:
        print_json([headline_json(state) for state in states])
    elif not states:
        err.line(store.NO_RUNS)
    else:
        headings = ("run", "name", "state", "validation", "balanced", "time", "test", "model", "data", "started")
        out.table(headings, map(_row, states), "<<<<>><<<<")


def _row(state: RunState) -> tuple[str, ...]:
    record, test = state.run.record, state.test()
    tested = f"{words.accuracy(test[0])} ({test[0].n:,})" + f", look {test[1]}" * (test[1] > 1) if test else "locked"
    model, figures = Path(state.plan.model).name if state.plan else "–", phrases.run_cells(state)[2:]
    return (
        state.run.id,
        record.name or "",
        state.status,
        *figures,
        tested,
        model,
        Path(record.data).name,
        words.when(record.created),
    )


def stop(name: str) -> None:
    run = control.latest_of_series(store.find_run(name))
    if not RunState(run).live:
        err.line(f"Run {run.label} is not running.")
        return
    control.ask_to_stop(run)
    with Meter() as meter:
        for state in control.follow_series(run):  # noqa: B007
            meter("stopping", 0, 0)
    out.prose(f"Run {state.run.label}.", phrases.how_it_ended(state))


def delete(name: str) -> None:
    run = store.find_run(name, only_one=True)
    control.delete(run)
    out.line(f"Deleted run {run.id}.")


def test(name: str, *, yes: bool, test_dir: Path | None, reuse: bool, as_json: bool) -> None:
    run = store.find_run(name)
    before = len(run.look_files())
    with Meter() as meter:

        def confirm(offer: Offer) -> bool:
            meter.clear()
            err.prose(*phrases.offer_terms(offer, reuse=reuse))
            return yes or (sys.stdin.isatty() and typer.confirm("Evaluate the test set now?", err=True))

        look = api.evaluate_test(run, confirm=confirm, reuse=reuse, test_dir=test_dir, progress=meter)
    if len(run.look_files()) == before:
        err.line(f"This run has been tested on these images. Its result of {words.when(look.time)} is shown again.")
    result = api.report(run)
    result.looks = [*(other for other in result.looks if other.time != look.time), look]
    print_json(result.to_json()) if as_json else print_report(result)


def report(name: str, html: Path | None, form: str) -> None:
    result = api.report(name)
    try:
        _ = result.validation
    except DamagedError as error:  # The epochs and the settings are still worth showing.
        err.prose(str(error), indent="! ")
        result.validation = None
    if html:
        from imgtui.tui.page import write_page

        write_page(result, html)
        err.line(f"Wrote {html}.")
    if form == "json":
        print_json(result.to_json(mistakes=True))
    elif form == "csv":
        sheets.mistakes(result).write(sys.stdout)
    elif not html:
        print_report(result, mistakes=True)


def compare(first: str, second: str, *, as_json: bool) -> None:
    runs = store.find_run(first), store.find_run(second)
    result = api.compare(*runs)
    if as_json:
        print_json({"first": runs[0].id, "second": runs[1].id, **result.to_json()})
        return
    out.line(f"A is {runs[0].label}, and B is {runs[1].label}.")
    verdict, *caveats = words.comparison(result)
    out.prose(verdict, style="bold")
    out.prose(*caveats)
    if rows := phrases.comparison_rows(result):
        out.line()
        out.table(phrases.COMPARISON_HEADINGS, rows[:MOST_CLASSES], "<>>>>")
