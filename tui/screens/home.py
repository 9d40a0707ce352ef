"""What bare `imgtui` opens: live and recent runs, recent datasets, a folder picker and the stand-in."""

from pathlib import Path
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Footer, Static

from imgtui.engine import storage
from imgtui.engine.data.split import known_splits
from imgtui.engine.runs import store, words
from imgtui.engine.runs.settings import Settings
from imgtui.engine.runs.state import RunState
from imgtui.engine.text import count, size_in_words
from imgtui.tui import phrases
from imgtui.tui.background import in_thread
from imgtui.tui.screens.dialogs import Choose, ask
from imgtui.tui.screens.help import help_for
from imgtui.tui.screens.picker import FolderPicker
from imgtui.tui.screens.workspace import STYLESHEET, Workspace
from imgtui.tui.standin import standin_folder
from imgtui.tui.widgets.table import Table
from imgtui.tui.widgets.text import ACCENT, GOOD, MUTED, cell, tail, tell, text

MOST_DATASETS = 20


class Home(Screen[None]):
    CSS_PATH = STYLESHEET
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open", "open"),
        Binding("tab", "app.focus_next", "other list"),
        Binding("o", "pick", "open a folder"),
        Binding("s", "standin", "stand-in"),
        Binding("c", "clear", "clear cache"),
        Binding("question_mark", "help", "help"),
        Binding("q", "app.quit", "quit"),
    ]

    def __init__(self, asked: Settings) -> None:
        super().__init__()
        self._asked = asked
        self._states: list[RunState] = []
        self._datasets: list[tuple[Path | None, str]] = []

    def compose(self) -> ComposeResult:
        yield Static(text((" imgtui ", f"bold {ACCENT}"), " from a folder of pictures to an honest number"), id="top")
        yield Table("datasets", id="datasets")
        yield Table(
            "runs", id="all-runs", empty="No runs yet. Open a folder with one subfolder per class, or try the stand-in."
        )
        yield Static(id="disk", classes="lead")
        yield Footer(compact=True)

    def on_mount(self) -> None:
        self.set_interval(1, self._follow)

    def on_screen_resume(self) -> None:
        self._load()

    @work(exclusive=True)
    async def _load(self) -> None:
        self._states, recent = await in_thread(_gather)
        self._datasets = [
            *recent,
            (None, "choose with the arrow keys"),
            (standin_folder(), "1,200 pictures that ship with imgtui"),
        ]
        datasets, runs = self.query_one("#datasets", Table), self.query_one("#all-runs", Table)
        datasets.styles.height = len(self._datasets) + 2
        datasets.fill(len(self._datasets), self._dataset_line)
        runs.fill(
            len(self._states),
            self._run_line,
            lambda width: self._columns("dataset", "run", "state", "validation", "started", width),
        )
        (runs if any(state.live for state in self._states) else datasets).focus()
        stored, cached = await in_thread(storage.disk_use)
        self.query_one("#disk", Static).update(
            text((f"On disk: {size_in_words(stored)} of runs and {size_in_words(cached)} of cache.", MUTED))
        )

    def _follow(self) -> None:
        if self.is_active and (live := [state for state in self._states if state.live]):
            for state in live:
                state.refresh()
            self.query_one("#all-runs").refresh()

    def _dataset_line(self, row: int, width: int) -> Content:
        path, remark = self._datasets[row]
        name = "Open a folder…" if path is None else "The stand-in" if row == len(self._datasets) - 1 else path
        return text(tail(name, min(70, width - 39)), "  ", (remark, MUTED))

    def _columns(self, data: str, run: str, state: str, figure: str, started: str, width: int) -> str:
        spare = min(24, (width - 54) // 2)
        return f"{cell(data, spare)} {cell(run, spare)} {cell(state, 11)} {cell(figure, 27)} {started}"

    def _run_line(self, row: int, width: int) -> Content:
        state = self._states[row]
        name, status, figure, _, _ = phrases.run_cells(state)
        if state.live:
            status = f"● live {state.pulse.done / state.pulse.total:.0%}" if state.pulse.total else "● live"
        record = state.run.record
        return text(
            (
                self._columns(Path(record.data).name, name, status, figure, words.when(record.created), width),
                GOOD * state.live,
            )
        )

    def action_open(self) -> None:
        if not isinstance(table := self.focused, Table) or not table.length or not self.is_active:
            return
        if table.id == "all-runs":
            run = self._states[table.cursor].run
            self.app.push_screen(Workspace(run.data_folder(), self._asked, run))
        elif path := self._datasets[table.cursor][0]:
            self._open(path)
        else:
            self.action_pick()

    def _open(self, path: Path | None) -> None:
        if path and self.is_active:
            self.app.push_screen(Workspace(path, self._asked))

    def action_pick(self) -> None:
        self.app.push_screen(FolderPicker("Choose the folder that holds the class folders."), self._open)

    def action_standin(self) -> None:
        self._open(standin_folder())

    @work
    async def action_clear(self) -> None:
        terms = ["This deletes decoded pixels and features. They are made again when needed, so only time is lost."]
        if await ask(self, Choose("Clear the cache?", terms, {"y": "clear"})):
            try:
                tell(self, f"Cleared {size_in_words(await in_thread(storage.clear_cache))}.")
            except OSError as error:
                tell(self, error)
            self._load()

    def action_help(self) -> None:
        self.app.push_screen(help_for("home"))


def _gather() -> tuple[list[RunState], list[tuple[Path | None, str]]]:
    states = sorted((RunState(run, epochs=False) for run in store.all_runs()), key=lambda state: not state.live)
    headers = [header for _, header in known_splits() if Path(header["root"]) != standin_folder().resolve()]
    recent = [
        (Path(header["root"]), f"{count(header['images'], 'image')}, {count(header['runs'], 'run')}")
        for header in headers[:MOST_DATASETS]
    ]
    return states, [(path, remark) for path, remark in recent if path.is_dir()]
