"""predict, export and suspects."""

import sys
from collections.abc import Iterator
from pathlib import Path

from rich.cells import cell_len

from imgtui.engine import api, storage
from imgtui.engine.errors import InputError
from imgtui.engine.runs import words
from imgtui.engine.scoring.answers import Prediction
from imgtui.engine.text import count, printable
from imgtui.tui.cli.output import Meter, err, out, print_csv, print_json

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
            headings = (
                "path",
                "label",
                "confidence",
                "unsure",
                "note",
                "second",
                "second_confidence",
                "third",
                "third_confidence",
            )
            print_csv(headings, (_flat(each) for each in rows()))
        else:
            _print_table(rows(), max(12, *(cell_len(printable(name)) for name in model.classes)))


def _flat(prediction: Prediction) -> list[object]:
    others = [cell for pair in [*prediction.runners_up, (None, None), (None, None)][:2] for cell in pair]
    return [prediction.path, prediction.label, prediction.confidence, prediction.unsure, prediction.note, *others]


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
    out.prose(f"Exported to {folder}. It gives the run's answers on all {count(checked, 'validation image')}.")


def suspects(name: str, form: str) -> None:
    with Meter() as meter:
        found = api.suspects(name, meter)
    rows = [
        (each.path, each.split, each.truth, each.prediction, each.confidence, each.confidence_in_label)
        for each in found
    ]
    headings = ("path", "split", "label", "likelier", "confidence", "confidence_in_label")
    if form == "json":
        print_json([dict(zip(headings, row, strict=True)) for row in rows])
    elif form == "csv":
        print_csv(headings, rows)
    elif not rows:
        out.line("No label looks wrong.")
    else:
        out.table(headings[:5], [(*row[:4], words.percent(row[4])) for row in rows[:MOST_SUSPECTS]], "<<<<>")
        more = f"--csv lists all {len(rows):,}." * (len(rows) > MOST_SUSPECTS)
        err.prose("Most suspect first. Look before you relabel: the model may be the one that is wrong.", more)
