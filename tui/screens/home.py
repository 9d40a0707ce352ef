"""What bare `imgtui` opens: live and recent runs, recent datasets, a folder picker and the stand-in."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Static

from imgtui.engine.api import storage
from imgtui.engine.api.basics import count, size_in_words
from imgtui.engine.api.datasets import known_datasets, source_of
from imgtui.engine.api.runs import RunState, all_runs, words
from imgtui.engine.api.settings import Settings
from imgtui.tui import phrases
from imgtui.tui.background import in_thread
from imgtui.tui.screens.base import HelpedScreen
from imgtui.tui.screens.dialogs import ChoiceDialog, ask
from imgtui.tui.screens.help import HOME_HELP
from imgtui.tui.screens.picker import FolderPicker
from imgtui.tui.screens.workspace import STYLESHEET, Workspace
from imgtui.tui.standin import standin_folder
from imgtui.tui.widgets.key_bar import KeyBar
from imgtui.tui.widgets.table import BORDER_HEIGHT, Table
from imgtui.tui.widgets.text import BOLD_ACCENT, GOOD, MUTED, cell, notify, notify_error, path_cell, text

MAX_DATASETS = 20
SECONDS_BETWEEN_POLLS = 1
# The columns of the datasets.
MAX_PATH_WIDTH = 70
REMARK_WIDTH = 39
# The columns of the runs. The dataset's and the run's name share what the others leave.
MAX_NAME_WIDTH = 24
STATUS_WIDTH = 11
ACCURACY_WIDTH = 35
DATE_WIDTH = 12
GAPS_WIDTH = 4
MIN_WIDTH_FOR_DATE = 90


@dataclass(frozen=True)
class _DatasetRow:
    name: str
    remark: str
    # None opens the folder picker.
    folder: Path | None


class Home(HelpedScreen[None]):
    CSS_PATH = STYLESHEET
    help_page = HOME_HELP
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open", "open"),
        Binding("tab", "app.focus_next", "other list"),
        Binding("D", "pick", "open a folder", show=False, tooltip="Choose a folder of pictures to open"),
        Binding("W", "clear", "clear the cache", tooltip="Clear the cache, which loses only time"),
        Binding("q", "app.quit", "quit"),
    ]

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings
        self._states: list[RunState] = []
        self._datasets: list[_DatasetRow] = []
        self._dataset_table = Table("datasets", id="datasets")
        self._run_table = Table("runs", empty="No runs yet. Open a folder of labelled pictures, or try the stand-in.")

    def compose(self) -> ComposeResult:
        yield Static(text((" imgtui ", BOLD_ACCENT), " from a folder of pictures to an honest number"), id="top")
        yield Static(text(("Choose a dataset or a run, and press Enter.", "bold")), classes="lead")
        yield self._dataset_table
        yield self._run_table
        yield Static(id="disk", classes="lead")
        yield KeyBar()

    def on_mount(self) -> None:
        self.set_interval(SECONDS_BETWEEN_POLLS, self._poll_live_runs)

    @property
    def is_working(self) -> bool:
        return not self._datasets

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "open" or not self.is_working

    def on_screen_resume(self) -> None:
        self._load()

    @work(exclusive=True)
    async def _load(self) -> None:
        states = await in_thread(_runs_live_first)
        self._states, self._datasets = states, await in_thread(lambda: _dataset_rows(states))
        self._dataset_table.styles.height = len(self._datasets) + BORDER_HEIGHT
        self._dataset_table.fill(len(self._datasets), self._dataset_line)
        self._run_table.fill(len(self._states), self._run_line, _run_heading)
        self.on_table_moved()
        if any(state.live for state in self._states):
            self._run_table.focus()
        else:
            self._dataset_table.focus()

        home_bytes, cache_bytes = await in_thread(storage.disk_use)
        disk_use = f"On disk: {size_in_words(home_bytes)} of runs and {size_in_words(cache_bytes)} of cache."
        self.query_one("#disk", Static).update(text((disk_use, MUTED)))

    def on_table_moved(self) -> None:
        if self._states:
            self._run_table.set_caption(phrases.caveats_caption(self._states[self._run_table.cursor]))

    def _poll_live_runs(self) -> None:
        live = [state for state in self._states if state.live]
        if self.is_active and live:
            for state in live:
                state.refresh()
            self._run_table.refresh()

    def _dataset_line(self, row: int, width: int) -> Content:
        dataset = self._datasets[row]
        name_width = min(MAX_PATH_WIDTH, width - REMARK_WIDTH)
        return text(path_cell(dataset.name, name_width), "  ", (dataset.remark, MUTED))

    def _run_line(self, row: int, width: int) -> Content:
        state = self._states[row]
        record = state.run.record
        cells = phrases.run_cells(state)
        status = _live_status(state) if state.live and not state.awaits_turn else cells.status
        dataset = Path(record.data).name
        accuracy = f"test {cells.test}" if cells.test else f"val  {cells.validation}"
        line = _run_columns(dataset, cells.name, status, accuracy, words.when(record.created), width)
        return text((line, GOOD)) if state.live else text(line)

    def action_open(self) -> None:
        if not self.is_active:
            return
        if self.focused is self._run_table and self._run_table.length:
            run = self._states[self._run_table.cursor].run
            self.app.push_screen(Workspace(run.data_folder(), self._settings, run))
        elif self.focused is self._dataset_table and self._dataset_table.length:
            folder = self._datasets[self._dataset_table.cursor].folder
            if folder:
                self._open_folder(folder)
            else:
                self.action_pick()

    def _open_folder(self, folder: Path | None) -> None:
        if folder and self.is_active:
            self.app.push_screen(Workspace(folder, self._settings))

    def action_pick(self) -> None:
        self.app.push_screen(
            FolderPicker("Choose the folder that holds the class folders, or the table of labels."), self._open_folder
        )

    @work
    async def action_clear(self) -> None:
        terms = ["This deletes decoded pixels and features. They are made again when needed, so only time is lost."]
        if not await ask(self, ChoiceDialog("Clear the cache?", terms, {"y": "clear"})):
            return
        try:
            cleared_bytes = await in_thread(storage.clear_cache)
        except OSError as error:
            notify_error(self, error)
        else:
            notify(self, f"Cleared {size_in_words(cleared_bytes)}.")
        self._load()


def _runs_live_first() -> list[RunState]:
    states = [RunState(run, epochs=False) for run in all_runs()]
    return sorted(states, key=lambda state: not state.live)


def _dataset_rows(states: list[RunState]) -> list[_DatasetRow]:
    runs = Counter(state.run.record.lineage for state in states)
    standin = standin_folder()
    datasets = [known for known in known_datasets() if known.root != standin.resolve()]
    rows = []
    for known in datasets[:MAX_DATASETS]:
        folder = source_of(known.root)
        if folder.exists():
            remark = f"{count(known.images, 'image')}, {count(runs[known.lineage], 'run')}"
            rows.append(_DatasetRow(str(folder), remark, folder))
    rows.append(_DatasetRow("Open a folder…", "choose with the arrow keys", None))
    rows.append(_DatasetRow("The stand-in", "1,200 pictures that ship with imgtui", standin))
    return rows


def _live_status(state: RunState) -> str:
    progress = state.progress
    if not progress.total:
        return "● live"
    return f"● live {progress.done / progress.total:.0%}"


def _run_heading(width: int) -> str:
    return _run_columns("dataset", "run", "state", "accuracy", "started", width)


def _run_columns(dataset: str, run: str, status: str, accuracy: str, started: str, width: int) -> str:
    date_width = DATE_WIDTH if width >= MIN_WIDTH_FOR_DATE else 0
    spare = width - STATUS_WIDTH - ACCURACY_WIDTH - date_width - GAPS_WIDTH
    name_width = min(MAX_NAME_WIDTH, spare // 2)
    cells = [
        cell(dataset, name_width),
        cell(run, name_width),
        cell(status, STATUS_WIDTH),
        cell(accuracy, ACCURACY_WIDTH),
        started[:date_width],
    ]
    return " ".join(cells)
