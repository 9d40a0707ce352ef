"""predict, export and suspects."""

import sys
from collections.abc import Iterator
from pathlib import Path

from rich.cells import cell_len

from imgtui.engine import api, storage
from imgtui.engine.errors import InputError
from imgtui.engine.runs import words
from imgtui.engine.scoring.answers import Prediction
from imgtui.engine.text import printable
from imgtui.tui import phrases, sheets
from imgtui.tui.cli.output import Meter, err, out, print_json

MOST_SUSPECTS = 40


def predict(source: str, paths: list[Path], device: str | None, form: str) -> None:
    if not any(path.expanduser().exists() for path in paths):
        raise InputError(f"{paths[0]} does not exist. Give picture files, or folders that hold some.")
    with Meter() as meter:
        model = api.load_model(source, device, meter)

        def rows() -> Iterator[Prediction]:
            for prediction in stream:
                if sys.stdout.isatty():
                    meter.clear()
                yield prediction

        stream = model.stream(paths, meter)
        if form == "json":
            _print_json_array(rows())
        elif form == "csv":
            sheets.predictions(rows()).write(sys.stdout)
        else:
            _print_table(rows(), max(12, *(cell_len(printable(name)) for name in model.classes)))


def _print_json_array(predictions: Iterator[Prediction]) -> None:
    separator = "["
    try:
        for prediction in predictions:
            sys.stdout.write(f"{separator}\n{storage.to_json(vars(prediction))}")
            separator = ","
    except BaseException as error:
        error.after_output = separator == ","  # type: ignore[attr-defined]
        raise
    finally:
        if separator == ",":
            print("\n]")


def _print_table(predictions: Iterator[Prediction], width: int) -> None:
    def line(label: str, confidence: str, unsure: str, runner_up: str, rest: str) -> str:
        label, runner_up = (
            printable(text) + " " * (room - cell_len(printable(text)))
            for text, room in ((label, width), (runner_up, width + 8))
        )
        return f"{label}  {confidence:>10}  {unsure:6}  {runner_up}  {printable(rest)}"

    out.line(line("label", "confidence", "", "runner-up", "path"), "dim")
    for each in predictions:
        runner_up = "".join(f"{name} {words.percent(share)}" for name, share in each.runners_up[:1])
        confidence = "" if each.confidence is None else words.percent(each.confidence)
        rest = f"{each.path}  ({each.note})" if each.note else str(each.path)
        print(line(each.label or "–", confidence, "unsure" * (each.unsure and bool(each.label)), runner_up, rest))


def export(name: str, folder: Path) -> None:
    with Meter() as meter:
        checked = api.export(name, folder, meter)
    out.prose(*phrases.exported(folder, checked))


def suspects(name: str, form: str) -> None:
    with Meter() as meter:
        found = api.suspects(name, meter)
    sheet = sheets.suspects(found)
    if form == "json":
        print_json([dict(zip(sheet.headings, row, strict=True)) for row in sheet.rows])
    elif form == "csv":
        sheet.write(sys.stdout)
    elif not found:
        out.line("No label looks wrong.")
    else:
        rows = [(each.path, each.split, each.truth, each.prediction, words.percent(each.confidence)) for each in found]
        out.table(sheet.headings[:5], rows[:MOST_SUSPECTS], "<<<<>")
        more = f"--csv lists all {len(rows):,}." * (len(rows) > MOST_SUSPECTS)
        err.prose("Most suspect first. Look before you relabel: the model may be the one that is wrong.", more)
