"""Mistakes, suspects and predictions as CSV, for the command line and the dashboard."""

import csv
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from imgtui.engine.runs.report import Report
from imgtui.engine.scoring.answers import Prediction, Suspect
from imgtui.engine.text import printable


@dataclass(frozen=True)
class Sheet:
    headings: Sequence[str]
    rows: Iterable[Sequence[object]]

    def write(self, stream: TextIO) -> None:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(self.headings)
        writer.writerows([_inert(cell) for cell in row] for row in self.rows)

    def save(self, path: Path) -> None:
        with path.open("x", encoding="utf-8", newline="") as file:
            self.write(file)


def mistakes(report: Report) -> Sheet:
    sets = [("val", report.validation, None), *(("test", look.result, look.number) for look in report.looks)]
    rows = (
        (*each.to_json().values(), split, look) for split, scored, look in sets if scored for each in scored.mistakes()
    )
    return Sheet(("path", "truth", "prediction", "confidence", "split", "look"), rows)


def suspects(found: Iterable[Suspect]) -> Sheet:
    rows = (
        (each.path, each.split, each.truth, each.prediction, each.confidence, each.confidence_in_label)
        for each in found
    )
    return Sheet(("path", "split", "label", "likelier", "confidence", "confidence_in_label"), rows)


def predictions(found: Iterable[Prediction]) -> Sheet:
    def row(each: Prediction) -> list[object]:
        second, third = [*each.runners_up, (None, None), (None, None)][:2]
        return [each.path, each.label, each.confidence, each.unsure, each.note, *second, *third]

    runners_up = ("second", "second_confidence", "third", "third_confidence")
    return Sheet(("path", "label", "confidence", "unsure", "note", *runners_up), map(row, found))


def _inert(cell: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, unless a quote comes first."""
    if not isinstance(cell, str):
        return str(cell).lower() if isinstance(cell, bool) else cell
    text = printable(cell)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
