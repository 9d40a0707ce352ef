"""Taking results out of the dashboard: the model, the page, a sheet, or the sentence to quote."""

import itertools
import re
from collections.abc import Callable
from pathlib import Path

from textual.widget import Widget

from imgtui.engine.errors import InputError
from imgtui.engine.progress import Progress
from imgtui.engine.runs import words
from imgtui.engine.runs.destinations import export_folder, new_file
from imgtui.engine.runs.report import Report
from imgtui.engine.runs.store import Run
from imgtui.engine.text import printable
from imgtui.tui import phrases, sheets
from imgtui.tui.screens.dialogs import Ask, Busy, Choose, Notice, TorchJob, ask
from imgtui.tui.screens.picker import working_folder
from imgtui.tui.widgets.text import MUTED, tell

COPIED = "It is on your clipboard, if the terminal allows that; tmux needs `set -g set-clipboard on`."


async def export(asker: Widget, report: Report) -> None:
    run = report.run
    choices = {} if report.state.live else {"m": "the model: ONNX and safetensors, with its preprocessing"}
    choices |= {"p": "the report, as one HTML page", "c": "the mistakes, as CSV"}
    choices |= {"y": "the figure to quote, to the clipboard"} if report.test else {}
    match await ask(asker, Choose(f"Export from run {run.label}", [], choices, listed=True)):
        case "m":
            await _export_model(asker, run)
        case "p":
            from imgtui.tui.page import write_page

            await save(asker, run, "report.html", lambda path: write_page(report, path))
        case "c":
            await save(asker, run, "mistakes.csv", sheets.mistakes(report).save)
        case "y":
            asker.app.copy_to_clipboard(sentence := printable(words.quotable(report)))
            await ask(asker, Notice("To quote", (sentence, "bold"), "", (COPIED, MUTED)))


async def save(asker: Widget, run: Run, name: str, write: Callable[[Path], None]) -> None:
    if path := await _ask_where(asker, run, name, "A new file", new_file):

        def task(progress: Progress) -> bool:
            progress("writing", 0, 0)
            write(path)
            return True

        if await ask(asker, Busy("Saving", task, cancellable=False)):
            # A long path is folded anywhere, and the name must stay whole.
            tell(asker, f"Wrote {path.name} in {path.parent}.")


async def _export_model(asker: Widget, run: Run) -> None:
    with TorchJob("imgtui.engine.learn.export:export", run) as job:
        if not (folder := await _ask_where(asker, run, "model", "A new folder", export_folder)):
            return
        if checked := await ask(asker, job.busy("Exporting", run, folder)):
            await ask(asker, Notice("Exported", *phrases.exported(folder, checked)))


async def _ask_where(asker: Widget, run: Run, name: str, what: str, check: Callable[[Run, Path], Path]) -> Path | None:
    # The dashboard is often opened as `imgtui .`, and nothing is ever written into the dataset.
    base = run.data_folder().parent if (here := working_folder()).is_relative_to(run.data_folder()) else here
    stem = re.sub(r"\W+", "-", run.label)[:40].strip("-") or run.id
    names = (f"{stem}-{name}" if number == 1 else f"{stem}-{number}-{name}" for number in itertools.count(1))

    def resolve(typed: str) -> Path:
        if not (typed := typed.strip()):
            raise InputError("Type a name.")
        return check(run, Path(typed) if typed.startswith("~") else base / typed)

    free = next(each for each in names if not (base / each).exists())
    typed = await ask(asker, Ask("Where?", f"{what}, in {base} or by its full path.", free, resolve))
    return resolve(typed) if typed else None
