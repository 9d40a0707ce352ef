"""predict, export, fetch and suspects."""

import io
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.cells import cell_len

from imgtui.engine.api import storage
from imgtui.engine.api.basics import InputError, Progress, printable, size_in_words
from imgtui.engine.api.figures import figure_words
from imgtui.engine.api.models import Prediction, Suspect, load_model
from imgtui.engine.api.models import export as export_run
from imgtui.engine.api.models import fetch as fetch_weights
from imgtui.engine.api.models import suspects as find_suspects
from imgtui.engine.api.runs import words
from imgtui.tui import phrases, sheets
from imgtui.tui.cli.options import OutputFormat
from imgtui.tui.cli.output import err, out, pad, print_json
from imgtui.tui.cli.progress_bar import ProgressBar

MAX_SUSPECTS = 40
MIN_LABEL_WIDTH = 12
PERCENT_WIDTH = len(" 100.0 %")


def predict(source: str, paths: list[Path], device: str | None, output_format: OutputFormat) -> None:
    if not any(path.expanduser().exists() for path in paths):
        raise InputError(f"{paths[0]} does not exist. Give picture files, or folders that hold some.")
    with ProgressBar() as progress, _printing_in_blocks(progress) as flushing_progress:
        model = load_model(source, device, progress)
        if point := model.operating_point:
            progress.clear()
            err.prose(figure_words.rule(point, model.classes), "Each label follows that threshold.")
        predictions = _clearing_the_bar(model.stream(paths, flushing_progress), progress)
        if output_format is OutputFormat.JSON:
            _print_json_array(predictions)
        elif output_format is OutputFormat.CSV:
            sheets.predictions(predictions, with_threshold=model.operating_point is not None).write(sys.stdout)
        else:
            _print_predictions(predictions, model.classes)


@contextmanager
def _printing_in_blocks(progress: Progress) -> Iterator[Progress]:
    """Rows leave at each step of the progress. A write for each would wake their reader, in the network's way."""
    stdout = sys.stdout

    def flushing_progress(stage: str, done: int, total: int) -> None:
        stdout.flush()
        progress(stage, done, total)

    if not (isinstance(stdout, io.TextIOWrapper) and stdout.line_buffering):
        yield flushing_progress
        return
    stdout.reconfigure(line_buffering=False)
    try:
        yield flushing_progress
    finally:
        stdout.reconfigure(line_buffering=True)


def _clearing_the_bar(predictions: Iterable[Prediction], progress: ProgressBar) -> Iterator[Prediction]:
    """On a terminal, a row would be printed over the bar."""
    on_terminal = sys.stdout.isatty()
    for prediction in predictions:
        if on_terminal:
            progress.clear()
        yield prediction


def _print_json_array(predictions: Iterable[Prediction]) -> None:
    """Print each as it comes. The array is closed even after an error."""
    is_open = False
    try:
        for prediction in predictions:
            separator = "," if is_open else "["
            sys.stdout.write(f"{separator}\n{storage.to_json(prediction.to_json())}")
            is_open = True
    except BaseException as error:
        # `main` must not print the error as a second document.
        error.after_output = is_open  # type: ignore[attr-defined]
        raise
    finally:
        if is_open:
            print("\n]")


def _print_predictions(predictions: Iterable[Prediction], classes: list[str]) -> None:
    """Print each as it comes, so the columns' widths follow from the classes and not from the rows."""
    longest_class = max(cell_len(printable(name)) for name in classes)
    label_width = max(MIN_LABEL_WIDTH, longest_class)

    def line(label: str, confidence: str, unsure: str, runner_up: str, path: str) -> str:
        label = pad(printable(label), label_width)
        runner_up = pad(printable(runner_up), label_width + PERCENT_WIDTH)
        return f"{label}  {confidence:>10}  {unsure:6}  {runner_up}  {printable(path)}"

    out.line(line("label", "confidence", "", "runner-up", "path"), "dim")
    for prediction in predictions:
        confidence = "" if prediction.confidence is None else words.percent(prediction.confidence)
        unsure = "unsure" if prediction.label and prediction.unsure else ""
        runner_up = ""
        if prediction.runners_up:
            name, probability = prediction.runners_up[0]
            runner_up = f"{name} {words.percent(probability)}"
        path = str(prediction.path)
        if prediction.note:
            path += f"  ({prediction.note})"
        print(line(prediction.label or "–", confidence, unsure, runner_up, path))


def export(name: str, folder: Path) -> None:
    with ProgressBar() as progress:
        images_checked = export_run(name, folder, progress)
    out.prose(*phrases.exported(folder, images_checked))


def fetch(models: list[str], to: Path | None, source: Path | None, *, as_json: bool) -> None:
    with ProgressBar() as progress:
        fetched = fetch_weights(*models, to=to, source=source, progress=progress)
    if as_json:
        print_json([each.to_json() for each in fetched])
        return
    rows = [(each.model, size_in_words(each.size), str(each.path)) for each in fetched]
    out.table(("model", "size", "file"), rows, align="<><")
    if to:
        err.prose(f"Copy the folder {to} to the other machine, and there run `imgtui fetch --from DIR` on the copy.")
    else:
        err.prose("These weights are checked, and training with them needs no network.")


def suspects(name: str, output_format: OutputFormat) -> None:
    with ProgressBar() as progress:
        found = find_suspects(name, progress)
    sheet = sheets.suspects(found)
    if output_format is OutputFormat.JSON:
        print_json(sheet.to_json())
    elif output_format is OutputFormat.CSV:
        sheet.write(sys.stdout)
    elif found:
        _print_suspects(found)
    else:
        out.line("No label looks wrong.")


def _print_suspects(found: list[Suspect]) -> None:
    rows = [
        (suspect.path, suspect.split, suspect.truth, suspect.prediction, words.percent(suspect.confidence))
        for suspect in found[:MAX_SUSPECTS]
    ]
    out.table(("path", "split", "label", "likelier", "confidence"), rows, align="<<<<>")
    advice = ["Most suspect first. Look before you relabel: the model may be the one that is wrong."]
    if len(found) > MAX_SUSPECTS:
        advice.append(f"--csv lists all {len(found):,}.")
    err.prose(*advice)
