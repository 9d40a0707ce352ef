"""Taking results out of the dashboard: the model, the page, a sheet, or the sentence to quote."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from textual.widget import Widget

from imgtui.engine.api import models
from imgtui.engine.api.basics import InputError, Progress, printable
from imgtui.engine.api.figures import methods_paragraph
from imgtui.engine.api.runs import Report, Run, export_folder, new_file, words
from imgtui.tui import phrases, sheets
from imgtui.tui.files import writing
from imgtui.tui.screens.dialogs import ChoiceDialog, Notice, ProgressDialog, TextDialog, ask
from imgtui.tui.screens.picker import working_folder
from imgtui.tui.session import Session
from imgtui.tui.torch_job import TorchJob
from imgtui.tui.widgets.text import MUTED, notify

COPIED = "It is on your clipboard, if the terminal allows that; tmux needs `set -g set-clipboard on`."
MAX_PREFIX_LENGTH = 40


async def export(asker: Widget, report: Report, session: Session) -> None:
    run = report.run
    choices = {}
    if not report.state.live:
        choices["m"] = "the model: ONNX and safetensors, with its preprocessing"
    sliced = f", with the accuracy by {session.sliced_by}" if session.sliced_by else ""
    choices["p"] = f"the report, as one HTML page{sliced}"
    choices["c"] = "the mistakes, as CSV"
    choices["a"] = "all predictions with their probabilities, as CSV"
    if not report.state.live:
        choices["t"] = "the methods paragraph for a paper, as text"
    if report.test:
        choices["y"] = "the figure to quote, to the clipboard"

    match await ask(asker, ChoiceDialog(f"Export from run {run.label}", [], choices, one_per_line=True)):
        case "m":
            await _export_model(asker, run)
        case "p":
            from imgtui.tui.page import write_page

            write = partial(write_page, report, by=session.sliced_by, explain=session.explainer.insights)
            await save(asker, run, "report.html", write)
        case "c":
            await save(asker, run, "mistakes.csv", sheets.mistakes(report).save)
        case "a":
            await save(asker, run, "predictions.csv", sheets.probabilities(report).save)
        case "t":
            await save(asker, run, "methods.txt", lambda path: _write_methods(report, path))
        case "y":
            sentence = printable(words.figure_with_caveats(report))
            asker.app.copy_to_clipboard(sentence)
            await ask(asker, Notice("To quote", (sentence, "bold"), "", (COPIED, MUTED)))


async def save(asker: Widget, run: Run, name: str, write: Callable[[Path], None]) -> None:
    """Ask where, suggesting a file whose name ends in `name`, and write it."""
    path = await _ask_where(asker, run, name, "A new file", new_file)
    if path is None:
        return

    def job(progress: Progress) -> bool:
        progress("writing", 0, 0)
        write(path)
        return True

    if await ask(asker, ProgressDialog("Saving", job, cancellable=False)):
        # A long path is folded anywhere, and the name must stay whole.
        notify(asker, f"Wrote {path.name} in {path.parent}.")


def _write_methods(report: Report, path: Path) -> None:
    with writing(path, overwrite=False) as file:
        print(printable(methods_paragraph(report)), file=file)


async def _export_model(asker: Widget, run: Run) -> None:
    with TorchJob(run) as job:
        folder = await _ask_where(asker, run, "model", "A new folder", export_folder)
        if folder is None:
            return
        if images_checked := await ask(asker, job.dialog("Exporting", models.export, run, folder)):
            await ask(asker, Notice("Exported", *phrases.exported(folder, images_checked)))


async def _ask_where(asker: Widget, run: Run, name: str, what: str, check: Callable[[Run, Path], Path]) -> Path | None:
    base = working_folder()
    # The dashboard is often opened as `imgtui .`, and nothing is ever written into the dataset.
    if base.is_relative_to(run.data_folder()):
        base = run.data_folder().parent

    def resolve(typed: str) -> Path:
        typed = typed.strip()
        if not typed:
            raise InputError("Type a name.")
        path = Path(typed) if typed.startswith("~") else base / typed
        return check(run, path if path.suffix or not path.name else path.with_suffix(Path(name).suffix))

    hint = f"{what}, in {base} or by its full path."
    typed = await ask(asker, TextDialog("Where?", hint, _unused_name(base, run, name), resolve))
    return resolve(typed) if typed else None


def _unused_name(folder: Path, run: Run, name: str) -> str:
    """`first-report.html`, or else `first-2-report.html` and so on."""
    prefix = re.sub(r"\W+", "-", run.label)[:MAX_PREFIX_LENGTH].strip("-") or run.id
    candidate = f"{prefix}-{name}"
    number = 1
    while (folder / candidate).exists():
        number += 1
        candidate = f"{prefix}-{number}-{name}"
    return candidate
